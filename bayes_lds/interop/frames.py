"""Results as a tidy DataFrame, as mice's long form, and as AnnData layers."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.core.settings import Seed
from bayes_lds.io.extras import extra
from bayes_lds.io.results import Result, as_result, observed_course
from bayes_lds.verbs import draw

_LAYERS = {
    "estimate": "imputed",
    "sd": "imputed_sd",
    "lower": "imputed_lower",
    "upper": "imputed_upper",
    "missing": "was_missing",
}


def to_frame(
    result: xr.DataTree | xr.Dataset | xr.DataArray, group: str | None = None
) -> pd.DataFrame:
    """A row per cell, with its labels as columns; for an alignment, a row per delay.

    For a result of :func:`screen` it is the ranked table of genes, the most probable first.

    Parameters
    ----------
    result
        What any verb returned, or a study.
    group
        Another group than the main one, such as ``"genes"`` or ``"posterior"``.

    Returns
    -------
    DataFrame
        Where a group's variables differ in shape, those shaped like the first are used.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.to_frame(bl.impute([1.0, None, 3.0]))["missing"].tolist()
    [False, True, False]
    """
    if isinstance(result, xr.DataTree) and "screened" in result and group in (None, "screened"):
        return _ranked(result)
    if isinstance(result, xr.DataTree) and "difference" in result.data_vars:  # a loaded study
        result = result.to_dataset()
    if isinstance(result, xr.DataArray):
        variables = result.to_dataset(name="value")
    elif isinstance(result, xr.Dataset):
        variables = xr.broadcast(result)[0] if "difference" in result else result
    else:
        usual = (name for name in ("aligned", "imputed", "cells", "truth") if name in result)
        if (group := group or next(usual, None)) not in result.children:
            raise ValueError(f"Choose a group from {list(result.children)}.")
        variables = result[str(group)].to_dataset()
    first = next(iter(variables.values()))
    alike = {name: each for name, each in variables.items() if each.dims == first.dims}
    # Broadcasting bare variables, because labels may repeat.
    columns, sizes = {**first.coords, **alike}, dict(first.sizes)
    return pd.DataFrame(
        {n: each.variable.set_dims(sizes).values.ravel() for n, each in columns.items()}
    )


def _ranked(result: xr.DataTree) -> pd.DataFrame:
    screened = result["screened"].to_dataset()
    order = ["gene", "called", *screened.data_vars, *screened.coords]
    columns = {name: screened[name].values for name in order}
    if "rhythms" in result.children:
        rhythms = result["rhythms"].to_dataset()
        for k, condition in enumerate(rhythms["condition"].values):
            names = ["amplitude", "phase"] + ["change", "change_q_value"] * bool(k)
            columns |= {f"{name}_{condition}": rhythms[name].values[:, k] for name in names}
    ranks = np.lexsort((-columns["log_bayes_factor"], -columns["probability"], columns["q_value"]))
    return pd.DataFrame(columns).iloc[ranks].reset_index(drop=True)


def to_mice(
    fit: Result, n_draws: int = 20, *, genes: Any = None, seed: Seed = None
) -> pd.DataFrame:
    """Multiple imputations in the long form that ``mice::as.mids`` reads.

    Parameters
    ----------
    fit, n_draws, seed
        As in :func:`draw`.
    genes
        The names of the genes to include; by default all.

    Returns
    -------
    DataFrame
        Each array is a row, with ``.imp`` (0 for the data with its gaps), ``.id``, ``time``,
        ``subject``, ``condition``, and a column for each gene.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.to_mice(bl.impute([1.0, None, 3.0]), 2, seed=0)[".imp"].tolist()
    [0, 0, 0, 1, 1, 1, 2, 2, 2]
    """
    result = as_result(fit)
    course = observed_course(result)
    names = course.genes if genes is None else pd.Index(np.atleast_1d(genes))
    if len(unknown := names.difference(course.genes)):
        raise ValueError(f"There is no gene {unknown[0]!r}.")
    rows = np.flatnonzero(course.genes.isin(names))
    completed = draw(result.isel(gene=rows), n_draws, seed=seed).values
    tables = np.concatenate([course.values[None, rows], completed])
    numbers, arrays = np.divmod(np.arange(len(tables) * len(course.design)), len(course.design))
    labels = pd.DataFrame({".imp": numbers, ".id": arrays + 1})
    values = pd.DataFrame(tables.mT.reshape(-1, len(rows)), columns=course.genes[rows])
    return pd.concat([labels, course.design.take(arrays).to_frame(), values], axis=1)


def to_anndata(fit: Result, adata: Any = None) -> Any:
    """The imputation as layers of an AnnData, whose observations are the arrays.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or its file.
    adata
        Your own AnnData of the same table, to be copied. By default a new one is made.

    Returns
    -------
    AnnData
        With the layers ``imputed``, ``imputed_sd``, ``imputed_lower``, ``imputed_upper`` and
        ``was_missing``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.to_anndata(bl.impute([1.0, None, 3.0])).layers["imputed"].shape
    (3, 1)
    """
    result = as_result(fit)
    course = observed_course(result)
    genes, arrays = course.genes.astype(str), course.arrays.astype(str)
    if adata is None:
        notes = {name: each for name, (dim, each) in course.annotations.items() if dim == "gene"}
        labels = course.design.to_frame().set_axis(arrays), pd.DataFrame(notes, genes)
        adata = extra("anndata", "anndata").AnnData(course.values.T.copy(), *labels)
    elif list(adata.var_names) != list(genes) or list(adata.obs_names) != list(arrays):
        raise ValueError("adata does not have the fit's genes and arrays, in the same order.")
    else:
        adata = adata.copy()
    for name, layer in _LAYERS.items():
        adata.layers[layer] = np.array(result["imputed"][name]).T
    return adata
