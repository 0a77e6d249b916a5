"""Split delimited text into a grid, finding its separator and its header lines."""

import csv
import functools
import mmap
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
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


type Content = bytes | mmap.mmap


def as_utf8(content: Content) -> Content:
    if np.frombuffer(content, np.uint8).max(initial=0) > 127:  # ASCII is UTF-8, and needs no copy
        decoded = UnicodeDammit(content[:], user_encodings=["utf-8", "windows-1252"])
        content = (decoded.unicode_markup or "").encode()
    if b"\0" in content[:_SAMPLE_BYTES]:
        raise ValueError("it is not text. Save it as CSV, as TSV or as .xlsx.")
    return content


def split_text(content: Content, one_header: bool = False) -> Grid:
    """Its first rows, and a reader for all."""
    lines, position = list[str](), 0
    while len(lines) < (_SAMPLE_LINES if position < _SAMPLE_BYTES else _FEWEST_LINES):
        if position == len(content) or not (line := _LINE.match(content, position)):
            break
        lines, position = [*lines, line[1].decode()], line.end()
    separator, rows = _split_sample(lines)
    heading = find_heading(rows, one_header)
    width = len(heading.headers)
    if len(content) > limits.MOST_CELLS or width > limits.MOST_ARRAYS:  # a cell takes a byte
        limits.check_shape(int(np.count_nonzero(np.frombuffer(content, np.uint8) == 10)) + 1, width)
    headers = unguarded(pa.array(heading.headers, pa.string())).to_pylist()
    first = [row for row in rows[heading.n_lines :] if len(row) == width and "".join(row).strip()]
    columns = [pa.array(each, pa.string()) for each in zip(*first, strict=True)]
    reader = functools.partial(_split, content, separator, heading)
    grid = Grid(headers, columns, separator, described=heading.described, reader=reader)
    return grid if columns and all(headers[1:]) else grid.loaded()


def _split_sample(lines: list[str]) -> tuple[str, list[list[str]]]:
    """By the separator that splits most lines. Comments become empty rows."""
    candidates = []
    for separator in SEPARATORS:
        found = any(separator in line for line in lines)
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines if found]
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


def _split(
    content: Content,
    separator: str,
    heading: Heading,
    texts: Collection[int],
    numbers: Collection[int],
) -> list[Any]:
    names, ragged = [str(position) for position in range(len(heading.headers))], []
    types = {names[k]: pa.float64() for k in numbers} | {names[k]: pa.string() for k in texts}

    def on_ragged(row: Any) -> str:
        alone = row.text.startswith("#") and row.actual_columns == 1
        if row.text.strip(separator + " ") and not alone and not row.text.startswith("# "):
            ragged.append(row)
        return "skip"

    ended = content if len(content) > _SAMPLE_BYTES else content[:] + b"\n"
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(ended),
            pyarrow.csv.ReadOptions(
                block_size=max(1 << 21, 400 * len(names)),
                skip_rows=heading.n_lines,
                column_names=names,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=content.find(b'"', 0) >= 0,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=list(types)
            ),
        )
    except pa.ArrowInvalid:
        if not numbers:
            raise
        return _split(content, separator, heading, {*texts, *numbers}, ())
    if ragged:
        first = min(ragged[:20], key=lambda row: content.find(row.text.encode(), 0))
        raise ValueError(
            f"the row that starts {first.text[:40]!r} has {first.actual_columns} cells, but "
            f"the header has {len(names)}. Write a missing value as an empty cell or NA."
        )
    return [table[name] if name in types else None for name in names]
