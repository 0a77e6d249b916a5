"""Find the layout of a file, or of a table in memory."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.io import limits
from bayes_lds.io.extras import extra
from bayes_lds.io.grid.files import READ_ERRORS, counts_rows, frame_grid, open_grid
from bayes_lds.io.grid.table import Grid, joined
from bayes_lds.io.layout import known
from bayes_lds.io.layout.cells import Missing, parse_columns
from bayes_lds.io.layout.columns import is_label, statistics
from bayes_lds.io.layout.long import long_layout, read_long
from bayes_lds.io.layout.source import Source, Stated, as_index
from bayes_lds.io.layout.transposed import read_transposed
from bayes_lds.io.layout.wide import read_wide, refuse_times_as_rows
from bayes_lds.io.tokens import has_time
from bayes_lds.io.words import option, role_of, show

_DESIGN = ("time", "subject", "condition")


def load(data: Any, stated: Stated, sheet: str | None, layer: str | None) -> Source:
    if isinstance(data, xr.DataTree | xr.Dataset):
        raise ValueError(
            f"Expected one table, but got a {type(data).__name__}. Pick one, as in "
            "simulated['data']."
        )
    is_path = isinstance(data, str | os.PathLike)
    if layer is not None and not (
        Path(data).suffix.lower() == ".h5ad" if is_path else hasattr(data, "obs_names")
    ):
        raise ValueError("Only an AnnData has layers.")
    if is_path:
        return _from_file(Path(data).expanduser(), stated, sheet, layer)
    if isinstance(data, pd.Series | pd.DataFrame):
        return _from_frame(data.to_frame().T if isinstance(data, pd.Series) else data, stated)
    if hasattr(data, "obs_names"):
        return _from_anndata(data, stated, layer)
    if stated.names is not None:
        raise ValueError(
            f"names= chooses a column of a table, which a {type(data).__name__} does not have."
        )
    if isinstance(data, xr.DataArray):
        return _chosen(
            _from_dataarray(orient(data.T if stated.transpose else data), stated.missing), stated
        )
    matrix = _as_matrix(data)
    values, undetected = _as_numbers(matrix.T if stated.transpose else matrix, stated.missing)
    return _chosen(Source(values, undetected=undetected), stated)


def _from_grid(grid: Grid, stated: Stated) -> Source:
    if not len(grid):
        raise ValueError("there is a header but no genes under it.")
    if stated.transpose:
        return read_transposed(grid.loaded(), stated)
    layouts = known.recognised(grid.headers)
    if (layout := long_layout(grid, layouts, stated)) is not None:
        return read_long(grid, layout, stated)
    return read_wide(grid, layouts, stated)


def _from_file(path: Path, stated: Stated, sheet: str | None, layer: str | None) -> Source:
    try:
        if path.suffix.lower() != ".h5ad":
            return _from_grid(open_grid(path, sheet), stated)
        path.stat()
        backed = extra("anndata", "anndata").read_h5ad(path, backed="r")
        try:
            return _from_anndata(backed, stated, layer)
        finally:
            backed.file.close()
    except FileNotFoundError, PermissionError:
        raise
    except (*READ_ERRORS, OSError) as error:
        raise ValueError(f"{path}: {error}") from None


def _chosen(source: Source, stated: Stated) -> Source:
    if stated.values is None:
        return source
    arrays = pd.RangeIndex(source.values.shape[1]) if source.arrays is None else source.arrays
    chosen = stated.values_at(list(map(joined, arrays)))
    return replace(source, arrays=arrays).only(np.array(list(chosen)))


def _with_columns(source: Source, arrays: pd.Index | None) -> Source:
    """Labels that are numbers or dates are times, and texts are read as headers."""
    if arrays is None:
        return source
    if arrays.dtype.kind in "iufmM":
        return replace(source, arrays=arrays, known={"time": arrays} | source.known)
    levels = (
        _texts(arrays.to_frame(index=False)) if arrays.nlevels > 1 and all(arrays.names) else {}
    )
    return replace(source, arrays=arrays, titles=list(map(joined, arrays)), described=levels)


def _texts(frame: pd.DataFrame) -> dict[str, list[str]]:
    grid = Grid.of_frame(frame, index=False)
    return {header: list(grid.labels(k)) for k, header in enumerate(grid.headers)}


def _from_frame(frame: pd.DataFrame, stated: Stated) -> Source:
    limits.check_shape(*frame.shape[:: -1 if stated.transpose else 1])
    named = [header for header in frame.columns if isinstance(header, str)]
    has_text = any(each.kind not in "iuf" for each in frame.dtypes)
    has_text &= not (len(named) == frame.shape[1] and all(map(has_time, named)))  # only marks
    labelled = (
        any(is_label(h) or role_of(h) for h in named)
        or statistics(named)
        or known.recognised(named)
    )
    if (
        stated.transpose
        or stated.names is not None
        or (named and (has_text or labelled or stated.roles))
    ):
        source = _from_grid(frame_grid(frame), stated)
        by_index = not counts_rows(frame) and json.loads(source.attrs["label_columns"])[0][::2] == [
            0,
            "gene",
        ]
        same_rows = len(source.values) == len(frame) and "orientation" not in source.attrs
        return replace(source, genes=frame.index) if by_index and same_rows else source
    refuse_times_as_rows(frame.index.name, frame.index, frame.columns)
    attrs = {"label_columns": json.dumps([(0, str(frame.index.name or "gene"), "gene")])}
    values, undetected = _as_numbers(frame, stated.missing)
    return _chosen(
        _with_columns(
            Source(values, frame.index, attrs=attrs, undetected=undetected), frame.columns
        ),
        stated,
    )


def _from_dataarray(data: xr.DataArray, missing: Missing) -> Source:
    design = {
        n: data[n].values for n in _DESIGN if n in data.coords and data[n].dims == data.dims[1:]
    }
    annotations = {
        str(name): (("gene", "array")[data.dims.index(coord.dims[0])], coord.values)
        for name, coord in data.coords.items()
        if coord.ndim == 1 and name not in {"gene", "array", *data.dims, *_DESIGN}
    }
    genes, arrays = (data.indexes.get(dim) for dim in data.dims)
    values, undetected = _as_numbers(data.values, missing)
    if "below" in data.coords:
        limits = data["below"].broadcast_like(data).transpose(*data.dims).values
        undetected = np.where(np.isnan(values), limits, np.nan)
    source = Source(
        values,
        genes,
        known=design,
        annotations=annotations,
        attrs=data.attrs,
        undetected=undetected,
    )
    return _with_columns(source, arrays)


def _from_anndata(adata: Any, stated: Stated, layer: str | None) -> Source:
    """Its observations are the arrays."""
    limits.check_shape(*adata.shape[::-1])
    layers = [each for each in adata.layers if each is not None]
    has_x = "X" in adata.file if adata.isbacked else adata.X is not None
    if layer is None and not has_x and len(layers) == 1:
        layer = layers[0]
    if layer not in layers and (layer is not None or not has_x):
        lacks = "no X" if layer is None else f"no layer {layer!r}"
        raise ValueError(
            f"The AnnData has {lacks}. Choose from its layers ({show(layers)}) with "
            f"{option('layer')}."
        )
    matrix = (adata.X if layer is None else adata.layers[layer])[:]
    values = np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64).T
    notes = _texts(adata.var)
    genes = (
        adata.var_names
        if stated.names is None
        else as_index(list(notes.values())[stated.names_at(list(notes)) or 0])
    )
    return _chosen(
        Source(values, genes, as_index(adata.obs_names), list(adata.obs_names), _texts(adata.obs)),
        stated,
    )


def _as_numbers(data: Any, missing: Missing) -> tuple[Floats, Floats | None]:
    limits.check_shape(*data.shape)
    if isinstance(data, np.ndarray):
        if data.dtype.kind in "iuf":
            return np.ma.filled(data.astype(np.float64, copy=False), np.nan), None
        data = pd.DataFrame(np.ma.filled(data.astype(object), np.nan))
    if all(dtype.kind in "iuf" for dtype in data.dtypes):
        return data.to_numpy(dtype=np.float64, na_value=np.nan), None
    return parse_columns(
        Grid.of_frame(data, index=False), range(data.shape[1]), data.index, missing
    )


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
