"""Turn the cells of a table into numbers, with NaN for a missing value."""

import contextlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.parallel import map_chunks, map_threads
from bayes_lds.core.course import place
from bayes_lds.io.grid.table import Grid, is_text
from bayes_lds.io.marks import KeepOption, as_numbers, find_marks
from bayes_lds.io.words import option

LARGEST_VALUE = 1e60  # products of a few squares must stay finite

NUMBER = re.compile(r"(?i)[+\-\N{MINUS SIGN}]?([\d.,]*\d\.?(e[+-]?\d+)?|inf)")

_DECIMAL_COMMA = r"^\s*[+-]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+|\d+,\d+[eE][+-]?\d+)\s*$"
_UNDETECTED = (
    r"(?i)^((<=?|≤|below|under) ?(l?lo[dq]|[lm]?dl|ql|min|detection( limit)?|[\d.,]*\d(e[+-]?\d+)?)"
    r"|b?l?lo[dq]|b[dq]l|bl[dq]|n[./]?[df]\.?|not? ?(detected|detectable|found|peak)"
    r"|undetect(ed|able)|non-?detect(ed)?|undetermined)$"
)
_PANDAS_MARKS = (
    *("", "#n/a", "#n/a n/a", "#na", "-1.#ind", "-1.#qnan", "-nan", "1.#ind", "1.#qnan"),
    *("<na>", "n/a", "na", "null", "nan", "none"),
)
_SPREADSHEET_ERRORS = (
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),
    *("#error!", "#getting_data", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!"),
    *(f"err:{code}" for code in range(501, 541)),
)

type MissingOption = float | str | Iterable[float | str] | None


class Missing(NamedTuple):
    """The texts (in lower case) and numbers that mean "no value"."""

    texts: tuple[str, ...]
    numbers: tuple[float, ...]

    @classmethod
    def of(cls, extra: MissingOption) -> Self:
        """The usual marks, and the user's own."""
        listed = isinstance(extra, Iterable) and not isinstance(extra, str)
        marks: Any = () if extra is None else extra if listed else [extra]
        texts, numbers = [*_PANDAS_MARKS, *_SPREADSHEET_ERRORS], list[float]()
        for mark in marks:
            try:
                number = float(mark)
            except TypeError, ValueError:
                texts.append(str(mark).strip().lower())
            else:
                # A single-precision table holds the number only roughly.
                rough = float(np.float32(number)) if abs(number) < 1e38 else number
                numbers += [number, -number if np.isinf(number) else rough]
        return cls(tuple(texts), tuple(numbers))

    def with_texts(self, marks: Iterable[float | str]) -> Self:
        return self._replace(texts=(*self.texts, *(m.lower() for m in marks if isinstance(m, str))))


def is_undetected(cell: str) -> bool:
    return re.match(_UNDETECTED, cell) is not None


def decimal_mark(grid: Grid, columns: Sequence[int]) -> str:
    """A comma, if some cell can only be read with one: "1,234" may also be a thousand."""

    def has(cells: Any, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    for cells in filter(is_text, (grid.columns[k] for k in columns)):
        if grid.separator != ";" and has(cells[:200], r"^[+-]?\d+\.\d+$"):
            break
        if pc.any(pc.match_substring(cells, ",")).as_py() and has(cells, _DECIMAL_COMMA):
            return ","
    return "."


def parse_columns(
    grid: Grid,
    columns: Sequence[int],
    names: Sequence[Any],
    missing: Missing,
    decimal: str = ".",
    rows: Ints | None = None,
    kind: str = "gene",
) -> tuple[Floats, Floats | None]:
    """The columns side by side, and ``TimeCourse.below`` if any cell is marked as undetected."""
    parsed = map_threads(lambda k: _parse(grid.columns[k], missing, decimal), list(columns))
    for k, each in zip(columns, parsed, strict=True):
        if isinstance(row := each, int):
            cell = grid.columns[k][row].as_py()
            where = f"{kind} {str(names[row])!r} (row {1 + (row if rows is None else rows[row])})"
            raise ValueError(
                f"{cell[:60]!r} at {where}, column {grid.headers[k]!r} is not a number. "
                + _advice(grid.columns[k], cell, decimal)
            )
    values, lows = zip(*parsed, strict=True)
    undetected = None
    if any(each is not None for each in lows):
        undetected = np.array(
            [np.full(len(grid), np.nan) if each is None else each for each in lows]
        ).T
    return np.array(values).T, undetected


def _advice(cells: Any, cell: str, decimal: str) -> str:
    if re.fullmatch(r"-?\d{1,3}(([,.'\s]\d{3}){2,}|[\s']\d{3}|,\d{3}\.\d+)([.,]\d+)?", cell):
        return "Save the file without thousands separators."
    if decimal == "," and "." in cell:
        return "Other cells of this file have decimal commas, so write it with one too."
    if (
        sum(not NUMBER.fullmatch(each) for each in cells.unique()[:200].to_pylist()) > 5
        and "," not in cell
    ):
        return f"The column holds text, so choose the measurements with {option('values')}."
    return f"Correct it or, if it marks a missing value, name it with {option('missing')}."


def _parse(cells: Any, missing: Missing, decimal: str) -> Any:
    """The numbers and the undetected cells, or the first row that is neither."""
    if not is_text(cells):
        return _as_floats(cells), None
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):  # most columns need none of the care below
            return _as_floats(pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells)), None
    text = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-")
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(missing.texts)), None, text)
    low = pc.fill_null(pc.match_substring_regex(text, _UNDETECTED), False)
    below = None
    if pc.any(low).as_py():
        limits = pc.replace_substring_regex(
            pc.replace_substring(text, ",", "."), r"^\D+?([\d.]|$)", r"\1"
        )
        limits = pc.if_else(
            pc.match_substring_regex(limits, r"^\d*\.?\d+([eE][+-]?\d+)?$"), limits, "inf"
        )
        below, text = _as_floats(pc.if_else(low, limits, None)), pc.if_else(low, None, text)
    if decimal == ",":
        # Beside decimal commas a point may group thousands, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return _as_floats(text), below
    except pa.ArrowInvalid:
        return _first_failure(text)


def _as_floats(cells: Any) -> Floats:
    return pc.cast(cells, pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _first_failure(text: Any) -> int:
    good, bad = 0, len(text)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            pc.cast(text[good:middle], pa.float64())
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    return good


def check_numbers(
    values: Floats,
    genes: Sequence[Any],
    headers: Sequence[Any],
    missing: Missing,
    keep: KeepOption,
    zero_is_missing: bool,
) -> tuple[Floats, dict[float, int]]:
    """Blank the numbers that mean "missing", in a copy, and refuse those that cannot be data.

    Also returns how many cells held each such number that the user had not named.
    """
    if missing.numbers:
        values = np.where(np.isin(values, missing.numbers), np.nan, values)

    def ends_of(rows: slice) -> tuple[float, float]:
        return -np.fmin.reduce(values[rows], None), np.fmax.reduce(values[rows], None)

    below, highest = np.fmax.reduce(map_chunks(ends_of, len(values), values.shape[1] // 4))
    largest = max(below, highest)
    if 0 < largest < 1 / LARGEST_VALUE:
        raise ValueError(f"Every value is below the limit of {1 / LARGEST_VALUE:g}; rescale them.")
    if largest > LARGEST_VALUE:
        row, column = np.argwhere(np.abs(values) > LARGEST_VALUE)[0]
        value = values[row, column]
        fault = "is infinite" if np.isinf(value) else f"is beyond the limit of {LARGEST_VALUE:g}"
        raise ValueError(
            f"The value at {place(genes, row, headers[column])} {fault}. To treat it as missing, "
            f"pass missing={str(abs(value) if np.isinf(value) else value)!r} (--missing on the "
            "command line)."
        )
    marks = find_marks(values, -below, highest, keep)
    if zero_is_missing and below == 0 and keep is not True and 0 not in as_numbers(keep) + marks:
        marks.append(0.0)
    if not marks:
        return values, {}
    counts = {mark: int(np.count_nonzero(values == mark)) for mark in marks}
    return np.where(np.isin(values, marks), np.nan, values), counts
