"""Split delimited text into a grid, finding its separator and its header lines."""

import csv
import re
from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.csv
from bs4.dammit import UnicodeDammit

from bayes_lds.io import limits
from bayes_lds.io.formulas import unguarded
from bayes_lds.io.grid.heading import Heading, find_heading
from bayes_lds.io.grid.table import Grid

SEPARATORS = "\t;,| "  # from the least likely to be text to the most
_SAMPLE_LINES, _SAMPLE_BYTES, _FEWEST_LINES = 200, 2**18, 20
_LINE = re.compile(rb"([^\r\n]{0,8388608})(?:\r\n?|\n|$)")


def as_utf8(content: bytes) -> bytes:
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text[:_SAMPLE_BYTES]:
        raise ValueError("it is not text. Save it as CSV, as TSV or as .xlsx.")
    return text.encode()


def split_text(content: bytes, one_header: bool = False) -> Grid:
    lines, position = list[str](), 0
    while len(lines) < (_SAMPLE_LINES if position < _SAMPLE_BYTES else _FEWEST_LINES):
        if position == len(content) or not (line := _LINE.match(content, position)):
            break
        lines, position = [*lines, line[1].decode()], line.end()
    separator, rows = _split_sample(lines)
    heading = find_heading(rows, one_header)
    limits.check_shape(content.count(b"\n") + 1, len(heading.headers))
    headers = unguarded(pa.array(heading.headers, pa.string())).to_pylist()
    columns = _split(content, separator, heading).columns
    return Grid(headers, columns, separator, described=heading.described).without_blanks()


def _split_sample(lines: list[str]) -> tuple[str, list[list[str]]]:
    """By the separator that splits most lines. Comments become empty rows."""
    candidates = []
    for separator in SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines]
        rows = [
            [] if row and re.match("#(?!!{)", row[0]) and not any(row[2:]) else row for row in rows
        ]
        # Decimal commas and commas in names split lines too, but the header less often. Spaces are
        # in most lines of any table, so they count only where they split lines alike.
        widths = Counter(len(row) for row in rows if len(row) > 1)
        score = widths.total() if separator != " " else max(widths.values(), default=0) / 2
        candidates.append((score, separator, rows))
    score, separator, rows = max(candidates, key=lambda each: each[0])
    if score < 1:
        raise ValueError("found no table: columns must be separated by tabs, commas or semicolons.")
    return separator, rows


def _split(content: bytes, separator: str, heading: Heading) -> Any:
    names, ragged = [str(position) for position in range(len(heading.headers))], []

    def on_ragged(row: Any) -> str:
        comment = (row.text.startswith("#") and row.actual_columns == 1) or row.text.startswith(
            "# "
        )
        if row.text.strip(separator + " ") and not comment:
            ragged.append(row)
        return "skip"

    table = pyarrow.csv.read_csv(
        pa.BufferReader(content if content.endswith(b"\n") else content + b"\n"),
        pyarrow.csv.ReadOptions(
            block_size=max(1 << 21, 400 * len(names)), skip_rows=heading.n_lines, column_names=names
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=b'"' in content, invalid_row_handler=on_ragged
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(names, pa.string())
        ),
    )
    if ragged:
        first = min(ragged[:20], key=lambda row: content.find(row.text.encode()))
        raise ValueError(
            f"the row that starts {first.text[:40]!r} has {first.actual_columns} cells, but "
            f"the header has {len(names)}. Write a missing value as an empty cell or NA."
        )
    return table
