"""Slow, plain references that share no code with the package."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

SHARED = Path(__file__).parents[2] / "shared"


def shared_file(name):
    if not (SHARED / name).exists():
        pytest.skip(f"../shared/{name} is absent")
    return SHARED / name


def walk_covariance(times, q):
    elapsed = np.asarray(times, float) - np.min(times)
    return q * np.minimum.outer(elapsed, elapsed)


def dense_posterior(y, path_covariance, r):
    """Mean and covariance of level + path under a flat level, and the density of the contrasts."""
    seen = np.flatnonzero(~np.isnan(y))
    n, anchor, rest = len(y), seen[0], seen[1:]
    # A flat level leaves only differences from one observed value, which are plainly Gaussian.
    noise = r * np.eye(n)
    joint = np.block(
        [[path_covariance, path_covariance], [path_covariance, path_covariance + noise]]
    )
    differences = np.eye(2 * n) - np.eye(2 * n)[n + anchor]
    joint = differences @ joint @ differences.T
    if not len(rest):
        return np.full(n, y[anchor]), joint[:n, :n], 0.0
    given, cross = joint[np.ix_(n + rest, n + rest)], joint[:n, n + rest]
    gain = np.linalg.solve(given, cross.T).T
    contrasts = y[rest] - y[anchor]
    density = stats.multivariate_normal(cov=given).logpdf(contrasts)
    return y[anchor] + gain @ contrasts, joint[:n, :n] - gain @ cross.T, density


def with_gaps(values, rate, rng):
    return np.where(rng.random(values.shape) < rate, np.nan, values)


def coverage(fit, truth):
    imputed = fit["imputed"]
    filled = imputed["missing"].values & ~np.isnan(imputed["estimate"].values)
    truth = np.asarray(truth)
    return ((imputed["lower"].values <= truth) & (truth <= imputed["upper"].values))[filled].mean()


def conditional(row, mean, covariance):
    """The completed row and its covariance, which is zero at the observed cells."""
    seen = ~np.isnan(row)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return mean + gain @ (row - mean)[seen], covariance - gain @ covariance[seen]


def rmse(fit, truth):
    imputed = fit["imputed"]
    return np.sqrt(
        np.mean((imputed["estimate"].values - np.asarray(truth))[imputed["missing"]] ** 2)
    )


def programmes(n_genes, times, rng, noise=0.25):
    """Genes that load on a few shared curves, with their own levels and noise: no model of ours."""
    phase = np.asarray(times) / np.ptp(times)
    curves = [np.sin(9 * phase), np.cos(9 * phase), np.exp(-5 * phase), (phase > 0.55) * 1.0]
    signal = rng.laplace(0, 0.5, (n_genes, 4)) @ curves + rng.normal(0, 2, (n_genes, 1))
    return signal + noise * rng.lognormal(0, 0.4, (n_genes, 1)) * rng.normal(size=signal.shape)


def proteome(n_genes, rng, n_times=6, conditions=("wt",)):
    """Log intensities with three replicates, and their design as keywords: no model of ours."""
    times = np.tile(np.arange(n_times).repeat(3), len(conditions))
    labels = np.repeat(conditions, 3 * n_times)
    design = {"times": times, "subjects": np.arange(len(times)) % 3, "conditions": labels}
    noise = 0.15 * rng.lognormal(0, 0.3, (n_genes, 1)) * rng.standard_t(6, (n_genes, len(times)))
    runs = rng.normal(0, 0.2, len(times))
    return 22 + 0.6 * programmes(n_genes, times, rng, 0) + rng.normal(
        0, 1.3, (n_genes, 1)
    ) + runs + noise, design


def undetected(values, limit, slope, rng, loss=0.0):
    """With gaps where a logistic curve, or plain loss, takes a value."""
    lost = values + rng.logistic(0, 1 / slope, values.shape) < limit
    return np.where(lost | (rng.random(values.shape) < loss), np.nan, values)


def read_counts(n_genes, rng):
    """Negative binomial counts for 6 times x 3 replicates, their rates, sizes and design."""
    times, sizes = np.arange(6).repeat(3), rng.lognormal(0, 0.4, 18)
    moving = rng.random((n_genes, 1)) < 0.3
    logs = (
        rng.normal(2.5, 2, (n_genes, 1))
        + moving * rng.normal(0, 0.3, (n_genes, 6)).cumsum(1)[:, times]
    )
    rates = np.exp(logs) * sizes
    counts = rng.negative_binomial(10, 10 / (10 + rates)) * 1.0
    return counts, rates, sizes, {"times": times, "subjects": np.arange(18) % 3}
