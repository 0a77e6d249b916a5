"""The one validated input that every verb works on."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.data import limits, sources
from bayes_lds.data.cells import Missing, MissingOption, check_numbers
from bayes_lds.data.design import Design
from bayes_lds.data.headers import design_from_headers, refuse_renamed_repeats
from bayes_lds.data.sheets import describe_arrays
from bayes_lds.numerics.compiled import Floats, Ints, frozen

DIMS = ("gene", "array")
LAYOUT_ATTRS = (
    "label_columns",
    "orientation",
    "unused_columns",
    "separator",
    "decimal",
    "time_unit",
)

type Data = Any  # a DataArray, DataFrame, NumPy or masked array, nested list, or path


class InputOptions(TypedDict, total=False):
    """Keywords that every verb takes to describe its data; ``read`` documents them."""

    times: Any
    subjects: Any
    conditions: Any
    missing: MissingOption
    samples: Any
    transpose: bool
    sheet: str | None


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
        A file (text, Excel, Parquet, GEO, PCL, CDT, GCT or h5ad) with one gene per row under
        headers such as ``30``, ``30min`` or ``30_r2``, or a long table. Also a DataFrame,
        DataArray, AnnData, or a NumPy or masked array, whose columns are evenly spaced unless
        ``times`` is given.
    times, subjects, conditions
        One entry per column, overriding the headers. Each subject has its own path, and a time
        repeated within a subject is a replicate measurement.
    missing
        Further numbers or texts that mean "no value", such as ``0``, ``"inf"`` or ``[-999, "?"]``.
    samples
        A sample sheet (file or DataFrame): a row per array, with ``time``, ``subject``,
        ``condition``.
    transpose
        Whether genes are the columns.
    sheet
        Which sheet of a workbook to read.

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
    samples: Any = None,
    transpose: bool = False,
    sheet: str | None = None,
) -> TimeCourse:
    """Validate anything that ``read`` accepts. The caller's data is never written to."""
    marks = Missing.of(missing)
    source = sources.load(data, marks, transpose, sheet)
    limits.check_shape(*source.values.shape)
    genes, arrays = (
        _plain(each, n)
        for each, n in zip((source.genes, source.arrays), source.values.shape, strict=True)
    )
    described = {} if samples is None else describe_arrays(samples, list(map(str, arrays)))
    titles = described.get("time", source.titles)
    attrs = {name: str(source.attrs[name]) for name in LAYOUT_ATTRS if name in source.attrs}
    if times is not None or "time" in described:
        attrs.pop("time_unit", None)
    elif source.times is not None:
        times = source.times
    elif titles is not None and source.may_be_renamed:
        refuse_renamed_repeats(titles)
    subjects = described.get("subject", source.subjects) if subjects is None else subjects
    conditions = described.get("condition", source.conditions) if conditions is None else conditions
    if titles is None:
        design = Design.of(
            np.arange(len(arrays)) if times is None else times, subjects, conditions, len(arrays)
        )
    else:
        design, unit = design_from_headers(titles, times, subjects, conditions)
        attrs |= {"time_unit": unit} if unit else {}
    values = check_numbers(source.values, genes, arrays, marks)
    return TimeCourse(frozen(values), design, genes, arrays, source.annotations, attrs)


def is_bare(data: Data) -> bool:
    """Whether the data come without labels."""
    return isinstance(data, np.ndarray | list | tuple)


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
