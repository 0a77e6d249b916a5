"""Flag measurements and arrays that the rest of the table does not support."""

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
_USUAL_ARRAY_SPREAD = 0.25  # of the log noise variance among sound arrays, at the least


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
        ``p_value``, ``q_value`` and ``suspect``. ``arrays`` holds ``excess_noise``, a ratio of
        variances that is 1 for a typical array, with its ``p_value``, ``q_value`` and ``suspect``.
    """
    if not 0 < fdr < 1:
        raise ValueError(f"fdr must lie between 0 and 1, such as 0.05; got {fdr!r}.")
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

    excess, live = np.full(len(modelled.design), np.nan), mixture.live_columns(modelled.design)
    if len(live) >= _FEWEST_ARRAYS:
        excess[live[live >= 0]] = mixture.extension.excess_noise()[live >= 0]
        excess /= np.nanmedian(excess)
    arrays = {"excess_noise": excess} | _discoveries(_array_p_values(excess, len(mean)), fdr)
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
    values, (mean, sd, _) = course.values, mixture.leave_cells_out(course)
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


def _array_p_values(excess: Floats, n_genes: int) -> Floats:
    """One-sided, against the spread among the table's own arrays."""
    logs = np.log(excess)
    n = int(np.isfinite(logs).sum())
    if not n:
        return logs
    spread = np.nanmedian(np.abs(logs)) / ndtri(0.75)
    least = np.hypot(_USUAL_ARRAY_SPREAD, np.sqrt(2 / n_genes))
    return stdtr(max(n, 10), -logs / max(spread, least))


def _discoveries(p_values: Floats, fdr: float) -> dict[str, np.ndarray]:
    tested = np.flatnonzero(np.isfinite(p_values))
    order = tested[np.argsort(p_values.flat[tested])[::-1]]
    q_values = np.full(p_values.shape, np.nan)
    q_values.flat[order] = np.minimum.accumulate(
        p_values.flat[order] * len(order) / np.arange(len(order), 0, -1)
    )
    return {"p_value": p_values, "q_value": q_values, "suspect": q_values <= fdr}
