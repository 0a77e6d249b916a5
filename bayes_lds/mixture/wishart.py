"""Learn an inverse-Wishart prior on covariances: its centre, as a weighted sum, and its strength.

A last axis runs over classes, and has length 1 or 32.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayes_lds.numerics import mixture_kernels
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.lanes import WIDTH, aligned_copy

_JITTER = 1e-8


class Evidence(NamedTuple):
    scatter: Floats  # (array, array, class) about the class's mean
    genes: Floats  # (class,)


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log determinants of (array, array, class) positive definite matrices."""
    if matrices.shape[-1] == 1:
        return np.linalg.inv(matrices[..., 0])[..., None], np.linalg.slogdet(matrices[..., 0])[1][
            None
        ]
    inverses, column = aligned_copy(matrices), aligned_copy(np.empty((len(matrices), WIDTH)))
    mixture_kernels.invert(inverses, column)
    return inverses, column[0]


def combine(basis: Floats, weights: Floats) -> Floats:
    """(component, array, array) and (component, class) to (array, array, class)."""
    size = basis.shape[1]
    sums = basis.reshape(len(basis), -1).T @ weights
    sums[:: size + 1] += _JITTER * sums[:: size + 1].mean(axis=0)
    return sums.reshape(size, size, -1)


def traces(basis: Floats, matrices: Floats) -> Floats:
    """(component, class): the trace of each component times each matrix."""
    return basis.reshape(len(basis), -1) @ matrices.reshape(-1, matrices.shape[-1])


def climb(weights: Floats, up: Floats, down: Floats, usual: Floats, firmness: float) -> Floats:
    """One step for positive weights, where ``up - down`` is the slope in their logarithms.

    A gamma prior, worth ``firmness`` observations, draws them towards their ``usual`` values.
    """
    ratio = (np.maximum(up, 0) + firmness) / (np.maximum(down, 0) + firmness * weights / usual)
    return weights * ratio**0.9  # a whole step can overshoot


def update_weights(
    basis: Floats, weights: Floats, dof: float, evidence: Evidence, usual: Floats, firmness: float
) -> Floats:
    """One step up the evidence, with the covariance integrated out."""
    scale = dof * combine(basis, weights)
    prior, posterior = (
        traces(basis, invert(each)[0]) for each in (scale, scale + evidence.scatter)
    )
    up, down = dof * (prior - posterior), evidence.genes * posterior
    return climb(weights, dof * weights * up, dof * weights * down, usual, firmness)


def update_strength(
    strength: float, centre: Floats, evidence: Evidence, usual: float, sd: float
) -> float:
    """One Newton step for how many genes the prior is worth, under a log-normal prior of its own.

    The inverse-Wishart's degrees of freedom are ``strength`` plus the number of arrays, less one.
    """
    size, log_centre = len(centre), invert(centre)[1]
    steps, count = np.arange(size)[:, None], evidence.genes

    def log_evidence(log_strength: float) -> float:
        dof = np.exp(log_strength) + size - 1
        log_ratio = invert(centre + evidence.scatter / dof)[1]
        gammas = gammaln((dof + count - steps) / 2) - gammaln((dof - steps) / 2)
        terms = dof * log_centre - (dof + count) * log_ratio - count * size * np.log(dof)
        return gammas.sum() + terms.sum() / 2 - 0.5 * ((log_strength - np.log(usual)) / sd) ** 2

    low, middle, high = (log_evidence(np.log(strength) + step) for step in (-0.3, 0.0, 0.3))
    slope, bend = (high - low) / 0.6, (2 * middle - low - high) / 0.09
    return float(np.clip(strength * np.exp(np.clip(slope / max(bend, 1e-9), -1, 1)), 2, 1e5))
