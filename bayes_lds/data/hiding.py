"""Choose observed cells to hide, so that a method can be scored on them."""

import numpy as np

from bayes_lds.numerics.compiled import Bools, Floats
from bayes_lds.numerics.rows import row_moments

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
        nearby = np.rint(
            np.argsort(order)[donors] + rng.normal(0, 2 + 0.05 * n, len(donors))
        ).astype(int)
        hidden[order[np.abs((nearby + n) % (2 * n) - n).clip(max=n - 1)]] = gaps[
            donors
        ]  # reflected
        hidden = hideable(values, hidden)
    return (
        hidden
        if hidden.any()
        else hideable(values, rng.random(values.shape) < least_rate + 1 / values.size)
    )
