"""The hidden states on a common time grid: x[k + 1] = A x[k] + b + N(0, Q).

Thousands of genes see each state at once, so they enter as one precision and one mean per array.
That is a different job from the per-gene engine's, and its cost does not depend on the genes.
"""

from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.core.design import Design

MOST_GRID_POINTS = 600
START_VARIANCE = 4.0  # states are kept at unit variance
_PRIOR_STEPS = 1.0  # the priors on A and Q are worth this many transitions


class Grid(NamedTuple):
    origin: float
    step: float

    @classmethod
    def of(cls, design: Design) -> Self:
        """The coarsest that moves no time by more than 15% of the way to its neighbour."""
        times = np.unique(design.times)
        gaps = np.diff(times, prepend=-np.inf, append=np.inf)
        allowed = 0.15 * np.minimum(gaps[:-1], gaps[1:])
        for n in range(min(max(len(times) - 1, 1), MOST_GRID_POINTS), MOST_GRID_POINTS + 1):
            grid = cls(float(times[0]), design.span / n)
            if (np.abs(grid.points(times) * grid.step + grid.origin - times) <= allowed).all():
                break
        return grid

    def points(self, times: Floats) -> Ints:
        return np.rint((times - self.origin) / self.step).astype(np.intp)

    def steps_per_array(self, design: Design) -> float:
        return max(design.step / self.step, 1.0)


class States(NamedTuple):
    """Beliefs about the state at each array."""

    mean: Floats  # (array, state)
    covariance: Floats  # (array, state, state)

    def spread_root(self) -> Floats:
        """The Cholesky factor of the states' covariance across the arrays."""
        between = np.atleast_2d(np.cov(self.mean.T, bias=True))
        return np.linalg.cholesky(between + self.covariance.mean(axis=0))

    def standardised(self, turn: Floats) -> States:
        return States(
            (self.mean - self.mean.mean(axis=0)) @ turn.T, turn @ self.covariance @ turn.T
        )

    def products(self) -> tuple[Floats, Floats]:
        """The means with a column of ones, and those regressors' expected products by array."""
        design = np.column_stack([self.mean, np.ones(len(self.mean))])
        products = design[:, None] * design[..., None]
        products[:, :-1, :-1] += self.covariance
        return design, products


class Transition(NamedTuple):
    matrix: Floats  # A
    drift: Floats  # b
    noise: Floats  # Q

    def modes(self, step: float) -> tuple[Floats, Floats]:
        """Each eigenvalue's period (infinite for no cycle) and decay rate, slowest first."""
        roots = np.linalg.eigvals(self.matrix)
        roots = roots[np.argsort(-np.abs(roots))]
        with np.errstate(divide="ignore"):
            return 2 * np.pi * step / np.abs(np.angle(roots)), -np.log(np.abs(roots)) / step


class Paths(NamedTuple):
    """Beliefs about every subject's states. A drawn path has no variance."""

    mean: Floats  # (point, series, state)
    covariance: Floats  # (point, series, state, state)
    lagged: Floats  # (point - 1, series, state, state) of each state with the one before

    def at(self, places: tuple[Ints, Ints]) -> States:
        return States(self.mean[places], self.covariance[places])


def smooth(
    transition: Transition,
    precisions: Floats,
    information: Floats,
    rng: np.random.Generator | None = None,
) -> Paths:
    """The states' posterior, or with ``rng`` one draw from it, given each point's evidence."""
    (n, n_series, p), (a, b, q) = information.shape, transition
    mean, covariance = np.zeros((n, n_series, p, 1)), np.zeros((n, n_series, p, p))
    inverses, ahead = np.zeros_like(covariance), np.zeros_like(mean)
    inverses[0] = np.eye(p) / START_VARIANCE
    for k in range(n):
        if k:
            ahead[k] = a @ mean[k - 1] + b[:, None]
            inverses[k] = np.linalg.inv(a @ covariance[k - 1] @ a.T + q)
        covariance[k] = np.linalg.inv(inverses[k] + precisions[k])
        mean[k] = covariance[k] @ (inverses[k] @ ahead[k] + information[k, ..., None])
    gains = covariance[:-1] @ a.T @ inverses[1:]
    covariance[:-1] -= gains @ a @ covariance[:-1]
    if rng is not None:
        variances, axes = np.linalg.eigh(covariance)
        shocks = np.sqrt(np.abs(variances)) * rng.standard_normal(variances.shape)
        mean += axes @ shocks[..., None]
        covariance[:] = 0
    for k in range(n - 2, -1, -1):
        mean[k] += gains[k] @ (mean[k + 1] - ahead[k + 1])
        if rng is None:
            covariance[k] += gains[k] @ covariance[k + 1] @ gains[k].mT
    return Paths(mean[..., 0], covariance, covariance[1:] @ gains.mT)


def learn_transition(
    paths: Paths, per_array: float, rng: np.random.Generator | None = None
) -> Transition:
    """The posterior mean under a weak conjugate prior, or with ``rng`` a draw.

    The prior is a slow decay, at ``per_array`` grid steps from one array to the next.
    """
    p = paths.mean.shape[-1]
    before = np.pad(paths.mean[:-1].reshape(-1, p), ((0, 0), (0, 1)), constant_values=1)
    after, decay = paths.mean[1:].reshape(-1, p), np.eye(p, p + 1) * np.exp(-0.3 / per_array)
    gram = before.T @ before + _PRIOR_STEPS * np.eye(p + 1)
    cross = after.T @ before + _PRIOR_STEPS * decay
    gram[:p, :p] += paths.covariance[:-1].sum(axis=(0, 1))
    cross[:, :p] += paths.lagged.sum(axis=(0, 1))
    coefficients = np.linalg.solve(gram, cross.T).T
    scatter = after.T @ after + paths.covariance[1:].sum(axis=(0, 1)) - coefficients @ cross.T
    scatter += _PRIOR_STEPS * (decay @ decay.T + 0.1 / per_array * np.eye(p))
    scatter = (scatter + scatter.T) / 2
    # What fitting A has used up is taken off, or Q would be too small with few arrays.
    noise = scatter / max(len(after) - p * min(per_array, 2), len(after) / 3, 1)
    if rng is not None:
        root, shocks = np.linalg.cholesky(scatter), rng.standard_normal((len(after) + p + 1, p))
        noise = root @ np.linalg.solve(shocks.T @ shocks, root.T)
        spread = np.linalg.inv(np.linalg.cholesky(gram))
        coefficients += np.linalg.cholesky(noise) @ rng.standard_normal((p, p + 1)) @ spread
    return Transition(coefficients[:, :p], coefficients[:, p], noise)
