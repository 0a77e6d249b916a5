"""A belief about a value, given also whether it was detected."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln

from bayes_lds._numerics.compiled import Floats, inlined, kernel
from bayes_lds._numerics.lanes import WIDTH, Lanes, as_lanes, exp, fill, if_greater, log
from bayes_lds._numerics.probit import LEAST_CHANCE, tilt_lanes
from bayes_lds.core.predictive import Predictive, StudentT

_NODES = 48  # evenly spaced in the arcsinh of the standardised value
_REACH, _DEPTHS = 25.0, 8.0  # of the grid: in the belief's scales, and in mean falls


@dataclass(frozen=True, eq=False)
class Tilted(Predictive):
    """The density of ``belief``, times the chance of each cell's outcome.

    That chance is ``floor + (1 - floor) Phi(offset + slope y)``. The value may also have fallen
    below the belief, by one of two exponential amounts.
    """

    belief: StudentT
    offset: Floats
    slope: Floats
    floor: Floats
    fall_chances: Floats  # (2, cell)
    fall_depths: Floats  # their means

    def __post_init__(self) -> None:
        _, (mass, first, second) = self._whole
        shift = first / mass
        vars(self)["mean"] = self.belief.mean + self._scale * shift
        vars(self)["sd"] = self._scale * np.sqrt(np.maximum(second / mass - shift**2, 0))

    def quantile(self, probability: float | Floats) -> Floats:
        (low, high), (running, moments) = self._ends, self._whole
        wanted, cells = probability * moments[0], np.arange(len(low))
        node = np.minimum(np.sum(running < wanted, axis=0), _NODES - 1)
        before, after = running[node - 1, cells] * (node > 0), running[node, cells]
        # A straight density within the step, sloping as the neighbouring steps do.
        earlier = before - running[np.maximum(node - 2, 0), cells] * (node > 1)
        later, mass = (
            running[np.minimum(node + 1, _NODES - 1), cells] - after,
            after - before + 1e-300,
        )
        lean, share = np.clip((later - earlier) / (4 * mass), -0.9, 0.9), (wanted - before) / mass
        within = 2 * share / (1 - lean + np.sqrt(np.abs((1 - lean) ** 2 + 4 * lean * share)))
        return self.belief.mean + self._scale * np.sinh(
            low + (high - low) * (node + within) / _NODES
        )

    def cdf(self, values: Floats) -> Floats:
        at = self._place(values)
        return self._share(np.minimum(self._ends[0], at - 1), at)

    def survival(self, values: Floats) -> Floats:
        at = self._place(values)
        return self._share(at, np.maximum(self._ends[1], at + 1))

    def log_density(self, values: Floats) -> Floats:
        at, width = self._place(values), 1e-6
        share = self._share(at - width / 2, at + width / 2, nodes=1)
        return np.log(np.maximum(share, 1e-300) / (width * np.cosh(at) * self._scale))

    @cached_property
    def _scale(self) -> Floats:
        return np.maximum(self.belief.scale, 1e-12 * (1 + np.abs(self.belief.mean)))

    @cached_property
    def _ends(self) -> tuple[Floats, Floats]:
        """As far down as a fall takes a value, from where it would first go undetected."""
        above = (self.offset + self.slope * self.belief.mean) / np.minimum(self.slope, -1e-300)
        depth = _DEPTHS * np.max(self.fall_depths * (self.fall_chances > 0), axis=0)
        depth += np.clip(above, 0, 4 * depth)
        return -np.arcsinh(_REACH + depth / self._scale), np.full(len(depth), np.arcsinh(_REACH))

    @cached_property
    def _whole(self) -> tuple[Floats, Floats]:
        return self._integrate(*self._ends, _NODES)

    def _place(self, values: Floats) -> Floats:
        return np.arcsinh((values - self.belief.mean) / self._scale)

    def _share(self, low: Floats, high: Floats, nodes: int = _NODES) -> Floats:
        return np.minimum(self._integrate(low, high, nodes)[1][0] / self._whole[1][0], 1)

    @cached_property
    def _standard(self) -> list[Floats]:
        """The cells' numbers, in the belief's scales and about its mean."""
        df, rates = self.belief.df + 0 * self.slope, np.minimum(self._scale / self.fall_depths, 1)
        height = (1 - self.fall_chances.sum(axis=0)) * np.exp(-betaln(df / 2, 0.5)) / np.sqrt(df)
        probit = self.offset + self.slope * self.belief.mean, self.slope * self._scale
        return [df, height, *probit, self.floor + LEAST_CHANCE, *self.fall_chances, *rates]

    def _integrate(self, low: Floats, high: Floats, nodes: int) -> tuple[Floats, Floats]:
        n, blocks = len(low), -(-len(low) // WIDTH)
        cells, out = np.ones((11, blocks * WIDTH)), np.empty((nodes + 3, blocks * WIDTH))
        cells[:, :n] = [low, high, *self._standard]
        _midpoint_rule(cells.reshape(11, -1, WIDTH), out.reshape(nodes + 3, -1, WIDTH))
        out[nodes:, :n] += 0 * self.belief.mean + 0 * self._scale  # lanes' exp does not keep NaN
        return out[:nodes, :n], out[nodes:, :n]


@inlined
def _fallen(z: Lanes, rate: Lanes) -> Lanes:
    """The density of a standard normal less an exponential."""
    falling = exp(if_greater(z, 9.0, -600.0, rate * (z + 0.5 * rate)))
    return rate * falling * tilt_lanes(0.0 - z - rate, fill(0.0), fill(1e-300))[0]


@kernel
def _midpoint_rule(cells: Floats, out: Floats) -> None:
    """``out`` gets the running mass at each step's end, and then the three moments."""
    given, found, nodes = as_lanes(cells), as_lanes(out), len(out) - 3
    for at in range(given.shape[1]):
        low, high, df, height = given[0, at], given[1, at], given[2, at], given[3, at]
        offset, slope, floor = given[4, at], given[5, at], given[6, at]
        step = (high - low) * (1 / nodes)
        grown, growth, per_df = exp(low + 0.5 * step), exp(step), 1.0 / df
        mass = first = second = zero = fill(0.0)
        for node in range(nodes):
            z, stretch = 0.5 * (grown - 1.0 / grown), 0.5 * (grown + 1.0 / grown) * step
            usual = height * exp(-0.5 * (df + 1.0) * log(1.0 + z * z * per_df))
            for k in range(2):
                usual += given[7 + k, at] * _fallen(z, given[9 + k, at])
            weight = usual * stretch * tilt_lanes(offset + slope * z, zero, floor)[0]
            mass, first, second = mass + weight, first + weight * z, second + weight * z * z
            found[node, at], grown = mass, grown * growth
        found[nodes, at], found[nodes + 1, at], found[nodes + 2, at] = mass, first, second
