"""Summaries of rows with gaps."""

import numpy as np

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
    """The rows to learn from: neither constant, nor wildly more variable than the others."""
    rows = np.flatnonzero(variance > 0)
    if not len(rows):
        return rows
    logs = np.log(variance[rows])
    middle, high = np.quantile(logs, [0.5, 0.75], method="lower")
    ceiling = middle + max(8 * (high - middle), np.log(1000))
    return rows[(logs <= ceiling) & (logs > middle + np.log(1e-12))]


def spread_sample(values: Floats, most: int) -> Ints:
    """Up to ``most`` ordinary rows, at evenly spaced ranks of their variance.

    Unlike a random sample, it does not depend on a seed or on the order of the rows.
    """
    _, mean, variance = row_moments(values)
    rows = ordinary_rows(variance)
    # Rounded, so that a change of units cannot reorder rows whose variances are equal.
    key = np.round(np.log(variance[rows] / variance[rows].max(initial=0.0)), 9)
    rows = rows[np.lexsort((mean[rows], key))]
    if len(rows) <= most:
        return rows
    return rows[((np.arange(most) + 0.5) * len(rows) / most).astype(np.intp)]
