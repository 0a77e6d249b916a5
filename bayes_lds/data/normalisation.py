"""Notice rows that were centred or scaled over their observed values.

Such a row's observed values say nothing about its level (or spread), though a table of them seems
to pin it down. A model that believed the table would fill gaps with false confidence.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.rows import row_moments, spread_sample

_SAMPLE_GENES = 500
# A typical squared standard score is 0.45 under independent noise, and more when levels differ.
_TOO_ALIKE = 0.1


def _median(values: Floats) -> Floats:
    ordered, count = np.sort(values, axis=1), np.isfinite(values).sum(axis=1)
    rows = np.arange(len(values))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2


def _log_of_mean(values: Floats) -> Floats:
    top = np.fmax.reduce(values, axis=1)
    return top + np.log2(row_moments(np.exp2(values - top[:, None]))[1])


CENTRES: dict[str, Callable[[Floats], Floats]] = {
    "mean": lambda values: row_moments(values)[1],
    "median": _median,
    "unlogged mean": _log_of_mean,
    "maximum": lambda values: np.fmax.reduce(values, axis=1),
    "minimum": lambda values: np.fmin.reduce(values, axis=1),
}


@dataclass(frozen=True, eq=False)
class Normalisation:
    centre: str | None  # the statistic that all rows share
    groups: Ints  # (array,) the arrays over which it was taken
    scaled: bool

    def redo(self, shown: Floats, complete: Floats) -> tuple[Floats, Floats]:
        """Normalise as if ``shown`` were all that had been seen; ``complete`` follows along."""
        moved = complete.copy()
        for group in np.unique(self.groups) if self.centre else []:
            columns, centre = self.groups == group, CENTRES[str(self.centre)]
            part, whole = shown[:, columns], complete[:, columns]
            stretch = np.ones(len(shown))
            if self.scaled:
                before, after = row_moments(whole)[2], row_moments(part)[2]
                np.sqrt(np.divide(before, after, out=stretch, where=after > 0), out=stretch)
            centred = (whole - np.nan_to_num(centre(part))[:, None]) * stretch[:, None]
            moved[:, columns] = centred + centre(whole)[:, None]
        return np.where(np.isnan(shown), np.nan, moved), moved


def detect_normalisation(values: Floats, design: Design) -> Normalisation:
    sample = values[spread_sample(values, _SAMPLE_GENES)]
    together = np.zeros(len(design), np.intp)
    candidates = [g for g in (design.series, design.condition_codes) if g.any()] + [together]
    for groups in candidates:
        parts = [sample[:, groups == group] for group in np.unique(groups)[:3]]
        parts = [
            part[(moments[0] >= 2) & (moments[2] > 0)]
            for part in parts
            if (moments := row_moments(part)).size
        ]
        parts = [part for part in parts if len(part) >= 5]
        if not parts:
            continue
        scores = {
            name: max(_unlikeness(centre, part) for part in parts)
            for name, centre in CENTRES.items()
        }
        centre = min(scores, key=scores.__getitem__)
        if scores[centre] < _TOO_ALIKE:
            return Normalisation(centre, groups, all(map(_is_scaled, parts)))
    return Normalisation(None, together, False)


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
