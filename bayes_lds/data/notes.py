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
