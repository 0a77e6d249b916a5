"""Zero-mean Gaussians, through their precision matrices."""

import numpy as np

from bayes_lds._numerics.compiled import Floats, inlined, kernel


@inlined
def _solve_lower(root: Floats, vector: Floats, m: int) -> None:
    for a in range(m):
        for b in range(a):
            vector[a] -= root[a, b] * vector[b]
        vector[a] /= root[a, a]


@inlined
def _solve_upper(root: Floats, vector: Floats, m: int) -> None:
    for a in range(m - 1, -1, -1):
        vector[a] /= root[a, a]
        for b in range(a):
            vector[b] -= root[a, b] * vector[a]


@kernel
def complete(
    rows: Floats, precision: Floats, shocks: Floats, covariance: Floats, soft: Floats
) -> None:
    """Fill the NaNs of ``rows`` in place.

    Gaps get their conditional mean, plus noise made from ``shocks`` (row, column), if not empty.
    Their conditional covariances are added to ``covariance``, if that is not empty.
    A value with a positive precision in ``soft``, if that is not empty, is replaced like a gap.
    """
    n_rows, size = rows.shape
    gaps, root, vector = np.empty(size, np.uintp), np.empty((size, size)), np.empty(size)
    for g in range(n_rows):
        row, m = rows[g], 0
        for j in range(size):
            if np.isnan(row[j]):
                gaps[m], row[j], m = j, 0.0, m + 1
            elif soft.size and soft[g, j] > 0:
                gaps[m], m = j, m + 1
        for a in range(m):
            for b in range(a + 1):
                rest = precision[gaps[a], gaps[b]]
                if a == b and soft.size:
                    rest += soft[g, gaps[a]]
                for c in range(b):
                    rest -= root[a, c] * root[b, c]
                root[a, b] = np.sqrt(max(rest, 1e-300)) if a == b else rest / root[b, b]
            vector[a] = 0.0
            for j in range(size):
                vector[a] -= precision[gaps[a], j] * row[j]
        _solve_lower(root, vector, m)
        for a in range(m if len(shocks) else 0):
            vector[a] += shocks[g, gaps[a]]
        _solve_upper(root, vector, m)
        for a in range(m):
            row[gaps[a]] += vector[a]
        for a in range(m if len(covariance) else 0):
            vector[:m] = 0.0
            vector[a] = 1.0
            _solve_lower(root, vector, m)
            _solve_upper(root, vector, m)
            for b in range(m):
                covariance[gaps[a], gaps[b]] += vector[b]


def without(mean: Floats, variance: Floats, value: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """A normal belief as it was before one noisy ``value`` was seen, unless that is NaN."""
    with np.errstate(divide="ignore", invalid="ignore"):
        gain = np.where(np.isnan(value), 0, variance / np.maximum(noise - variance, 1e-6 * noise))
    return mean + gain * np.nan_to_num(mean - value), variance * (1 + gain)


@kernel
def two_normals(
    points: Floats, precisions: Floats, log_weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """A mixture's log density at each point, its slope, and the first component's share."""
    n, p = points.shape
    density, slope, share, slopes = np.empty(n), np.empty((n, p)), np.empty(n), np.empty((2, p))
    for at in range(n):
        first, second = log_weights[0], log_weights[1]
        for i in range(p):
            one = other = 0.0
            for j in range(p):
                one -= precisions[0, i, j] * points[at, j]
                other -= precisions[1, i, j] * points[at, j]
            slopes[0, i], slopes[1, i] = one, other
            first, second = first + one * points[at, i] / 2, second + other * points[at, i] / 2
        lesser = np.exp(-abs(first - second))
        density[at] = max(first, second) + np.log(1 + lesser)
        share[at] = (1.0 if first > second else lesser) / (1 + lesser)
        for i in range(p):
            slope[at, i] = slopes[1, i] + share[at] * (slopes[0, i] - slopes[1, i])
    return density, slope, share
