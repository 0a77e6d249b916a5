"""Apply a fit to other genes, or to times that were not sampled."""

import json
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.core.course import DIMS, TimeCourse
from bayes_lds.core.design import Design, as_moments, in_hours
from bayes_lds.core.notes import convergence
from bayes_lds.core.posterior import Findings
from bayes_lds.core.settings import probability
from bayes_lds.io.layout.cells import MissingOption
from bayes_lds.io.layout.sources import orient
from bayes_lds.io.reading import Data, InputOptions, as_course, is_bare
from bayes_lds.io.results import Result
from bayes_lds.io.units import convert_times
from bayes_lds.verbs.building import SUMMARIES, count_gaps, finish, predictions
from bayes_lds.verbs.profiles import noise_free
from bayes_lds.verbs.tables import Reopened, Table

_LEARNED = ("posterior", "fitted", "observation", "detection", "arrays", "periods")


def predict(
    fit: Result,
    data: Data = None,
    *,
    times: ArrayLike | None = None,
    ci_prob: float | None = None,
    denoise: bool = False,
    missing: MissingOption = None,
) -> xr.DataTree:
    """Use what a fit has learned, without learning again.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or the path of a saved one.
    data
        Other genes, in any form that :func:`read` takes; by default the fit's own. Labelled
        columns are matched by time, subject and condition. A bare array has the fit's columns.
        A Dask-backed table gives Dask-backed results, a chunk of genes at a time.
    times
        The times to report, for each subject; by default the data's arrays. Dates count from the
        first date of the fit, and are in UTC unless they name a zone.
    ci_prob
        By default the fit's.
    denoise
        Also estimate the noise-free profiles.
    missing
        As in :func:`read`.

    Returns
    -------
    DataTree
        Like that of :func:`impute`. Where a time was measured, the measurement comes back.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> fit = bl.impute([1.0, 3.0], bl.LocalLevel(q=1, r=0), times=[0, 10])
    >>> bl.predict(fit, times=[2.5])["imputed/estimate"].values
    array([[1.5]])
    """
    reopened = Reopened.of(fit)
    result = reopened.result
    ci_prob = probability(result["imputed"].attrs["ci_prob"] if ci_prob is None else ci_prob)
    if not getattr(data, "chunks", None):
        found = _predict(reopened, data, times, ci_prob, denoise, missing)
    elif times is None and not denoise:
        found = _predict_lazily(reopened, data, ci_prob, missing)
    else:
        raise ValueError(
            "times= and denoise= do not apply to a Dask-backed table; compute it first."
        )
    learned = {name: result[name].to_dataset() for name in _LEARNED if name in result}
    kept = Findings(learned, {str(name): each for name, each in result.attrs.items()})
    return finish(kept | convergence(result.attrs["converged"]) | found)


def _predict(
    reopened: Reopened,
    data: Data,
    times: ArrayLike | None,
    ci_prob: float,
    denoise: bool,
    missing: MissingOption,
) -> Findings:
    course, scale, _, observer = reopened.table
    if data is not None:
        course = _other_genes(data, course, _marks(reopened.table, missing))
        outside = (course.values < scale.floor) | (course.values > scale.ceiling)
        if outside.any() and scale.name in ("linear", "log2"):
            scale = replace(scale, floor=-np.inf, ceiling=np.inf)
    clock = None if times is None else _on_clock(times, reopened.table.original)
    if clock is not None:
        course, reported = _with_times(course, clock)
    table = Table.on(course, scale, observer)
    groups = predictions(reopened.restore(table), table, ci_prob).groups
    if denoise:
        groups |= noise_free(table, ci_prob, reopened.restorer(table), None, clock).groups
    if times is not None:
        groups = {n: each.isel(array=reported, missing_dims="ignore") for n, each in groups.items()}
        imputed = groups["imputed"]
        imputed.attrs |= count_gaps(
            imputed["missing"].values, int(imputed["estimate"].isnull().sum())
        )
        imputed.attrs["n_empty_genes"] = int(course.gaps.all(axis=1).sum())
        imputed.attrs["n_arrays"] *= len(set(reported)) == len(course.design)
    return Findings(groups, scale.attrs(), table.notes())


def _predict_lazily(
    reopened: Reopened, data: Data, ci_prob: float, missing: MissingOption
) -> Findings:
    """For a Dask-backed table: the same group, computed a chunk of genes at a time."""
    table = orient(data) if isinstance(data, xr.DataArray) else xr.DataArray(data, dims=DIMS)
    table = table.swap_dims(dict(zip(table.dims, DIMS, strict=True)))
    names, columns = (*SUMMARIES, "missing", "absent"), table.isel(gene=0, drop=True).coords

    def fill(chunk: np.ndarray) -> tuple[np.ndarray, ...]:
        genes = xr.DataArray(chunk, columns, DIMS, attrs=table.attrs) if len(columns) else chunk
        imputed = _predict(reopened, genes, None, ci_prob, False, missing).groups["imputed"]
        return tuple(imputed[name].values for name in names)

    fill(table[:1].values)  # columns that do not suit the fit are refused now, not at compute()
    parts = xr.apply_ufunc(
        fill,
        table.chunk(array=-1),
        input_core_dims=[["array"]],
        output_core_dims=[["array"]] * len(names),
        dask="parallelized",
        output_dtypes=[float] * len(SUMMARIES) + [bool, bool],
    )
    attrs = {"ci_prob": ci_prob, "scale": str(reopened.table.scale), "n_arrays": table.shape[1]}
    return Findings({"imputed": xr.Dataset(dict(zip(names, parts, strict=True)), attrs=attrs)})


def _marks(fitted: Table, missing: MissingOption) -> InputOptions:
    """A number that was data in the fit's table is so here, and one that was a gap is a gap."""
    values = fitted.original.values
    ends = [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
    marks = [mark for mark, _ in json.loads(fitted.original.attrs.get("marks", "[]"))]
    marks += (
        [] if missing is None else [missing] if np.isscalar(missing) else list(cast(Any, missing))
    )
    return {"missing": marks, "keep": ends + [0.0] * fitted.observer.counts}


def _other_genes(data: Data, fitted: TimeCourse, marks: InputOptions) -> TimeCourse:
    if is_bare(data):
        course = as_course(data, **marks | {"times": fitted.design.times})
        return replace(course, design=fitted.design, arrays=fitted.arrays)
    course = as_course(data, **marks)
    if course.arrays.equals(fitted.arrays) and not isinstance(data, xr.DataArray):
        return replace(course, design=fitted.design)
    times = course.design.times
    if origin := course.attrs.get("time_origin"):
        times = _on_clock(pd.Timestamp(origin) + pd.to_timedelta(times, "h").round("us"), fitted)
    else:
        times = convert_times(times, course.attrs.get("time_unit"), fitted.attrs.get("time_unit"))
    return replace(course, design=replace(course.design, times=times))


def _on_clock(times: ArrayLike, fitted: TimeCourse) -> Floats:
    """Numbers, dates or durations, in the unit and from the origin of the fit's times."""
    if (moments := as_moments(times)) is None:
        return Design.of(np.atleast_1d(times)).times
    if moments.dtype.kind == "M" and "time_origin" not in fitted.attrs:
        raise ValueError(
            "This fit does not record a first date, so dates cannot be placed. Give the times as "
            "numbers, on the same clock as the fit's."
        )
    hours = Design.of(in_hours(moments, fitted.attrs.get("time_origin"))).times
    return convert_times(hours, "h", fitted.attrs.get("time_unit"))


def _with_times(course: TimeCourse, times: Floats) -> tuple[TimeCourse, Ints]:
    """The course with an empty array for each time a subject lacks, and the arrays to report."""
    design = course.design
    firsts = np.sort(np.unique(design.series, return_index=True)[1])
    wanted = replace(design.take(firsts.repeat(len(times))), times=np.tile(times, len(firsts)))
    reported = wanted.find_in(design)
    new = wanted.take(np.flatnonzero(reported < 0))
    reported[reported < 0] = len(design) + np.arange(len(new))
    labels = [
        f"{condition}_" * bool(design.condition_codes.any())
        + f"{time:.12g}"
        + f"_r{subject}" * (len(firsts) > 1)
        for time, subject, condition in zip(new.times, new.subjects, new.conditions, strict=True)
    ]
    return course.with_empty_arrays(new, labels), reported
