"""Find genes that are copies of each other: duplicate probes, isoforms, or sparse counts.

Learning from every copy would let a gene predict itself, so one stands for all of them.
"""

import numpy as np

from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.rows import fingerprints, row_moments

_MOST_PAIRED, _GENES_PER_ARRAY = 2500, 20  # with more genes, a near copy has little say
_FEWEST_SHARED = 10
_CLOSE = 0.05  # squared difference, as a share of that between neighbouring arrays


def representatives(values: Floats) -> Ints:
    """For each row, the first row that it is a copy of, which is usually itself."""
    _, first, group = np.unique(fingerprints(values), return_index=True, return_inverse=True)
    chosen = first[group]
    if not 1 < len(values) <= min(_MOST_PAIRED, _GENES_PER_ARRAY * values.shape[1]):
        return chosen
    seen, centred = ~np.isnan(values) * 1.0, np.nan_to_num(values - row_moments(values)[1][:, None])
    shared, own, sums = seen @ seen.T, centred**2 @ seen.T, centred @ seen.T
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = (own + own.T - 2 * centred @ centred.T) / shared - (
            (sums - sums.T) / shared
        ) ** 2
    # The median step, which a gene's smooth changes and odd jumps barely raise.
    steps = np.sort(np.diff(values, axis=1, prepend=np.nan) ** 2, axis=1)
    rough = steps[np.arange(len(values)), np.isfinite(steps).sum(axis=1) // 2] / 0.455
    close = (shared >= _FEWEST_SHARED) & (difference < _CLOSE * np.minimum.outer(rough, rough))
    for row in np.flatnonzero(np.tril(close, -1).any(axis=1)):
        chosen[row] = chosen[np.argmax(close[row])]
    return chosen[chosen]
