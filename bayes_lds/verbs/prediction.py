"""Apply a fit to other genes, or to times that were not sampled."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayes_lds.data.cells import MissingOption
from bayes_lds.data.course import DIMS, Data, TimeCourse, as_course, is_bare
from bayes_lds.data.design import Design
from bayes_lds.data.headers import convert_times
from bayes_lds.data.notes import NOT_CONVERGED, low_value_note
from bayes_lds.data.results import Result, assemble
from bayes_lds.data.sources import orient
from bayes_lds.numerics.compiled import Ints
from bayes_lds.verbs.fitted import check_ci_prob, count_gaps, predict_groups, restore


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
        The times to report, for each subject; by default the data's arrays.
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
    """
    result, fitted, course, scale = restore(fit)
    ci_prob = float(result["imputed"].attrs["ci_prob"]) if ci_prob is None else ci_prob
    check_ci_prob(ci_prob)
    if getattr(data, "chunks", None):
        return _lazily(result, data, ci_prob, times is None and not denoise, missing)
    if data is not None:
        course = _other_genes(data, course, missing)
        if (course.values < scale.floor).any():
            scale = replace(scale, floor=-np.inf)
    if times is not None:
        course, reported = _with_times(course, Design.of(np.atleast_1d(times)).times)
    modelled = course.with_values(scale.forward(course.values))
    groups = predict_groups(fitted, course, modelled, scale, ci_prob, denoise)
    if times is not None:
        groups = {
            name: group.isel(array=reported, missing_dims="ignore")
            for name, group in groups.items()
        }
        imputed = groups["imputed"]
        imputed.attrs |= count_gaps(imputed["missing"].values, imputed["estimate"].values)
        imputed.attrs["n_empty_genes"] = int(np.isnan(course.values).all(axis=1).sum())
        imputed.attrs["n_arrays"] *= np.array_equal(
            np.unique(reported), np.arange(len(course.design))
        )
    notes = [] if result.attrs["converged"] else [NOT_CONVERGED]
    notes += filter(None, [low_value_note(modelled.values)])
    return assemble(
        groups | _learned(result),
        {str(name): each for name, each in result.attrs.items()}
        | scale.attrs()
        | {"notes": "\n".join(notes)},
    )


def _lazily(
    result: xr.DataTree, data: Data, ci_prob: float, plain: bool, missing: MissingOption
) -> xr.DataTree:
    """For a Dask-backed table: the same groups, computed a chunk of genes at a time."""
    if not plain:
        raise ValueError(
            "times= and denoise= do not apply to a Dask-backed table; compute it first."
        )
    table = orient(data) if isinstance(data, xr.DataArray) else xr.DataArray(data, dims=DIMS)
    table = table.swap_dims(dict(zip(table.dims, DIMS, strict=True)))
    names = ("estimate", "sd", "lower", "upper", "missing")
    columns = table.isel(gene=0, drop=True).coords

    def fill(chunk: np.ndarray) -> tuple[np.ndarray, ...]:
        genes = xr.DataArray(chunk, columns, DIMS, attrs=table.attrs) if len(columns) else chunk
        imputed = predict(result, genes, ci_prob=ci_prob, missing=missing)["imputed"]
        return tuple(np.asarray(imputed[name]) for name in names)

    fill(table[:1].values)  # columns that do not suit the fit are refused now, not at compute()
    parts = xr.apply_ufunc(
        fill,
        table.chunk(array=-1),
        input_core_dims=[["array"]],
        output_core_dims=[["array"]] * len(names),
        dask="parallelized",
        output_dtypes=[float] * 4 + [bool],
    )
    attrs = {
        "ci_prob": ci_prob,
        "scale": result["imputed"].attrs["scale"],
        "n_arrays": table.sizes["array"],
    }
    imputed = xr.Dataset(dict(zip(names, parts, strict=True)), attrs=attrs)
    return assemble(
        {"imputed": imputed} | _learned(result), {str(k): v for k, v in result.attrs.items()}
    )


def _learned(result: xr.DataTree) -> dict[str, xr.Dataset]:
    return {
        name: result[name].to_dataset()
        for name in ("posterior", "fitted")
        if name in result.children
    }


def _other_genes(data: Data, fitted: TimeCourse, missing: MissingOption) -> TimeCourse:
    if is_bare(data):
        design = fitted.design
        given: dict[str, Any] = {f"{name}s": each for name, (_, each) in design.coords().items()}
        return replace(as_course(data, missing=missing, **given), arrays=fitted.arrays)
    course = as_course(data, missing=missing)
    if course.arrays.equals(fitted.arrays) and not isinstance(data, xr.DataArray):
        return replace(course, design=fitted.design)
    units = course.attrs.get("time_unit"), fitted.attrs.get("time_unit")
    return replace(
        course, design=replace(course.design, times=convert_times(course.design.times, *units))
    )


def _with_times(course: TimeCourse, times: np.ndarray) -> tuple[TimeCourse, Ints]:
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
    wider = replace(
        course,
        design=design.join(new),
        arrays=pd.Index([*map(str, course.arrays), *labels], dtype=object),
        annotations={name: each for name, each in course.annotations.items() if each[0] == "gene"},
    )
    gaps = np.full((len(course.values), len(new)), np.nan)
    return wider.with_values(np.hstack([course.values, gaps])), reported
