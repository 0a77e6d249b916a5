"""Classes of genes whose covariance is exactly a sum of named parts, which tells the profile apart.

A gene's values are its condition's profile, its subject's deviation, what its array does to many
genes, and noise. Classes differ in the sizes of those parts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.parallel import report
from bayes_lds.core.design import Design
from bayes_lds.mixture import em, hyper
from bayes_lds.mixture.basis import LEVEL, NOISE, Part
from bayes_lds.mixture.classes import Mixture, Rows
from bayes_lds.mixture.parameters import Parameters
from bayes_lds.mixture.shapes import Carried, Split
from bayes_lds.mixture.standard import StandardForm, contrast_variance
from bayes_lds.mixture.wishart import WishartPrior, invert

_CLASSES, _CLASS_ARRAYS = (12, 32), 3000  # their fewest and most; between, that over the arrays
_STEPS = 12
# Classes start at quantiles of log-normal sizes: one for each family, and one for the profile.
FAMILY_SD, PROFILE_SD = 1.0, 1.5
FIRMNESS = 0.5  # of each weight about its start, in observations
RARE_SIZE, RARE_SHARE = 10.0, 0.1  # the last class has profiles of any shape; beside a usual one
SCALE_DF, MEAN_WEIGHT = 12.0, 100.0
_KNOWN = 1e9  # genes' worth; the doubt about a class's covariance is that between the classes


@dataclass(frozen=True, eq=False)
class Hierarchy:
    form: StandardForm
    split: Split
    weights: Floats  # (class, component) of the split's basis, and then of its shapes
    mixture: Mixture

    @classmethod
    def learn(cls, rows: Rows, fitted: Parameters) -> Self:
        form, split = fitted.form, fitted.split
        n = int(np.clip(_CLASS_ARRAYS // len(form.live), *_CLASSES))
        usual = _starts(split, n)
        usual[-1, np.flatnonzero(split.basis.any_shape)] += RARE_SIZE * contrast_variance(
            fitted.covariance
        )
        products = split.shapes.T[:, None] * split.shapes.T[..., None]
        prior = WishartPrior(np.concatenate([split.basis.matrices, products]), usual, np.inf)
        start, known = np.append(np.ones(n - 1), RARE_SHARE), np.full(n, _KNOWN)
        df, weight = (
            (hyper.SCALED_DF, hyper.SCALED_MEAN_WEIGHT) if form.scaled else (SCALE_DF, MEAN_WEIGHT)
        )
        means, levels = np.tile(fitted.mean, (n, 1)), len(form.free_levels)
        mixture = Mixture(start / start.sum(), means, prior.centre, known, known, df, levels)
        for step in range(_STEPS if len(rows) else 0):
            report("Telling profiles from noise", step, _STEPS)
            expected = mixture.expect(rows, np.zeros((len(rows), 2, 1)))
            mean, _, scatter = em.about_means(expected, fitted.mean[None], weight, form)
            for _ in range(2):
                prior = prior.with_better_weights(scatter, expected.genes, usual, FIRMNESS)
            share = (expected.genes + start) / (len(rows) + start.sum())
            mixture = replace(mixture, share=share, mean=mean, covariance=prior.centre)
        return cls(form, split, prior.weights, mixture)

    @cached_property
    def _precision(self) -> Floats:
        return invert(self.mixture.covariance)[0]

    def extend(self, new: Design, noise_free: Bools) -> tuple[list[Mixture], Floats]:
        """A mixture over the live arrays and then the ``new``, of which some are ``noise_free``.

        Also the covariance of the new arrays' offsets, which all genes share.
        """
        form, mixture, n = self.form, self.mixture, len(self.form.live)
        last = np.where(
            noise_free, np.where(new.is_profile, Part.PROFILE, Part.SUBJECT), Part.NOISE
        )
        held = np.ones((len(Part), n + len(new)))
        held[:, n:] = np.array(list(Part))[:, None] <= last
        basis, overall = (
            form.basis(new).with_levels(self._levels(new)),
            mixture.share @ mixture.mean,
        )
        carried = Carried.of(np.column_stack([overall, self.split.shapes]), form, new, held)
        shapes, kept = np.vstack([self.split.shapes, carried.mean[:, 1:]]).T, held[basis.parts]
        # Only the new arrays' rows of each component are needed.
        of_shapes = shapes[:, n:, None] * shapes[:, None]
        of_shapes[:, :, n:] += carried.covariance[1:]
        of_basis = basis.matrices[:, n:] * kept[:, n:, None] * kept[:, None]
        rows = np.tensordot(self.weights, np.concatenate([of_basis, of_shapes]), 1)
        # A wrong share of noise would move a measured point by that share of its residual.
        points, noise = form.design.join(new).points, self.weights[:, NOISE, None, None]
        twins = (points[n:, None] == points[:n]) * noise_free[:, None]
        twins = twins / np.maximum(twins.sum(axis=1, keepdims=True), 1)
        rows[:, :, n:] += (
            self.split.doubt[NOISE, NOISE] * noise**2 * (twins @ self._precision @ twins.T)
        )
        rows[:, :, n:] += 1e-4 * noise * np.eye(len(new))  # so that it can still be inverted
        joint = np.concatenate(
            [np.concatenate([mixture.covariance, rows[:, :, :n].mT], 2), rows], 1
        )
        away = np.matvec(rows[:, :, :n], np.matvec(self._precision, mixture.mean - overall))
        mean = np.hstack([mixture.mean, carried.mean[:, 0] + away])
        extended = replace(mixture, mean=mean, covariance=joint, unseen=len(new))
        return [extended], carried.covariance[0]

    def _levels(self, new: Design) -> Floats:
        """A new array's unknown level is its subject's, or else the mean of its condition's."""
        both, n = self.form.design.join(new), len(self.form.live)
        near = 1e-12 + 1e-6 * (both.condition_codes[n:, None] == both.condition_codes[:n])
        near += both.series[n:, None] == both.series[:n]
        levels = self.form.free_levels
        return np.hstack([levels, levels @ (near / near.sum(axis=1, keepdims=True)).T])


def _starts(split: Split, n_classes: int) -> Floats:
    """(class, component) weights, as a Latin hypercube."""
    families, n_shapes = split.basis.families, split.shapes.shape[1]
    families = np.append(families, families.max() + 1 + np.arange(n_shapes))
    in_profile = np.append(split.basis.parts == Part.PROFILE, np.arange(n_shapes) > 0)
    in_profile[[LEVEL, len(split.weights) - 1]] = False
    nodes = ndtri((np.arange(n_classes) + 0.5) / n_classes)
    shuffled = np.random.default_rng(0).permuted(
        np.tile(nodes, (int(families.max()) + 1, 1)), axis=1
    )
    logs = FAMILY_SD * shuffled.T[:, families] * (families > LEVEL)
    logs += PROFILE_SD * nodes[:, None] * in_profile
    return np.append(split.weights, np.ones(n_shapes)) * np.exp(logs - logs.var(axis=0) / 4)
