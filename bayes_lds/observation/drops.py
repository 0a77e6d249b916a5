"""Learn how often a single value falls below its profile."""

from dataclasses import replace

import numpy as np
from scipy.special import betaln, log_ndtr, ndtr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.observation.curve import DIP, Curve, Outcomes, Propagation

_TELLING = 2.0  # in sds; of the cells that are less surprising, a sample stands for all
_SAMPLED, _STEPS = 500, 20


def with_drops(curve: Curve, sites: Propagation, found: Outcomes) -> Curve:
    """EM for the chances of a dip, a drop and a loss.

    The first two show as values far below their predictions, and as gaps that become rarer with
    distance from the limit. Loss is as common at any distance.
    """
    beliefs, b = found.beliefs, max(curve.within, 1e-9)
    errors, sds = sites.values - beliefs.mean, np.sqrt(beliefs.variance)

    def depths(sd: Floats) -> Floats:
        return np.array([DIP * sd, np.maximum(curve.drop_depth, sd)])

    at, seen_weights = _sample(errors / sds, np.flatnonzero(sites.known))
    error, variance = errors.flat[at], beliefs.variance.flat[at]
    df = beliefs.evidence[at % errors.shape[1]] - 1
    # The gene's scale, had this value not helped to set it.
    sd = np.sqrt(np.maximum(variance * (df + 1) - error**2, 0.05 * variance * df) / df)
    usual = np.exp(-betaln(df / 2, 0.5) - (df + 1) / 2 * np.log1p((error / sd) ** 2 / df))
    rates = sd / depths(sd)
    ratios = rates * _tail(error / sd, rates) * np.sqrt(df) / np.maximum(usual, 1e-300)

    spread = np.sqrt(1 + b * b * found.value_variance + found.gene_variance)
    at, gap_weights = _sample(below := -found.probit / spread, np.flatnonzero(sites.lost))
    low, fallen = (
        ndtr(below.flat[at]),
        _tail(below.flat[at], spread.flat[at] / (b * depths(sds.flat[at]))),
    )

    chances, loss = np.array([0.03, 0.003]), max(curve.loss, 1e-3)
    n_cells = seen_weights.sum() + gap_weights.sum()
    for _ in range(_STEPS):
        by_seen = seen_weights / (1 - chances.sum() + chances @ ratios)
        by_gap = gap_weights / (loss + (1 - loss) * (low + chances @ fallen))
        n_lost = loss * by_gap.sum()
        chances *= (ratios @ by_seen + (1 - loss) * (low + fallen) @ by_gap) / (n_cells - n_lost)
        loss = (n_lost + 0.5) / n_cells
    return replace(curve, dip_chance=chances[0], drop_chance=chances[1], loss=loss)


def _tail(z: Floats, rate: Floats) -> Floats:
    """The chance that a standard normal lies above z, but not once an exponential is taken off."""
    rate = np.minimum(rate, 30)
    return np.exp(rate * (z + rate / 2) + log_ndtr(-z - rate))


def _sample(z: Floats, cells: Ints) -> tuple[Ints, Floats]:
    """Flat positions, and how many cells each stands for."""
    cells = cells[np.argsort(z.flat[cells])]
    n_telling = np.count_nonzero(z.flat[cells] < -_TELLING)
    parts = [(each, max(len(each) // _SAMPLED, 1)) for each in np.split(cells, [n_telling])]
    parts = [(each[step // 2 :: step], step) for each, step in parts]
    weights = np.concatenate([np.full(len(each), float(step)) for each, step in parts])
    return np.concatenate([each for each, _ in parts]), weights
