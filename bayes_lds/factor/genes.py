"""Each gene as a conjugate regression on the states: y = level + loadings . x + N(0, r)."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.rows import row_moments
from bayes_lds.core.course import Sites, TimeCourse
from bayes_lds.factor.states import States

_GUESSES = 3  # of a gene's noise, each from the last
_SHAPES = np.geomspace(50, 1.1, 40)


def sites_of(course: TimeCourse, unit: float, rows: Ints | slice = slice(None)) -> Sites:
    """In these units. The variances are empty if the table has no extra ones."""
    if course.sites is None:
        return Sites(course.values[rows] / unit, np.empty((0, 0)))
    return Sites(course.sites.value[rows] / unit, course.sites.variance[rows] / unit**2)


class GenePrior(NamedTuple):
    """r ~ InverseGamma(shape, rate), loadings ~ N(0, r inv(precision)), and a flat level."""

    precision: Floats
    shape: float
    rate: float


class Genes(NamedTuple):
    """Given r, (loadings, level) is N(mean, r spread); r is InverseGamma(shape, rate)."""

    mean: Floats  # (gene, state + 1)
    spread: Floats  # (gene, state + 1, state + 1)
    shape: Floats
    rate: Floats
    weights: Floats | None = None  # (gene, array) r over r plus the extra variance, if there is any
    misfit: Floats | float = 0.0  # what the extra variances take from the log evidence

    @classmethod
    def given(
        cls, sites: Sites, states: States, prior: GenePrior, noise: Floats | None = None
    ) -> Self:
        """Extra variances become weights, at a guess of each gene's ``noise``."""
        values, extra = sites
        if not extra.size:
            return cls._weighted(values, None, states, prior)
        for _ in range(_GUESSES if noise is None else 1):
            guess = np.full((1, 1), prior.rate / prior.shape) if noise is None else noise[:, None]
            genes = cls._weighted(
                values, ~np.isnan(values) * guess / (guess + extra), states, prior
            )
            noise = genes.rate / genes.shape
        return genes

    @classmethod
    def _weighted(
        cls, values: Floats, weights: Floats | None, states: States, prior: GenePrior
    ) -> Self:
        (count, level, _), seen, p = row_moments(values), ~np.isnan(values), len(prior.precision)
        centred, (design, products) = np.nan_to_num(values - level[:, None]), states.products()
        if weights is None:  # genes with the same gaps share one inverse
            keys = np.packbits(seen, axis=1)
            keys = keys.view(f"V{keys.shape[1]}")
            _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
            grams, weighted = np.tensordot(seen[first] * 1.0, products, 1), centred
        else:
            first = pattern = np.arange(len(values))
            grams, weighted = np.tensordot(weights, products, 1), centred * weights
        grams[:, :p, :p] += prior.precision
        grams[:, p, p] += count[first] == 0
        spread, cross = np.linalg.inv(grams)[pattern.ravel()], weighted @ design
        mean = np.einsum("gij,gj->gi", spread, cross)
        squares, outside = np.vecdot(weighted, centred) - np.vecdot(mean, cross), 0.0
        if weights is not None:  # only part of a residual is the model's noise, and tells of r
            outside = np.vecdot(weights * (1 - weights), (centred - mean @ design.T) ** 2)
            shares = np.einsum("gij,aij->ga", spread, products, optimize=True) * weights
            count = np.sum(weights + (1 - weights) * shares, axis=1)
        mean[:, p] += level
        shape, rate = (
            prior.shape + np.maximum(count - 1, 0) / 2,
            prior.rate + np.maximum(squares - outside, 0) / 2,
        )
        if weights is None:
            return cls(mean, spread, shape, rate)
        logs = np.log(weights, where=seen, out=np.zeros(values.shape)).sum(axis=1)
        beyond = (seen.sum(axis=1) - count) * np.log(2 * np.pi * rate / shape)
        return cls(mean, spread, shape, rate, weights, (outside * shape / rate - logs + beyond) / 2)

    @property
    def noise(self) -> Floats:
        return self.rate / (self.shape - 1)

    def evidence(self, values: Floats) -> tuple[Floats, Floats]:
        """What all genes say about the state at each array: a precision and its information."""
        (n, size), seen, weight = self.mean.shape, ~np.isnan(values) * 1.0, self.shape / self.rate
        seen = seen if self.weights is None else seen * self.weights
        mean = np.nan_to_num(self.mean)
        loadings = mean[:, :-1] * weight[:, None]
        products = loadings[:, None] * mean[:, :-1, None] + self.spread[:, :-1, :-1]
        precisions = (seen.T @ products.reshape(n, -1)).reshape(-1, size - 1, size - 1)
        residuals = seen * np.nan_to_num(values - mean[:, -1:])
        return precisions, residuals.T @ loadings - seen.T @ self.spread[:, :-1, -1]

    def predict(self, states: States) -> tuple[Floats, Floats, Floats]:
        """(gene, array) means, variances from the regression over r, and those from the states."""
        (design, products), (n, size) = states.products(), self.mean.shape
        squares = (self.mean[:, :-1, None] * self.mean[:, None, :-1]).reshape(n, -1)
        leverage = self.spread.reshape(n, -1) @ products.reshape(-1, size * size).T
        return (
            self.mean @ design.T,
            leverage,
            squares @ states.covariance.reshape(len(design), -1).T,
        )

    def draw(self, rng: np.random.Generator) -> Genes:
        """One draw, as a belief without spread whose ``rate / shape`` is r."""
        noise = self.rate / rng.gamma(self.shape)
        shocks = np.vecdot(
            np.linalg.cholesky(self.spread), rng.standard_normal(self.mean.shape)[:, None]
        )
        mean = self.mean + np.sqrt(noise)[:, None] * shocks
        return Genes(mean, 0 * self.spread, np.ones(len(noise)), noise, self.weights)

    def measure(self, states: States, rng: np.random.Generator) -> Floats:
        """New measurements, once the genes and the states have been drawn."""
        profiles = self.mean @ states.products()[0].T
        return profiles + np.sqrt(self.rate)[:, None] * rng.standard_normal(profiles.shape)

    def log_evidence(self, prior: GenePrior) -> Floats:
        """Each gene's density given only the states and one of its values."""
        determinants = np.linalg.slogdet(self.spread)[1] + np.linalg.slogdet(prior.precision)[1]
        gammas = gammaln(self.shape) - gammaln(prior.shape)
        rates = prior.shape * np.log(prior.rate) - self.shape * np.log(self.rate)
        constant = (self.shape - prior.shape) * np.log(2 * np.pi)
        return determinants / 2 + gammas + rates - constant - self.misfit

    def learn_prior(self) -> GenePrior:
        """One EM step."""
        weight, loadings = self.shape / self.rate, self.mean[:, :-1]
        second = (weight * loadings.T) @ loadings + self.spread[:, :-1, :-1].sum(axis=0)
        # Two imagined genes with plain loadings keep a very small table's prior proper.
        second = (second + 2 * np.eye(len(second))) / (len(weight) + 2)
        gap = np.log(weight.mean()) - np.mean(digamma(self.shape) - np.log(self.rate))
        shape = float(np.interp(gap, np.log(_SHAPES) - digamma(_SHAPES), _SHAPES))
        return GenePrior(np.linalg.inv(second), shape, max(shape / weight.mean(), 1e-10))
