"""Summaries of rows with gaps."""

import numpy as np
from numpy.typing import NDArray

from bayes_lds.numerics.compiled import Floats, Ints, frozen, kernel


def row_moments(values: Floats) -> Floats:
    """Each row's count, mean and variance. A constant row's variance is exactly zero."""
    return _row_moments(frozen(values))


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


def typical_variance(moments: Floats) -> float:
    """The median variance of rows that vary; if none does, the largest level's square, or 1."""
    varying = moments[2, ordinary_rows(moments[2])]
    if len(varying):
        return float(np.median(varying))
    return float(np.fmax.reduce(moments[1] ** 2, initial=0.0)) or 1.0


def spread_sample(values: Floats, most: int) -> Ints:
    """Up to ``most`` ordinary rows, at evenly spaced ranks of their variance.

    Unlike a random sample, it does not depend on a seed, on units or on the order of the rows.
    """
    _, mean, variance = row_moments(values)
    rows = ordinary_rows(variance)
    # Rounded, so that a change of units cannot reorder rows whose variances are equal.
    key = np.round(np.log(variance[rows] / variance.max(initial=0.0)), 7)
    _, group, sizes = np.unique(key, return_inverse=True, return_counts=True)
    tied, shape = sizes[group] > 1, np.zeros(len(rows))
    standard = (values[rows[tied]] - mean[rows[tied], None]) / np.sqrt(variance[rows[tied], None])
    shape[tied] = np.round(np.nan_to_num(standard) @ np.sin(np.arange(values.shape[1]) + 1.0), 7)
    rows = rows[np.lexsort((mean[rows], shape, key))]
    if len(rows) <= most:
        return rows
    return rows[((np.arange(most) + 0.5) * len(rows) / most).astype(np.intp)]


def fingerprints(values: Floats) -> NDArray[np.int64]:
    """A hash of each row, blind to the last digits, by which a fit knows the rows it has seen."""
    _, mean, variance = row_moments(values)
    standard = (values - mean[:, None]) / np.sqrt(np.where(variance > 0, variance, 1))[:, None]
    parts = np.column_stack(
        [np.nan_to_num(standard, nan=1e9), *np.frexp(np.nan_to_num([mean, variance]))[0]]
    )
    odd = np.random.default_rng(0).integers(2**62, size=parts.shape[1]) * 2 + 1
    return parts.astype(np.float32).view(np.int32) @ odd
