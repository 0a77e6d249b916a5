"""Numbers that stand for "no value" though nobody said so: codes such as -999, and zeros."""

import re
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import evenly, row_moments, typical_variance
from bayes_lds.core.scale import SMALL_COUNT, come_near_zero

type KeepOption = float | Iterable[float] | bool | None

_CODE = re.compile(r"-?9{2,}(\.9+)?|-(6{3,}|7{3,}|8{3,}|9)")
_SAMPLE_CELLS, _MOST_CODES = 100_000, 4
_FEWEST_DISTINCT = 20  # values, below which a table's range says little
_FEWEST_REPEATS = 3  # of a number that is not a usual code; one wild value is for suspects()


def find_marks(values: Floats, lowest: float, highest: float, keep: KeepOption) -> list[float]:
    """``keep`` lists numbers that are data whatever they look like, or is True for all."""
    if keep is True or not lowest < highest:
        return []
    kept, marks = as_numbers(keep), list[float]()
    sample = values[evenly(len(values), max(_SAMPLE_CELLS // values.shape[1], 20))]
    for _ in range(_MOST_CODES):
        ends = (end for end in (lowest, highest) if end not in kept)
        if not (codes := [end for end in ends if _is_code(end, values, sample)]):
            break
        marks += codes
        values, sample = (np.where(np.isin(each, codes), np.nan, each) for each in (values, sample))
        lowest, highest = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
    return marks + [0.0] * bool(lowest == 0 and 0 not in kept and _zeros_are_gaps(sample))


def as_numbers(keep: KeepOption) -> list[float]:
    try:
        return (
            []
            if keep is None or keep is False
            else np.ravel(cast(Any, keep)).astype(float).tolist()
        )
    except TypeError, ValueError:
        raise ValueError(f"keep takes numbers, such as 0 or [0, -999]; got {keep!r}.") from None


def _is_code(end: float, values: Floats, sample: Floats) -> bool:
    """Whether the table's lowest or highest number lies far outside all the others."""
    usual = _is_usual(end)
    if end == 0 or not (usual or np.count_nonzero(sample == end) >= _FEWEST_REPEATS):
        return False
    others = np.unique(sample[(sample != end) & ~np.isnan(sample)])
    outermost = [*others[:_MOST_CODES], *others[-_MOST_CODES:]]  # which may be other codes
    others = np.setdiff1d(others, [each for each in outermost if _is_usual(each)])
    if len(others) < (2 if usual else _FEWEST_DISTINCT):
        return False
    low, high, many = others[0], others[-1], len(others) >= _FEWEST_DISTINCT
    if (
        many and end < 0 <= low and (usual or end == int(end))
    ):  # among counts or intensities, logged or not
        positive = others[others > 0]
        if (
            (others % 1 == 0).all()
            or positive[0] > min(SMALL_COUNT, (high - low) / 2)
            or (usual and end <= -99)
        ):
            return True
    distance = max(low - end, end - high)
    if distance <= (high - low) * (1 if many else 20):
        return False
    return not ((np.abs(values - end) < distance / 2) & (values != end)).any()  # past the sample


def _is_usual(number: float) -> bool:
    return _CODE.fullmatch(f"{number:.7g}") is not None


def _zeros_are_gaps(sample: Floats) -> bool:
    """Whether they lie far below the smallest positive value, which they never do in counts."""
    positive = np.where(sample > 0, sample, np.nan)
    if np.count_nonzero(sample > 0) < _FEWEST_DISTINCT:
        return False
    # Counts that were scaled, as to a million, still pile up at each array's one read.
    if np.mean((positive == np.fmin.reduce(positive, axis=0)).sum(axis=0) - 1) > 0.01 * len(sample):
        return False
    if not come_near_zero(values := sample[sample > 0]):
        return bool(np.count_nonzero(sample == 0) >= np.count_nonzero(values <= SMALL_COUNT))
    lowest = np.quantile(values, 0.001, method="lower")
    # Logarithms, with zeros left where there was nothing to take one of.
    spread = max(np.nanstd(positive), 5 * typical_variance(row_moments(positive)) ** 0.5)
    return bool(lowest > 2 * spread and len(np.unique(sample)) >= _FEWEST_DISTINCT)
