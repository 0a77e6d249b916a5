"""Split delimited text into columns, finding its separator and its header line."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bayes_lds.io import limits
from bayes_lds.io.headers import parse_header

SEPARATORS = "\t;,|"
GENE_HEADER = r"(gene|probe|protein|feature|orf|id|name|symbol)s?([ _.]?(id|name|symbol|ref|set))*"
TWO_HEADERS = "it seems to have two header rows. Join them into one, with headers such as WT_0h_r1."
_SAMPLE_LINES, _LONGEST_LINE = 200, 2**23


class Layout(NamedTuple):
    separator: str
    skip: int  # lines up to and including the header
    headers: list[str]  # the gene column's first


class Columns(NamedTuple):
    """A table as it was found: Arrow arrays of text, or Series of numbers."""

    headers: list[str]
    cells: list[Any]
    separator: str = "\t"
    names_at: int = 0  # the column that names the genes
    first_array: int = 0  # columns before this hold no measurements
    titles: list[str] | None = None  # of the arrays, where they say more than the headers


def split_text(content: bytes) -> Columns:
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
        sample = iter(lambda: lines.readline(_LONGEST_LINE), "")
        layout = _find_layout(
            list(islice(sample, min(_SAMPLE_LINES, 20 + content[: 2**18].count(b"\n"))))
        )
        limits.check_shape(content.count(b"\n") + 1, len(layout.headers))
        return Columns(layout.headers, _split(content, layout).columns, layout.separator)
    except UnicodeDecodeError:
        raise ValueError(
            "it is not UTF-8 text. Save it as 'CSV UTF-8', as TSV or as .xlsx."
        ) from None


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
    trailing = not any(row[-1].strip() for row in rows if len(row) == width)
    for number, row in enumerate(rows):
        cells = [cell.strip() for cell in row]
        if len(cells) == width and not cells[0] and any(cells) and "" in cells[1:-1]:
            raise ValueError(TWO_HEADERS)  # merged cells leave blanks
        if len(cells) < width - 1 or _is_title(cells, rows[number + 1 :], width):
            continue
        # One cell short: R leaves out the gene column's header, or the rows end in a separator.
        short = [""] * (width - len(cells))
        return Layout(separator, number + 1, cells + short if trailing else short + cells)
    raise ValueError("found no header line.")


def _is_title(cells: list[str], below: list[list[str]], width: int) -> bool:
    """Whether a line that is wide enough for a header is only a title or comment above it."""
    if not any(cells[1:]):
        return True
    following = next((row for row in below if len(row) >= width - 1 and any(row[1:])), [""])
    if cells[0].startswith("#") and _share_of_times(cells) < 0.5:
        return True
    # A header below can be told from a gene only by its first cell.
    named = re.fullmatch(GENE_HEADER, following[0].strip(), re.IGNORECASE)
    return (
        bool(named)
        and _share_of_times(cells) < 1
        and not re.fullmatch(GENE_HEADER, cells[0], re.IGNORECASE)
    )


def _share_of_times(cells: list[str]) -> float:
    return float(np.mean([parse_header(cell).time is not None for cell in cells[1:]]))


def _split(content: bytes, layout: Layout) -> Any:
    names = [str(position) for position in range(len(layout.headers))]
    ragged = []

    def on_ragged(row: Any) -> str:
        if row.text.strip(layout.separator + " ") and not (
            (row.text.startswith("#") and row.actual_columns == 1) or row.text.startswith("# ")
        ):
            ragged.append(row)
        return "error" if ragged else "skip"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(content if content.endswith(b"\n") else content + b"\n"),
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
