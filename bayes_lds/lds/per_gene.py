"""Parameters that differ between genes, drawn from a population that is learned too.

A gene's log parameters are ``centre + spread_0 * z_0 * is_variance + spreads * z``, with normal
``z``: one factor that scales all of its variances together, and one of its own for each parameter.
A rare outlier gene comes from a far wider distribution, so that it can have its own values.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.gaussian import two_normals
from bayes_lds._numerics.newton import hermite_rule, maximise, normalise
from bayes_lds._numerics.parallel import map_chunks, report
from bayes_lds.core.posterior import INDEPENDENT_DRAWS, independent_draws
from bayes_lds.lds.shared import find_peak
from bayes_lds.lds.state_space import LogNormal, Prior, StateSpace

POPULATION_GENES = 1500  # more would not change any gene's posterior noticeably
SPREAD_PRIOR = LogNormal(0.5, 1.0)
OUTLIER_SHARE, OUTLIER_SD = 0.002, 5.0
_MOST_ROUNDS = 50


@dataclass(frozen=True)
class Population:
    """The distribution of a gene's log parameters."""

    mean: Floats
    covariance: Floats
    # The normal posterior of the centre and log spreads; only a new fit has it.
    hyper: tuple[Floats, Floats] | None = None

    @property
    def n_nodes(self) -> int:
        return len(hermite_rule(len(self.mean))[1])

    def log_density(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """Up to a constant; its slope; and the chance that each point is no outlier."""
        return two_normals(points - self.mean, *self._components)

    @cached_property
    def _components(self) -> tuple[Floats, Floats]:
        wide = self.covariance + OUTLIER_SD**2 * np.eye(len(self.mean))
        covariances, shares = np.array([self.covariance, wide]), [1 - OUTLIER_SHARE, OUTLIER_SHARE]
        return np.linalg.inv(covariances), np.log(shares) - np.linalg.slogdet(covariances)[1] / 2

    def quadrature(
        self,
        space: StateSpace,
        values: Floats,
        rows: Ints,
        fine: bool = False,
        start: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Adaptive Gauss-Hermite nodes (row, node, free), and the likelihood's log mass at each.

        Only a ``fine`` rule's masses can be compared between rows.
        """

        def log_posterior(which: Ints, points: Floats) -> tuple[Floats, Floats]:
            value, slope = space.gradient(values, rows[which], points)
            prior_value, prior_slope, _ = self.log_density(points)
            return value + prior_value, slope + prior_slope

        if start is None:
            sd = np.sqrt(np.diag(self.covariance))
            start = space.scan(
                values, rows, space.prior(1.0)._replace(mean=self.mean, sd=sd), False
            )
        flattest = 0.5 * min(1.0, 1 / np.linalg.eigvalsh(self.covariance)[-1])
        peaks = maximise(log_posterior, start, flattest, tolerance=0.01)
        white, weights = hermite_rule(len(self.mean), fine)
        points = peaks.mode[:, None] + white @ peaks.root.mT
        flat = points.reshape(-1, len(self.mean))
        likelihood = space.log_likelihood(values, np.repeat(rows, len(white)), flat)
        volume = np.log(weights) + 0.5 * np.sum(white**2, axis=1)
        if fine:
            volume = volume + np.linalg.slogdet(peaks.root)[1][:, None]
        return points, likelihood.reshape(len(rows), len(white)) + volume

    def nodes(
        self,
        space: StateSpace,
        values: Floats,
        rows: Ints,
        fine: bool = False,
        start: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """Nodes (row, node, free) and weights for each row's posterior."""
        points, masses = self.quadrature(space, values, rows, fine, start)
        log_prior = self.log_density(points.reshape(-1, len(self.mean)))[0]
        return points, normalise(masses + log_prior.reshape(masses.shape))

    def groups(self, names: list[str], rng: np.random.Generator) -> dict[str, xr.Dataset]:
        fitted = {
            "mean": ("parameter", self.mean),
            "covariance": (("parameter", "other_parameter"), self.covariance),
        }
        groups = {"fitted": xr.Dataset(fitted, {"parameter": names})}
        if self.hyper is None:
            return groups
        draws = np.exp(rng.multivariate_normal(*self.hyper, INDEPENDENT_DRAWS))
        method = (
            "normal (Laplace) approximation for the population's medians and log-scale spreads, "
            f"from at most {POPULATION_GENES} genes"
        )
        named = dict(zip(names + spread_names(names), draws.T, strict=False))
        return {"posterior": independent_draws(named, method)} | groups


@dataclass(frozen=True)
class GeneDraws:
    """Posterior draws for each row of the sampled table, and the population behind them."""

    points: Floats  # (gene, draw, free)
    population: Population

    @property
    def n_nodes(self) -> int:
        return self.points.shape[1]

    def nodes(
        self, space: StateSpace, values: Floats, rows: Ints, fine: bool = False
    ) -> tuple[Floats, Floats]:
        return self.points[rows], np.full((len(rows), self.n_nodes), 1 / self.n_nodes)

    def groups(self, names: list[str], rng: np.random.Generator) -> dict[str, xr.Dataset]:
        return self.population.groups(names, rng)


def spread_names(names: list[str]) -> list[str]:
    """In the order of ``factor_loadings``, which may have no use for the last."""
    return [f"{name}_spread" for name in [*names, "scale"]]


def factor_loadings(prior: Prior) -> Floats:
    """(factor, free): one factor per parameter, and a common one if there are several variances."""
    singly = np.eye(len(prior.mean))
    return (
        np.vstack([singly, prior.is_variance])
        if np.count_nonzero(prior.is_variance) > 1
        else singly
    )


def learn_population(
    space: StateSpace, values: Floats, rows: Ints, prior: Prior
) -> tuple[Population, bool]:
    """Fisher scoring with each gene's parameters integrated out, and whether it converged."""
    loadings, p = factor_loadings(prior), len(prior.mean)
    hyper_mean = np.append(prior.mean, np.full(len(loadings), np.log(SPREAD_PRIOR.median)))
    hyper_precision = np.append(prior.sd, np.full(len(loadings), SPREAD_PRIOR.sd)) ** -2
    hyper = hyper_mean.copy()
    if prior.many_modes.any():
        hyper[:p] = find_peak(space, values, rows, prior).mode[0]
        hyper[p : 2 * p][prior.many_modes] = np.log(0.1)
    means = np.tile(hyper[:p], (len(rows), 1))
    previous, damping = np.zeros_like(hyper), 1.0
    for done in range(_MOST_ROUNDS):
        report("Learning how genes differ", done, done + 3)
        factors = np.exp(hyper[p:, None]) * loadings
        population = Population(hyper[:p], factors.T @ factors)
        chances, means, covariances = gene_moments(population, space, values, rows, means)
        score, information = _score(population, factors, chances, means, covariances)
        score -= hyper_precision * (hyper - hyper_mean)
        uncertainty = np.linalg.inv(information + np.diag(hyper_precision))
        step = uncertainty @ score
        if converged := bool(step @ score < 0.1):
            break
        damping = damping / 2 if score @ previous < 0 else min(1.5 * damping, 1.0)
        previous = damping * step / max(1.0, np.abs(step).max())
        hyper = hyper + previous
    # Uncertainty about the centre widens what is expected of any one gene.
    covariance = population.covariance + uncertainty[:p, :p]
    return Population(population.mean, covariance, (hyper, uncertainty)), converged


def gene_moments(
    population: Population, space: StateSpace, values: Floats, rows: Ints, start: Floats
) -> list[Floats]:
    """Each gene's chance of being no outlier, and its posterior mean and covariance."""

    def of(chunk: slice) -> tuple[Floats, Floats, Floats]:
        points, weights = population.nodes(space, values, rows[chunk], start=start[chunk])
        chances = population.log_density(points.reshape(-1, points.shape[-1]))[2]
        mean = weights[:, None] @ points
        covariance = (weights[..., None] * (points - mean)).mT @ (points - mean)
        return np.sum(weights * chances.reshape(weights.shape), axis=1), mean[:, 0], covariance

    chunks = map_chunks(of, len(rows), values.shape[1] * population.n_nodes)
    return [np.concatenate(parts) for parts in zip(*chunks, strict=True)]


def _score(
    population: Population, factors: Floats, chances: Floats, means: Floats, covariances: Floats
) -> tuple[Floats, Floats]:
    """Gradient and information for the centre and log spreads, as in a random-effects model."""
    precision, p = np.linalg.inv(population.covariance), len(population.mean)
    slopes = (means - population.mean) @ precision
    learned = (precision - precision @ covariances @ precision).reshape(len(means), p * p)
    between = learned @ np.kron(factors, factors).T
    spread_scores = (slopes @ factors.T) ** 2 - between[:, :: len(factors) + 1]
    information = np.zeros((p + len(factors),) * 2)
    information[:p, :p] = (chances @ learned).reshape(p, p)
    information[p:, p:] = 2 * (chances @ between**2).reshape(len(factors), -1)
    bends, axes = np.linalg.eigh(information)
    return chances @ np.hstack([slopes, spread_scores]), axes * np.abs(bends) @ axes.T


def draw_from_prior(
    space: StateSpace, n_genes: int, rng: np.random.Generator
) -> tuple[Floats, dict[str, Floats]]:
    """(gene or 1, free) points from the priors for data of unit variance, and what they rest on."""
    prior, pooling = space.prior(1.0), space.model.pooling
    n_points = n_genes if pooling == "separate" else 1
    centre = rng.normal(prior.mean, prior.sd, (n_points, len(prior.mean)))
    if pooling != "partial":
        return centre, {}
    loadings = factor_loadings(prior)
    spreads = rng.lognormal(np.log(SPREAD_PRIOR.median), SPREAD_PRIOR.sd, len(loadings))
    names = space.free + spread_names(space.free)
    population = dict(zip(names, [*np.exp(centre[0]), *spreads], strict=False))
    return centre + (rng.standard_normal((n_genes, len(loadings))) * spreads) @ loadings, population
