"""The one validated input that every verb works on."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from bayes_lds.data.cells import Missing, MissingOption, check_numbers, parse_column
from bayes_lds.data.delimited import read_delimited
from bayes_lds.data.design import Design
from bayes_lds.data.headers import design_from_headers, refuse_renamed_repeats, refuse_times_as_rows
from bayes_lds.numerics.compiled import Floats, Ints, frozen

DIMS = ("gene", "array")
LAYOUT_ATTRS = ("gene_header", "separator", "decimal", "time_unit")

type Data = Any  # a DataArray, DataFrame, NumPy or masked array, nested list, or path


class InputOptions(TypedDict, total=False):
    """Keywords that every verb takes to describe its data; ``read`` documents them."""

    times: Any
    subjects: Any
    conditions: Any
    missing: MissingOption


@dataclass(frozen=True, eq=False)
class TimeCourse:
    """A read-only genes x arrays matrix with NaN at the gaps, and its labels."""

    values: Floats
    design: Design
    genes: pd.Index
    arrays: pd.Index
    annotations: dict[str, Any]  # further coordinates on genes or arrays
    attrs: dict[str, str]  # how the source was laid out

    def with_values(self, values: Floats) -> Self:
        return replace(self, values=frozen(values))

    def take(self, rows: Ints) -> Self:
        annotations = {
            name: (dim, labels[rows] if dim == "gene" else labels)
            for name, (dim, labels) in self.annotations.items()
        }
        return replace(
            self, values=frozen(self.values[rows]), genes=self.genes[rows], annotations=annotations
        )

    def take_arrays(self, columns: Ints) -> Self:
        annotations = {name: each for name, each in self.annotations.items() if each[0] == "gene"}
        narrower = replace(
            self,
            design=self.design.take(columns),
            arrays=self.arrays[columns],
            annotations=annotations,
        )
        return narrower.with_values(self.values[:, columns])

    def coords(self) -> dict[str, Any]:
        return {
            "gene": self.genes,
            "array": self.arrays,
            **self.design.coords(),
            **self.annotations,
        }

    def to_xarray(self) -> xr.DataArray:
        return xr.DataArray(self.values.copy(), self.coords(), DIMS, "expression", self.attrs)


def read(source: Data, **options: Unpack[InputOptions]) -> xr.DataArray:
    """Read a time course into a ``(gene, array)`` DataArray, with NaN at its gaps.

    Parameters
    ----------
    source
        A TSV or CSV file (it may be gzipped) with gene names in its first column and headers such
        as ``30``, ``30min`` or ``30_r2``. Also a DataFrame with genes as its index, a DataArray,
        or a NumPy or masked array, whose columns are evenly spaced unless ``times`` is given.
    times, subjects, conditions
        One entry per column, overriding the headers. Each subject has its own path, and a time
        repeated within a subject is a replicate measurement.
    missing
        Further numbers or texts that mean "no value", such as ``0``, ``"inf"`` or ``[-999, "?"]``.

    Returns
    -------
    DataArray
        With the coordinates ``time``, ``subject`` and ``condition`` along ``array``.
    """
    return as_course(source, **options).to_xarray()


def as_course(
    data: Data,
    *,
    times: Any = None,
    subjects: Any = None,
    conditions: Any = None,
    missing: MissingOption = None,
) -> TimeCourse:
    """Validate anything that ``read`` accepts. The caller's data is never written to."""
    if isinstance(data, xr.DataTree | xr.Dataset):
        raise ValueError(
            f"Expected one table, but got a {type(data).__name__}. Pick one, as in "
            "simulated['data']."
        )
    marks = Missing.of(missing)
    if isinstance(data, str | os.PathLike):
        data = read_delimited(Path(data).expanduser(), marks)
    if isinstance(data, pd.Series):
        data = data.to_frame().T
    genes = arrays = None
    kept_attrs = [name for name in LAYOUT_ATTRS if name != "time_unit" or times is None]
    annotations, attrs = {}, {}
    if isinstance(data, xr.DataArray):
        data = _orient(data)
        genes, arrays = (data.indexes.get(dim) for dim in data.dims)
        times, subjects, conditions = (
            data[name].values if given is None and _varies_by_array(data, name) else given
            for name, given in [("time", times), ("subject", subjects), ("condition", conditions)]
        )
        annotations, attrs, data = _annotations(data), data.attrs, data.values
    elif isinstance(data, pd.DataFrame):
        genes, arrays = data.index, data.columns
        refuse_times_as_rows(genes.name)
        attrs = {**data.attrs, "gene_header": "gene" if genes.name is None else genes.name}
    else:
        data = _as_matrix(data)
    if 0 in data.shape:
        raise ValueError(f"The table is empty: {data.shape[0]} genes x {data.shape[1]} arrays.")

    attrs = {name: str(attrs[name]) for name in kept_attrs if name in attrs}
    if arrays is None or arrays.dtype.kind in "iufmM":
        default_times = np.arange(data.shape[1]) if arrays is None else arrays
        times = default_times if times is None else times
        design = Design.of(times, subjects, conditions, data.shape[1])
    else:
        headers = list(_plain(arrays, 0))
        if times is None:
            refuse_renamed_repeats(headers)
        design, unit = design_from_headers(headers, times, subjects, conditions)
        attrs |= {"time_unit": unit} if unit else {}
    genes, arrays = _plain(genes, data.shape[0]), _plain(arrays, data.shape[1])
    values = check_numbers(_as_numbers(data, genes, arrays, marks), genes, arrays, marks)
    return TimeCourse(frozen(values), design, genes, arrays, annotations, attrs)


def is_bare(data: Data) -> bool:
    """Whether the data come without labels."""
    return not isinstance(data, str | os.PathLike | pd.DataFrame | pd.Series | xr.DataArray)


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


def _orient(data: xr.DataArray) -> xr.DataArray:
    if data.ndim == 1 and "gene" not in data.dims:
        data = data.expand_dims("gene")
    if data.ndim != 2:
        raise ValueError(f"Expected the dimensions (gene, array), but got {data.dims}.")
    timed = data.dims[0] == "time" or ("time" in data.coords and data["time"].dims == data.dims[:1])
    return data.T if timed or data.dims[1] == "gene" or data.dims[0] == "array" else data


def _varies_by_array(data: xr.DataArray, name: str) -> bool:
    return name in data.coords and data[name].dims == data.dims[1:]


def _annotations(data: xr.DataArray) -> dict[str, Any]:
    taken = {*DIMS, *data.dims, "time", "subject", "condition"}
    return {
        str(name): (DIMS[data.dims.index(coord.dims[0])], coord.values)
        for name, coord in data.coords.items()
        if coord.ndim == 1 and name not in taken
    }


def _plain(labels: pd.Index | None, length: int) -> pd.Index:
    """Labels that netCDF can hold: numbers or text."""
    if labels is None:
        return pd.RangeIndex(length)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iuf":
        return labels.rename(None)
    if isinstance(labels, pd.MultiIndex):
        return pd.Index(["_".join(map(str, label)) for label in labels], dtype=object)
    labels = pd.Index(labels.to_numpy(dtype=object), dtype=object)
    is_text = pd.api.types.infer_dtype(labels, skipna=False) == "string"
    return labels if is_text else pd.Index(list(map(str, labels)), dtype=object)


def _as_numbers(data: Any, genes: pd.Index, arrays: pd.Index, missing: Missing) -> Floats:
    if isinstance(data, np.ndarray):
        if data.dtype.kind in "iuf":
            return np.ma.filled(data.astype(np.float64, copy=False), np.nan)
        data = pd.DataFrame(np.ma.filled(data.astype(object), np.nan))
    if all(dtype.kind in "iuf" for dtype in data.dtypes):
        return data.to_numpy(dtype=np.float64, na_value=np.nan)
    texts = (column.astype(str).where(column.notna(), "") for _, column in data.items())
    return np.column_stack(
        [
            parse_column(pa.array(text, pa.string()), genes, header, missing)
            for text, header in zip(texts, arrays, strict=True)
        ]
    )
