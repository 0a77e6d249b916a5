"""What a user should know about a table before trusting its imputations."""

import numpy as np

from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.rows import row_moments

NOT_CONVERGED = "The fit did not converge, so its estimates and intervals may be off."
_SAMPLE_GENES = 20_000
_FEWEST_GENES = 40


def low_value_note(values: Floats) -> str | None:
    """A warning if gaps concentrate in weakly expressed genes."""
    if len(values) < _FEWEST_GENES:
        return None
    count, level, _ = row_moments(values[:: len(values) // _SAMPLE_GENES + 1])
    count, level = count[count > 0], level[count > 0]
    if len(count) < _FEWEST_GENES:
        return None
    gaps, quarter = count.max() - count[np.argsort(level)], len(count) // 4
    weak, strong = gaps[:quarter], gaps[-quarter:]
    error = np.sqrt((weak.var() + strong.var()) / quarter)
    if weak.mean() <= 1.5 * strong.mean() or weak.mean() - strong.mean() <= 3.5 * error:
        return None
    return (
        "Values may be missing because they are low: the weakest quarter of genes has "
        f"{weak.mean():.2g} gaps each, and the strongest {strong.mean():.2g}. The model takes gaps "
        "to be unrelated to their values, so it may fill them too high."
    )


def zero_note(values: Floats) -> str | None:
    """A warning if exact zeros are far commoner than the values beside zero."""
    values = values[:: len(values) // _SAMPLE_GENES + 1]
    if not (values == 0).any():
        return None
    # Rows and arrays that are all zeros (silent genes, a reference) have another explanation.
    variance, other = row_moments(values)[2], (values != 0) & ~np.isnan(values)
    sizes = np.abs(values[variance > 0][:, other.any(axis=0)])
    if (zeros := np.count_nonzero(sizes == 0)) < max(5, 0.002 * sizes.size):
        return None
    near = max(1.01 * sizes[sizes > 0].min(), 0.05 * np.sqrt(np.median(variance[variance > 0])))
    if zeros < 5 * np.count_nonzero((sizes > 0) & (sizes <= near)):
        return None
    return (
        f"{zeros / sizes.size:.1%} of the values are exactly 0, far more than lie near it. They "
        "were kept as data; if they mean missing, pass missing=0 (--missing 0 on the command line)."
    )
