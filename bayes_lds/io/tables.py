"""Write tables, laid out as their input was."""

import gzip
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from bayes_lds._numerics.parallel import report
from bayes_lds.io.atomic import atomically
from bayes_lds.io.extras import extra
from bayes_lds.io.formulas import guarded
from bayes_lds.io.grid.table import is_text
from bayes_lds.io.laying_out import Column, as_cells, lay_out
from bayes_lds.io.template import Template

_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".csv": ",", ".txt": None}
_ROWS_AT_ONCE = 20_000
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384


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
    tables: Mapping[Path, xr.DataArray | pd.DataFrame],
    layout: Mapping[Any, Any],
    template: Template | None = None,
) -> None:
    """All or none. Every digit is kept, and a cell that could not be filled stays empty."""
    with atomically(*tables) as scratch:
        for done, ((path, table), target) in enumerate(zip(tables.items(), scratch, strict=True)):
            if isinstance(table, pd.DataFrame):
                columns = [
                    Column(str(name), as_cells(each.to_numpy())) for name, each in table.items()
                ]
            else:
                columns = lay_out(table, layout, template)
            match suffix := table_suffix(path).lower():
                case ".xlsx":
                    _write_workbook(columns, target)
                case ".parquet":
                    _write_parquet(columns, target)
                case _:
                    _write_text(columns, target, suffix, layout)
            report("Writing", done + 1, len(tables))


def _write_text(columns: list[Column], path: Path, suffix: str, layout: Mapping[Any, Any]) -> None:
    source = layout.get("separator", "\t")
    separator = _SEPARATORS[suffix.removesuffix(".gz")] or source
    if separator == "," and source == ";":  # that is what CSV means to this user's spreadsheet
        separator = source
    decimal = layout.get("decimal", ".") if separator == source != "," else "."
    header = _texts(pa.array([each.header for each in columns]), separator, decimal).to_pylist()
    compressed = suffix.endswith(".gz")
    with gzip.open(path, "wb", compresslevel=3) if compressed else open(path, "wb") as file:
        file.write((separator.join(header) + "\n").encode())
        for start in range(0, len(columns[0].cells), _ROWS_AT_ONCE):
            texts = [
                pc.coalesce(
                    *(
                        _texts(part.slice(start, _ROWS_AT_ONCE), separator, decimal)
                        for part in each.parts()
                    )
                )
                for each in columns
            ]
            lines = pc.binary_join_element_wise(*texts, separator, null_handling="replace")
            file.write(("\n".join(lines.to_pylist()) + "\n").encode())


def _texts(cells: Any, separator: str, decimal: str) -> Any:
    if not is_text(cells):
        texts = pc.cast(cells, pa.string())
        return texts if decimal == "." else pc.replace_substring(texts, ".", decimal)
    texts = guarded(cells)
    if not pc.any(special := pc.match_substring_regex(texts, f'["\r\n{separator}]')).as_py():
        return texts
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(special, quoted, texts)


def _write_parquet(columns: list[Column], path: Path) -> None:
    if len({each.header for each in columns}) < len(columns):
        raise ValueError("Parquet cannot hold repeated headers. Write .tsv instead.")
    table = pa.table({each.header: each.typed() for each in columns})
    extra("pyarrow.parquet", "").write_table(table, path)


def _write_workbook(columns: list[Column], path: Path) -> None:
    if len(columns[0].cells) > _EXCEL_ROWS or len(columns) > _EXCEL_COLUMNS:
        raise ValueError("The table is larger than an Excel sheet. Write .tsv or .parquet instead.")
    buffer = io.BytesIO()
    with extra("xlsxwriter", "excel").Workbook(
        buffer, {"in_memory": True, "nan_inf_to_errors": True}
    ) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 1)
        for at, column in enumerate(columns):
            numbers, texts = column.typed().to_pylist(), column.parts()[-1].to_pylist()
            for row, (cell, text) in enumerate(
                [(column.header, None), *zip(numbers, texts, strict=True)]
            ):
                if isinstance(cell := text if cell is None else cell, str):
                    sheet.write_string(row, at, cell)  # so "=A1" and "1-Mar" stay text
                elif cell is not None:
                    sheet.write_number(row, at, cell)
    path.write_bytes(buffer.getvalue())
