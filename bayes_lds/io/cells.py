"""Turn the cells of a table into numbers, with NaN for a missing value."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.core.course import place
from bayes_lds.io.marks import KeepOption, find_marks

LARGEST_VALUE = 1e60  # products of a few squares must stay finite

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
            except (TypeError, ValueError):
                texts.append(str(mark).strip().lower())
            else:
                # A single-precision table holds the number only roughly.
                rough = float(np.float32(number)) if abs(number) < 1e38 else number
                numbers += [number, -number if np.isinf(number) else rough]
        return cls(tuple(texts), tuple(numbers))


def parse_column(
    cells: Any, genes: Sequence[Any], header: Any, missing: Missing, decimal: str = "."
) -> Floats:
    """Numbers from an Arrow array of text."""
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):  # most columns need none of the care below
            return pc.cast(pc.if_else(pc.equal(cells, ""), None, cells), pa.float64()).to_numpy(
                zero_copy_only=False
            )
    trimmed = pc.replace_substring(pc.utf8_trim_whitespace(cells), "\N{MINUS SIGN}", "-")
    is_gap = pc.is_in(pc.ascii_lower(trimmed), pa.array(missing.texts))
    text = pc.if_else(is_gap, None, trimmed)
    if decimal == ",":
        # Beside decimal commas a point may group thousands, so it must not parse.
        text = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    try:
        return pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        row = _first_failure(text)
    cell = cells[row].as_py()
    mixed = " Other cells of this file have decimal commas." * (decimal == "," and "." in cell)
    raise ValueError(
        f"{cell[:60]!r} at {place(genes, row, header)} is not a number.{mixed} Correct it or, if "
        "it marks a missing value, name it with missing= (--missing on the command line)."
    )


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
    values: Floats, genes: Sequence[Any], headers: Sequence[Any], missing: Missing, keep: KeepOption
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
    if not (marks := find_marks(values, -below, highest, keep)):
        return values, {}
    counts = {mark: int(np.count_nonzero(values == mark)) for mark in marks}
    return np.where(np.isin(values, marks), np.nan, values), counts
