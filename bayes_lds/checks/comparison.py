"""Rank fits by how well they predict values that they have not seen."""

import warnings
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtr

from bayes_lds.data.course import DIMS, TimeCourse
from bayes_lds.data.hiding import hideable
from bayes_lds.data.results import Result, as_result, observed_course
from bayes_lds.data.scale import Scale
from bayes_lds.model import Generative, Model
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import report
from bayes_lds.numerics.rows import ordinary_rows, row_moments

_FOLDS = 10
_FEWEST_PAST_TIMES, _MOST_FORECASTS = 4, 12


def leave_one_out(fit: Result) -> xr.Dataset:
    """Predict each observed cell from all the others.

    Returns ``expected``, ``log_density`` (both on the input's scale) and ``pit``, the predicted
    chance of a lower value, which is uniform when the model is calibrated. They are NaN at gaps,
    and where nothing is left to predict a value from.
    """
    result = as_result(fit)
    course, scale = observed_course(result), Scale.from_attrs(result.attrs)
    model, modelled = (
        Model.from_json(result.attrs["model"]),
        course.with_values(scale.forward(course.values)),
    )
    if isinstance(model, Generative):
        mean, _, density, pit = model.restore(result).leave_cells_out(modelled)
    else:
        mean, sd = _cross_fitted(model, modelled)
        density, pit = (
            _normal_density(modelled.values, mean, sd),
            ndtr((modelled.values - mean) / sd),
        )
    cells = {
        "expected": scale.restore(mean),
        "log_density": density + scale.log_jacobian(course.values),
        "pit": pit,
    }
    return xr.Dataset({name: (DIMS, each) for name, each in cells.items()}, course.coords())


def compare(
    fits: Mapping[str, Result], *, leave_out: Literal["cell", "future"] = "cell"
) -> pd.DataFrame:
    """Rank fits of one table by out-of-sample predictive density, best first.

    Parameters
    ----------
    fits
        Results of :func:`impute` or :func:`sample`, or their files, by name.
    leave_out
        ``"cell"`` predicts each value from all others, which is the imputer's task. ``"future"``
        fits each model again to the arrays before a time and forecasts that time, for up to the
        last 12; a forecast is scored as a normal distribution.

    Returns
    -------
    DataFrame
        As from ``az.compare``, with stacking weights. Terms are summed by gene before standard
        errors are taken, and only cells that every fit can predict are counted. Constant genes and
        those with a wild value are left out, and a warning says if one gene decides the ranking.
    """
    import arviz as az  # takes seconds to import

    if leave_out not in ("cell", "future"):
        raise ValueError(f"leave_out must be 'cell' or 'future', not {leave_out!r}.")
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError("Give two or more fits by name, as in {'level': ..., 'cycle': ...}.")
    results = {name: as_result(fit) for name, fit in fits.items()}
    _refuse_different_data({name: observed_course(result) for name, result in results.items()})
    cells = np.array(
        [
            leave_one_out(each)["log_density"].values if leave_out == "cell" else _forecasts(each)
            for each in results.values()
        ]
    )
    common = np.isfinite(cells).all(axis=0)
    # No model has learned from a gene with a wild value, and it alone would decide the ranking.
    first = next(iter(results.values()))
    variance = row_moments(Scale.from_attrs(first.attrs).forward(observed_course(first).values))[2]
    common[~np.isin(np.arange(len(variance)), ordinary_rows(variance))] = False
    if not common.any():
        raise ValueError("There is no value that all of these fits can predict from the others.")
    terms = np.where(common, cells, 0).sum(axis=2)[:, common.any(axis=1)]
    n_genes = terms.shape[1]
    if n_genes < 2:  # one gene gives no standard error, so its cells stand in
        terms = cells[:, common]

    # ArviZ exponentiates the terms, and a whole gene's would overflow; differences are all it
    # needs.
    def as_elpd(relative: Floats) -> object:
        return az.ELPDDataLOO(
            elpd=relative.sum(),
            se=0.0,
            p=0.0,
            n_samples=0,
            n_data_points=len(relative),
            scale="log",
            warning=False,
            good_k=None,
            elpd_i=xr.DataArray(relative, dims="gene"),
        )

    relative = dict(zip(results, terms - terms.max(axis=0), strict=True))
    with np.errstate(all="ignore"):  # these weights may underflow, and are replaced
        table = az.compare(
            {name: as_elpd(each) for name, each in relative.items()}, round_to="none"
        )
    steady = az.compare(
        {name: as_elpd(np.maximum(each, -30)) for name, each in relative.items()}, round_to="none"
    )
    table["weight"] = steady["weight"]
    table["elpd"] = pd.Series(terms.sum(axis=1), list(results))
    table["se"] = pd.Series(terms.std(axis=1) * np.sqrt(terms.shape[1]), list(results))
    lead = relative[table.index[0]] - relative[table.index[1]]
    if n_genes >= 20 and lead.max() > max(lead.sum(), 20):
        gene = np.asarray(first["imputed/gene"])[common.any(axis=1)][np.argmax(lead)]
        warnings.warn(
            f"{table.index[0]!r} ranks first only because of gene {gene!r}.", stacklevel=2
        )
    table.attrs = {"leave_out": leave_out, "n_cells": int(common.sum()), "n_genes": n_genes}
    return table.drop(columns=["p", "diag_elpd"])


def _refuse_different_data(courses: dict[str, TimeCourse]) -> None:
    (first, reference), *others = courses.items()
    for name, course in others:
        if not np.array_equal(course.values, reference.values, equal_nan=True):
            raise ValueError(
                f"{name!r} and {first!r} were fitted to different data. Fit both to one table, "
                "with the same rows and columns in the same order."
            )


def _forecasts(result: xr.DataTree) -> Floats:
    course, scale = observed_course(result), Scale.from_attrs(result.attrs)
    model, values, times = (
        Model.from_json(result.attrs["model"]),
        scale.forward(course.values),
        course.design.times,
    )
    cuts = np.unique(times[~np.isnan(values).all(axis=0)])[_FEWEST_PAST_TIMES:][-_MOST_FORECASTS:]
    densities = np.full(values.shape, np.nan)
    for done, cut in enumerate(cuts):
        report("Forecasting", done, len(cuts))
        columns = np.flatnonzero(times <= cut)
        past = course.with_values(np.where(times < cut, values, np.nan)).take_arrays(columns)
        try:
            fitted = model.fit(past)
        except ValueError:  # too few arrays so far for this model
            continue
        mean, sd = fitted.predict(past, 0.9).cells[:2][..., times[columns] == cut]
        densities[:, times == cut] = _normal_density(values[:, times == cut], mean, sd)
    return densities + scale.log_jacobian(course.values)


def _cross_fitted(model: Model, course: TimeCourse) -> Floats:
    """Means and sds from fits that each lack a tenth of the cells, where no closed form is."""
    values, beliefs = course.values, np.full((2, *course.values.shape), np.nan)
    rng = np.random.default_rng(0)
    folds = rng.permuted(np.arange(values.size).reshape(values.shape), axis=1) % _FOLDS
    for fold in range(_FOLDS):
        report("Cross-fitting", fold, _FOLDS)
        hidden = hideable(values, folds == fold)
        shown = course.with_values(np.where(hidden, np.nan, values))
        beliefs[:, hidden] = model.fit(shown).predict(shown, 0.9).cells[:2, hidden]
    return beliefs


def _normal_density(values: Floats, mean: Floats, sd: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return -0.5 * (((values - mean) / sd) ** 2 + np.log(2 * np.pi * sd**2))
