"""Parameters that differ between genes, drawn from a population that is learned too.

A gene's log parameters are ``centre + spread_0 * z_0 * scales + spreads * z``, with standard normal
``z``: one factor that scales all of its variances together, and one of its own for each parameter.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from bayes_lds.lds.problem import Prior, Problem
from bayes_lds.model import POSTERIOR_SHAPE, posterior_group
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.newton import hermite_rule, maximise, normalise
from bayes_lds.numerics.parallel import map_chunks, report

POPULATION_GENES = 2000  # more would not change any gene's posterior noticeably
LOG_SPREAD_MEAN, LOG_SPREAD_SD = math.log(0.5), 1.0
_MOST_ROUNDS = 50


@dataclass(frozen=True)
class Population:
    """The normal distribution of a gene's log parameters."""

    mean: Floats
    covariance: Floats
    converged: bool = True
    # The normal posterior of the centre and log spreads; only a new fit has it.
    hyper: tuple[Floats, Floats] | None = None

    @property
    def n_nodes(self) -> int:
        return len(hermite_rule(len(self.mean))[1])

    def nodes(
        self, problem: Problem, values: Floats, rows: Ints, start: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Adaptive Gauss-Hermite nodes (row, node, free) and weights for each row's posterior."""
        precision = np.linalg.inv(self.covariance)

        def log_prior(points: Floats) -> tuple[Floats, Floats]:
            slope = (self.mean - points) @ precision
            return 0.5 * np.einsum("ni,ni->n", slope, points - self.mean), slope

        def log_posterior(which: Ints, points: Floats) -> tuple[Floats, Floats]:
            value, slope = problem.gradient(values, rows[which], points)
            prior_value, prior_slope = log_prior(points)
            return value + prior_value, slope + prior_slope

        start = np.tile(self.mean, (len(rows), 1)) if start is None else start
        flattest = 0.5 * np.linalg.eigvalsh(precision)[0]
        peaks = maximise(log_posterior, start, flattest, tolerance=0.01)
        white, weights = hermite_rule(len(self.mean))
        points = peaks.mode[:, None] + white @ peaks.root.mT
        flat = points.reshape(-1, len(self.mean))
        density = (
            problem.log_likelihood(values, np.repeat(rows, len(white)), flat) + log_prior(flat)[0]
        )
        correction = np.log(weights) + 0.5 * np.sum(white**2, axis=1)
        return points, normalise(density.reshape(len(rows), len(white)) + correction)

    def groups(self, names: list[str], rng: np.random.Generator) -> dict[str, xr.Dataset]:
        if self.hyper is None:
            return {}
        draws = np.exp(rng.multivariate_normal(*self.hyper, math.prod(POSTERIOR_SHAPE)))
        labels = [*names, *(f"{name}_spread" for name in [*names, "scale"])]
        method = (
            "normal (Laplace) approximation for the population's medians and log-scale spreads, "
            f"from at most {POPULATION_GENES} genes"
        )
        fitted = {
            "mean": ("parameter", self.mean),
            "covariance": (("parameter", "other_parameter"), self.covariance),
        }
        return {
            "posterior": posterior_group(dict(zip(labels, draws.T, strict=False)), method),
            "fitted": xr.Dataset(fitted, {"parameter": names}, {"converged": int(self.converged)}),
        }

    @classmethod
    def restore(cls, fitted: xr.Dataset) -> Self:
        return cls(fitted["mean"].values, fitted["covariance"].values)


def factor_loadings(prior: Prior) -> Floats:
    """(factor, free): one factor per parameter, and a common one if there are several variances."""
    own = np.eye(len(prior.mean))
    return np.vstack([own, prior.scales]) if np.count_nonzero(prior.scales) > 1 else own


def learn_population(problem: Problem, values: Floats, rows: Ints, prior: Prior) -> Population:
    """Fisher scoring on the marginal likelihood, with each gene's parameters integrated out."""
    loadings, p = factor_loadings(prior), len(prior.mean)
    hyper_mean = np.append(prior.mean, np.full(len(loadings), LOG_SPREAD_MEAN))
    hyper_precision = np.append(prior.sd, np.full(len(loadings), LOG_SPREAD_SD)) ** -2
    hyper, means = hyper_mean.copy(), np.tile(prior.mean, (len(rows), 1))
    previous, damping = np.zeros_like(hyper), 1.0
    for done in range(_MOST_ROUNDS):
        report("Learning how genes differ", done, done + 3)
        factors = np.exp(hyper[p:, None]) * loadings
        population = Population(hyper[:p], factors.T @ factors)
        means, covariances = _gene_moments(population, problem, values, rows, means)
        score, information = _score(population, factors, means, covariances)
        score -= hyper_precision * (hyper - hyper_mean)
        uncertainty = np.linalg.inv(information + np.diag(hyper_precision))
        step = uncertainty @ score
        if converged := bool(step @ score < 0.1):
            break
        damping = damping / 2 if score @ previous < 0 else min(1.5 * damping, 1.0)
        previous = damping * step / max(1.0, np.abs(step).max())
        hyper = hyper + previous
    # Doubt about the centre widens what is expected of any one gene.
    covariance = population.covariance + uncertainty[:p, :p]
    return Population(population.mean, covariance, converged, (hyper, uncertainty))


def _gene_moments(
    population: Population, problem: Problem, values: Floats, rows: Ints, start: Floats
) -> tuple[Floats, Floats]:
    def of(chunk: slice) -> tuple[Floats, Floats]:
        points, weights = population.nodes(problem, values, rows[chunk], start[chunk])
        mean = weights[:, None] @ points
        return mean[:, 0], (weights[..., None] * (points - mean)).mT @ (points - mean)

    chunks = map_chunks(of, len(rows), values.shape[1] * population.n_nodes)
    means, covariances = map(np.concatenate, zip(*chunks, strict=True))
    return means, covariances


def _score(
    population: Population, factors: Floats, means: Floats, covariances: Floats
) -> tuple[Floats, Floats]:
    """Gradient and information for the centre and log spreads, as in a random-effects model."""
    precision, p = np.linalg.inv(population.covariance), len(population.mean)
    pulls = (means - population.mean) @ precision
    learned = precision - precision @ covariances @ precision
    between = factors @ learned @ factors.T
    spread_score = np.sum((pulls @ factors.T) ** 2, axis=0) - np.einsum("gii->i", between)
    information = np.zeros((p + len(factors),) * 2)
    information[:p, :p] = learned.sum(axis=0)
    information[p:, p:] = 2 * np.sum(between**2, axis=0)
    bends, axes = np.linalg.eigh(information)
    return np.append(pulls.sum(axis=0), spread_score), axes * np.abs(bends) @ axes.T


def draw_from_prior(problem: Problem, n_genes: int, rng: np.random.Generator) -> Floats:
    """(gene or 1, free) points from the priors for data of unit variance."""
    prior = problem.prior(1.0)
    centre = rng.normal(prior.mean, prior.sd)[None]
    if problem.model.pooling == "shared":
        return centre
    loadings = factor_loadings(prior)
    spreads = rng.lognormal(LOG_SPREAD_MEAN, LOG_SPREAD_SD, len(loadings))
    return centre + (rng.standard_normal((n_genes, len(loadings))) * spreads) @ loadings
