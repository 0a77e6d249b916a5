"""Open each kind of file as named columns. Libraries do the parsing."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_lds.io import limits
from bayes_lds.io.delimited import Columns, split_text

READ_ERRORS = (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, csv.Error, ValueError)
_CLUSTER_ROWS = ["EWEIGHT", "AID", "EORDER"]


def extra(module: str, name: str) -> Any:
    """A library that only some users need."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise ValueError(
            f"This needs {module}. Install bayes-lds with its '{name}' extra, as in: pip install "
            f"'.[{name}]'"
        ) from None


def open_columns(path: Path, sheet: str | None = None) -> Columns:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    limits.check_bytes(path.stat().st_size)
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return _workbook(path, sheet)
    if sheet is not None:
        raise ValueError("only a workbook has sheets.")
    if suffix in (".parquet", ".pq"):
        file = import_module("pyarrow.parquet").ParquetFile(path)
        limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
        return from_frame(file.read().to_pandas())
    content = _bytes(path)
    if (
        table := re.search(rb"^!(series_matrix|dataset)_table_begin\s*\n", content, re.M)
        if content[:1] in b"!^"
        else None
    ):
        return _geo(content, table.end())
    if content.startswith((b"#1.2", b"#1.3")):
        return _gct(content)
    columns = split_text(content)
    if suffix in (".pcl", ".cdt") or "GWEIGHT" in columns.headers:
        is_data = pc.invert(pc.is_in(columns.cells[0], pa.array(_CLUSTER_ROWS)))
        cells = [each.filter(is_data) for each in columns.cells]
        return columns._replace(cells=cells, names_at=int(columns.headers[0] == "GID"))
    return columns


def counts_rows(frame: pd.DataFrame) -> bool:
    """Whether the index only numbers the rows, and a column names them."""
    first = str(frame.columns[0])
    labels = frame.dtypes.iloc[0].kind not in "iuf" or (
        first.isidentifier() and not re.search(r"\d", first)
    )
    return frame.index.dtype.kind in "iu" and frame.index.name is None and labels


def from_frame(frame: pd.DataFrame) -> Columns:
    cells = [each if each.dtype.kind in "iuf" else as_text(each) for _, each in frame.items()]
    headers = [str(header) for header in frame.columns]
    if counts_rows(frame):
        return Columns(headers, cells)
    return Columns(
        [str(frame.index.name or "gene"), *headers],
        [as_text(frame.index.to_flat_index().to_series()), *cells],
    )


def as_text(cells: Any) -> Any:
    """An Arrow array of text, empty where there is no value."""
    if isinstance(cells, pd.Series):
        return pa.array(
            cells.astype(object).map(str).where(cells.notna().to_numpy(), ""), pa.string()
        )
    return cells


def _bytes(path: Path) -> bytes:
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    with gzip.open(path) as file:
        file.seek(limits.MOST_BYTES + 1)  # without keeping anything, in case it is too much
        limits.check_bytes(file.tell())
        file.seek(0)
        return file.read()


def _workbook(path: Path, sheet: str | None) -> Columns:
    calamine = extra("python_calamine", "excel")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    try:
        book = calamine.CalamineWorkbook.from_path(path)
        sheets = {
            name: book.get_sheet_by_name(name) for name in book.sheet_names if sheet in (None, name)
        }
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a workbook: {error}") from None
    sheets = {name: each for name, each in sheets.items() if each.height}
    if len(sheets) != 1:
        found = ", ".join(
            f"{name!r} ({each.height} x {each.width})" for name, each in list(sheets.items())[:4]
        )
        raise ValueError(
            f"found {len(sheets)} sheets with cells in them: "
            f"{found or ', '.join(book.sheet_names[:4])}. Expected "
            "one table, with a row per gene and a column per time. If one sheet holds that, name "
            "it with sheet= (--sheet on the command line)."
        )
    text = io.StringIO()
    rows = next(iter(sheets.values())).to_python()
    whole = (
        [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row]
        for row in rows
    )
    csv.writer(text, delimiter="\t").writerows(whole)
    return split_text(text.getvalue().encode())


def _geo(content: bytes, start: int) -> Columns:
    end = content.find(b"\n!", start)
    if end < 0:
        raise ValueError("the table has no end marker, so the file seems to be cut short.")
    columns = split_text(content[start:end])
    if titles := re.search(rb"^!Sample_title\t(.*)$", content[:start], re.M):
        return columns._replace(
            titles=next(csv.reader([titles[1].decode().strip()], delimiter="\t"))
        )
    return columns


def _gct(content: bytes) -> Columns:
    _, sizes, table = content.split(b"\n", 2)
    n_genes, n_arrays, *more = map(int, sizes.split())
    columns, n_described = split_text(table), more[1] if more else 0
    if len(columns.cells[0]) != n_genes + n_described:
        raise ValueError(
            f"it promises {n_genes} genes but holds {len(columns.cells[0]) - n_described}."
        )
    cells = [each[n_described:] for each in columns.cells]
    return columns._replace(cells=cells, first_array=len(cells) - n_arrays)
