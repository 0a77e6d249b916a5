"""Summaries of rows with gaps."""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints, frozen, kernel


class Moments(NamedTuple):
    n: Floats
    mean: Floats
    variance: Floats  # exactly zero for a constant row


def row_moments(values: Floats) -> Moments:
    return Moments(*_row_moments(frozen(values)))


@kernel
def _row_moments(values: Floats) -> Floats:
    moments = np.zeros((3, len(values)))
    for row in range(len(values)):
        first, count, total, squares = np.nan, 0, 0.0, 0.0
        for first in values[row]:
            if not np.isnan(first):
                break
        for column in range(values.shape[1]):
            seen = not np.isnan(values[row, column])
            deviation = values[row, column] - first if seen else 0.0
            count, total, squares = count + seen, total + deviation, squares + deviation**2
        moments[0, row], moments[1, row] = count, first + total / count
        if count > 1:
            moments[2, row] = max(squares - total**2 / count, 0.0) / (count - 1)
    return moments


def ordinary_rows(variance: Floats) -> Ints:
    """The rows to learn from.

    Constant ones (all zeros, say) would drag every variance down, and the odd one with a wild
    value would set everyone's.
    """
    if not variance.any():
        return np.empty(0, np.intp)
    middle, high = np.quantile(variance[variance > 0], [0.5, 0.98], method="lower")
    return np.flatnonzero((variance > 1e-12 * middle) & (variance <= 1000 * high))


def typical_variance(moments: Moments) -> float:
    """The median variance of rows that vary; if none does, the largest level's square, or 1."""
    varying = moments.variance[ordinary_rows(moments.variance)]
    if len(varying):
        return float(np.median(varying))
    return float(np.fmax.reduce(moments.mean**2, initial=0.0)) or 1.0


def is_ordinary(variances: Floats) -> Bools:
    """``ordinary_rows`` as a mask."""
    return np.isin(np.arange(len(variances)), ordinary_rows(variances))


def spread_sample(values: Floats, most: int) -> Ints:
    """Up to ``most`` ordinary rows, at evenly spaced ranks of their variance.

    Unlike a random sample, it does not depend on a seed, on units or on the order of the rows.
    """
    _, mean, variance = row_moments(values)
    rows = ordinary_rows(variance)
    # Rounded, so that a change of units cannot reorder rows whose variances are equal.
    key = np.round(np.log(variance[rows] / variance.max(initial=0.0)), 7)
    rows, key = rows[order := np.argsort(key)], key[order]
    tied = (np.diff(key, prepend=np.nan) == 0) | (np.diff(key, append=np.nan) == 0)
    ties = rows[tied]
    standard = (values[ties] - mean[ties, None]) / np.sqrt(variance[ties, None])
    shape = np.round(np.nan_to_num(standard) @ np.sin(np.arange(values.shape[1]) + 1.0), 7)
    rows[tied] = ties[np.lexsort((ties, mean[ties], shape, key[tied]))]
    if len(rows) <= most:
        return rows
    return rows[((np.arange(most) + 0.5) * len(rows) / most).astype(np.intp)]


def evenly(total: int, most: int) -> Ints:
    """Up to ``most`` positions, spread over ``range(total)``."""
    return np.arange(min(most, total)) * total // min(most, total)
