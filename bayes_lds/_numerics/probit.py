"""A normal belief about x, times the chance ``floor + (1 - floor) Phi(x)`` of an outcome."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx

from bayes_lds._numerics.compiled import Floats, inlined, kernel
from bayes_lds._numerics.lanes import WIDTH, Lanes, as_lanes, exp, fill, if_greater, sqrt

LEAST_CHANCE = 1e-12
# Phi(-z) / phi(z) is t times a polynomial in t = 4 / (4 + z), to seven digits.
_MILLS = tuple(
    np.polynomial.Chebyshev.interpolate(
        lambda t: math.sqrt(math.pi / 2) * erfcx((4 / t - 4) / math.sqrt(2)) / t, 9, (0.05, 1)
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
)


class Tilt(NamedTuple):
    chance: Floats  # of the outcome
    slope: Floats  # of its logarithm, by the belief's mean
    bend: Floats  # minus the second derivative


@inlined
def tilt_lanes(mean: Lanes, variance: Lanes, floor: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    inverse = 1.0 / sqrt(1.0 + variance)
    z = mean * inverse
    density, t = exp(-0.5 * z * z) * (2 * math.pi) ** -0.5, 4.0 / (4.0 + sqrt(z * z))
    mills = fill(0.0)
    for coefficient in _MILLS:
        mills = mills * t + coefficient
    tail = density * mills * t
    chance = floor + (1.0 - floor) * if_greater(z, 0.0, 1.0 - tail, tail)
    slope = (1.0 - floor) * density / chance * inverse
    return chance, slope, slope * (slope + z * inverse)


def tilt(mean: Floats, variance: Floats | float, floor: Floats | float) -> Tilt:
    """Elementwise, in the shape of ``mean``."""
    flat = np.empty((3, -(-mean.size // WIDTH) * WIDTH))
    tables = flat[:, : mean.size].reshape(3, *mean.shape)
    tables[0], tables[1], tables[2], flat[:, mean.size :] = mean, variance, floor, 0.5
    _tilt_in_place(flat.reshape(3, -1, WIDTH))
    return Tilt(*tables)


@kernel
def _tilt_in_place(flat: Floats) -> None:
    lanes = as_lanes(flat)
    for at in range(lanes.shape[1]):
        floor = lanes[2, at] + LEAST_CHANCE
        lanes[0, at], lanes[1, at], lanes[2, at] = tilt_lanes(lanes[0, at], lanes[1, at], floor)
