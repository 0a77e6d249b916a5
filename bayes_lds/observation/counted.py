"""The distribution of a count that is Poisson about an uncertain rate."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, ndtri, stdtr, zeta

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.predictive import Predictive, StudentT
from bayes_lds.core.scale import COUNTS, Scale

LOG_2 = float(np.log(2))
_WIDEST = 2.0  # past this sd, most of a log-normal's mean lies in a tail that no data inform
MOST_LOG_RATE = 40.0  # NumPy draws no larger Poisson counts


@dataclass(frozen=True, eq=False)
class Counted(Predictive):
    """Like every :class:`Predictive` it speaks on the modelled scale, here log2(1 + count)."""

    log_rate: StudentT  # natural logarithms

    def __post_init__(self) -> None:
        nodes, weights = np.polynomial.hermite_e.hermegauss(7)
        logs, (grid, *tables) = self.log_rate.mean + nodes[:, None] * self.log_rate.sd, _moments()
        means, variances = (np.interp(logs, grid, each) for each in tables)
        means += np.maximum(logs - grid[-1], 0) / LOG_2
        mean = weights @ means / weights.sum()
        vars(self)["mean"] = mean
        vars(self)["sd"] = np.sqrt(weights @ (variances + (means - mean) ** 2) / weights.sum())

    def estimate(self, scale: Scale) -> Floats:
        return expected_rate(self.log_rate)

    def cdf(self, values: Floats) -> Floats:
        return stdtr(*self._score(COUNTS.inverse(values)))

    def survival(self, values: Floats) -> Floats:
        df, score = self._score(COUNTS.inverse(values) - 1)
        return stdtr(df, -score)

    def log_density(self, values: Floats) -> Floats:
        """The count's log probability, once the scale's Jacobian has been added."""
        counts = COUNTS.inverse(values)
        (df, upper), (df_below, lower) = self._score(counts), self._score(counts - 1)
        side = np.where(lower > 0, -1.0, 1.0)  # the nearer tail keeps the digits
        chance = side * (stdtr(df, side * upper) - stdtr(df_below, side * lower))
        return np.log(np.maximum(chance, 1e-300)) - COUNTS.log_jacobian(counts)

    def quantile(self, probability: float) -> Floats:
        """By bisection: in the logarithm while the bounds are far apart, and then by counts."""
        rate, z = self.log_rate, abs(ndtri(probability)) + 1
        centre = np.exp(np.minimum(rate.quantile(probability), MOST_LOG_RATE))
        reach = z * np.sqrt(centre) + z * z
        low, high = np.maximum(np.floor(centre - reach), 0) - 1, np.ceil(centre + reach)
        while len(open_ := np.flatnonzero(high - low > np.maximum(1, 1e-6 * high))):
            middle = (low[open_] + high[open_]) // 2
            enough = stdtr(*self._score(middle, open_)) >= probability
            high[open_[enough]], low[open_[~enough]] = middle[enough], middle[~enough]
        return COUNTS.forward(high)

    def _score(
        self, counts: Floats, cells: np.ndarray | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The chance of at most this count, as Student's t's degrees of freedom and deviate.

        It is the chance that a Gamma(count + 1) variable exceeds the rate. The logarithm of their
        ratio is nearly a t, once Wilson and Hilferty's cube root has taken out its skew.
        """
        rate, shape = self.log_rate, np.maximum(counts, 0) + 1
        own, df = rate.sd[cells] ** 2, np.broadcast_to(rate.df, rate.sd.shape)[cells]
        variance = own + zeta(2, shape)
        z = (digamma(shape) - rate.mean[cells]) / np.sqrt(variance)
        bend = 2 * zeta(3, shape) / variance**1.5 / 3.6
        # Moments of the transformed variable, which is as good as normal.
        z = -(np.expm1(np.minimum(-bend * z, 50)) / bend - bend / 2 * (1 - bend)) / (
            1 - 0.3 * bend**2
        )
        df = np.minimum(4 + (np.maximum(df, 4.5) - 4) * (variance / (own + 1e-12)) ** 2, 1e6)
        return df, np.where(counts < 0, -np.inf, z / np.sqrt(1 - 2 / df))


def expected_rate(log_rate: Predictive) -> Floats:
    """That of a log-normal: under Student's t, which only stands for a wider tail, it has none."""
    return np.exp(
        np.minimum(log_rate.mean + np.minimum(log_rate.sd, _WIDEST) ** 2 / 2, MOST_LOG_RATE)
    )


@functools.cache
def _moments() -> tuple[Floats, Floats, Floats]:
    """Log rates, and the mean and variance of log2(1 + count) at each."""
    grid, counts = np.linspace(-12, 7, 381), np.arange(1400.0)
    chances = np.exp(counts * grid[:, None] - np.exp(grid)[:, None] - gammaln(counts + 1))
    mean = chances @ np.log2(1 + counts)
    return grid, mean, np.maximum(chances @ np.log2(1 + counts) ** 2 - mean**2, 0)
