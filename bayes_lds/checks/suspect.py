"""Flag measurements and arrays that the rest of the table does not support."""

import os
from typing import Unpack

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri, stdtr, stdtrit

from bayes_lds.data.course import DIMS, Data, InputOptions, TimeCourse
from bayes_lds.data.results import as_result, observed_course
from bayes_lds.mixture.fit import MixtureFit
from bayes_lds.mixture.profile_mixture import ProfileMixture
from bayes_lds.numerics.compiled import Floats
from bayes_lds.verbs import impute
from bayes_lds.verbs.fitted import restore

_FEWEST_ARRAYS = 5
_MOST_RETESTS = 3
_USUAL_ARRAY_SPREADS = (0.25, 0.5, 0.2)  # of log noise, shift and slope among sound arrays


def suspects(fit: Data, *, fdr: float = 0.05, **options: Unpack[InputOptions]) -> xr.DataTree:
    """Test each measurement against its leave-one-out prediction, and each array against the rest.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or data. The predictions are always ``ProfileMixture``'s.
    fdr
        The expected share of false alarms among the flags (Benjamini and Hochberg).
    times, subjects, conditions, missing
        As in :func:`read`.

    Returns
    -------
    DataTree
        ``cells`` holds ``value`` and ``expected`` (on the input's scale), ``residual`` (in sds),
        ``p_value``, ``q_value`` and ``suspect``. ``arrays`` holds the last three, and
        ``excess_noise`` (1 is typical), the ``shift`` of its mean, and its ``slope`` on its
        prediction (0 for a blank array, below that for a dye swap).
    """
    if not 0 < fdr < 1:
        raise ValueError(f"fdr must lie between 0 and 1, such as 0.05; got {fdr!r}.")
    if isinstance(fit, str | os.PathLike) and str(fit).endswith(".nc"):
        fit = as_result(fit)
    if isinstance(fit, xr.DataTree) and any(each is not None for each in options.values()):
        raise ValueError(
            f"{', '.join(options)} cannot be changed in a result; give the data instead."
        )
    if not isinstance(fit, xr.DataTree):
        fit = impute(fit, ProfileMixture(), seed=0, **options)
    elif as_result(fit).attrs["model"] != ProfileMixture().to_json():
        fit = impute(
            observed_course(fit).to_xarray(), ProfileMixture(), scale=fit.attrs["scale"], seed=0
        )
    restored = restore(fit)
    mixture, modelled = restored.fit, restored.modelled
    assert isinstance(mixture, MixtureFit)
    mean, residual, p_values = _test_cells(mixture, modelled, fdr)
    cells = {"value": restored.course.values.copy(), "expected": restored.scale.restore(mean)}
    cells |= {"residual": residual} | _discoveries(p_values, fdr)

    statistics, live = (
        np.full((3, len(modelled.design)), np.nan),
        mixture.live_columns(modelled.design),
    )
    if len(live) >= _FEWEST_ARRAYS:
        statistics[:, live[live >= 0]] = mixture.extension.array_statistics()[:, live >= 0]
        statistics[0] /= np.nanmedian(statistics[0])
    excess, shift, slope = statistics
    arrays = {"excess_noise": excess, "shift": shift * mixture.state.frame.unit, "slope": slope}
    arrays |= _discoveries(
        _array_p_values(np.array([np.log(excess), np.abs(shift), 1 - slope]), len(mean)), fdr
    )
    coords = modelled.coords()
    groups = {
        "cells": xr.Dataset({name: (DIMS, each) for name, each in cells.items()}, coords),
        "arrays": xr.Dataset(
            {name: ("array", each) for name, each in arrays.items()},
            {"array": modelled.arrays, **modelled.design.coords()},
        ),
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"fdr": fdr}), **groups})


def worst_cells(flags: xr.DataTree) -> pd.DataFrame:
    """The suspect cells as a table, the least likely first."""
    cells = flags["cells"].to_dataset()
    rows, columns = np.nonzero(cells["suspect"].values)
    table = pd.DataFrame(
        {"array": cells["array"].values[columns]}
        | {name: cells[name].values[rows, columns] for name in ("value", "expected", "q_value")},
        pd.Index(cells["gene"].values[rows], name="gene"),
    )
    return table.iloc[np.argsort(cells["p_value"].values[rows, columns])]


def _test_cells(
    mixture: MixtureFit, course: TimeCourse, fdr: float
) -> tuple[Floats, Floats, Floats]:
    """Leave-one-out predictions, their standardised residuals, and p-values."""
    values, (mean, sd, *_) = course.values, mixture.leave_cells_out(course)
    # A gene's scale is estimated from its other values, which gives the residual Student's tails.
    df = np.maximum(np.isfinite(mean).sum(axis=1, keepdims=True) - 2 + mixture.scale_df, 3)
    relative = np.abs(values - mean) / sd / np.sqrt(1 - 2 / df) / stdtrit(df, 0.9)
    bulk = np.quantile(np.append(relative[np.isfinite(relative)], 1.0), 0.8)
    unit, trusted = np.sqrt(1 - 2 / df) * max(1.0, bulk), values.copy()
    p_values = 2 * stdtr(df, -np.abs(values - mean) / sd / unit)
    # A bad value makes its neighbours look bad too, so they are tested again without it.
    for _ in range(_MOST_RETESTS):
        flagged = _discoveries(p_values, fdr)["suspect"] & ~np.isnan(trusted)
        rows = np.flatnonzero(flagged.any(axis=1))
        if not len(rows):
            break
        trusted[rows, np.argmin(np.where(flagged, p_values, 1)[rows], axis=1)] = np.nan
        again = mixture.leave_cells_out(course.with_values(trusted).take(rows))[:2]
        mean[rows], sd[rows] = np.where(np.isnan(again), [mean[rows], sd[rows]], again)
        p_values[rows] = 2 * stdtr(df[rows], -np.abs(values - mean)[rows] / sd[rows] / unit[rows])
    return mean, (values - mean) / sd, p_values


def _array_p_values(oddness: Floats, n_genes: int) -> Floats:
    """Three one-sided tests against the spread among the table's own arrays, by Bonferroni."""
    n = int(np.isfinite(oddness[0]).sum())
    if not n:
        return oddness[0]
    spread = np.nanmedian(np.abs(oddness), axis=1) / ndtri(0.75)
    least = np.hypot(_USUAL_ARRAY_SPREADS, np.sqrt(2 / n_genes))
    scores = np.max(oddness / np.maximum(spread, least)[:, None], axis=0)
    return np.minimum(4 * stdtr(max(2 * n, 15), -scores), 1)  # the shift counts twice


def _discoveries(p_values: Floats, fdr: float) -> dict[str, np.ndarray]:
    tested = np.flatnonzero(np.isfinite(p_values))
    order = tested[np.argsort(p_values.flat[tested])[::-1]]
    q_values = np.full(p_values.shape, np.nan)
    q_values.flat[order] = np.minimum.accumulate(
        p_values.flat[order] * len(order) / np.arange(len(order), 0, -1)
    )
    return {"p_value": p_values, "q_value": q_values, "suspect": q_values <= fdr}
