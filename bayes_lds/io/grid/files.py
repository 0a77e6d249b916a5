"""Open each kind of file as a grid. Libraries do the parsing."""

import csv
import gzip
import io
import mmap
import re
import zipfile
import zlib
from importlib import import_module
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_lds.io import limits
from bayes_lds.io.extras import extra
from bayes_lds.io.grid import dialects
from bayes_lds.io.grid.table import Grid, as_arrow
from bayes_lds.io.grid.text import Content, as_utf8, split_text
from bayes_lds.io.words import option

READ_ERRORS = (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, csv.Error, ValueError)
_WORKBOOK, _PARQUET, _GZIP = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1", b"\x1f\x8b"
_WORTH_MAPPING = 2**20  # bytes


def open_grid(path: Path, sheet: str | None = None, one_header: bool = False) -> Grid:
    """By what the file holds, since programs write text under names such as .xls."""
    limits.check_bytes(path.stat().st_size)
    with path.open("rb") as file:
        start = file.read(4)
    if start in _WORKBOOK:
        return dialects.annotated(split_text(_workbook(path, sheet), one_header))
    if sheet is not None:
        raise ValueError("only a workbook has sheets.")
    if start == _PARQUET:
        return _parquet(path)
    content = as_utf8(_unpacked(path) if start.startswith(_GZIP) else _mapped(path))
    return split_text(content, one_header) if one_header else dialects.from_text(content)


def frame_grid(frame: pd.DataFrame) -> Grid:
    return Grid.of_frame(frame, not counts_rows(frame)).without_blanks()


def counts_rows(frame: pd.DataFrame) -> bool:
    """Whether the index only numbers the rows, and a column names them."""
    first = str(frame.columns[0])
    labels = any(each.kind not in "iuf" for each in frame.dtypes) or not re.search(r"\d", first)
    return frame.index.dtype.kind in "iu" and frame.index.name is None and labels


def _parquet(path: Path) -> Grid:
    file = import_module("pyarrow.parquet").ParquetFile(path)
    limits.check_shape(file.metadata.num_rows, file.metadata.num_columns)
    table = file.read()
    if table.schema.pandas_metadata and any(
        isinstance(each, str) for each in table.schema.pandas_metadata["index_columns"]
    ):
        return frame_grid(table.to_pandas())

    def plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            return cells
        if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
            return as_arrow(cells.to_pandas())
        return pc.fill_null(pc.cast(cells, pa.string()), "")

    return Grid(table.column_names, list(map(plain, table.columns))).without_blanks()


def _mapped(path: Path) -> Content:
    if path.stat().st_size < _WORTH_MAPPING:
        return path.read_bytes()
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _unpacked(path: Path) -> bytes:
    with gzip.open(path) as file:
        file.seek(limits.MOST_BYTES + 1)  # without keeping anything, in case it is too much
        limits.check_bytes(file.tell())
        file.seek(0)
        return file.read()


def _workbook(path: Path, sheet: str | None) -> bytes:
    """Its one table, as tab-separated text."""
    calamine = extra("python_calamine", "excel")
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            limits.check_bytes(sum(member.file_size for member in archive.infolist()))
    try:
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        merged = path.suffix.lower() != ".ods"
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=merged)
            for name in book.sheet_names
            if sheet in (None, name)
        }
    except calamine.CalamineError as error:
        raise ValueError(f"it is not a workbook: {error}") from None
    sheets = {name: each for name, each in sheets.items() if each.height}
    if len(sheets) != 1:
        sizes = [f"{name!r} ({each.height} x {each.width})" for name, each in sheets.items()]
        raise ValueError(
            f"found {len(sheets)} sheets with cells in them: "
            f"{', '.join((sizes or book.sheet_names)[:4])}. Expected one table, with a row per "
            f"gene and a column per time. If one sheet holds that, name it with {option('sheet')}."
        )
    (found,) = sheets.values()
    limits.check_shape(found.end[0] + 1, found.end[1] + 1)
    rows, text = found.to_python(skip_empty_area=False), io.StringIO()
    for (top, left), (bottom, right) in found.merged_cell_ranges or []:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    csv.writer(text, delimiter="\t").writerows(
        [int(c) if isinstance(c, float) and c.is_integer() else c for c in row[found.start[1] :]]
        for row in rows
    )
    return text.getvalue().encode()
