"""An inverse-Wishart prior on covariances, whose centre and strength are learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg.lapack import dpotri
from scipy.special import gammaln

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.lanes import WIDTH, aligned_copy, in_lanes
from bayes_lds.lds.state_space import LogNormal
from bayes_lds.mixture import kernels

_JITTER = 1e-8
_LARGEST_IN_LANES = 64  # beyond this they outgrow the cache, and LAPACK is quicker one by one


@dataclass(frozen=True, eq=False)
class WishartPrior:
    """For each class, centred on its own weighted sum of the same components."""

    components: Floats  # (component, array, array)
    weights: Floats  # (class, component)
    strength: float  # how many genes it is worth
    fixed: Floats | float = 0.0  # a further part of every centre

    @property
    def dof(self) -> float:
        return self.strength + self.components.shape[1] - 1

    @cached_property
    def centre(self) -> Floats:
        centre = np.tensordot(self.weights, self.components, 1) + self.fixed
        diagonal = np.einsum("kii->ki", centre)
        diagonal += _JITTER * diagonal.mean(axis=1, keepdims=True)
        return centre

    def posterior(self, scatter: Floats, genes: Floats) -> Floats:
        """The covariances, given (class, array, array) scatters of this many genes each."""
        return (self.dof * self.centre + scatter) / (self.dof + genes)[:, None, None]

    def with_better_weights(
        self, scatter: Floats, genes: Floats, usual: Floats, firmness: Floats | float
    ) -> Self:
        """A multiplicative step up the evidence, with the covariances integrated out.

        A gamma prior, worth ``firmness`` observations, draws the weights towards ``usual``.
        """
        precision = invert(self.centre)[0]
        if np.isinf(self.strength):  # the covariances are the centres, so this is plain likelihood
            pair = precision @ scatter @ precision, genes[:, None, None] * precision
        else:
            after = invert(self.centre + scatter / self.dof)[0]
            pair = self.dof * (precision - after), genes[:, None, None] * after
        both = np.tensordot(np.array(pair), self.components, ((2, 3), (1, 2)))
        up, down = np.maximum(self.weights * both, 0)
        ratio = (up + firmness) / (down + firmness * self.weights / usual)
        return replace(self, weights=self.weights * ratio**0.9)  # a whole step can overshoot

    def with_better_strength(self, scatter: Floats, genes: Floats, usual: LogNormal) -> Self:
        """A Newton step in its logarithm."""
        size, log_centre = scatter.shape[1], _log_determinants(self.centre)
        steps = np.arange(size)[:, None]

        def log_posterior(strength: float) -> float:
            dof = strength + size - 1
            log_sum = _log_determinants(self.centre + scatter / dof)
            gammas = gammaln((dof + genes - steps) / 2) - gammaln((dof - steps) / 2)
            terms = dof * log_centre - (dof + genes) * log_sum - genes * size * np.log(dof)
            return (
                gammas.sum() + (terms.sum() - (np.log(strength / usual.median) / usual.sd) ** 2) / 2
            )

        low, middle, high = map(log_posterior, self.strength * np.exp([-0.3, 0, 0.3]))
        step = (high - low) / 0.6 / max((2 * middle - low - high) / 0.09, 1e-9)
        return replace(
            self, strength=float(np.clip(self.strength * np.exp(np.clip(step, -1, 1)), 2, 1e5))
        )


def _log_determinants(matrices: Floats) -> Floats:
    return (
        np.linalg.slogdet(matrices)[1]
        if matrices.shape[1] > _LARGEST_IN_LANES
        else invert(matrices)[1]
    )


def invert(matrices: Floats) -> tuple[Floats, Floats]:
    """Inverses and log determinants of (class, array, array) positive definite matrices."""
    if len(matrices) == 1 or matrices.shape[1] > _LARGEST_IN_LANES:
        roots = np.linalg.cholesky(matrices)
        log_determinants = 2 * np.log(np.einsum("kii->ki", roots)).sum(axis=1)
        halves = np.array([dpotri(root.T, overwrite_c=True)[0].T for root in roots])
        inverses = halves + halves.mT
        np.einsum("kii->ki", inverses)[:] /= 2
        return inverses, log_determinants
    inverses, column = in_lanes(matrices), aligned_copy(np.empty((matrices.shape[1], WIDTH)))
    kernels.invert(inverses, column)
    return inverses.transpose(2, 0, 1)[: len(matrices)], column[0, : len(matrices)]
