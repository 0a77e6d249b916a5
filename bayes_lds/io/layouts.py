"""Find the genes, arrays and annotations among a table's columns: wide, long or transposed."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_threads
from bayes_lds.io import limits
from bayes_lds.io.cells import Missing, parse_column
from bayes_lds.io.delimited import TWO_HEADERS, Columns
from bayes_lds.io.formats import as_text
from bayes_lds.io.headers import parse_header, refuse_times_as_rows, show
from bayes_lds.io.roles import candidates, find_roles, time_texts

_NUMERIC_ANNOTATION = (
    r"gweight|gorder|gid|(gene[ _.]?)?length|chr(om(osome)?)?|start|end|entrez.*"
    r"|(.*[ _.]|gene)id|name|description|identifier"
)
_RESERVED = {
    *("gene", "array", "time", "subject", "condition", "draw", "chain", "period", "loading"),
    *("estimate", "sd", "lower", "upper", "missing", "value", "expected"),
}
ARRAY_ROLES = ("time", "subject", "condition")
_SAMPLE = 200


@dataclass(frozen=True)
class Source:
    """Numbers, with whatever labels their source brings."""

    values: Floats
    genes: pd.Index | None = None
    arrays: pd.Index | None = None
    titles: list[str] | None = None  # texts that times are read from
    annotations: dict[str, Any] = field(default_factory=dict)
    attrs: dict[Any, Any] = field(default_factory=dict)
    subjects: Any = None
    conditions: Any = None
    times: Any = None
    may_be_renamed: bool = False  # as pandas and R rename a repeated header


def has_labels(headers: list[str]) -> bool:
    """Whether some of these columns are named as labels rather than arrays."""
    return bool(candidates(headers)) or any(
        re.fullmatch(_NUMERIC_ANNOTATION, each, re.I) for each in headers
    )


def to_source(columns: Columns, missing: Missing, transpose: bool) -> Source:
    columns, roles = _without_blanks(columns), candidates(columns.headers)
    if not len(columns.cells[0]):
        raise ValueError("there is a header but no genes under it.")
    attrs = {"separator": columns.separator, "decimal": _decimal_mark(columns)}
    if {"time", "value"} <= set(roles) and not transpose:
        return _long(
            columns, find_roles(columns.headers, ("gene", "value", *ARRAY_ROLES)), missing, attrs
        )
    if "time" in roles and roles["time"] != [0] and not transpose:
        raise ValueError(
            f"the columns {show(columns.headers)} look like a long table's. Head its column of "
            "values 'value'."
        )
    return (_transposed if transpose else _wide)(columns, missing, attrs)


def _names(cells: Any) -> pd.Index:
    return pd.Index(as_text(cells).to_numpy(zero_copy_only=False), dtype=object)


def _numbers(cells: Any, rows: Any, header: str, missing: Missing, decimal: str) -> Floats:
    if isinstance(cells, pd.Series):
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    return parse_column(cells, rows, header, missing, decimal)


def _array_values(
    columns: Columns, arrays: list[int], genes: pd.Index, missing: Missing, decimal: str
) -> Floats:
    """The chosen columns side by side, parsed on all cores. The leftmost error is raised."""

    def parse(k: int) -> Floats | ValueError:
        try:
            return _numbers(columns.cells[k], genes, columns.headers[k], missing, decimal)
        except ValueError as error:
            return error

    parsed = map_threads(parse, arrays)
    for each in parsed:
        if isinstance(each, ValueError):
            raise each
    return np.array(parsed).T


def _wide(columns: Columns, missing: Missing, attrs: dict[str, str]) -> Source:
    headers, cells, at = columns.headers, columns.cells, columns.names_at
    genes = _names(cells[at])
    notes = [
        k
        for k, h in enumerate(headers)
        if k != at and (k < columns.first_array or _is_annotation(h, cells[k], missing))
    ]
    arrays = sorted(set(range(len(headers))) - {at, *notes})
    if not arrays:
        raise ValueError(f"found no column of numbers among {show(headers)}.")
    limits.check_shape(len(genes), len(arrays))
    _refuse_misplaced_labels(headers[at], genes, [headers[k] for k in arrays], missing)
    values = _array_values(columns, arrays, genes, missing, attrs["decimal"])
    safe = _coordinate_names(headers)
    annotations = {safe[k]: ("gene", _names(cells[k]).to_numpy()) for k in notes}
    others = sorted([(at, headers[at], "gene"), *((k, headers[k], safe[k]) for k in notes)])
    chosen = [headers[k] for k in arrays]
    titles = columns.titles if columns.titles and len(columns.titles) == len(arrays) else chosen
    attrs, names = attrs | {"label_columns": json.dumps(others)}, pd.Index(chosen, dtype=object)
    return Source(values, genes, names, titles, annotations, attrs, may_be_renamed=True)


def _transposed(columns: Columns, missing: Missing, attrs: dict[str, str]) -> Source:
    headers, cells, labels = columns.headers, columns.cells, _names(columns.cells[0])
    # A gene may be named like a role ("rep"), but its values are not labels.
    described = {
        role: at
        for role, at in find_roles(headers, ARRAY_ROLES).items()
        if role == "time"
        or not any(re.fullmatch(r"-?\d+\.\d*[1-9]\d*", each) for each in _names(cells[at]))
    }
    kept = [k for k in range(1, len(headers)) if k not in described.values()]
    limits.check_shape(len(kept), len(labels))
    rows = [
        _numbers(cells[k], [headers[k]] * len(labels), headers[k], missing, attrs["decimal"])
        for k in kept
    ]
    at, others = described.get("time", 0), sorted({0, *described.values()})
    subjects, conditions = (
        _names(cells[described[role]]) if role in described else None
        for role in ("subject", "condition")
    )
    safe = _coordinate_names(headers)
    annotations = {safe[k]: ("array", _names(cells[k]).to_numpy()) for k in others}
    columns_kept = json.dumps([(k, headers[k], safe[k]) for k in others])
    attrs |= {"orientation": "transposed", "label_columns": columns_kept}
    genes = pd.Index([headers[k] for k in kept], dtype=object)
    times = time_texts(headers[at], cells[at])
    return Source(np.array(rows), genes, labels, times, annotations, attrs, subjects, conditions)


def _long(
    columns: Columns, roles: dict[str, int], missing: Missing, attrs: dict[str, str]
) -> Source:
    headers, cells = columns.headers, columns.cells
    roles = {"gene": min(set(range(len(headers) + 1)) - set(roles.values()))} | roles
    if roles["gene"] == len(headers):
        raise ValueError("a long table needs a column of gene names beside its times and values.")
    keys = pd.DataFrame({role: _names(cells[at]) for role, at in roles.items() if role != "value"})
    keys["time"] = time_texts(headers[roles["time"]], cells[roles["time"]])
    numbers = _numbers(
        cells[roles["value"]], keys["gene"], headers[roles["value"]], missing, attrs["decimal"]
    )
    keys["repeat"] = keys.groupby(list(keys), sort=False).cumcount()
    repeats, (rows, genes) = keys["repeat"].any(), pd.factorize(keys.pop("gene"))
    places, arrays = pd.factorize(pd.MultiIndex.from_frame(keys))
    limits.check_shape(len(genes), len(arrays))
    arrays = arrays.set_names(list(keys)).to_frame(index=False)
    values = np.full((len(genes), len(arrays)), np.nan)
    values[rows, places] = numbers

    # Every other column that describes genes or arrays comes back in the output.
    safe, annotations, dropped = _coordinate_names(headers), {}, []
    labels = [(roles[role], headers[roles[role]], role) for role in ("gene", "value")]
    for k in sorted(set(range(len(headers))) - {roles["gene"], roles["value"]}):
        texts = _names(cells[k]).to_numpy()
        firsts = {
            dim: texts[np.unique(codes, return_index=True)[1]]
            for dim, codes in [("gene", rows), ("array", places)]
        }
        dim = "gene" if (firsts["gene"][rows] == texts).all() else "array"
        if dim == "array" and repeats and k not in roles.values():
            raise ValueError(
                f"a gene has several rows at one time. If {headers[k]!r} tells them apart, head "
                "it 'subject' or 'condition'; otherwise drop it."
            )
        if dim == "gene" or k in roles.values() or (firsts["array"][places] == texts).all():
            annotations[safe[k]] = (dim, firsts[dim])
            labels.append((k, headers[k], safe[k]))
        else:
            dropped.append(headers[k])
    attrs |= {"orientation": "long", "label_columns": json.dumps(sorted(labels))}
    attrs |= {"unused_columns": ", ".join(dropped)} if dropped else {}
    names = ["_".join(parts) for parts in arrays.drop(columns="repeat").itertuples(index=False)]
    genes, names = (pd.Index(each, dtype=object) for each in (genes, names))
    described = arrays.get("subject"), arrays.get("condition")
    return Source(values, genes, names, list(arrays["time"]), annotations, attrs, *described)


def _coordinate_names(headers: list[str]) -> list[str]:
    """Each header itself, where that can name a coordinate of a result."""
    counts = Counter(headers)
    return [
        h
        if re.fullmatch(r"[^\W\d][\w .-]*", h) and h not in _RESERVED and counts[h] == 1
        else f"column_{k + 1}"
        for k, h in enumerate(headers)
    ]


def _share_of_numbers(cells: Any, missing: Missing) -> float:
    texts = pd.Series(as_text(cells)[:_SAMPLE].to_pylist(), dtype=object).str.strip()
    texts = texts[~texts.str.lower().isin(missing.texts)].str.replace(",", ".")
    return float(pd.to_numeric(texts, errors="coerce").notna().mean()) if len(texts) else 1.0


def _is_annotation(header: str, cells: Any, missing: Missing) -> bool:
    if parse_header(header).time is not None:
        return False
    return bool(re.fullmatch(_NUMERIC_ANNOTATION, header, re.I)) or (
        not isinstance(cells, pd.Series) and _share_of_numbers(cells, missing) < 0.5
    )


def _has_text(cells: Any) -> Any:
    if isinstance(cells, pd.Series):
        return cells.notna().to_numpy()
    return pc.not_equal(pc.utf8_trim_whitespace(cells), "").to_numpy(zero_copy_only=False)


def _without_blanks(columns: Columns) -> Columns:
    """Spreadsheets pad a table with blank rows and unheaded blank columns."""
    kept = [k for k, h in enumerate(columns.headers) if h or _has_text(columns.cells[k]).any()]
    kept = kept or [0]
    headers, cells = [columns.headers[k] for k in kept], [columns.cells[k] for k in kept]
    if not _has_text(cells[0]).all():
        filled = np.any([_has_text(each) for each in cells], axis=0)
        cells = [
            each[filled] if isinstance(each, pd.Series) else each.filter(filled) for each in cells
        ]
    return columns._replace(headers=headers, cells=cells)


def _decimal_mark(columns: Columns) -> str:
    """A comma, if some cell can only be read with one: "1,234" may also be a thousand."""
    decimal_comma = r"^\s*[+-]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+[eE][+-]?\d+)\s*$"
    for cells in (each for each in columns.cells[:0:-1] if not isinstance(each, pd.Series)):
        if (
            columns.separator != ";"
            and pc.any(pc.match_substring_regex(cells[:_SAMPLE], r"^[+-]?\d+\.\d+$")).as_py()
        ):
            break
        if (
            pc.any(pc.match_substring(cells, ",")).as_py()
            and pc.any(pc.match_substring_regex(cells, decimal_comma)).as_py()
        ):
            return ","
    return "."


def _refuse_misplaced_labels(
    corner: str, genes: pd.Index, headers: list[str], missing: Missing
) -> None:
    """Without a header line or a column of names, or on its side, a table would be misread."""
    refuse_times_as_rows(corner, genes, headers)
    if (
        len(genes) > 1
        and genes[1]
        and (not genes[0] or genes[0].lower() in ("gene", "probe", "id"))
    ):
        raise ValueError(TWO_HEADERS)
    if re.search("[\r\n]", "".join(genes)):
        broken = next(name for name in genes if re.search("[\r\n]", name))
        raise ValueError(f"the gene name {broken[:40]!r} spans lines. Check for a stray quote.")
    if (
        parse_header(corner).time is not None
        and _share_of_numbers(pa.array(genes[:_SAMPLE], pa.string()), missing) == 1
    ):
        raise ValueError(f"the first column, headed {corner!r}, holds values, not gene names.")
    numbers = pd.to_numeric(pd.Series(headers, dtype=object), errors="coerce").dropna()
    # Times may come in any order, but not as a jumble of odd fractions.
    ordered = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    jumbled = (
        not ordered and numbers.nunique() > len(numbers) / 2 and (numbers * 4 % 1 != 0).mean() > 0.5
    )
    if jumbled and not re.search("gene|id|name|probe|symbol|orf|^$", corner.lower()):
        raise ValueError(f"the first line, {corner!r}, seems to be a gene. Add a header line.")
