"""Score methods on hidden values, across data sets, gap patterns, rates and repeats."""

import itertools
import os
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.rows import row_moments
from bayes_lds.core.course import DIMS
from bayes_lds.core.holdout import Holdout, intervals
from bayes_lds.core.holdout import errors as errors_of
from bayes_lds.core.model import Model
from bayes_lds.core.notes import warn
from bayes_lds.core.patterns import LOW_PATTERNS, PATTERNS, hideable
from bayes_lds.core.predictive import Predictive
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability, whole_number
from bayes_lds.evaluate.methods import Method, as_method
from bayes_lds.io.reading import Data, as_course
from bayes_lds.io.results import LIBRARY_VERSION
from bayes_lds.observation.observer import GapsOption
from bayes_lds.verbs.tables import Table

SCORES = ("nrmse", "max_error", "bias", "crps", "coverage", "cells", "unfilled", "seconds")

type Pattern = Callable[[xr.DataArray, float, np.random.Generator], Any] | ArrayLike


def run_study(
    datasets: Mapping[str, Data],
    methods: Mapping[str, Method],
    *,
    patterns: str | Sequence[str] | Mapping[str, Pattern | str] = "random",
    rates: float | Sequence[float] = 0.05,
    repeats: int = 10,
    renormalise: bool = True,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    gaps: GapsOption = "learn",
    counts: bool | None = None,
    seed: Seed = 0,
    n_jobs: int | None = None,
    cache: str | os.PathLike[str] | None = None,
) -> xr.Dataset:
    """Hide values, have every method fill the same gaps, and score them on the modelled scale.

    Parameters
    ----------
    datasets
        Tables by name, in any form that :func:`read` takes.
    methods
        By name: models, scikit-learn imputers, or functions of a DataArray with gaps, on the
        modelled scale. A function returns a completed table, or a Dataset with ``estimate`` and
        ``sd``, or with ``lower`` and ``upper``, or with ``draws``. It must seed itself.
    patterns
        Any of ``"random"``, ``"runs"``, ``"arrays"``, ``"replicates"``, ``"low"``, ``"limit"``,
        ``"mixed"`` and ``"weak"``, which ``docs/studies.md`` describes. Or a dictionary of those,
        of masks, and of functions from (table, rate, generator) to a mask.
    rates, repeats
        The shares of cells to hide, and how often.
    renormalise
        Centre or scale rows again after hiding, if they came so. False lets their sums leak the
        hidden values.
    ci_prob, scale, gaps, counts, seed
        As in :func:`impute`. A trial's gaps depend only on the seed and on its own labels.
    n_jobs
        Processes, as in joblib. ``joblib.parallel_config(backend="dask")`` uses a cluster.
    cache
        A folder that keeps finished trials, so that a study can be resumed or extended. A trial
        is known by its data, its gaps, and its method's name. A model's or imputer's settings count
        too, but nothing about a function does.

    Returns
    -------
    Dataset
        ``nrmse`` (Phong and Singh's eq. 15), ``max_error``, ``bias``, ``crps``, ``coverage``,
        ``seconds``, ``rank`` and hidden ``cells``, by dataset, pattern, rate, repeat and method.
        Cells that a method leaves ``unfilled`` are scored as the gene's average with no interval.
        If it raises, ``failure`` says what. ``difference`` and ``difference_se`` are of its NRMSE
        from the first method's, paired over the repeats.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=1, r=0.1), 100, seed=0)["data"]
    >>> methods = {"walk": bl.LocalLevel(), "zero": lambda table: table.fillna(0)}
    >>> scores = bl.run_study({"simulated": data}, methods, repeats=2)
    >>> str(scores["nrmse"].mean("repeat").idxmin("method").item())
    'walk'
    """
    import joblib  # slow to import

    ci_prob, repeats, seed = probability(ci_prob), whole_number(repeats, "repeats"), fix_seed(seed)
    if not all(isinstance(each, Mapping) and each for each in (datasets, methods)):
        raise ValueError(
            "Give data sets and methods by name, as in "
            "run_study({'mine': data}, {'bpca': bayes_lds.BPCA()})."
        )
    if callable(patterns) or len(getattr(patterns, "shape", ())) > 1:
        raise ValueError("Give your own pattern a name, as in patterns={'mine': mask}.")
    if not isinstance(patterns, Mapping):
        patterns = {str(name): str(name) for name in np.atleast_1d(patterns)}
    rates = np.atleast_1d(rates).tolist()
    if unknown := {each for each in patterns.values() if isinstance(each, str)} - set(PATTERNS):
        raise ValueError(
            f"There is no pattern {min(unknown)!r}. Choose from {', '.join(PATTERNS)}."
        )
    if not all(0 < rate < 1 for rate in rates):
        raise ValueError(f"rates must lie between 0 and 1; got {rates}.")
    models = {name: as_method(name, method) for name, method in methods.items()}
    tables = {
        name: Table.prepare(
            as_course(data), scale, {"gaps": gaps, "counts": counts}, *models.values()
        )
        for name, data in datasets.items()
    }
    for name, each in tables.items():
        warn(f"{name}: {note}" for note in each.notes())
    keys = {
        name: joblib.hash(
            (each.modelled.values, each.modelled.design.coords(), each.observer, LIBRARY_VERSION)
        )
        for name, each in tables.items()
    }
    coords: dict[str, Any] = {
        "dataset": list(datasets),
        "pattern": list(patterns),
        "rate": rates,
        "repeat": range(repeats),
        "method": list(methods),
    }
    trial = joblib.Memory(cache, verbose=0).cache(_trial, ignore=["table", "model"])

    def tasks() -> Iterator[Any]:
        for name, pattern, rate, repeat in itertools.product(*list(coords.values())[:-1]):
            own = [seed, zlib.crc32(f"{name}/{pattern}/{rate}".encode()), repeat]
            wanted = _mask(
                tables[name], pattern, patterns[pattern], rate, np.random.default_rng(own)
            )
            low = isinstance(patterns[pattern], str) and patterns[pattern] in LOW_PATTERNS
            for label, model in models.items():
                key = keys[name], label, type(model).__module__, repr(model)
                yield joblib.delayed(_caught)(
                    trial, tables[name], model, key, wanted, low, renormalise, ci_prob
                )

    scores, failures = zip(*joblib.Parallel(n_jobs)(tasks()), strict=True)
    shape, dims = tuple(map(len, coords.values())), list(coords)
    table = np.transpose(scores).reshape(len(SCORES), *shape)
    study = xr.Dataset(
        {name: (dims, each) for name, each in zip(SCORES, table, strict=True)},
        coords | {"scale": ("dataset", [str(each.scale) for each in tables.values()])},
        {"seed": seed, "ci_prob": ci_prob, "renormalise": int(renormalise)}
        | {"library_version": LIBRARY_VERSION},
    )
    return _with_standings(study.assign(failure=(dims, np.reshape(failures, shape))))


def _with_standings(study: xr.Dataset) -> xr.Dataset:
    errors = study["nrmse"]
    for name, failures in study["failure"].groupby("method"):
        if len(messages := failures.values[failures.values != ""]):
            warn(
                [
                    f"Method {str(name)!r} failed in {len(messages)} of {failures.size} trials: "
                    + messages[0]
                ]
            )
    for name in study["method"].values[(study["unfilled"] > 0).any(errors.dims[:-1])]:
        warn([f"Method {str(name)!r} left cells empty, which were scored as the gene's average."])
    for name in study["pattern"].values[
        (study["cells"] == 0).any(["dataset", "rate", "repeat", "method"])
    ]:
        warn(
            [f"The pattern {str(name)!r} could hide nothing in some trials, which have no scores."]
        )
    ranks = pd.DataFrame(errors.values.reshape(-1, errors.shape[-1])).rank(axis=1)
    paired = errors - errors.isel(method=0, drop=True)
    n, mean = paired.count("repeat"), paired.mean("repeat")
    variance = ((paired - mean) ** 2).sum("repeat") / (n - 1).where(n > 1)
    return study.assign(
        rank=errors.copy(data=ranks.values.reshape(errors.shape)),
        difference=mean,
        difference_se=(variance / n).where((variance > 1e-20) | (mean == 0)) ** 0.5,
    )


def _mask(table: Table, name: str, pattern: Any, rate: float, rng: np.random.Generator) -> Bools:
    course = table.modelled
    if isinstance(pattern, str):
        return np.broadcast_to(
            PATTERNS[pattern](course.values, course.design, rate, rng), course.gaps.shape
        )
    mask = pattern(course.to_xarray(), rate, rng) if callable(pattern) else pattern
    if isinstance(mask, xr.DataArray) and set(mask.dims) == set(DIMS):
        mask = mask.transpose(*DIMS).to_pandas()
    if isinstance(mask, pd.DataFrame):  # labels that are missing leave it no longer true or false
        mask = mask if mask.index.equals(course.genes) else mask.reindex(index=course.genes)
        mask = mask if mask.columns.equals(course.arrays) else mask.reindex(columns=course.arrays)
    mask = np.asarray(mask)
    if mask.dtype != bool or mask.shape != course.gaps.shape:
        raise ValueError(
            f"The pattern {name!r} must be true or false for each of {course.gaps.shape} cells, "
            f"but is {mask.dtype} of shape {mask.shape}."
        )
    return mask


def _caught(trial: Callable[..., list[float]], *arguments: Any) -> tuple[list[float], str]:
    """Outside the cache, so that a trial that failed is tried again."""
    try:
        return trial(*arguments), ""
    except Exception as error:  # one method's fault must not end the study
        return [np.nan] * len(SCORES), f"{type(error).__name__}: {error}"


def _trial(
    table: Table,
    model: Model,
    key: Any,
    wanted: Bools,
    low: bool,
    renormalise: bool,
    ci_prob: float,
) -> list[float]:
    """``key`` stands for the table and the model in the cache."""
    course = table.modelled
    if low:  # a gene left whole below the limit would contradict it, and no export lists one
        kept = np.flatnonzero(
            hideable(course.values, wanted).any(axis=1) | ~(wanted & ~course.gaps).any(axis=1)
        )
        course, wanted = course.take(kept), wanted[kept]
    holdout = Holdout.of(course, wanted, renormalise)
    if not holdout.hidden.any():
        return [np.nan] * 5 + [0, 0, np.nan]

    def scorer(belief: Predictive, truth: Floats) -> dict[str, Floats]:
        return intervals(belief, truth, ci_prob) | {"crps": belief.crps(truth)}

    # Values hidden for being low stand for undetected ones, so they are not marked as seen.
    shown = replace(holdout.shown, hidden=None) if low else holdout.shown
    start = time.perf_counter()
    fit = table.observer.fit(model, shown)
    holdout.score(fit, errors_of)
    seconds = time.perf_counter() - start  # to fit and predict, but not to score
    scores, truth = (
        holdout.score(fit, scorer),
        holdout.truth[holdout.hidden],
    )
    averages = row_moments(holdout.shown.values).mean[holdout.hidden.nonzero()[0]]
    unfilled = np.isnan(scores["error"])
    signed = np.where(unfilled, averages - truth, scores["error"])
    errors = np.abs(signed)
    return [
        np.sqrt(np.mean(errors**2) / (truth.var() or np.nan)),
        errors.max(),
        signed.mean(),
        np.where(unfilled, errors, scores["crps"]).mean(),
        scores["coverage"].mean() if (scores["width"] > 0).any() else np.nan,
        len(truth),
        unfilled.sum(),
        seconds,
    ]
