"""Rank fits by how well they predict values that they have not seen."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import is_ordinary, row_moments
from bayes_lds.core.notes import warn
from bayes_lds.evaluate.left_out import log_densities
from bayes_lds.io.results import Result
from bayes_lds.verbs.adopting import adopted
from bayes_lds.verbs.tables import Reopened


def compare(
    fits: Mapping[str, Result], *, leave_out: Literal["cell", "future"] = "cell"
) -> pd.DataFrame:
    """Rank fits of one table by out-of-sample predictive density, best first.

    Parameters
    ----------
    fits
        Results of :func:`impute` or :func:`sample`, or their files, by name. A PyMC trace of
        :func:`Profiles` counts as one.
    leave_out
        ``"cell"`` predicts each value from all others, which is the imputer's task. ``"future"``
        fits each model again to the arrays before a time and forecasts that time, for up to the
        last 12.

    Returns
    -------
    DataFrame
        As from ``az.compare``, with stacking weights. Terms are summed by gene before standard
        errors are taken, and only cells that every fit can predict are counted. Constant genes and
        those with a wild value are left out, and a warning says if one gene decides the ranking.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=1, r=0.1), 100, seed=0)["data"]
    >>> models = {"mean": bl.GeneAverage(), "walk": bl.LocalLevel()}
    >>> list(bl.compare({name: bl.impute(data, each) for name, each in models.items()}).index)
    ['walk', 'mean']
    """
    if leave_out not in ("cell", "future"):
        raise ValueError(f"leave_out must be 'cell' or 'future', not {leave_out!r}.")
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise ValueError("Give two or more fits by name, as in {'level': ..., 'cycle': ...}.")
    reopened = {name: Reopened.of(adopted(fit)) for name, fit in fits.items()}
    names, (course, _, modelled, _) = list(reopened), next(iter(reopened.values())).table
    for name, each in reopened.items():
        if not np.array_equal(each.table.original.values, course.values, equal_nan=True):
            raise ValueError(
                f"{name!r} and {names[0]!r} were fitted to different data. Fit both to one table, "
                "with the same rows and columns in the same order."
            )
    whole = any(each.table.observer.counts for each in reopened.values())
    cells = np.array([log_densities(each, leave_out, whole) for each in reopened.values()])
    # No model has learned from a gene with a wild value, and it alone would decide the ranking.
    ordinary = is_ordinary(row_moments(modelled.values).variance)
    common = np.isfinite(cells).all(axis=0) & ordinary[:, None]
    if not len(genes := np.flatnonzero(common.any(axis=1))):
        raise ValueError("There is no value that all of these fits can predict from the others.")
    # One gene gives no standard error, so its cells stand in.
    by_term = (
        np.where(common, cells, 0).sum(axis=2)[:, genes] if len(genes) > 1 else cells[:, common]
    )
    terms = dict(zip(names, by_term, strict=True))
    table = _ranked(terms)
    table.attrs = {"leave_out": leave_out, "n_cells": int(common.sum()), "n_genes": len(genes)}
    warn(f"{name!r}: {note}" for name, each in reopened.items() for note in each.notes)
    lead = terms[table.index[0]] - terms[table.index[1]]
    if len(genes) >= 20 and lead.max() > max(lead.sum(), 20):
        gene = str(course.genes[genes[np.argmax(lead)]])
        warn([f"{table.index[0]!r} ranks first only because of gene {gene!r}."])
    return table


def _ranked(terms: dict[str, Floats]) -> pd.DataFrame:
    import arviz as az  # takes seconds to import

    best = np.max(list(terms.values()), axis=0)

    def compared(least: float, method: str) -> pd.DataFrame:
        # ArviZ exponentiates the terms, and a whole gene's would overflow; differences suffice.
        relative = {name: np.maximum(each - best, least) for name, each in terms.items()}
        unused = {"se": 0.0, "p": 0.0, "n_samples": 0, "warning": False, "good_k": None}
        fixed = unused | {"n_data_points": len(best), "scale": "log"}
        elpds = {
            name: az.ELPDDataLOO(elpd=each.sum(), elpd_i=xr.DataArray(each, dims="gene"), **fixed)
            for name, each in relative.items()
        }
        return az.compare(elpds, method=method, round_to="none")

    table = compared(-np.inf, "pseudo-BMA").drop(columns=["p", "diag_elpd"])
    weights = compared(-30, "stacking")["weight"]  # which fails if densities underflow
    table["weight"] = weights / weights.sum()
    table["elpd"] = [terms[name].sum() for name in table.index]
    table["se"] = [terms[name].std() * np.sqrt(len(best)) for name in table.index]
    return table
