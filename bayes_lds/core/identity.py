"""Recognise genes: those that a fit has learned from, and copies within a table.

A model must not let a gene vouch for itself. So it needs to know a gene that it has seen, even
rounded or shifted, and not to take a new measurement for an old one because their names agree.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.rows import row_moments

# Two rows are one measurement if the variance of their difference is under this share of what
# independent noise alone would make it.
_SAME = 0.05
_MOST_PAIRED, _GENES_PER_ARRAY = 2500, 20  # with more genes, a near copy has little say
_FEWEST_SHARED = 10  # over fewer arrays, some pairs of different genes agree by chance
_FEWEST_FOR_EFFECTS = 20  # genes
_SEARCH_DIMENSIONS = 8


class KnownGenes(NamedTuple):
    names: pd.Index
    values: Floats  # (gene, array)

    def find(self, names: pd.Index, values: Floats) -> Ints:
        """For each row, the known gene that it is, or -1: by name, and failing that by value."""
        first = np.flatnonzero(~self.names.duplicated())
        found = self._confirmed(np.append(first, -1)[self.names[first].get_indexer(names)], values)
        strangers = np.flatnonzero(found < 0)
        absent = np.setdiff1d(np.flatnonzero(np.isfinite(self.values).any(axis=1)), found)
        if len(strangers) and len(absent):  # renamed, or in a bare array with other rows
            from scipy.spatial import KDTree  # slow to import

            tree, rows = KDTree(_sketch(self.values[absent])), values[strangers]
            # A row that is the same lies far nearer than any other, so a rough search finds it.
            found[strangers] = self._confirmed(absent[tree.query(_sketch(rows), eps=3)[1]], rows)
        return found

    def _confirmed(self, candidates: Ints, values: Floats) -> Ints:
        rows = np.flatnonzero(candidates >= 0)
        known = self.values[candidates[rows]]
        shared, _, variance = row_moments(values[rows] - known)
        same = variance <= _SAME * _roughness(known - _array_effects(self.values))
        same &= shared >= np.minimum(
            np.isfinite(known).sum(axis=1), 3
        )  # fewer would match anything
        candidates[rows[~same]] = -1
        return candidates


def representatives(values: Floats) -> Ints:
    """For each row, the first that it is a copy of (a duplicate probe, say), or else itself."""
    # Sums with unrelated weights differ unless the rows are equal.
    weights = np.random.default_rng(0).uniform(1, 2, values.shape[1])
    sums = np.nansum(values * weights, axis=1) + 1j * np.sum(np.isnan(values) * weights, axis=1)
    _, first, group = np.unique(sums, return_index=True, return_inverse=True)
    chosen = first[group]
    if 1 < len(values) <= min(_MOST_PAIRED, _GENES_PER_ARRAY * values.shape[1]):
        close = _near_copies(values - _array_effects(values))
        for row in np.flatnonzero(np.tril(close, -1).any(axis=1)):
            chosen[row] = chosen[np.argmax(close[row])]
    return chosen[chosen]


def _near_copies(values: Floats) -> Bools:
    """(row, row), whatever their levels."""
    seen = np.isfinite(values) * 1.0
    centred = np.nan_to_num(values - row_moments(values).mean[:, None])
    shared, squares, sums = np.maximum(seen @ seen.T, 1), centred**2 @ seen.T, centred @ seen.T
    difference = (
        squares + squares.T - 2 * centred @ centred.T - (sums - sums.T) ** 2 / shared
    ) / shared
    rough = _roughness(values)
    return (shared >= _FEWEST_SHARED) & (difference < _SAME * np.minimum.outer(rough, rough))


def _array_effects(values: Floats) -> Floats:
    """What all genes share, as in a table that is not normalised, makes no two of them alike."""
    if len(values) < _FEWEST_FOR_EFFECTS:
        return np.zeros(values.shape[1])
    effects = np.zeros(values.shape[1])
    for _ in range(3):  # with gaps, levels and effects must be found in turn
        effects = np.nan_to_num(
            row_moments((values - row_moments(values - effects).mean[:, None]).T).mean
        )
    return effects


def _roughness(values: Floats) -> Floats:
    """Twice the noise variance, by the median squared bend, which trends and jumps barely raise."""
    bends = np.sort(np.diff(values, 2, prepend=np.full((len(values), 2), np.nan)) ** 2, axis=1)
    median = bends[np.arange(len(values)), np.isfinite(bends).sum(axis=1) // 2]
    # A second difference has six times the variance, and chi-squared's median is 0.455.
    return np.fmax(median / 0.455 / 3, 1e-4 * row_moments(values).variance)


def _sketch(values: Floats) -> Floats:
    """A few fixed projections of each row, in which a tree can search."""
    filled = np.nan_to_num(values - row_moments(values).mean[:, None])
    return filled @ np.random.default_rng(0).normal(size=(values.shape[1], _SEARCH_DIMENSIONS))
