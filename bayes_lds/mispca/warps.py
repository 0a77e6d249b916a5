"""The grid of delays and stretches that every series is summed over."""

from typing import Any, NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.mispca.signature import Lattice

STRETCH_STEP = 0.07  # in the logarithm
_USUAL_SPREAD, _SPREAD_SERIES = 0.25, 2  # the prior on the log stretches' sd, and its worth


class Warps(NamedTuple):
    """At time t, a series shows the signature at ``pivot + (t - pivot - delay) / stretch``.

    Warps are numbered with the stretch varying slowest.
    """

    shifts: Ints  # in the lattice's steps
    logs: Floats = np.zeros(1)  # of the stretches
    pivot: float = 0.0  # in steps from the first time

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.logs), len(self.shifts)

    def stretched(self, most: float, pivot: float, step: float = STRETCH_STEP) -> Warps:
        n = int(np.ceil(np.log(most) / step))
        return Warps(self.shifts, np.linspace(-1, 1, 2 * n + 1) * np.log(most), pivot)

    def reader(self, lattice: Lattice) -> Any:
        """The sparse (warp x column, grid) matrix that reads each warped copy at the times."""
        away = (lattice.times - lattice.times.min()) / lattice.step - self.pivot
        places = (away - self.shifts[:, None]) * np.exp(-self.logs)[:, None, None]
        return lattice.reader(self.pivot + places.ravel())

    def marginals(self, chances: Floats) -> tuple[Floats, Floats]:
        """(..., shift) and (..., stretch), from (..., warp)."""
        grid = chances.reshape(*chances.shape[:-1], *self.shape)
        return grid.sum(axis=-2), grid.sum(axis=-1)

    def shares(self, by_shift: Floats, mean: float = 0.0, sd: float = _USUAL_SPREAD) -> Floats:
        shares = np.outer(np.exp(-0.5 * ((self.logs - mean) / sd) ** 2) + 1e-4, by_shift).ravel()
        return shares / shares.sum()

    def learn_shares(self, posterior: Floats, wraps: bool) -> Floats:
        """A smoothed histogram of shifts, with a few series spread evenly; log-normal stretches."""
        (by_shift, by_stretch), n = self.marginals(posterior.sum(axis=0)), len(posterior)
        size = len(by_shift)
        lags = np.abs(np.arange(size)[:, None] - np.arange(size))
        lags = np.minimum(lags, size - lags) if wraps else lags
        kernel = np.exp(-0.5 * (lags / (0.25 * size / n**0.4)) ** 2)
        smoothed = kernel @ by_shift / kernel.sum(axis=0)
        mean = by_stretch @ self.logs / (n + _SPREAD_SERIES)
        squares = by_stretch @ (self.logs - mean) ** 2 + _SPREAD_SERIES * _USUAL_SPREAD**2
        sd = np.sqrt(squares / (n + _SPREAD_SERIES))
        return self.shares(n * smoothed / smoothed.sum() + 6 / size, float(mean), float(sd))
