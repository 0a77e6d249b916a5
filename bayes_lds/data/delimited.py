"""Read a TSV or CSV file, gzipped or not, with one gene per row."""

import csv
import gzip
import io
import re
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
from bayes_lds.data.headers import parse_header

SEPARATORS = "\t;,|"
GENE_HEADER = r"(gene|probe|protein|feature|orf|id|name|symbol)s?([ _.]?(id|name|symbol|ref|set))*"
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
    trailing = not any(row[-1].strip() for row in rows if len(row) == width)
    for number, row in enumerate(rows):
        cells = [cell.strip() for cell in row]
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
    _refuse_misplaced_labels(genes, headers, missing)
    decimal = _decimal_mark([cells for _, cells in columns], layout.separator)
    numbers = [parse_column(cells, genes, header, missing, decimal) for header, cells in columns]
    frame = pd.DataFrame(np.column_stack(numbers), genes, [name for name, _ in columns], copy=False)
    frame.attrs = {"separator": layout.separator, "decimal": decimal}
    return frame


def _refuse_misplaced_labels(genes: pd.Index, headers: list[str], missing: Missing) -> None:
    """Without a header line or a column of names, data would silently be taken for labels."""
    if broken := [name for name in genes if "\n" in name or "\r" in name]:
        raise ValueError(f"the gene name {broken[0][:40]!r} spans lines. Check for a stray quote.")
    texts = pd.Series([*genes[:_SAMPLE_LINES]], dtype=object)
    names = pd.to_numeric(
        texts[~texts.str.strip().str.lower().isin(missing.texts)], errors="coerce"
    )
    if parse_header(str(genes.name)).time is not None and names.notna().all():
        raise ValueError(f"the first column, headed {genes.name!r}, holds values, not gene names.")
    numbers = pd.to_numeric(pd.Series(headers, dtype=object), errors="coerce").dropna()
    # Times may come in any order, but not as a jumble of odd fractions.
    ordered = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    jumbled = (
        not ordered and numbers.nunique() > len(numbers) / 2 and (numbers * 4 % 1 != 0).mean() > 0.5
    )
    if jumbled and not re.search("gene|id|name|probe|symbol|orf|^$", str(genes.name).lower()):
        raise ValueError(f"the first line, {genes.name!r}, seems to be a gene. Add a header line.")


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
