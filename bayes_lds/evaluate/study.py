"""Score methods on hidden values, across data sets, gap patterns, rates and repeats."""

import itertools
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments
from bayes_lds.baselines.base import Completed
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.holdout import Holdout, intervals
from bayes_lds.core.model import Model
from bayes_lds.core.notes import warn
from bayes_lds.core.patterns import PATTERNS
from bayes_lds.core.predictive import Predictive
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability, whole_number
from bayes_lds.io.reading import Data, as_course
from bayes_lds.io.results import LIBRARY_VERSION
from bayes_lds.observation.observer import GapsOption
from bayes_lds.verbs.tables import Table

SCORES = ("nrmse", "max_error", "crps", "coverage", "cells", "unfilled")

type Method = Model | Callable[[xr.DataArray], Any]


def run_study(
    datasets: Mapping[str, Data],
    methods: Mapping[str, Method],
    *,
    patterns: str | Sequence[str] = "random",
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
        Models by name, or functions from a DataArray with gaps, on the modelled scale, to a
        completed table. A function that uses random numbers must seed itself.
    patterns
        Any of ``"random"``, ``"runs"`` (three times in a row), ``"arrays"`` and ``"low"`` (values
        go missing because they are low).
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
        is known by its data, gaps and method's name and settings, not by the method's code.

    Returns
    -------
    Dataset
        ``nrmse`` (Phong and Singh's eq. 15), ``max_error``, ``crps``, ``coverage`` and hidden
        ``cells``, by dataset, pattern, rate, repeat and method. Cells that a method leaves
        ``unfilled`` are counted, and scored as the gene's average with no interval.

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
    patterns, rates = list(map(str, np.atleast_1d(patterns))), np.atleast_1d(rates).tolist()
    if unknown := set(patterns) - set(PATTERNS):
        raise ValueError(
            f"There is no pattern {min(unknown)!r}. Choose from {', '.join(PATTERNS)}."
        )
    if not all(0 < rate < 1 for rate in rates):
        raise ValueError(f"rates must lie between 0 and 1; got {rates}.")
    models = {name: _as_model(name, method) for name, method in methods.items()}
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
        "pattern": patterns,
        "rate": rates,
        "repeat": range(repeats),
        "method": list(methods),
    }
    trial = joblib.Memory(cache, verbose=0).cache(_trial, ignore=["table", "model"])
    tasks = (
        joblib.delayed(trial)(
            tables[name],
            models[label],
            (keys[name], label, type(models[label]).__module__, repr(models[label])),
            (pattern, rate, [seed, zlib.crc32(f"{name}/{pattern}/{rate}".encode()), repeat]),
            renormalise,
            ci_prob,
        )
        for name, pattern, rate, repeat, label in itertools.product(*coords.values())
    )
    scores = joblib.Parallel(n_jobs)(tasks)
    table = np.transpose(scores).reshape(len(SCORES), *map(len, coords.values()))
    return xr.Dataset(
        {name: (list(coords), each) for name, each in zip(SCORES, table, strict=True)},
        coords | {"scale": ("dataset", [str(each.scale) for each in tables.values()])},
        {"seed": seed, "ci_prob": ci_prob, "renormalise": int(renormalise)}
        | {"library_version": LIBRARY_VERSION},
    )


def _trial(
    table: Table,
    model: Model,
    key: Any,
    gaps: tuple[str, float, list[int]],
    renormalise: bool,
    ci_prob: float,
) -> list[float]:
    """``key`` stands for the table and the model in the cache."""
    (pattern, rate, seed), course = gaps, table.modelled
    wanted = PATTERNS[pattern](course.values, course.design, rate, np.random.default_rng(seed))
    holdout = Holdout.of(course, wanted, renormalise)
    if not holdout.hidden.any():
        return [np.nan] * 4 + [0, 0]

    def scorer(belief: Predictive, truth: Floats) -> dict[str, Floats]:
        return intervals(belief, truth, ci_prob) | {"crps": belief.crps(truth)}

    # Values hidden for being low stand for undetected ones, so they are not marked as seen.
    shown = replace(holdout.shown, hidden=None) if pattern == "low" else holdout.shown
    scores, truth = (
        holdout.score(table.observer.fit(model, shown), scorer),
        holdout.truth[holdout.hidden],
    )
    averages = row_moments(holdout.shown.values).mean[holdout.hidden.nonzero()[0]]
    unfilled = np.isnan(scores["error"])
    errors = np.abs(np.where(unfilled, averages - truth, scores["error"]))
    return [
        np.sqrt(np.mean(errors**2) / (truth.var() or np.nan)),
        errors.max(),
        np.where(unfilled, errors, scores["crps"]).mean(),
        scores["coverage"].mean() if (scores["width"] > 0).any() else np.nan,
        len(truth),
        unfilled.sum(),
    ]


def _as_model(name: str, method: Method) -> Model:
    if isinstance(method, Model):
        return method
    if isinstance(method, type) or not callable(method):
        raise ValueError(
            f"Method {name!r} must be a model, such as bayes_lds.BPCA(), or a function; "
            f"got {method!r}."
        )
    return _Function(label=name, function=method)


@dataclass(frozen=True, kw_only=True)
class _Function(Model):
    """A function that completes a table, as a model that is sure of its answers."""

    label: str
    function: Callable[[xr.DataArray], Any] = field(repr=False)  # whose repr would defeat the cache

    def fit(self, course: TimeCourse) -> Fit:
        shown = course.to_xarray()
        filled = self.function(shown)
        if isinstance(filled, pd.DataFrame):
            filled = xr.DataArray(filled)
        if isinstance(filled, xr.DataArray) and set(filled.dims) == set(shown.dims):
            filled = filled.transpose(*shown.dims).reindex_like(shown)
        if isinstance(filled, xr.DataTree) or np.shape(filled) != shown.shape:
            raise ValueError(
                f"Method {self.label!r} must return a table of shape {shown.shape}, but returned a "
                f"{type(filled).__name__} {getattr(filled, 'shape', 'instead')}."
            )
        return Completed(course, np.asarray(filled, dtype=float), 0.0)
