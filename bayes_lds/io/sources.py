"""Each kind of input as numbers with whatever labels it brings."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.io import formats, layouts, limits
from bayes_lds.io.cells import Missing, parse_column
from bayes_lds.io.headers import refuse_times_as_rows
from bayes_lds.io.layouts import Source, to_source
from bayes_lds.io.roles import find_roles, time_texts


def load(data: Any, missing: Missing, transpose: bool, sheet: str | None) -> Source:
    if isinstance(data, xr.DataTree | xr.Dataset):
        raise ValueError(
            f"Expected one table, but got a {type(data).__name__}. Pick one, as in "
            "simulated['data']."
        )
    if isinstance(data, str | os.PathLike):
        return _from_file(Path(data).expanduser(), missing, transpose, sheet)
    if hasattr(data, "obs_names"):
        return _from_anndata(data)
    if isinstance(data, xr.DataArray):
        return _from_dataarray(orient(data.T if transpose else data), missing)
    if isinstance(data, pd.Series | pd.DataFrame):
        return _from_frame(
            data.to_frame().T if isinstance(data, pd.Series) else data, missing, transpose
        )
    matrix = _as_matrix(data)
    return Source(_as_numbers(matrix.T if transpose else matrix, missing))


def _from_file(path: Path, missing: Missing, transpose: bool, sheet: str | None) -> Source:
    try:
        if path.suffix.lower() == ".h5ad":
            backed = formats.extra("anndata", "anndata").read_h5ad(path, backed="r")
            limits.check_shape(*backed.shape[::-1])
            return _from_anndata(backed.to_memory())
        return to_source(formats.open_columns(path, sheet), missing, transpose)
    except (FileNotFoundError, PermissionError):
        raise
    except (*formats.READ_ERRORS, OSError) as error:
        raise ValueError(f"{path}: {error}") from None


def _with_columns(source: Source, arrays: pd.Index | None) -> Source:
    """Labels that are numbers or dates are times, and texts are read as headers."""
    if arrays is None:
        return source
    if arrays.dtype.kind in "iufmM":
        return replace(
            source, arrays=arrays, times=arrays if source.times is None else source.times
        )
    titles = ["_".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in arrays]
    return replace(source, arrays=arrays, titles=titles, may_be_renamed=True)


def _from_frame(frame: pd.DataFrame, missing: Missing, transpose: bool) -> Source:
    limits.check_shape(*frame.shape[:: -1 if transpose else 1])
    named = [header for header in frame.columns if isinstance(header, str)]
    has_text = any(each.kind not in "iuf" for each in frame.dtypes)
    if transpose or (named and (has_text or layouts.has_labels(named))):
        source = to_source(formats.from_frame(frame), missing, transpose)
        same_rows = len(source.values) == len(frame) and "orientation" not in source.attrs
        keeps_index = same_rows and not formats.counts_rows(frame)
        return replace(source, genes=frame.index) if keeps_index else source
    refuse_times_as_rows(frame.index.name, frame.index, frame.columns)
    attrs = {"label_columns": json.dumps([(0, str(frame.index.name or "gene"), "gene")])}
    return _with_columns(
        Source(_as_numbers(frame, missing), frame.index, attrs=attrs), frame.columns
    )


def _from_dataarray(data: xr.DataArray, missing: Missing) -> Source:
    times, subjects, conditions = (
        data[name].values if _varies_by_array(data, name) else None
        for name in ("time", "subject", "condition")
    )
    genes, arrays = (data.indexes.get(dim) for dim in data.dims)
    values, notes = _as_numbers(data.values, missing), _annotations(data)
    source = Source(values, genes, None, None, notes, data.attrs, subjects, conditions, times)
    return _with_columns(source, arrays)


def _from_anndata(adata: Any) -> Source:
    """Its observations are the arrays."""
    limits.check_shape(*adata.shape[::-1])
    roles = find_roles(list(map(str, adata.obs.columns)), layouts.ARRAY_ROLES)
    titles, arrays = list(adata.obs_names), pd.Index(adata.obs_names, dtype=object)
    if "time" in roles:
        titles = time_texts(str(adata.obs.columns[roles["time"]]), adata.obs.iloc[:, roles["time"]])
    subjects, conditions = (
        adata.obs.iloc[:, roles[role]].to_numpy() if role in roles else None
        for role in ("subject", "condition")
    )
    values = adata.to_df().to_numpy(dtype=np.float64).T
    return Source(values, adata.var_names, arrays, titles, subjects=subjects, conditions=conditions)


def _as_numbers(data: Any, missing: Missing) -> Floats:
    limits.check_shape(*data.shape)
    if isinstance(data, np.ndarray):
        if data.dtype.kind in "iuf":
            return np.ma.filled(data.astype(np.float64, copy=False), np.nan)
        data = pd.DataFrame(np.ma.filled(data.astype(object), np.nan))
    if all(dtype.kind in "iuf" for dtype in data.dtypes):
        return data.to_numpy(dtype=np.float64, na_value=np.nan)
    texts = ((header, formats.as_text(cells)) for header, cells in data.items())
    return np.column_stack([parse_column(cells, data.index, at, missing) for at, cells in texts])


def _as_matrix(data: Any) -> Any:
    try:
        matrix = data if type(data) is np.ndarray else np.ma.asarray(data)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Cannot read this {type(data).__name__} as a table: {error}") from None
    if matrix.ndim not in (1, 2):
        raise ValueError(
            f"Expected a table of genes x arrays, but got {type(data).__name__} with "
            f"{matrix.ndim} dimensions."
        )
    return np.atleast_2d(matrix)


def orient(data: xr.DataArray) -> xr.DataArray:
    """With genes as rows, whatever the dimensions are called."""
    if data.ndim == 1 and "gene" not in data.dims:
        data = data.expand_dims("gene")
    if data.ndim != 2:
        raise ValueError(f"Expected the dimensions (gene, array), but got {data.dims}.")
    timed = data.dims[0] == "time" or ("time" in data.coords and data["time"].dims == data.dims[:1])
    return data.T if timed or data.dims[1] == "gene" or data.dims[0] == "array" else data


def _varies_by_array(data: xr.DataArray, name: str) -> bool:
    return name in data.coords and data[name].dims == data.dims[1:]


def _annotations(data: xr.DataArray) -> dict[str, Any]:
    taken = {"gene", "array", *data.dims, "time", "subject", "condition"}
    return {
        str(name): (("gene", "array")[data.dims.index(coord.dims[0])], coord.values)
        for name, coord in data.coords.items()
        if coord.ndim == 1 and name not in taken
    }
