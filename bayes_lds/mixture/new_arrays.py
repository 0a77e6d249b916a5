"""Carry the classes to arrays that no gene was measured on, by the dynamics that fit each class."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.newton import normalise
from bayes_lds._numerics.parallel import map_threads
from bayes_lds.core.design import Design
from bayes_lds.mixture.basis import LEVEL, NOISE
from bayes_lds.mixture.classes import Mixture
from bayes_lds.mixture.parameters import Parameters
from bayes_lds.mixture.standard import FLAT_VARIANCE, contrast_variance, contrasts, with_flat_levels
from bayes_lds.mixture.wishart import WishartPrior

POOLED_STEPS, CLASS_STEPS = 30, 5  # a class stays near the pooled fit, as few genes may inform it
FITTED_NUMBERS = 3.0  # about how many the weights spend on fitting the arrays that were seen


class Extrapolation:
    """Weights on the dynamics alone, for all genes and for each class, with levels left free."""

    def __init__(self, parameters: Parameters) -> None:
        self.parameters, self.basis = parameters, parameters.form.basis()
        self.moments = parameters.covariance
        self.pooled = self._fit(self.moments[None], self.basis.usual[None], POOLED_STEPS)

    @cached_property
    def by_class(self) -> list[Floats]:
        start = self.pooled / contrast_variance(self.moments)
        return map_threads(
            lambda moments: self._fit(moments, start, CLASS_STEPS), self.parameters.class_moments
        )

    @cached_property
    def precision(self) -> Floats:
        return np.linalg.inv(np.tensordot(self.pooled[0], self.basis.matrices, 1))

    def extend(self, new: Design) -> tuple[list[Mixture], Floats]:
        """Mixtures over the live arrays and then the ``new``.

        Also the covariance of the new arrays' offsets, which all genes share.
        """
        form, overall, extended = self.parameters.form, self.parameters.mean, []
        components, n = form.basis(new).matrices, len(form.live)
        new_means, offset_covariance = self._offsets(components)
        for mixture, weights in zip(self.parameters.mixtures, self.by_class, strict=True):
            gain, residual = _regress(np.tensordot(weights, components, 1), n)
            live, residual = mixture.covariance, residual * self._widening(gain)
            cross = gain @ live
            covariance = np.block([[live, cross.mT], [cross, cross @ gain.mT + residual]])
            away = np.vecdot(gain, (mixture.mean - overall)[:, None])
            mean = np.hstack([mixture.mean, new_means + away])
            extended.append(replace(mixture, mean=mean, covariance=covariance, unseen=len(new)))
        return extended, offset_covariance

    def _fit(self, moments: Floats, start: Floats, steps: int) -> Floats:
        """(class, component), from weights that suit a variance of 1."""
        usual, size = start * contrast_variance(moments)[:, None], moments.shape[1]
        flat = with_flat_levels(moments, np.ones((1, size)))
        usual[:, LEVEL] = FLAT_VARIANCE * contrast_variance(moments)
        prior = WishartPrior(self.basis.matrices, usual, np.inf)
        for _ in range(steps if size > 2 else 0):
            prior = prior.with_better_weights(flat, np.ones(len(flat)), usual, 1e-4)
        return prior.weights

    def _widening(self, gain: Floats) -> Floats:
        """(new, new) factors on residuals: wider beside arrays that the dynamics fit badly."""
        errors = self.precision @ contrasts(np.ones((1, len(self.precision))))
        misfit = np.vecdot(errors @ self.moments, errors) / np.diag(self.precision)
        leaning = np.abs(gain).mean(axis=0)
        local = np.maximum(leaning @ misfit / leaning.sum(axis=1), 1)
        return np.sqrt(np.outer(local, local)) * (1 + FITTED_NUMBERS / len(misfit))

    def _offsets(self, components: Floats) -> tuple[Floats, Floats]:
        """Array means follow the genes' dynamics, plus an offset of unknown size for each array."""
        overall, size = self.parameters.mean, contrast_variance(self.moments)
        n, means = len(overall), overall - overall.mean()
        dynamics = np.tensordot(self.pooled[0], components, 1) / size
        ratios = np.geomspace(0.01, 100, 9)[:, None, None]
        candidates = (dynamics + ratios * (components[NOISE] + FLAT_VARIANCE)) / (1 + ratios)
        (gain, residual), live = _regress(candidates, n), candidates[:, :n, :n]
        # A weak prior on their size, worth two arrays, covers tables with very few.
        squares = np.linalg.solve(live, means) @ means + 2 * 0.01 * size
        belief = normalise(-0.5 * np.linalg.slogdet(live)[1] - (n + 1) / 2 * np.log(squares))
        guesses = gain @ means
        spread = guesses - belief @ guesses
        within = np.tensordot(belief * squares / max(n - 1, 1), residual, 1)
        return overall.mean() + belief @ guesses, within + (belief * spread.T) @ spread


def _regress(joint: Floats, n: int) -> tuple[Floats, Floats]:
    """(class, new, live) coefficients and (class, new, new) residual covariances."""
    gain = np.linalg.solve(joint[:, :n, :n], joint[:, :n, n:]).mT
    return gain, joint[:, n:, n:] - gain @ joint[:, :n, n:]
