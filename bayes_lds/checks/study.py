"""Score methods on hidden values, across data sets, gap patterns, rates and repeats."""

import itertools
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from bayes_lds.data.course import Data, TimeCourse, as_course
from bayes_lds.data.hiding import PATTERNS, hideable
from bayes_lds.data.normalisation import detect_normalisation
from bayes_lds.data.results import LIBRARY_VERSION, Seed, fix_seed
from bayes_lds.data.scale import ScaleOption, choose_scale
from bayes_lds.model import Model
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.rows import row_moments
from bayes_lds.verbs.fitted import check_ci_prob, check_count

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
    ci_prob, scale, seed
        As in :func:`impute`. A trial's gaps depend only on the seed and on its own labels.
    n_jobs
        Processes, as in joblib. ``joblib.parallel_config(backend="dask")`` uses a cluster.
    cache
        A folder that keeps finished trials, so that a study can be resumed or extended. A trial
        is known by its data, gaps and method's name and settings, not by the method's code.

    Returns
    -------
    Dataset
        ``nrmse`` (Phong and Singh's eq. 15), ``max_error``, ``crps`` (of a normal with the method's
        sd), ``coverage`` and hidden ``cells``, by dataset, pattern, rate, repeat and method. Cells
        that a method leaves ``unfilled`` are counted, and scored as the gene's average with no
        interval.
    """
    import joblib  # slow to import

    check_ci_prob(ci_prob)
    check_count(repeats, "repeats")
    _check_names(datasets, methods)
    patterns, rates = list(map(str, np.atleast_1d(patterns))), np.atleast_1d(rates).tolist()
    if unknown := set(patterns) - set(PATTERNS):
        raise ValueError(
            f"There is no pattern {min(unknown)!r}. Choose from {', '.join(PATTERNS)}."
        )
    if not all(0 < rate < 1 for rate in rates):
        raise ValueError(f"rates must lie between 0 and 1; got {rates}.")
    seed, courses = fix_seed(seed), {name: as_course(data) for name, data in datasets.items()}
    fixed = any(isinstance(each, Model) and each.fixes_scale for each in methods.values())
    scales = {name: choose_scale(each.values, scale, fixed) for name, each in courses.items()}
    courses = {
        name: each.with_values(scales[name].forward(each.values)) for name, each in courses.items()
    }
    keys = {
        name: joblib.hash((each.values, each.design.coords(), LIBRARY_VERSION))
        for name, each in courses.items()
    }
    coords: dict[str, Any] = {
        "dataset": list(datasets),
        "pattern": patterns,
        "rate": rates,
        "repeat": range(repeats),
        "method": list(methods),
    }
    trial, labels = (
        joblib.Memory(cache, verbose=0).cache(_trial, ignore=["course", "method"]),
        list(itertools.product(*coords.values())),
    )
    tasks = (
        joblib.delayed(trial)(
            courses[name],
            methods[label],
            (keys[name], label, isinstance(methods[label], Model) and repr(methods[label])),
            pattern,
            rate,
            [seed, zlib.crc32(f"{name}/{pattern}/{rate}".encode()), repeat],
            renormalise,
            ci_prob,
        )
        for name, pattern, rate, repeat, label in labels
    )
    scores = joblib.Parallel(n_jobs)(tasks)
    table = np.transpose(scores).reshape(len(SCORES), *map(len, coords.values()))
    attrs = {
        "seed": seed,
        "ci_prob": ci_prob,
        "renormalise": int(renormalise),
        "library_version": LIBRARY_VERSION,
    }
    return xr.Dataset(
        {name: (list(coords), each) for name, each in zip(SCORES, table, strict=True)},
        coords | {"scale": ("dataset", list(map(str, scales.values())))},
        attrs,
    )


def _check_names(datasets: object, methods: object) -> None:
    if not (
        isinstance(datasets, Mapping) and isinstance(methods, Mapping) and datasets and methods
    ):
        raise ValueError(
            "Give data sets and methods by name, as in "
            "run_study({'mine': data}, {'bpca': bayes_lds.BPCA()})."
        )
    for name, method in methods.items():
        if isinstance(method, type) or not (isinstance(method, Model) or callable(method)):
            raise ValueError(
                f"Method {name!r} must be a model, such as bayes_lds.BPCA(), or a function; "
                f"got {method!r}."
            )


def _trial(
    course: TimeCourse,
    method: Method,
    key: Any,
    pattern: str,
    rate: float,
    seed: list[int],
    renormalise: bool,
    ci_prob: float,
) -> list[float]:
    """``key`` stands for the course and the method in the cache."""
    truth = course.values
    hidden = hideable(
        truth, PATTERNS[pattern](truth, course.design, rate, np.random.default_rng(seed))
    )
    if not hidden.any():
        return [np.nan] * 4 + [0, 0]
    shown = np.where(hidden, np.nan, truth)
    if renormalise:
        shown, truth = detect_normalisation(truth, course.design).redo(shown, truth)
    course, known = course.with_values(shown), truth[hidden]
    if isinstance(method, Model):
        estimate, sd, lower, upper = method.fit(course).predict(course, ci_prob).cells[:, hidden]
        coverage = np.mean((lower <= known) & (known <= upper))
    else:
        estimate = _completed(method, course.to_xarray(), key[1])[hidden]
        sd, coverage = np.zeros(len(known)), np.nan
    unfilled, averages = np.isnan(estimate), row_moments(shown)[1][hidden.nonzero()[0]]
    errors, sd = np.where(unfilled, averages, estimate) - known, np.where(unfilled, 0, sd)
    return [
        np.sqrt(np.mean(errors**2) / known.var()),
        np.abs(errors).max(),
        _crps(errors, sd).mean(),
        coverage,
        len(known),
        unfilled.sum(),
    ]


def _completed(method: Callable[[xr.DataArray], Any], shown: xr.DataArray, name: str) -> Floats:
    """A function's table, put back in the order of the one it was given if it has labels."""
    filled = method(shown)
    if isinstance(filled, pd.DataFrame):
        filled = xr.DataArray(filled)
    if isinstance(filled, xr.DataArray) and set(filled.dims) == set(shown.dims):
        filled = filled.transpose(*shown.dims).reindex_like(shown)
    if isinstance(filled, xr.DataTree) or np.shape(filled) != shown.shape:
        raise ValueError(
            f"Method {name!r} must return a table of shape {shown.shape}, but returned a "
            f"{type(filled).__name__} {getattr(filled, 'shape', 'instead')}."
        )
    return np.asarray(filled, dtype=float)


def _crps(errors: Floats, sd: Floats) -> Floats:
    """With no spread, it is the absolute error."""
    z = np.clip(errors / np.maximum(sd, 1e-100), -40, 40)
    return errors * (2 * ndtr(z) - 1) + sd * (np.sqrt(2) * np.exp(-(z**2) / 2) - 1) / np.sqrt(np.pi)
