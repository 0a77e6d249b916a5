"""Turn mixtures of normal predictions into an estimate, a standard deviation and an interval."""

import math

import numpy as np

from bayes_lds.numerics.compiled import Floats, Ints, inlined, kernel

ESTIMATE, SD, LOWER, UPPER = range(4)
_NEGLIGIBLE = 1e-7


@kernel
def finish_normal(values: Floats, noise: float, z: float, first: int, cells: Floats) -> None:
    """Complete rows from ``first`` on, whose estimate and sd hold a mean and a variance.

    ``noise`` adds to the variance, and ``z`` is the interval's half-width in standard deviations.
    Where ``values`` is observed it replaces the prediction, with zero width.
    """
    for i in range(len(values)):
        row = np.uintp(first + i)
        seen, estimate, sd = values[i], cells[ESTIMATE, row], cells[SD, row]
        lower, upper = cells[LOWER, row], cells[UPPER, row]
        for at in range(len(seen)):
            value, mean, width = seen[at], estimate[at], np.sqrt(sd[at] + noise)
            estimate[at], sd[at] = (mean, width) if np.isnan(value) else (value, 0.0)
        for at in range(len(seen)):
            lower[at], upper[at] = estimate[at] - z * sd[at], estimate[at] + z * sd[at]


@kernel
def finish_mixture(
    means: Floats,
    variances: Floats,
    noise: Floats,
    weights: Floats,
    rows: Ints,
    z: float,
    cells: Floats,
) -> None:
    """Fill those of ``cells[:, rows]`` whose estimate is NaN.

    ``means`` and ``variances`` are (row, component, column). ``noise`` adds to the variances; it
    and ``weights`` are (row, component). The interval is the mixture's own, and leaves out the
    tails that lie beyond ``z`` in a standard normal.
    """
    _, n_components, n_columns = means.shape
    parts = np.empty((3, n_components))
    for i, row in enumerate(rows):
        for at in range(n_columns):
            if not np.isnan(cells[ESTIMATE, row, at]):
                continue
            centre, shift, spread, n = means[i, 0, at], 0.0, 0.0, 0
            for k in range(n_components):
                weight = weights[i, k]
                if weight > _NEGLIGIBLE:
                    offset, variance = means[i, k, at] - centre, variances[i, k, at] + noise[i, k]
                    shift += weight * offset
                    spread += weight * (variance + offset**2)
                    parts[0, n], parts[1, n], parts[2, n] = weight, offset, np.sqrt(variance)
                    n += 1
            estimate, sd = centre + shift, np.sqrt(abs(spread - shift**2))
            cells[ESTIMATE, row, at], cells[SD, row, at] = estimate, sd
            for end, side in ((LOWER, -1.0), (UPPER, 1.0)):
                reach = _reach(parts, n, shift, side, sd, z) if sd > 0 else 0.0
                cells[end, row, at] = estimate + side * reach


def start_cells(values: Floats, cells: Floats) -> None:
    """Copy observed values into ``cells`` with zero width, leaving NaN at the gaps."""
    cells[ESTIMATE] = cells[LOWER] = cells[UPPER] = values
    np.subtract(values, values, out=cells[SD])


@inlined
def _reach(parts: Floats, n: int, mean: float, side: float, sd: float, z: float) -> float:
    """How far from its mean the mixture's tail on one side begins: Halley's method, bracketed."""
    tail = 0.5 * math.erfc(z / math.sqrt(2))
    low, high, reach = 0.0, sd / math.sqrt(tail), z * sd
    for _ in range(60):
        excess, density, slope = -tail, 0.0, 0.0
        for k in range(n):
            scale = 1 / max(parts[2, k], 1e-9 * sd)
            u = (reach - side * (parts[1, k] - mean)) * scale
            excess += parts[0, k] * 0.5 * math.erfc(u / math.sqrt(2))
            height = parts[0, k] * scale * math.exp(-0.5 * u * u) / math.sqrt(2 * math.pi)
            density, slope = density + height, slope - height * u * scale
        low, high = (reach, high) if excess > 0 else (low, reach)
        step = excess / density
        step /= max(1 + 0.5 * step * slope / density, 0.5)
        if abs(step) < 0.02 * reach:  # what error is left goes as the cube of this
            return reach + step
        reach = reach + step if low < reach + step < high else (low + high) / 2
    return reach
