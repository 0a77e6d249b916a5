"""Write a genes x arrays matrix as delimited text, laid out as its input was."""

import csv
import gzip
import io
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

_SEPARATORS = {".tsv": "\t", ".tab": "\t", ".csv": ",", ".txt": None}
_ROWS_AT_ONCE = 20_000


def table_suffix(path: Path) -> str:
    """The ending that names the format, such as ``.tsv`` or ``.csv.gz``."""
    suffixes = path.suffixes[-2:] if path.suffix.lower() == ".gz" else path.suffixes[-1:]
    if not suffixes or suffixes[0].lower() not in _SEPARATORS:
        raise ValueError(
            f"Cannot tell the format of {path}: end it in .tsv, .csv or .txt (with .gz to "
            "compress it). impute can also write .nc, the whole result."
        )
    return "".join(suffixes)


def write_table(matrix: xr.DataArray, layout: dict[Any, Any], path: Path, suffix: str) -> None:
    """Every digit is kept, and a cell that could not be filled stays empty."""
    separator, decimal = _dialect(layout, suffix)
    header = io.StringIO()
    csv.writer(header, delimiter=separator, lineterminator="\n").writerow(
        [layout.get("gene_header", "gene"), *matrix["array"].values]
    )
    genes = _quoted(pa.array(matrix["gene"].values.astype(str)), separator)
    compress = suffix.lower().endswith(".gz")
    with gzip.open(path, "wb", compresslevel=3) if compress else open(path, "wb") as file:
        file.write(header.getvalue().encode())
        for start in range(0, len(genes), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            columns = [_texts(column, decimal) for column in matrix.values[rows].T]
            lines = pc.binary_join_element_wise(
                genes[rows], *columns, separator, null_handling="replace"
            )
            file.write(("\n".join(lines.to_pylist()) + "\n").encode())


def _dialect(layout: dict[Any, Any], suffix: str) -> tuple[str, str]:
    source = layout.get("separator", "\t")
    separator = _SEPARATORS[suffix.lower().removesuffix(".gz")] or source
    if separator == "," and source == ";":  # that is what CSV means to this user's spreadsheet
        separator = source
    return separator, layout.get("decimal", ".") if separator == source != "," else "."


def _quoted(texts: Any, separator: str) -> Any:
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, f'["\r\n{separator}]'), quoted, texts)


def _texts(numbers: Any, decimal: str) -> Any:
    texts = pc.cast(pa.array(numbers, from_pandas=True), pa.string())
    return texts if decimal == "." else pc.replace_substring(texts, ".", decimal)
