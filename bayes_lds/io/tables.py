"""Write tables, laid out as their input was."""

import csv
import gzip
import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from bayes_lds._numerics.parallel import report
from bayes_lds.io.atomic import atomically
from bayes_lds.io.formats import extra

_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".csv": ",", ".txt": None}
_ROWS_AT_ONCE = 20_000
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384

type Named = list[tuple[str, Any]]


def table_suffix(path: Path) -> str:
    """The ending that names the format, such as ``.tsv`` or ``.csv.gz``."""
    suffix = "".join(path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:])
    if suffix.lower() == ".xlsx":
        extra("xlsxwriter", "excel")
    elif suffix.lower() != ".parquet" and suffix.lower().removesuffix(".gz") not in _SEPARATORS:
        raise ValueError(
            f"Cannot tell the format of {path}: end it in .tsv, .csv or .txt (with .gz to "
            "compress it), .xlsx or .parquet. impute and align also write .nc, the whole result."
        )
    return suffix


def write_tables(
    tables: Mapping[Path, xr.DataArray | pd.DataFrame], layout: Mapping[Any, Any]
) -> None:
    """All or none. Every digit is kept, and a cell that could not be filled stays empty."""
    with atomically(*tables) as scratch:
        for done, ((path, table), target) in enumerate(zip(tables.items(), scratch, strict=True)):
            columns = (
                [(str(name), each.to_numpy()) for name, each in table.items()]
                if isinstance(table, pd.DataFrame)
                else _laid_out(table, layout)
            )
            match suffix := table_suffix(path).lower():
                case ".xlsx":
                    _write_workbook(columns, target)
                case ".parquet":
                    _write_parquet(columns, target)
                case _:
                    _write_text(columns, target, suffix, layout)
            report("Writing", done + 1, len(tables))


def _laid_out(matrix: xr.DataArray, layout: Mapping[Any, Any]) -> Named:
    labels = json.loads(layout.get("label_columns", '[[0, "gene", "gene"]]'))
    orientation = layout.get("orientation")
    if orientation == "long":
        sizes = dict(matrix.sizes)
        spread = {
            name: (matrix if name == "value" else matrix[name]).variable for _, _, name in labels
        }
        return [(header, spread[name].set_dims(sizes).values.ravel()) for _, header, name in labels]
    matrix = matrix.T if orientation == "transposed" else matrix
    columns = list(zip(map(str, matrix[matrix.dims[1]].values), matrix.values.T, strict=True))
    for position, header, name in labels:
        if name in matrix.coords:
            columns.insert(position, (header, matrix[name].values))
    return columns


def _write_text(columns: Named, path: Path, suffix: str, layout: Mapping[Any, Any]) -> None:
    source = layout.get("separator", "\t")
    separator = _SEPARATORS[suffix.removesuffix(".gz")] or source
    if separator == "," and source == ";":  # that is what CSV means to this user's spreadsheet
        separator = source
    decimal = layout.get("decimal", ".") if separator == source != "," else "."
    header, names = io.StringIO(), [name for name, _ in columns]
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(names)
    compressed = suffix.endswith(".gz")
    with gzip.open(path, "wb", compresslevel=3) if compressed else open(path, "wb") as file:
        file.write(header.getvalue().encode())
        for start in range(0, len(columns[0][1]), _ROWS_AT_ONCE):
            texts = [
                _texts(cells[start : start + _ROWS_AT_ONCE], separator, decimal)
                for _, cells in columns
            ]
            lines = pc.binary_join_element_wise(*texts, separator, null_handling="replace")
            file.write(("\n".join(lines.to_pylist()) + "\n").encode())


def _texts(cells: np.ndarray, separator: str, decimal: str) -> Any:
    if cells.dtype.kind in "iuf":
        texts = pc.cast(pa.array(cells, from_pandas=True), pa.string())
        return texts if decimal == "." else pc.replace_substring(texts, ".", decimal)
    texts = pa.array(list(map(str, cells)), pa.string())
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, f'["\r\n{separator}]'), quoted, texts)


def _write_parquet(columns: Named, path: Path) -> None:
    if len(named := dict(columns)) < len(columns):
        raise ValueError("Parquet cannot hold repeated headers. Write .tsv instead.")
    table = pa.table({name: pa.array(cells, from_pandas=True) for name, cells in named.items()})
    extra("pyarrow.parquet", "").write_table(table, path)


def _write_workbook(columns: Named, path: Path) -> None:
    if len(columns[0][1]) > _EXCEL_ROWS or len(columns) > _EXCEL_COLUMNS:
        raise ValueError("The table is larger than an Excel sheet. Write .tsv or .parquet instead.")
    # Names such as "=A1" or "1-Mar" stay text.
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    buffer = io.BytesIO()
    with extra("xlsxwriter", "excel").Workbook(buffer, options) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 1)
        for at, (header, cells) in enumerate(columns):
            for row, cell in enumerate([header, *cells.tolist()]):
                if isinstance(cell, str):
                    sheet.write_string(row, at, cell)
                elif cell == cell:
                    sheet.write_number(row, at, cell)
    path.write_bytes(buffer.getvalue())
