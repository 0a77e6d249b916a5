"""Carry the classes to arrays that no gene was measured on, by the dynamics that fit each class."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_lds.data.design import Design
from bayes_lds.mixture.basis import Kind, make_basis
from bayes_lds.mixture.classes import Classes
from bayes_lds.mixture.dynamics_fit import FLAT, Mix, contrast_variance, fit_classes, fit_pooled
from bayes_lds.mixture.frame import Frame
from bayes_lds.mixture.state import State
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.newton import normalise
from bayes_lds.numerics.parallel import map_threads

_PRIOR_GENES = 10
_FITTED_NUMBERS = 3.0  # roughly how many the dynamics spend on fitting the arrays that were seen


@dataclass(frozen=True)
class Extension:
    frame: Frame
    blocks: list[Classes]
    array_means: Floats  # (array,) over all genes
    moments: Floats  # (array, array, 1) of contrasts, over all genes
    # Whether arrays differ in noise is hard to tell from so few, so both fits are averaged.
    pooled: list[Mix]  # with even noise, then uneven
    by_class: list[list[Mix]]  # the same for each block

    @classmethod
    def of(cls, state: State) -> Self:
        frame, blocks, n_genes = state.frame, state.blocks, len(state.fingerprints)
        basis = make_basis(frame.experiment.take(frame.live), frame.experiment)
        shares, means = state.shares, state.array_means
        moments = [_contrast_moments(block, means) for block in blocks]
        overall = np.einsum("bijk,bk->ij", np.array(moments), shares)[..., None]
        # The classes are shrunk towards dynamics already; with few genes that would hide the data.
        overall = (_contrasts(state.scatter[..., None]) + _PRIOR_GENES * overall) / (
            n_genes + _PRIOR_GENES
        )
        pooled = [fit_pooled(basis, overall, uneven_noise) for uneven_noise in (False, True)]
        by_class = map_threads(
            lambda each: [fit_classes(basis, each, mix) for mix in pooled], moments
        )
        sized = [mix.times(contrast_variance(overall)) for mix in pooled]
        return cls(frame, blocks, means, overall, sized, by_class)

    def extend(self, new: Design, noise_free: np.ndarray) -> tuple[list[Classes], Floats]:
        """Classes over the live arrays and then the ``new``, of which some may be ``noise_free``.

        Also the covariance of the new arrays' offsets, which all genes share.
        """
        experiment, n = self.frame.experiment, len(self.frame.live)
        basis = make_basis(experiment.take(self.frame.live).join(new), experiment)
        # A trace of noise stays, so that the covariance can still be inverted.
        noisy = np.append(np.ones(n), np.where(noise_free, 1e-4, 1.0))
        basis.matrices[basis.kinds == Kind.NOISE] = np.diag(noisy)
        new_means, offset_covariance = self._offsets(basis.matrices, noisy)
        # Where an array was measured, the classes themselves say best what in it is noise.
        places = np.where(noise_free, new.find_state_in(experiment.take(self.frame.live)), -1)
        twins, seen_as, extended = np.flatnonzero(places >= 0), places[places >= 0], []
        for block, mixes in zip(self.blocks, self.by_class, strict=True):
            pairs = [_regress(mix.covariance(basis.matrices, noisy[n:]), n) for mix in mixes]
            gain, residual = (np.mean(each, axis=0) for each in zip(*pairs, strict=True))
            live, residual = block.covariance.transpose(2, 0, 1), residual * self._widening(gain)
            if len(twins):
                noise = mixes[0].weights[basis.kinds == Kind.NOISE][0]
                kept, doubt = _wiener_filter(live, noise)
                residual[:, twins], residual[:, :, twins] = 0, 0
                gain[:, twins], residual[:, twins, twins] = kept[:, seen_as], doubt[:, seen_as]
            cross = gain @ live
            own = cross @ gain.mT + residual
            covariance = np.block([[live, cross.mT], [cross, own]]).transpose(1, 2, 0)
            away = np.einsum("kij,jk->ik", gain, block.mean - self.array_means[:, None])
            mean = np.vstack([block.mean, new_means[:, None] + away])
            extended.append(replace(block, mean=mean, covariance=covariance, unseen=len(new)))
        return extended, offset_covariance

    def array_statistics(self) -> Floats:
        """(3, live array), against each array's prediction from the others by the dynamics.

        The variance missed, over what is typical; its mean less the median array's, in a gene's
        sds; and the
        slope of the array on its prediction, which is about 1.
        """
        mix, moments = self.pooled[1], self.moments[..., 0]
        missed, expected, errors = self._leave_arrays_out(mix)
        predictions = np.eye(len(errors)) - errors
        explained = np.diag(predictions @ moments @ predictions.T)
        # Where little is predicted the slope means little, so it is drawn towards 1.
        steady = 0.1 * np.median(missed)
        slope = (np.diag(predictions @ moments) + steady) / (explained + steady)
        return np.array(
            [
                missed / (expected - mix.noise[:, 0] + np.median(mix.noise)),
                self.array_means - np.median(self.array_means),
                slope,
            ]
        )

    def _leave_arrays_out(self, mix: Mix) -> tuple[Floats, Floats, Floats]:
        """Each array's mean squared error, the expected one, and the map from values to errors."""
        basis = make_basis(self.frame.experiment.take(self.frame.live), self.frame.experiment)
        precision = np.linalg.inv(mix.covariance(basis.matrices)[..., 0])
        errors = precision / np.diag(precision)[:, None]
        return np.diag(errors @ self.moments[..., 0] @ errors.T), 1 / np.diag(precision), errors

    @cached_property
    def _misfit(self) -> Floats:
        return np.divide(*self._leave_arrays_out(self.pooled[0])[:2])

    def _widening(self, gain: Floats) -> Floats:
        """(new, new) factors on residuals: wider beside arrays that the dynamics fit badly."""
        leaning = np.abs(gain).mean(axis=0)
        local = np.maximum(leaning @ self._misfit / leaning.sum(axis=1), 1)
        return np.sqrt(np.outer(local, local)) * (1 + _FITTED_NUMBERS / len(self._misfit))

    def _offsets(self, basis: Floats, noisy: Floats) -> tuple[Floats, Floats]:
        """Array means follow the genes' dynamics, plus an offset of unknown size for each array."""
        n, means = len(self.array_means), self.array_means - self.array_means.mean()
        dynamics = self.pooled[0].covariance(basis)
        size, ratios = contrast_variance(dynamics[:n, :n]), np.geomspace(0.01, 100, 9)
        candidates = (dynamics / size + ratios * (np.diag(noisy)[..., None] + FLAT)) / (1 + ratios)
        gain, residual = _regress(candidates, n)
        live = candidates[:n, :n].transpose(2, 0, 1)
        # A weak prior on their size, worth two arrays, covers tables with very few.
        squares = np.linalg.solve(live, means) @ means + 2 * 0.01 * size
        belief = normalise(-0.5 * np.linalg.slogdet(live)[1] - (n + 1) / 2 * np.log(squares))
        guesses = gain @ means
        spread = guesses - belief @ guesses
        within = np.tensordot(belief * squares / max(n - 1, 1), residual, 1)
        return self.array_means.mean() + belief @ guesses, within + (belief * spread.T) @ spread


def _contrast_moments(block: Classes, means: Floats) -> Floats:
    away = block.mean - means[:, None]
    return _contrasts(block.covariance + away[:, None] * away)


def _contrasts(moments: Floats) -> Floats:
    moments = moments - moments.mean(axis=0)
    return moments - moments.mean(axis=1, keepdims=True)


def _wiener_filter(covariance: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """(class, array, array) gains that remove white noise, and the (class, array) variance left."""
    variances, axes = np.linalg.eigh(covariance)
    lost = np.minimum(noise[:, None] / variances, 0.9)[:, None]
    return (axes * (1 - lost)) @ axes.mT, np.sum(
        axes**2 * variances[:, None] * lost * (1 - lost), axis=2
    )


def _regress(covariance: Floats, n: int) -> tuple[Floats, Floats]:
    """(class, new, live) coefficients and (class, new, new) residual covariances."""
    joint = covariance.transpose(2, 0, 1)
    gain = np.linalg.solve(joint[:, :n, :n], joint[:, :n, n:]).mT
    return gain, joint[:, n:, n:] - gain @ joint[:, :n, n:]
