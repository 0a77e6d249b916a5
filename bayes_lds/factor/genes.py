"""Each gene as a conjugate regression on the states: y = level + loadings . x + N(0, r)."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments
from bayes_lds.factor.states import States

_SHAPES = np.geomspace(50, 1.1, 40)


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

    @classmethod
    def given(cls, values: Floats, states: States, prior: GenePrior) -> Self:
        (count, level, _), seen, p = row_moments(values), ~np.isnan(values), len(prior.precision)
        centred, (design, products) = np.nan_to_num(values - level[:, None]), states.products()
        # Genes with the same gaps share one inverse.
        keys = np.packbits(seen, axis=1)
        keys = keys.view(f"V{keys.shape[1]}")
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        grams = np.tensordot(seen[first] * 1.0, products, 1)
        grams[:, :p, :p] += prior.precision
        grams[:, p, p] += count[first] == 0
        spread, cross = np.linalg.inv(grams)[pattern.ravel()], centred @ design
        mean = np.einsum("gij,gj->gi", spread, cross)
        squares = np.maximum(np.sum(centred**2, axis=1) - np.sum(mean * cross, axis=1), 0)
        mean[:, p] += level
        shape = prior.shape + np.maximum(count - 1, 0) / 2
        return cls(mean, spread, shape, prior.rate + squares / 2)

    @property
    def noise(self) -> Floats:
        return self.rate / (self.shape - 1)

    def evidence(self, values: Floats) -> tuple[Floats, Floats]:
        """What all genes say about the state at each array: a precision and its information."""
        (n, size), seen, weight = self.mean.shape, ~np.isnan(values) * 1.0, self.shape / self.rate
        mean = np.nan_to_num(self.mean)
        loadings = mean[:, :-1] * weight[:, None]
        products = loadings[:, None] * mean[:, :-1, None] + self.spread[:, :-1, :-1]
        precisions = (seen.T @ products.reshape(n, -1)).reshape(-1, size - 1, size - 1)
        residuals = np.nan_to_num(values - mean[:, -1:])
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

    def draw(self, rng: np.random.Generator) -> "Genes":
        """One draw, as a belief without spread whose ``rate / shape`` is r."""
        noise = self.rate / rng.gamma(self.shape)
        shocks = np.vecdot(
            np.linalg.cholesky(self.spread), rng.standard_normal(self.mean.shape)[:, None]
        )
        mean = self.mean + np.sqrt(noise)[:, None] * shocks
        return Genes(mean, 0 * self.spread, np.ones(len(noise)), noise)

    def measure(self, states: States, rng: np.random.Generator) -> Floats:
        """New measurements, once the genes and the states have been drawn."""
        profiles = self.mean @ states.products()[0].T
        return profiles + np.sqrt(self.rate)[:, None] * rng.standard_normal(profiles.shape)

    def log_evidence(self, prior: GenePrior) -> Floats:
        """Each gene's density given only the states and one of its values."""
        determinants = np.linalg.slogdet(self.spread)[1] + np.linalg.slogdet(prior.precision)[1]
        gammas = gammaln(self.shape) - gammaln(prior.shape)
        rates = prior.shape * np.log(prior.rate) - self.shape * np.log(self.rate)
        return determinants / 2 + gammas + rates - (self.shape - prior.shape) * np.log(2 * np.pi)

    def learn_prior(self) -> GenePrior:
        """One EM step."""
        weight, loadings = self.shape / self.rate, self.mean[:, :-1]
        second = (weight * loadings.T) @ loadings + self.spread[:, :-1, :-1].sum(axis=0)
        # Two imagined genes with plain loadings keep a very small table's prior proper.
        second = (second + 2 * np.eye(len(second))) / (len(weight) + 2)
        gap = np.log(weight.mean()) - np.mean(digamma(self.shape) - np.log(self.rate))
        shape = float(np.interp(gap, np.log(_SHAPES) - digamma(_SHAPES), _SHAPES))
        return GenePrior(np.linalg.inv(second), shape, max(shape / weight.mean(), 1e-10))
