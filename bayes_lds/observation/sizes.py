"""Size factors: how deeply each array was sequenced."""

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import evenly, row_moments
from bayes_lds.observation.sketch import FEWEST_GENES

_MOST_GENES, _STEPS = 5000, 12
_LEAST_MEAN, _FEWEST_STRONG = 5, 50  # with fewer genes of such a mean count, all genes are used
_STEADY_SHARE = 0.4  # of the genes; so as many as half may move, all in one direction


def size_factors(counts: Floats) -> Floats:
    """(array,) with a geometric mean of 1, and NaN for an array with no counts above zero.

    The steadiest genes set them, and are chosen again under the new sizes until both agree, as in
    least trimmed squares. A median would be drawn towards the genes that respond.
    """
    level = np.nan_to_num(row_moments(counts).mean)
    rows = np.argsort(level, kind="stable")[-max(int(np.count_nonzero(level)), 1) :]
    live = np.fmax.reduce(counts, axis=0) >= (len(rows) >= FEWEST_GENES) * 1e-9
    sizes = np.where(live, 1.0, np.nan)
    if len(rows) < FEWEST_GENES or live.sum() < 2:
        return sizes
    # Among weak genes the steadiest would be those with zeros in the shallow arrays.
    strong = rows[level[rows] >= _LEAST_MEAN]
    rows, share = (strong, _STEADY_SHARE) if len(strong) >= _FEWEST_STRONG else (rows, 1.0)
    counts = counts[rows[evenly(len(rows), _MOST_GENES)]][:, live]
    seen, counts = ~np.isnan(counts), np.nan_to_num(counts)
    spread = 0.1
    logs = np.ma.masked_array(np.log(counts + 0.5), ~seen)
    found = np.exp(np.ma.median(logs - logs.mean(axis=1, keepdims=True), axis=0).filled(0))
    for _ in range(_STEPS):
        expected = seen * found * (counts.sum(axis=1) / (seen @ found + 1e-300))[:, None]
        variance = expected * (1 + spread * expected) + 1e-300
        misfit = np.sum((counts - expected) ** 2 / variance, axis=1)
        misfit /= np.maximum(seen.sum(axis=1) - 1, 1e-9)
        misfit[seen.sum(axis=1) < 2] = np.finfo(float).max
        steady = misfit <= np.quantile(misfit, share, method="lower")
        spread = np.clip(spread * min(np.median(misfit), 10), 1e-3, 10)
        weights = steady[:, None] / (1 + spread * expected.mean(axis=1, keepdims=True))
        found *= (np.sum(weights * counts, axis=0) + 0.5) / (
            np.sum(weights * expected, axis=0) + 0.5
        )
        found /= np.exp(np.log(found).mean())
    sizes[live] = found
    return sizes
