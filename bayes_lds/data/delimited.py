"""Read a TSV or CSV file, gzipped or not, with one gene per row."""

import csv
import gzip
import io
import zlib
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayes_lds.data.cells import Missing, parse_column

SEPARATORS = "\t;,|"
_SAMPLE_LINES = 200


class Layout(NamedTuple):
    separator: str
    skip: int  # lines up to and including the header
    headers: list[str]  # the gene column's first


def read_delimited(path: Path, missing: Missing) -> pd.DataFrame:
    """Numbers under the file's own headers and gene names; ``attrs`` holds its dialect."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            content = file.read()
        lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
        layout = _find_layout(list(islice(lines, _SAMPLE_LINES)))
        return _to_frame(_split(content, layout), layout, missing)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as TSV.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None


def _find_layout(lines: list[str]) -> Layout:
    """Pick the separator that splits most lines alike, and the first line that fits as header."""
    candidates = []
    for separator in SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
        rows = [[] if row and row[0].startswith("#") and not any(row[2:]) else row for row in rows]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths:
            candidates.append((separator, rows, widths))
    if not candidates:
        raise ValueError("found no table: columns must be separated by tabs, commas or semicolons.")
    # Decimal commas and commas in names split lines too, but the header less often; ties go to
    # the separator that is least likely to be text.
    separator, rows, widths = max(candidates, key=lambda each: each[2].total())
    width = max(widths, key=lambda each: (widths[each], each))
    for number, row in enumerate(rows):
        cells = [cell.strip() for cell in row]
        if len(cells) >= width - 1 and sum(map(bool, cells[1:])) >= min(2, width - 1):
            # R's write.table leaves the gene column's header out.
            return Layout(separator, number + 1, [""] * (width - len(cells)) + cells)
    raise ValueError("found no header line.")


def _split(content: bytes, layout: Layout) -> Any:
    names = [str(position) for position in range(len(layout.headers))]
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(layout.separator + " ") and not row.text.startswith("#"):
            ragged.append(row)
        return "error" if ragged else "skip"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content + b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=1 << 24, skip_rows=layout.skip, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        content.decode()  # the clearer error, if that is the cause
        if not ragged:
            raise
    raise ValueError(
        f"the row that starts {ragged[0].text[:40]!r} has {ragged[0].actual_columns} cells, but "
        f"the header has {len(names)}. Write a missing value as an empty cell or NA."
    )


def _to_frame(table: Any, layout: Layout, missing: Missing) -> pd.DataFrame:
    # Spreadsheets pad a table with blank rows and unheaded blank columns.
    named = _has_text(table[0])
    if not named.all():
        table = table.filter(
            named | np.any([_has_text(column) for column in table.columns], axis=0)
        )
    gene_header, *headers = layout.headers
    columns = [
        (header, cells)
        for header, cells in zip(headers, table.columns[1:], strict=True)
        if header or _has_text(cells).any()
    ]
    if not len(table):
        raise ValueError("there is a header but no genes under it.")
    genes = pd.Index(table[0].to_numpy(), dtype=object, name=gene_header)
    decimal = _decimal_mark([cells for _, cells in columns], layout.separator)
    numbers = [parse_column(cells, genes, header, missing, decimal) for header, cells in columns]
    frame = pd.DataFrame(np.column_stack(numbers), genes, [name for name, _ in columns], copy=False)
    frame.attrs = {"separator": layout.separator, "decimal": decimal}
    return frame


def _has_text(cells: Any) -> Any:
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy()


def _decimal_mark(columns: list[Any], separator: str) -> str:
    """A comma, if some cell can only be read with one: "1,234" may also be a thousand."""
    decimal_comma = r"^\s*[+-]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+[eE][+-]?\d+)\s*$"
    for cells in columns:
        if pc.any(pc.match_substring(cells, ".")).as_py() and separator != ";":
            break
        if pc.any(pc.match_substring_regex(cells, decimal_comma)).as_py():
            return ","
    return "."
