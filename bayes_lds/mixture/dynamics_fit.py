"""Fit the basis of dynamics alone to second moments over the arrays, by maximum likelihood."""

from typing import NamedTuple

import numpy as np

from bayes_lds.mixture.basis import Basis, Kind
from bayes_lds.mixture.wishart import climb, combine, invert, traces
from bayes_lds.numerics.compiled import Floats

FLAT = 100.0  # a level of this relative variance is as good as unknown
_POOLED_STEPS, _CLASS_STEPS = 30, 5
_FIRMNESS, _NOISE_FIRMNESS = 1e-4, 0.01  # of the priors on weights and on arrays' noise, per gene


class Mix(NamedTuple):
    """Weights on the basis, and noise that differs by array. Last axes run over classes."""

    weights: Floats  # (component, class)
    noise: Floats  # (array, class)
    typical_noise: Floats  # (class,)

    def times(self, sizes: Floats) -> "Mix":
        return Mix._make(part * sizes for part in self)

    def covariance(self, basis: Floats, noisy: Floats | None = None) -> Floats:
        """With a flat level. Arrays after the fitted ones have ``noisy`` times the mean noise."""
        covariance, n = combine(basis, self.weights), len(self.noise)
        diagonal = np.einsum("iik->ik", covariance)
        diagonal[:n] += self.noise
        if noisy is not None:
            diagonal[n:] += noisy[:, None] * self.noise.mean(axis=0)
        return covariance + FLAT * contrast_variance(covariance[:n, :n])


def contrast_variance(matrices: Floats) -> Floats:
    """The mean variance about the row's average, for each (array, array, class) matrix."""
    if len(matrices) == 1:
        return np.ones(matrices.shape[-1])
    return np.einsum("iik->k", matrices) / len(matrices) - matrices.mean(axis=(0, 1))


def fit_pooled(basis: Basis, moments: Floats, uneven_noise: bool) -> Mix:
    """At unit size. With ``uneven_noise`` each array has its own, shrunk towards the others'."""
    weights, is_noise = basis.default_weights()[:, None], basis.kinds == Kind.NOISE
    noise = weights[is_noise][0] * uneven_noise
    weights[is_noise] *= 1e-3 if uneven_noise else 1
    start = Mix(weights, np.tile(noise, (len(moments), 1)), noise)
    return _fit(basis.matrices, moments, start, _POOLED_STEPS, by_array=True)


def fit_classes(basis: Basis, moments: Floats, pooled: Mix) -> Mix:
    """A few steps from the pooled fit towards each class, at the class's own size."""
    fitted = _fit(basis.matrices, moments, pooled, _CLASS_STEPS, by_array=False)
    return fitted.times(contrast_variance(moments))


def _fit(basis: Floats, moments: Floats, start: Mix, steps: int, by_array: bool) -> Mix:
    mix = start.times(np.ones(moments.shape[-1]))
    stacked = np.ascontiguousarray((moments / contrast_variance(moments)).transpose(2, 0, 1))
    for _ in range(steps if len(moments) > 2 else 0):
        (weights, noise, typical), precision = mix, invert(mix.covariance(basis))[0]
        inverse = np.ascontiguousarray(precision.transpose(2, 0, 1))
        fitted = (inverse @ stacked @ inverse).transpose(1, 2, 0)
        up, down = (weights * traces(basis, each) for each in (fitted, precision))
        weights = climb(weights, up, down, start.weights, _FIRMNESS)
        if typical.any():
            up, down = (noise * np.einsum("iik->ik", each) for each in (fitted, precision))
            if by_array:
                noise = climb(noise, up, down, typical, _NOISE_FIRMNESS)
            else:
                noise = climb(noise, up.sum(axis=0), down.sum(axis=0), noise, _FIRMNESS)
            typical = np.exp(np.log(noise).mean(axis=0))
        mix = Mix(weights, noise, typical)
    return mix
