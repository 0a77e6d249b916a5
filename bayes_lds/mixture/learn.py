"""Fit several mixtures of classes around the pooled covariance, by EM."""

from dataclasses import replace

import numpy as np

from bayes_lds.mixture import wishart
from bayes_lds.mixture.basis import Basis
from bayes_lds.mixture.classes import Classes, Learned
from bayes_lds.mixture.frame import Frame
from bayes_lds.mixture.pooled import MOST_STEPS, Pooled, learn_pooled
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.lanes import WIDTH
from bayes_lds.numerics.parallel import map_threads, report

MIXTURE_SIZES = ((4, 8, 20), (6, 10, 16))  # each block of mixtures fills the 32 lanes
CLASS_STRENGTH = 150.0  # median of a log-normal prior
# Classes take over part of the spread of genes' scales, which leaves lighter tails within each.
CLASS_DF_FACTOR = 4.0
CLASS_MEAN_WEIGHT = 10.0  # genes' worth of pull towards the pooled mean
_FEWEST_GENES = 10
_STRENGTH_SD, _LEAST_STRENGTH = 0.3, 15.0  # weaker, and a class can collapse onto a few genes
_TOLERANCE = 4e-4  # of the log evidence per cell


def learn_mixtures(rows: Floats, basis: Basis, frame: Frame) -> list[Learned]:
    pooled = learn_pooled(rows, basis, frame)
    if len(rows) < _FEWEST_GENES:
        return [pooled.learned]
    filled = pooled.learned.classes.predict(rows, pooled.learned.own)[0][0]
    features = _features(np.where(np.isnan(rows), filled, rows), pooled.learned.classes)
    return map_threads(
        lambda sizes: _learn_block(rows, features, pooled, frame, sizes), list(MIXTURE_SIZES)
    )


def _learn_block(
    rows: Floats, features: Floats, pooled: Pooled, frame: Frame, sizes: tuple[int, ...]
) -> Learned:
    (n_rows, size), (whole, pooled_own, _, pooled_converged) = rows.shape, pooled.learned
    start = replace(whole, df=whole.df * (1 if frame.scaled else CLASS_DF_FACTOR))
    expected = start.expect(
        rows, pooled_own, np.hstack([_first_shares(features, n) for n in sizes])
    )
    # A class's prior mixes the pooled covariance with the families of dynamics, in its own way.
    basis = np.concatenate([whole.covariance.transpose(2, 0, 1), pooled.families])
    usual = np.append(0.9, np.full(len(pooled.families), 0.1))[:, None]
    weights, strength = usual.repeat(WIDTH, axis=1), CLASS_STRENGTH
    cells, before = np.isfinite(rows).sum(), -np.inf
    for step in range(MOST_STEPS):
        report("Learning classes of genes", step, step + 5)
        mean, mean_weight, scatter = expected.about_mean(
            whole.mean, CLASS_MEAN_WEIGHT, frame.free_levels
        )
        if new_strength := step % 3 == 2:
            centre = wishart.combine(basis, weights)
            strength = wishart.update_strength(
                strength, centre, scatter, CLASS_STRENGTH, _STRENGTH_SD
            )
        dof = max(strength, _LEAST_STRENGTH) + size - 1
        weights = wishart.update_weights(
            basis, weights, dof, scatter, usual * weights[0] / usual[0], 0.3
        )
        classes = replace(
            start,
            mean=mean,
            covariance=(dof * wishart.combine(basis, weights) + scatter.scatter)
            / (dof + scatter.genes),
            dof=dof + scatter.genes,
            mean_weight=mean_weight,
            share=(scatter.genes + 1) / (n_rows + np.repeat(sizes, sizes)),
            member=np.repeat(np.arange(len(sizes)), sizes),
        )
        # A row is in a class directly, and again through the pooled covariance in its prior.
        own = np.stack(
            [expected.weights, pooled_own[:, 0] * (dof * weights[0] / whole.dof)], axis=1
        )
        expected = classes.expect(rows, own)
        gain, before = expected.log_evidence - before, expected.log_evidence
        if converged := bool(step >= 4 and not new_strength and gain < _TOLERANCE * cells):
            break
    return Learned(
        classes, own, expected.scatter.sum(axis=-1) / len(sizes), converged and pooled_converged
    )


def _features(completed: Floats, whole: Classes) -> Floats:
    """Each gene's shape, spread and level."""
    profiles = completed - whole.mean.T
    level = profiles.mean(axis=1, keepdims=True)
    spread = (profiles - level).std(axis=1, keepdims=True) + 1e-3
    shapes = (profiles - level) / np.sqrt(spread)
    return np.hstack(
        [shapes, 2 * np.log(spread), level / (level.std() + 1e-9) * (not whole.free_levels)]
    )


def _first_shares(features: Floats, n_classes: int) -> Floats:
    """Two rounds of k-means. Its seed is fixed and rows are in a standard order, so it repeats."""
    rng = np.random.default_rng(n_classes)
    centres = features[rng.choice(len(features), n_classes, replace=len(features) < n_classes)]
    for _ in range(2):
        closeness = features @ centres.T - 0.5 * np.sum(centres**2, axis=1)
        nearest = np.eye(n_classes)[np.argmax(closeness - 1e-9 * np.arange(n_classes), axis=1)]
        centres = nearest.T @ features / (nearest.sum(axis=0)[:, None] + 1e-9)
    return 0.9 * nearest + 0.1 / n_classes
