"""Flag measurements and arrays that the rest of the table does not support."""

import os
from dataclasses import replace
from typing import Unpack, cast

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri, stdtr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import DIMS
from bayes_lds.core.fit import Fit
from bayes_lds.core.notes import convergence, warn
from bayes_lds.core.predictive import Predictive
from bayes_lds.core.settings import probability
from bayes_lds.io.reading import Data
from bayes_lds.mixture.fit import MixtureFit
from bayes_lds.mixture.model import ProfileMixture
from bayes_lds.observation.lens import Lens
from bayes_lds.verbs.tables import Reopened, Table, TableOptions, read_course

_MOST_RETESTS = 3
_USUAL_ARRAY_SPREADS = (0.25, 0.5, 0.2)  # of log noise, shift and slope among sound arrays


def suspects(fit: Data, *, fdr: float = 0.05, **options: Unpack[TableOptions]) -> xr.DataTree:
    """Test each measurement against its leave-one-out prediction, and each array against the rest.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or data. The predictions are always ``ProfileMixture``'s.
    fdr
        The expected share of false alarms among the flags (Benjamini and Hochberg).
    gaps, counts, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataTree
        ``cells`` holds ``value`` and ``expected`` (on the input's scale), ``residual`` (in sds),
        ``p_value``, ``q_value`` and ``suspect``. ``arrays`` holds the last three, and
        ``excess_noise`` (1 is typical), the ``shift`` of its mean, and its ``slope`` on its
        prediction (0 for a blank array, below that for a dye swap).

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.1, r=0.1), 300, seed=0)["data"]
    >>> data[7, 4] += 9
    >>> bl.to_frame(bl.suspects(data)).query("suspect")[["gene", "array"]].values
    array([[7, 4]])
    """
    fdr, model = probability(fdr, "fdr", 0.05), ProfileMixture()
    if isinstance(fit, xr.DataTree) or (
        isinstance(fit, str | os.PathLike) and str(fit).endswith(".nc")
    ):
        if any(each is not None for each in options.values()):
            raise ValueError(
                f"{', '.join(options)} cannot be changed in a result; give the data instead."
            )
        reopened = Reopened.of(fit)
        table, reuse = reopened.table, reopened.model == model
        if not reuse and not table.observer.counts:  # the result's model may have fixed its scale
            given: TableOptions = {"gaps": table.observer.gaps}
            given["counts"] = None if reopened.model.takes == "measurements" else False
            table = Table.prepare(table.original, reopened.result.attrs["scale"], given, model)
    else:
        table, reuse = Table.prepare(read_course(fit, options), "auto", options, model), False
    lens, latent = (
        reopened.restore_apart() if reuse else (seen := table.see(model), model.fit(seen.course))
    )
    course, mixture = table.original, cast(MixtureFit, latent)
    converged = reopened.result.attrs["converged"] if reuse else mixture.converged
    warn(convergence(converged).notes + table.notes())

    mean, residual, p_values = _test_cells(lens, mixture, table, fdr)
    cells = {"value": course.values.copy(), "expected": mean, "residual": residual}
    excess, shift, slope, shift_on_scale = mixture.array_statistics()
    oddness = np.array([np.log(excess), np.abs(shift), 1 - slope])
    arrays = {"excess_noise": excess, "shift": shift_on_scale, "slope": slope}
    cells |= _discoveries(p_values, fdr)
    arrays |= _discoveries(_array_p_values(oddness, len(mean)), fdr)
    by_array = {"array": course.arrays, **course.design.coords()}
    groups = {
        "/": xr.Dataset(attrs={"fdr": fdr}),
        "cells": xr.Dataset({name: (DIMS, each) for name, each in cells.items()}, course.coords()),
        "arrays": xr.Dataset({name: ("array", each) for name, each in arrays.items()}, by_array),
    }
    return xr.DataTree.from_dict(groups)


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


def _test_cells(lens: Lens, latent: Fit, table: Table, fdr: float) -> Floats:
    """(3, gene, array) leave-one-out predictions, standardised residuals, and p-values."""

    def test(belief: Predictive, truth: Floats) -> dict[str, Floats]:
        residual, tail = (
            (truth - belief.mean) / belief.sd,
            np.minimum(belief.cdf(truth), belief.survival(truth)),
        )
        return {
            "expected": belief.estimate(table.scale),
            "residual": residual,
            "p": np.minimum(2 * tail, 1),
        }

    values, tests = table.modelled.values, np.full((3, *lens.course.values.shape), np.nan)
    cells, trusted = ~lens.course.gaps, ~lens.course.gaps
    for _ in range(1 + _MOST_RETESTS):
        fit = lens.wrap(latent)
        tests[:, cells] = list(fit.score(fit.leave_one_out, cells, values, test).values())
        # A bad value makes its neighbours look bad too, so they are tested again without it.
        flagged = (_q_values(tests[2], fdr) <= fdr) & trusted
        if not len(rows := np.flatnonzero(flagged.any(axis=1))):
            break
        trusted[rows, np.argmin(np.where(flagged[rows], tests[2, rows], 1), axis=1)] = False
        cells = trusted & flagged.any(axis=1, keepdims=True)
        latent = replace(latent, course=lens.course.hide(~trusted))
    return tests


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
    q_values = _q_values(p_values)
    return {"p_value": p_values, "q_value": q_values, "suspect": q_values <= fdr}


def _q_values(p_values: Floats, up_to: float = 1.0) -> Floats:
    """Benjamini and Hochberg's, where they are at most ``up_to``; it spares sorting the rest."""
    small, q_values = np.flatnonzero(p_values <= up_to), np.full(p_values.shape, np.nan)
    order, n_tests = small[np.argsort(p_values.flat[small])[::-1]], np.isfinite(p_values).sum()
    ranks = np.arange(len(order), 0, -1)
    q_values.flat[order] = np.minimum.accumulate(p_values.flat[order] * n_tests / ranks)
    return q_values
