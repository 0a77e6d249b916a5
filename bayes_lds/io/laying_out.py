"""Put a table of results where its input's values stood."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from bayes_lds.io.formulas import unguarded
from bayes_lds.io.grid.table import is_text
from bayes_lds.io.layout.cells import is_undetected
from bayes_lds.io.template import Template

_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d+)?$"


class Column(NamedTuple):
    header: str
    cells: Any  # an Arrow array
    aside: Any = None  # for a column of results, the cells of the rows that were set aside
    may_be_numbers: bool = False  # whether text is to be stored as numbers if it all is

    def parts(self) -> list[Any]:
        return [self.cells] if self.aside is None else [self.cells, self.aside]

    def typed(self) -> Any:
        """For a format whose columns have types."""
        if self.aside is not None:
            aside = (
                _numbers(pc.replace_substring(self.aside, ",", "."))
                if is_text(self.aside)
                else self.aside
            )
            return pc.coalesce(self.cells, pc.cast(aside, pa.float64(), safe=False))
        if not (self.may_be_numbers and is_text(self.cells)):
            return self.cells
        numbers = _numbers(self.cells)
        blank = pc.is_in(pc.fill_null(self.cells, ""), pa.array(["", "NA", "NaN"]))
        return numbers if numbers.null_count == pc.sum(blank).as_py() < len(numbers) else self.cells


def _numbers(texts: Any) -> Any:
    return pc.cast(
        pc.if_else(pc.match_substring_regex(texts, _PLAIN_NUMBER), texts, None), pa.float64()
    )


def as_cells(values: np.ndarray) -> Any:
    if values.dtype.kind in "iuf":
        return pa.array(values, from_pandas=True)
    return pa.array(list(map(str, values)), pa.string())


def lay_out(
    matrix: xr.DataArray, layout: Mapping[Any, Any], template: Template | None
) -> list[Column]:
    labels = json.loads(layout.get("label_columns", '[[0, "gene", "gene"]]'))
    # A result whose genes were selected or reordered no longer fits its template.
    if template is None or not template.holds(matrix["gene"].values):
        return _from_labels(matrix, labels, layout.get("orientation"))
    columns = [
        Column(header, unguarded(cells) if is_text(cells) else cells, None, k != template.names_at)
        for k, (header, cells) in enumerate(
            zip(template.grid.headers, template.grid.columns, strict=True)
        )
    ]
    if template.orientation == "long":
        return _long(matrix, labels, template, columns)
    values, rows, places = matrix.values, template.gene_of, template.array_of
    if template.orientation == "transposed":
        values, rows, places = values.T, places, rows
    for k in np.flatnonzero(places >= 0):
        columns[k] = _filled(columns[k], values[rows, places[k]], rows >= 0)
    return columns


def _filled(column: Column, values: np.ndarray, modelled: np.ndarray) -> Column:
    kept = ~modelled
    if is_text(column.cells) and np.isnan(values).any():  # a mark such as <LOD that stayed unfilled
        kept |= np.isnan(values) & np.array(
            [is_undetected(c or "") for c in column.cells.to_pylist()]
        )
    aside = pc.if_else(kept, column.cells, None) if kept.any() else None
    return Column(column.header, as_cells(np.where(modelled, values, np.nan)), aside)


def _long(
    matrix: xr.DataArray, labels: list[Any], template: Template, columns: list[Column]
) -> list[Column]:
    """A cell that had no row gets one after its gene's last, with its gene's and array's labels."""
    genes, arrays, n_rows = template.gene_of, template.array_of, len(template.gene_of)
    rows = np.flatnonzero((genes >= 0) & (arrays >= 0))
    listed, last = np.zeros(matrix.shape, bool), [np.zeros(n, np.intp) for n in matrix.shape]
    listed[genes[rows], arrays[rows]] = True
    last[0][genes[genes >= 0]], last[1][arrays[rows]] = np.flatnonzero(genes >= 0), rows
    new = np.nonzero(~listed)
    order = np.argsort(np.append(np.arange(n_rows), last[0][new[0]]), kind="stable")
    like = {"gene": last[0][new[0]], "array": last[1][new[1]], None: np.full(len(new[0]), -1)}
    dims = {k: str(matrix[name].dims[0]) for k, _, name in labels if name in matrix.coords}
    taken = {dim: np.append(np.arange(n_rows), each)[order] for dim, each in like.items()}
    taken = {dim: pa.array(each, mask=each < 0) for dim, each in taken.items()}
    columns = [c._replace(cells=c.cells.take(taken[dims.get(k)])) for k, c in enumerate(columns)]
    genes, arrays = (
        np.append(old, more)[order] for old, more in zip((genes, arrays), new, strict=True)
    )
    at = template.value_at
    columns[at] = _filled(columns[at], matrix.values[genes, arrays], (genes >= 0) & (arrays >= 0))
    return columns


def _from_labels(matrix: xr.DataArray, labels: list[Any], orientation: str | None) -> list[Column]:
    if orientation == "long":
        spread = (
            (header, matrix if name == "value" else matrix[name]) for _, header, name in labels
        )
        return [
            Column(h, as_cells(each.variable.set_dims(dict(matrix.sizes)).values.ravel()))
            for h, each in spread
        ]
    matrix = matrix.T if orientation == "transposed" else matrix
    headers = map(str, matrix[matrix.dims[1]].values)
    columns = [Column(h, as_cells(each)) for h, each in zip(headers, matrix.values.T, strict=True)]
    for position, header, name in labels:
        if name in matrix.coords:
            columns.insert(
                position,
                Column(
                    header, as_cells(matrix[name].values), None, name != "gene" and position > 0
                ),
            )
    return columns
