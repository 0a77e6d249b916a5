"""Maximise many small smooth functions at once, and integrate around their peaks."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints, inlined, kernel

type Objective = Callable[
    [Ints, Floats], tuple[Floats, Floats]
]  # (problems, points) to value, slope

_DIFFERENCE = 1e-5
_LONGEST_STEP = 2.0
_MOST_STEPS = 200


class Peaks(NamedTuple):
    mode: Floats  # (problem, dimension)
    root: Floats  # (problem, dimension, dimension) root @ root.T inverts the curvature
    value: Floats
    converged: Bools


def maximise(objective: Objective, start: Floats, flattest: float, tolerance: float) -> Peaks:
    """Newton's method in a trust region, with curvature from differences of the gradient.

    No direction is taken to curve less than ``flattest``. A problem is done once its next step
    would gain less than ``tolerance``.
    """
    n, p = start.shape
    peaks = Peaks(
        start.copy(), np.tile(np.eye(p), (n, 1, 1)), np.full(n, -np.inf), np.zeros(n, bool)
    )
    trial, step, radius = start.copy(), np.zeros((n, p)), np.full(n, _LONGEST_STEP)
    active, probes = np.arange(n), np.vstack([np.zeros(p), _DIFFERENCE * np.eye(p)])
    for _ in range(_MOST_STEPS):
        if not len(active):
            break
        points = np.repeat(trial[active], p + 1, axis=0) + np.tile(probes, (len(active), 1))
        values, slopes = objective(np.repeat(active, p + 1), points)
        values, slopes = values[:: p + 1].copy(), np.ascontiguousarray(slopes).reshape(-1, p + 1, p)
        _advance(active, values, slopes, peaks, trial, step, radius, flattest, tolerance)
        active = active[~peaks.converged[active]]
    peaks.converged[~np.isfinite(peaks.value)] = False
    return peaks


@kernel
def _advance(
    active: Ints,
    values: Floats,
    slopes: Floats,
    peaks: Peaks,
    trial: Floats,
    step: Floats,
    radius: Floats,
    flattest: float,
    tolerance: float,
) -> None:
    """Accept or reject each active problem's trial point, and choose its next."""
    mode, root, value, converged = peaks
    p = mode.shape[1]
    for a in range(len(active)):
        at, moved, total = active[a], 0.0, 0.0
        for i in range(p):
            moved = max(moved, abs(trial[at, i] - mode[at, i]))
            for j in range(p + 1):
                total += slopes[a, j, i]
        if values[a] >= value[at] and np.isfinite(total):
            value[at], radius[at] = values[a], min(2 * radius[at], _LONGEST_STEP)
            gain = _newton_step(slopes[a], flattest, root[at], step[at])
            converged[at] = gain < tolerance
            for i in range(p):
                mode[at, i] = trial[at, i]
        else:
            radius[at] = moved / 4
            converged[at] = moved < 1e-7  # rounding hides any further gain
        length = 1e-300
        for i in range(p):
            length = max(length, abs(step[at, i]))
        for i in range(p):
            trial[at, i] = mode[at, i] + step[at, i] * min(1.0, radius[at] / length)


@inlined
def _newton_step(slopes: Floats, flattest: float, root: Floats, step: Floats) -> float:
    """Make the axes conjugate, one by one, and step along each. Returns the expected gain."""
    p, gain = len(step), 0.0
    for axis in range(p):
        step[axis] = 0.0
        for i in range(p):
            root[i, axis] = 1.0 if i == axis else 0.0
    for axis in range(p):
        bend = size = slope = 0.0
        for other in range(axis + 1):
            bend = 0.0
            for i in range(p):
                for j in range(p):
                    change = slopes[0, i] - slopes[1 + j, i] + slopes[0, j] - slopes[1 + i, j]
                    bend += root[i, other] * change / (2 * _DIFFERENCE) * root[j, axis]
            for i in range(p if other < axis else 0):
                root[i, axis] -= bend * root[i, other]
        for i in range(p):
            size += root[i, axis] ** 2
        for i in range(p):
            root[i, axis] /= np.sqrt(max(abs(bend), flattest * size))
            slope += root[i, axis] * slopes[0, i]
        for i in range(p):
            step[i] += slope * root[i, axis]
        gain += slope**2 / 2
    return gain


@functools.cache
def hermite_rule(dimensions: int, fine: bool = False) -> tuple[Floats, Floats]:
    """Nodes and weights for expectations under a standard normal."""
    if dimensions > 5:  # a grid would have too many, so these are quasi-random, in mirrored pairs
        from scipy.stats import qmc  # slow to import

        half = qmc.MultivariateNormalQMC(np.zeros(dimensions), rng=0).random(256 if fine else 64)
        half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
        return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
    order = {1: 15, 2: 7, 3: 5, 4: 4}.get(dimensions, 3) if fine else 7 if dimensions == 1 else 3
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    grid = np.array(list(itertools.product(range(len(nodes)), repeat=dimensions)))
    return nodes[grid], (weights / weights.sum())[grid].prod(axis=1)


def normalise(log_weights: Floats) -> Floats:
    """Weights that sum to one along the last axis. NaN gets none."""
    log_weights = np.fmax(log_weights, -1e300)
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)
