"""Units of time."""

from collections.abc import Sequence

from bayes_lds._numerics.compiled import Floats

_DAY = 86400
SECONDS = {"s": 1, "min": 60, "h": 3600, "d": _DAY, "week": 7 * _DAY}
SECONDS |= {"month": 2_629_800, "year": 31_557_600}  # on average
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes mpi",
    "h": "h hr hrs hour hours hpi hpf hpt",
    "d": "d day days dpi dpf",
    "week": "w wk wks week weeks wpi",
    "month": "mo month months",
    "year": "yr yrs year years",
    "m": "m",  # minutes or months
}
UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}


class Unclear(ValueError):
    """Why a reading does not hold, as a clause for a message."""


def convert_times(times: Floats, unit: str | None, to: str | None) -> Floats:
    return times * SECONDS[unit] / SECONDS[to] if unit in SECONDS and to in SECONDS else times


def in_one_unit(
    values: Sequence[float], units: Sequence[str | None]
) -> tuple[list[float], str | None]:
    """In the smallest that is used."""
    used = set(filter(None, units))
    if used and any(value and not unit for value, unit in zip(values, units, strict=True)):
        raise Unclear("they mix time units with numbers that have none")
    if len(used) < 2:
        return list(values), next(iter(used), None)
    if "m" in used and not used <= {"m", "s", "min", "h"} and not {"h", "s"} & used:
        raise Unclear("'m' may mean minutes or months")
    named = ["min" if unit == "m" else unit or "s" for unit in units]
    smallest = min(("min" if unit == "m" else unit for unit in used), key=SECONDS.__getitem__)
    return [
        v * SECONDS[u] / SECONDS[smallest] for v, u in zip(values, named, strict=True)
    ], smallest
