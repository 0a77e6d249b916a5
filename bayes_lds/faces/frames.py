"""Results as a tidy DataFrame, as mice's long form, and as AnnData layers."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.data.formats import extra
from bayes_lds.data.results import Result, Seed, as_result, observed_course
from bayes_lds.verbs import draw

_LAYERS = {
    "estimate": "imputed",
    "sd": "imputed_sd",
    "lower": "imputed_lower",
    "upper": "imputed_upper",
    "missing": "was_missing",
}


def to_frame(result: xr.DataTree | xr.DataArray, group: str | None = None) -> pd.DataFrame:
    """A row per cell, with its labels as columns; for an alignment, a row per delay.

    ``group`` picks another group, such as ``"genes"`` or ``"posterior"``. Where a group's variables
    differ in shape, those shaped like the first are used.
    """
    if isinstance(result, xr.DataArray):
        variables = result.to_dataset(name="value")
    else:
        usual = [
            name for name in ("aligned", "imputed", "cells", "truth") if name in result.children
        ]
        if (group := group or next(iter(usual), None)) not in result.children:
            raise ValueError(f"Choose a group from {list(result.children)}.")
        variables = result[str(group)].to_dataset()
    first = next(iter(variables.values()))
    columns = {
        **first.coords,
        **{name: each for name, each in variables.items() if each.dims == first.dims},
    }
    # Broadcasting bare variables, because labels may repeat.
    return pd.DataFrame(
        {
            name: each.variable.set_dims(dict(first.sizes)).values.ravel()
            for name, each in columns.items()
        }
    )


def to_mice(
    fit: Result, n_draws: int = 20, *, genes: Any = None, seed: Seed = None
) -> pd.DataFrame:
    """Multiple imputations in the long form that ``mice::as.mids`` reads.

    Each array is a row, with ``.imp`` (0 for the data with its gaps), ``.id``, ``time``,
    ``subject``, ``condition``, and a column for each of ``genes`` (by default all).
    """
    result = as_result(fit)
    course = observed_course(result)
    names = course.genes if genes is None else pd.Index(np.atleast_1d(genes))
    if len(unknown := names.difference(course.genes)):
        raise ValueError(f"There is no gene {unknown[0]!r}.")
    rows, n = np.flatnonzero(course.genes.isin(names)), len(course.design)
    tables = np.concatenate(
        [course.values[None, rows], draw(result.isel(gene=rows), n_draws, seed=seed).values]
    )
    labels = {
        ".imp": np.arange(n_draws + 1).repeat(n),
        ".id": np.tile(np.arange(1, n + 1), n_draws + 1),
    }
    labels |= {
        name: np.tile(each, n_draws + 1) for name, (_, each) in course.design.coords().items()
    }
    values = pd.DataFrame(
        tables.transpose(0, 2, 1).reshape(-1, len(rows)), columns=course.genes[rows]
    )
    return pd.concat([pd.DataFrame(labels), values], axis=1)


def to_anndata(fit: Result, adata: Any = None) -> Any:
    """A new AnnData (arrays x genes), or a copy of ``adata``, with the imputation as layers.

    The layers are ``imputed``, ``imputed_sd``, ``imputed_lower``, ``imputed_upper`` and
    ``was_missing``.
    """
    result = as_result(fit)
    course = observed_course(result)
    if adata is None:
        arrays = pd.DataFrame(
            {name: each for name, (_, each) in course.design.coords().items()},
            course.arrays.astype(str),
        )
        notes = {name: each for name, (dim, each) in course.annotations.items() if dim == "gene"}
        adata = extra("anndata", "anndata").AnnData(
            course.values.T.copy(), arrays, pd.DataFrame(notes, course.genes.astype(str))
        )
    elif list(adata.var_names) != list(map(str, course.genes)) or list(adata.obs_names) != list(
        map(str, course.arrays)
    ):
        raise ValueError("adata does not have the fit's genes and arrays, in the same order.")
    else:
        adata = adata.copy()
    for name, layer in _LAYERS.items():
        adata.layers[layer] = np.array(result["imputed"][name]).T
    return adata
