"""Fit the hierarchy by EM: one covariance under the dynamics, then classes under that."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.convergence import has_settled
from bayes_lds._numerics.parallel import map_threads, report
from bayes_lds._numerics.rows import evenly
from bayes_lds.mixture import hyper
from bayes_lds.mixture.basis import LEVEL
from bayes_lds.mixture.classes import ONE_START_FROM, Expectation, Mixture, Rows
from bayes_lds.mixture.standard import FLAT_VARIANCE, StandardForm, contrasts, with_flat_levels
from bayes_lds.mixture.wishart import WishartPrior

MIXTURES = 4  # EM finds one of many modes, so a few from different starts are averaged
FEWEST_PER_CLASS = 50
FEWEST_PER_ARRAY = 2  # in a class; with fewer genes its covariance overfits, and intervals shrink
MOST_STEPS, TOLERANCE = 100, 2e-3  # of the log evidence per cell
POOLED_WEIGHT_STEPS = 10  # in each step of EM; the classes, which cost more, take one
POOLED_PER_ARRAY = 40  # genes, with limits or counts; more change the error by under 0.1%
HINTED_CELLS = 60_000  # times starts, with limits or counts; more starts gain under 0.3%
LEAST_VARIANCE = 1e-5  # beside a typical gene's, so that noise-free tables can be inverted


class Learned(NamedTuple):
    mixture: Mixture
    contribution: Floats  # (row, 2, class)
    prior: WishartPrior
    converged: bool


def class_count(n_genes: int, n_arrays: int) -> int:
    """Like a histogram's bins, it grows as a root of the number of genes."""
    fewest = max(FEWEST_PER_CLASS, FEWEST_PER_ARRAY * n_arrays)
    return max(int(min(np.sqrt(n_genes / 10), n_genes / fewest)), 1)


def learn(rows: Rows, form: StandardForm) -> list[Learned]:
    pooled = _pool(rows, form)
    if (n := class_count(*rows.values.shape)) == 1:
        return [pooled]
    # A class's prior starts halfway between the pooled covariance and the dynamics behind that.
    components = np.concatenate([pooled.mixture.covariance, pooled.prior.components])
    weights = np.tile(np.append(1, pooled.prior.weights) / 2, (n, 1))
    # Where the dynamics describe all genes well, they are trusted as much in each class.
    strength = max(hyper.CLASS_STRENGTH.median, pooled.prior.strength)
    prior = WishartPrior(components, weights, strength)
    views = _views(rows, pooled)

    def from_start(seed: int) -> Learned:
        return _em(rows, form, pooled, prior, _k_means(views[seed % len(views)], n, seed))

    # Where many arrays hold the count down, classes stay near their prior and starts matter less.
    starts = MIXTURES if n == class_count(len(rows), 0) else -(-MIXTURES // 2)
    starts = 1 if rows.values.shape[1] >= ONE_START_FROM else starts
    if rows.hints.size:  # each start then costs two to five times as much
        starts = int(np.clip(HINTED_CELLS // rows.values.size, 1, starts))
    return map_threads(from_start, list(range(starts)))


def _pool(rows: Rows, form: StandardForm) -> Learned:
    """The one class above the others. Rows with hints are costly, so it learns from fewer."""
    if not len(rows):
        return _dynamics(rows, form)
    most = POOLED_PER_ARRAY * max(rows.values.shape[1], 10) if rows.hints.size else len(rows)
    some = rows[chosen := evenly(len(rows), most)]
    top, contribution = _dynamics(some, form), np.zeros((len(rows), 2, 1))
    pooled = _em(some, form, top, top.prior, np.ones((len(some), 1)))
    contribution[chosen] = pooled.contribution
    return pooled._replace(contribution=contribution)


def _dynamics(rows: Rows, form: StandardForm) -> Learned:
    """The top of the hierarchy: one class, of mean zero, that no gene has contributed to."""
    basis, levels, one = form.basis(), form.free_levels, np.ones(1)
    components, usual = basis.matrices, basis.usual.copy()
    if len(levels):
        components = np.concatenate([components, [levels.T @ levels]])
        usual = np.append(usual, FLAT_VARIANCE)
    else:
        usual[LEVEL] += np.mean(np.nanmean(rows.values, axis=1) ** 2)
    prior = WishartPrior(components, usual[None], hyper.POOLED_STRENGTH.median)
    zero = np.zeros((1, rows.values.shape[1]))
    df = hyper.SCALED_DF if form.scaled else hyper.POOLED_DF.median
    mixture = Mixture(one, zero, prior.centre, one * prior.dof, one * 1e3, df, len(levels))
    return Learned(mixture, np.zeros((len(rows), 2, 1)), prior, True)


def _em(
    rows: Rows, form: StandardForm, parent: Learned, prior: WishartPrior, shares: Floats
) -> Learned:
    """Classes about the one class of their ``parent``, starting from rows' ``shares`` of them."""
    n, evidence, usual = shares.shape[1], list[float](), prior.weights
    counts = np.maximum(np.isfinite(rows.values).sum(axis=1) - len(form.free_levels), 0)
    mixture, df = parent.mixture.repeated(n), parent.mixture.df
    expected = mixture.expect(rows, parent.contribution.repeat(n, axis=2), shares)
    for step in range(MOST_STEPS):
        report("Learning from all genes", step, step + 5)
        if n == 1:
            df = df if form.scaled else hyper.pooled_df(expected, df, counts)
            weight, strength = hyper.pooled_mean_weight(expected, mixture), hyper.POOLED_STRENGTH
        elif form.scaled:
            weight, strength = hyper.SCALED_MEAN_WEIGHT, hyper.CLASS_STRENGTH
        else:
            df = hyper.CLASS_DF_FACTOR * parent.mixture.df
            weight, strength = hyper.CLASS_MEAN_WEIGHT, hyper.CLASS_STRENGTH
        expected = _with_unit_scale(expected)
        mean, mean_weight, scatter = about_means(expected, parent.mixture.mean, weight, form)
        for _ in range(POOLED_WEIGHT_STEPS if n == 1 else 1):
            prior = prior.with_better_weights(scatter, expected.genes, usual, 0.01 + 1 / len(rows))
        if n == 1 or step % 2:
            prior = prior.with_better_strength(scatter, expected.genes, strength)
        mixture = replace(
            mixture,
            share=(expected.genes + 1) / (len(rows) + n),
            mean=mean,
            df=df,
            covariance=prior.posterior(scatter, expected.genes),
            dof=prior.dof + expected.genes,
            mean_weight=mean_weight,
        )
        # A row is in a class directly, and again through the parent's covariance in its prior.
        inherited = parent.contribution[:, 0] * prior.dof * prior.weights[:, 0] / parent.mixture.dof
        contribution = np.stack([expected.weights, inherited], axis=1)
        if converged := step >= 3 and has_settled(evidence, TOLERANCE * counts.sum() + 1e-6):
            break
        expected = mixture.expect(rows, contribution)
        evidence.append(expected.log_evidence + float(hyper.log_constant(df, counts)))
    return Learned(mixture, contribution, prior, converged and parent.converged)


def _with_unit_scale(expected: Expectation) -> Expectation:
    """Genes' scales can trade size with the covariances, and the evidence then drifts downwards.

    Holding their mean at 1 stops that, as in parameter-expanded EM.
    """
    size = expected.weights.sum() / len(expected.weights)
    return expected._replace(products=expected.products / size, weights=expected.weights / size)


def about_means(
    expected: Expectation, prior_mean: Floats, prior_weight: float, form: StandardForm
) -> tuple[Floats, Floats, Floats]:
    """Each class's mean, the weight behind it, and its scatter, with unknown levels made flat."""
    products, levels = expected.products, form.free_levels
    weight = products[:, -1, -1] + prior_weight
    mean = (products[:, -1, :-1] + prior_weight * prior_mean) / weight[:, None]
    scatter = products[:, :-1, :-1] + prior_weight * prior_mean.T * prior_mean
    scatter -= (weight[:, None] * mean)[..., None] * mean[:, None]
    np.einsum("kii->ki", scatter)[:] += LEAST_VARIANCE * expected.genes[:, None]
    if len(levels):
        mean, scatter = mean @ contrasts(levels), with_flat_levels(scatter, levels)
    return mean, weight, scatter


def _views(rows: Rows, pooled: Learned) -> list[Floats]:
    """Two ways to see genes as alike, so that the mixtures start apart: whitened, and by shape."""
    filled = pooled.mixture.predict(Rows.exact(rows.values), pooled.contribution)[0][0]
    away = np.where(np.isnan(rows.values), filled, rows.values) - pooled.mixture.mean
    shapes = away - away.mean(axis=1, keepdims=True)
    white = away @ np.linalg.cholesky(pooled.mixture.precision(0))
    return [white, shapes / (shapes.std(axis=1, keepdims=True) + 1e-3)]


def _k_means(rows: Floats, n_classes: int, seed: int) -> Floats:
    """Rough shares. The seed is fixed and rows are in a standard order, so they repeat."""
    centres = np.random.default_rng(seed).choice(rows, n_classes, replace=False)
    for _ in range(2):
        closeness = rows @ centres.T - 0.5 * np.sum(centres**2, axis=1)
        nearest = np.eye(n_classes)[np.argmax(closeness - 1e-9 * np.arange(n_classes), axis=1)]
        centres = nearest.T @ rows / (nearest.sum(axis=0)[:, None] + 1e-9)
    return 0.9 * nearest + 0.1 / n_classes
