"""Patterns in which observed cells are hidden."""

from functools import partial
from typing import Any

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.rows import row_moments, typical_variance
from bayes_lds.core.design import Design

FEWEST_LEFT = 2


def hideable(values: Floats, wanted: Bools) -> Bools:
    """The wanted cells that are observed, in genes that would keep enough values."""
    seen = ~np.isnan(values)
    return wanted & seen & ((seen & ~wanted).sum(axis=1, keepdims=True) >= FEWEST_LEFT)


def like_real_gaps(values: Floats, least_rate: float, rng: np.random.Generator) -> Bools:
    """Give genes the gaps of others of about their level; a table with none gets scattered ones."""
    gaps, n = np.isnan(values) & ~np.isnan(values).all(axis=0), len(values)
    gaps[np.isnan(values).all(axis=1)] = False
    hidden, donors = np.zeros_like(gaps), np.flatnonzero(gaps.any(axis=1))
    if len(donors):
        order = np.argsort(row_moments(values)[1])
        donors = np.tile(donors, int(np.ceil(least_rate / gaps.mean())))
        ranks = np.argsort(order)[donors] + rng.normal(0, 2 + 0.05 * n, len(donors))
        reflected = np.abs((np.rint(ranks).astype(int) + n) % (2 * n) - n).clip(max=n - 1)
        hidden[order[reflected]] = gaps[donors]
    if not hideable(values, hidden).any():
        hidden = rng.random(values.shape) < least_rate + 1 / values.size
    return hidden


def _random(values: Floats, design: Design, rate: float, rng: np.random.Generator) -> Bools:
    return rng.random(values.shape) < rate


def _runs(values: Floats, design: Design, rate: float, rng: np.random.Generator) -> Bools:
    """Three neighbouring arrays of a subject, cut short at its ends."""
    hidden = np.empty(values.shape, bool)
    for columns in design.series_columns:
        starts = rng.random((len(values), len(columns) + 2)) < 1 - (1 - rate) ** (1 / 3)
        hidden[:, columns] = starts[:, 2:] | starts[:, 1:-1] | starts[:, :-2]
    return hidden


def _arrays(values: Floats, design: Design, rate: float, rng: np.random.Generator) -> Bools:
    live = np.flatnonzero(~np.isnan(values).all(axis=0))
    return np.isin(np.arange(len(design)), rng.permutation(live)[: max(round(rate * len(live)), 1)])


def _replicates(values: Floats, design: Design, rate: float, rng: np.random.Generator) -> Bools:
    """A gene lacks whole subjects, as a protein does that one TMT batch missed."""
    return (rng.random((len(values), design.series.max() + 1)) < rate)[:, design.series]


def _low(
    values: Floats, design: Design, rate: float, rng: np.random.Generator, blur: float = 1.0
) -> Bools:
    """A soft detection limit: the lowest values, once blurred by a typical gene's spread."""
    spread = blur * np.sqrt(typical_variance(row_moments(values)))
    blurred = values + rng.normal(0, spread, values.shape)
    return blurred < np.nanquantile(blurred, rate)


def _mixed(values: Floats, design: Design, rate: float, rng: np.random.Generator) -> Bools:
    return _low(values, design, 0.75 * rate, rng) | _random(values, design, 0.25 * rate, rng)


def _weak(values: Floats, design: Design, rate: float, rng: np.random.Generator) -> Bools:
    """More gaps in weak genes, but not at their low values."""
    return rng.permuted(_low(values, design, rate, rng), axis=1)


LOW_PATTERNS = {"low": _low, "limit": partial(_low, blur=0.1), "mixed": _mixed, "weak": _weak}
PATTERNS: dict[str, Any] = {
    "random": _random,
    "runs": _runs,
    "arrays": _arrays,
    "replicates": _replicates,
}
PATTERNS |= LOW_PATTERNS
