"""Notice rows that were centred or scaled over their observed values.

Such a row's observed values say nothing about its level (or spread), though a table of them seems
to pin it down. A model that believed the table would fill gaps with false confidence.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.rows import row_moments, spread_sample
from bayes_lds.core.design import Design

_SAMPLE_GENES = 500
# A typical squared standard score is 0.45 under independent noise, and more when levels differ.
_TOO_ALIKE = 0.1


def _median(values: Floats) -> Floats:
    ordered, count = np.sort(values, axis=1), np.isfinite(values).sum(axis=1)
    rows = np.arange(len(values))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2


def _log_of_mean(values: Floats) -> Floats:
    top = np.fmax.reduce(values, axis=1)
    return top + np.log2(row_moments(np.exp2(values - top[:, None])).mean)


CENTRES: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda values: row_moments(values).mean,
    "median": _median,
    "unlogged mean": _log_of_mean,
    "maximum": lambda values: np.fmax.reduce(values, axis=1),
    "minimum": lambda values: np.fmin.reduce(values, axis=1),
}


@dataclass(frozen=True, eq=False)
class Normalisation:
    centre: str | None  # the statistic that all rows share
    groups: Ints  # (array,) the arrays that were moved together
    reference: Bools  # (array,) those of them over which the statistic was taken
    scaled: bool

    @classmethod
    def detect(cls, values: Floats, design: Design) -> Self:
        sample = values[spread_sample(values, _SAMPLE_GENES)]
        for groups, reference in _candidates(design):
            chosen = [reference & (groups == group) for group in np.unique(groups)[:3]]
            parts = [sample[:, columns] for columns in chosen if columns.sum() > 1]
            parts = [part[row_moments(part).variance > 0] for part in parts]
            if parts := [part for part in parts if len(part) >= 5]:
                scores = {
                    name: max(_unlikeness(centre, part) for part in parts)
                    for name, centre in CENTRES.items()
                }
                if scores[centre := min(scores, key=scores.__getitem__)] < _TOO_ALIKE:
                    return cls(centre, groups, reference, all(map(_is_scaled, parts)))
        return cls(None, np.zeros(len(design), np.intp), np.ones(len(design), bool), False)

    def redo(self, shown: Floats, complete: Floats) -> tuple[Floats, Floats]:
        """``complete`` normalised as if only ``shown`` had been seen, and each cell's stretch."""
        moved, stretches = np.empty((2, *complete.shape))
        for group in np.unique(self.groups):
            columns, centre = self.groups == group, CENTRES[str(self.centre)]
            if not (reference := columns & self.reference).any():
                reference = columns
            part, whole = shown[:, reference], complete[:, reference]
            stretch = np.ones(len(shown))
            if self.scaled:
                before, after = row_moments(whole).variance, row_moments(part).variance
                np.sqrt(np.divide(before, after, out=stretch, where=after > 0), out=stretch)
            usual, level = centre(whole), centre(part)
            level = np.where(np.isnan(level), usual, level)
            usual, level = np.nan_to_num([usual, level])[..., None]
            moved[:, columns] = (complete[:, columns] - level) * stretch[:, None] + usual
            stretches[:, columns] = stretch[:, None]
        return moved, stretches


def _candidates(design: Design) -> Iterator[tuple[Ints, Bools]]:
    """Rows may be centred on all their arrays, on the first time, or on a control condition."""
    codes, together = design.condition_codes, np.zeros(len(design), np.intp)
    everything, first = together == 0, design.times == design.times.min()
    for reference in (everything, first):
        for groups in [each for each in (design.series, codes) if each.any()] + [together]:
            yield groups, reference
    for control in np.unique(codes) if codes.any() else []:
        yield from ((together, (codes == control) & each) for each in (everything, first))


def _unlikeness(centre: Callable[[Floats], Floats], rows: Floats) -> float:
    (count, _, variance), centres = row_moments(rows), centre(rows)
    if np.mean(np.sum(rows == centres[:, None], axis=1) > 2) > 0.3:
        return np.inf  # many ties, as among the zeros of sparse counts, are no sign of centring
    return float(np.median((centres - np.median(centres)) ** 2 * count / variance))


def _is_scaled(rows: Floats) -> bool:
    count, _, variance = row_moments(rows)
    ranges = np.fmax.reduce(rows, axis=1) - np.fmin.reduce(rows, axis=1)
    spreads = np.log([variance, ranges**2])
    deviations = (spreads - np.median(spreads, axis=1, keepdims=True)) ** 2 * (count - 1) / 2
    return bool(np.median(deviations, axis=1).min() < _TOO_ALIKE / 2)
