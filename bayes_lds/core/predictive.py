"""What a fit believes about cells: the one distribution that is both reported and checked."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np
from scipy.special import gammaln, ndtr, stdtr, stdtrit

from bayes_lds._numerics.compiled import Floats, kernel
from bayes_lds._numerics.parallel import on_all_cores
from bayes_lds.core.scale import Scale

_AS_GOOD_AS_NORMAL = 1000.0  # degrees of freedom
_CRPS_NODES = 32  # the mean score over many cells is then good to 0.1%


class Predictive(ABC):
    """A distribution for each of some cells, on the modelled scale; NaN where there is none.

    Attributes
    ----------
    mean, sd
        One entry per cell.

    Examples
    --------
    >>> import bayes_lds as bl, numpy as np
    >>> belief = bl.Normal(mean=np.array([1.0, 5.0]), sd=np.array([1.0, 2.0]))
    >>> belief.quantile(0.95).round(2), belief.cdf(np.array([1.0, 5.0]))
    (array([2.64, 8.29]), array([0.5, 0.5]))
    """

    mean: Floats
    sd: Floats

    @abstractmethod
    def quantile(self, probability: float) -> Floats:
        """The value that each cell falls below with this probability."""

    @abstractmethod
    def cdf(self, values: Floats) -> Floats:
        """The probability that each cell falls below its entry in ``values``."""

    @abstractmethod
    def log_density(self, values: Floats) -> Floats:
        """Of each cell, at its entry in ``values``."""

    def survival(self, values: Floats) -> Floats:
        """The probability that each cell is at least its entry in ``values``."""
        return 1 - self.cdf(values)

    def estimate(self, scale: Scale) -> Floats:
        """One value for each cell, on the input's scale."""
        return scale.inverse(self.mean)

    def as_student(self) -> StudentT:
        """The Student-t with this mean and sd, and about these tails."""
        return StudentT(self.mean, self.sd, _AS_GOOD_AS_NORMAL)

    def interval(self, probability: float) -> tuple[Floats, Floats]:
        """The ends of the equal-tailed interval."""
        return self.quantile((1 - probability) / 2), self.quantile((1 + probability) / 2)

    def crps(self, values: Floats) -> Floats:
        """The continuous ranked probability score: twice the quantile loss over all levels."""
        nodes, weights = np.polynomial.legendre.leggauss(_CRPS_NODES)
        total = np.zeros(len(values))
        for level, weight in zip((nodes + 1) / 2, weights, strict=True):
            miss = values - self.quantile(level)
            total += weight * miss * (level - (miss < 0))
        return total


@dataclass(frozen=True, eq=False)
class Normal(Predictive):
    """A normal :class:`Predictive`.

    Parameters
    ----------
    mean, sd
        One entry per cell.

    Examples
    --------
    >>> import bayes_lds as bl, numpy as np
    >>> bl.Normal(np.zeros(1), np.ones(1)).quantile(0.975).round(2)
    array([1.96])
    """

    mean: Floats
    sd: Floats

    def quantile(self, probability: float) -> Floats:
        return self.mean + NormalDist().inv_cdf(probability) * self.sd

    @np.errstate(divide="ignore", invalid="ignore")
    def cdf(self, values: Floats) -> Floats:
        return ndtr((values - self.mean) / self.sd)

    @np.errstate(divide="ignore", invalid="ignore")
    def log_density(self, values: Floats) -> Floats:
        return -0.5 * (((values - self.mean) / self.sd) ** 2 + np.log(2 * np.pi * self.sd**2))


@dataclass(frozen=True, eq=False)
class StudentT(Predictive):
    """A :class:`Predictive` with heavier tails than a normal's.

    Parameters
    ----------
    mean, sd
        One entry per cell.
    df
        The degrees of freedom, above 2: one number, or one per cell.

    Examples
    --------
    >>> import bayes_lds as bl, numpy as np
    >>> bl.StudentT(np.zeros(1), np.ones(1), df=4).quantile(0.999).round(2)
    array([5.07])
    """

    mean: Floats
    sd: Floats
    df: Floats | float

    @cached_property
    def scale(self) -> Floats:
        return self.sd * np.sqrt(1 - 2 / self.df)

    def quantile(self, probability: float) -> Floats:
        # stdtrit is slow, and so smooth in 1 / df that a polynomial is good to eight digits.
        curve = np.polynomial.Chebyshev.interpolate(
            lambda inverse: np.arcsinh(stdtrit(1 / inverse, probability)), 16, domain=(0, 0.5)
        )
        return self.mean + np.sinh(curve(1 / self.df)) * self.scale

    def cdf(self, values: Floats) -> Floats:
        return on_all_cores(stdtr, self.df, (values - self.mean) / self.scale)

    def survival(self, values: Floats) -> Floats:
        return self.cdf(2 * self.mean - values)

    def as_student(self) -> StudentT:
        return self

    def log_density(self, values: Floats) -> Floats:
        def of(df: Floats, scale: Floats, error: Floats) -> Floats:
            constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(np.sqrt(np.pi * df) * scale)
            return constant - (df + 1) / 2 * np.log1p((error / scale) ** 2 / df)

        return on_all_cores(of, self.df, self.scale, values - self.mean)


class NormalMixture(Predictive):
    """An average over parameter values. The arguments are (cell, component)."""

    def __init__(self, means: Floats, sds: Floats, weights: Floats) -> None:
        means, sds, weights = (np.ascontiguousarray(each) for each in (means, sds, weights))
        self.parts, self.weights = Normal(means, sds), weights
        # About the first component, so that a large level costs no digits.
        offsets = means - means[:, :1]
        shift = np.vecdot(weights, offsets)
        self.mean = means[:, 0] + shift
        self.sd = np.sqrt(np.abs(np.vecdot(weights, sds**2 + offsets**2) - shift**2))

    def quantile(self, probability: float) -> Floats:
        start, parts = NormalDist().inv_cdf(probability), self.parts
        return _mixture_quantiles(
            parts.mean, parts.sd, self.weights, self.mean, self.sd, probability, start
        )

    def as_student(self) -> StudentT:
        unevenness = np.vecdot(self.weights, (self.parts.sd / (self.sd[:, None] + 1e-300)) ** 4) - 1
        return StudentT(self.mean, self.sd, 4 + 2 / np.fmax(unevenness, 2 / _AS_GOOD_AS_NORMAL))

    def cdf(self, values: Floats) -> Floats:
        return np.vecdot(self.weights, self.parts.cdf(values[:, None]))

    def log_density(self, values: Floats) -> Floats:
        terms = self.parts.log_density(values[:, None]) + np.log(self.weights + 1e-300)
        terms = terms.T.copy()  # NumPy is slow to reduce along a short last axis
        return terms.max(axis=0) + np.log(np.exp(terms - terms.max(axis=0)).sum(axis=0))


@kernel
def _mixture_quantiles(
    means: Floats, sds: Floats, weights: Floats, mean: Floats, sd: Floats, p: float, start: float
) -> Floats:
    """Halley's method from the normal's quantile, within the bounds of Cantelli's inequality."""
    quantiles = mean + start * sd
    for cell in range(len(mean)):
        low, high = -sd[cell] * math.sqrt((1 - p) / p), sd[cell] * math.sqrt(p / (1 - p))
        at = start * sd[cell]
        for _ in range(100 if sd[cell] > 0 else 0):
            excess, density, slope = -p, 0.0, 0.0
            for k in range(means.shape[1]):
                if weights[cell, k] > 1e-7:
                    inverse = 1 / max(sds[cell, k], 1e-9 * sd[cell])
                    z = (at - (means[cell, k] - mean[cell])) * inverse
                    excess += weights[cell, k] * 0.5 * math.erfc(-z / math.sqrt(2))
                    height = weights[cell, k] * inverse * math.exp(-0.5 * z * z)
                    density += height / math.sqrt(2 * math.pi)
                    slope -= height * z * inverse / math.sqrt(2 * math.pi)
            low, high = (low, at) if excess > 0 else (at, high)
            step = -excess / density
            step /= max(1 + 0.5 * step * slope / density, 0.5)
            bracketed = low <= at + step <= high
            at = at + step if bracketed else (low + high) / 2
            # What error is left goes as the cube of this one.
            if bracketed and abs(excess) < 0.07 * min(p, 1 - p) and abs(step) < 0.04 * sd[cell]:
                break
        quantiles[cell] = mean[cell] + at
    return quantiles
