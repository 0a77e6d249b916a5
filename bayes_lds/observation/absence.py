"""Genes that have no value in a whole condition, or for a stretch of time.

No Gaussian profile can fall as far as a gene that is switched off. So the fall that a stretch's
cells share is given the tails of Student's t, and is judged here, for every model alike.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.probit import tilt
from bayes_lds.core.design import Design

FALL_DF = 3.0  # so a gene that fell to the limit has on average fallen half as far again
FEWEST_ARRAYS = 3  # in a stretch; a whole condition needs only two
_HEAVIER = 300.0  # one stretch in so many has the heavy tail; fewer took chance runs of gaps for it
_OFTEN = 3.0  # the same, where the table shows that many genes are absent
_STEPS = np.linspace(-1.8, 7.4, 24)  # out to 800 sds, as a steady gene's profile is very sure
_FALLS = np.sinh(_STEPS)
_WEIGHTS = np.cosh(_STEPS) * np.array(
    [np.exp(-(_FALLS**2) / 2), (1 + _FALLS**2 / FALL_DF) ** (-(FALL_DF + 1) / 2)]
)


class Absences(NamedTuple):
    """(array, gene) tables."""

    absent: Bools  # in a stretch that was more likely low than lost at random
    switched_off: Bools  # and far lower than the gene's other values allow for
    sizes: Ints  # the undetected cells in that stretch


def judge(
    labels: Ints,
    lost: Bools,
    probit: Floats,
    variances: tuple[Floats, Floats],
    loss: float,
    often_off: Bools,
) -> Absences:
    """From each cell's probit given the gene's values: its mean, and shared and own variance."""
    cells = lost & (labels >= 0)
    order = np.argsort(labels[cells], kind="stable")
    sizes = np.bincount(labels[cells])
    probit, shared, own = (each[cells][order] for each in (probit, *variances))
    chances = tilt(_FALLS[:, None] * np.sqrt(shared) - probit, own, loss).chance
    chances = (
        np.multiply.reduceat(chances, np.cumsum(sizes) - sizes, axis=1) if len(sizes) else chances
    )
    normal, heavy = _WEIGHTS @ chances / _WEIGHTS.sum(axis=1, keepdims=True)
    absent = heavy > 2 * loss**sizes
    common = np.bincount(labels[cells & often_off[:, None]], minlength=len(sizes)) > sizes / 2
    odds = np.where(common, _OFTEN, _HEAVIER)
    off = absent & (heavy - loss**sizes > odds * (normal - loss**sizes))
    return Absences(
        np.append(absent, False)[labels], np.append(off, False)[labels], np.append(sizes, 0)[labels]
    )


def find_stretches(design: Design, detected: Bools, lost: Bools) -> Ints:
    """A number for each cell's stretch, or -1.

    Arrays that say nothing, such as new times, belong to a stretch that surrounds them.
    """
    labels, n_found = np.full(lost.shape, -1), 0
    measured, has_values = (detected | lost).any(axis=1), detected.any(axis=0)
    for code in np.unique(design.condition_codes[measured]):
        columns = np.flatnonzero(design.condition_codes == code)
        columns = columns[np.argsort(design.times[columns], kind="stable")]
        times = design.times[columns]
        sampled = np.unique(times[measured[columns]])
        starts, ends = np.searchsorted(times, sampled), np.searchsorted(times, sampled, "right")
        empty = ~np.logical_or.reduceat(detected[columns], starts) & has_values
        edges = np.diff(empty.T.astype(np.int8), prepend=0, append=0)
        (genes, first), (_, after) = np.nonzero(edges > 0), np.nonzero(edges < 0)
        low = np.where(first == 0, 0, starts[first])
        high = np.where(after == len(sampled), len(columns), ends[after - 1])
        totals = np.cumsum(np.pad(lost[columns], ((1, 0), (0, 0))), axis=0, dtype=np.int32)
        long = totals[high, genes] - totals[low, genes] >= FEWEST_ARRAYS - (
            high - low == len(columns)
        )
        numbers, steps = n_found + 1 + np.arange(long.sum()), np.zeros(totals.shape, np.intp)
        steps[low[long], genes[long]], steps[high[long], genes[long]] = numbers, -numbers
        labels[columns], n_found = np.cumsum(steps, axis=0)[:-1] - 1, n_found + len(numbers)
    return labels
