"""Gaps that come a batch of arrays at a time, as when a TMT plex does not identify a protein.

Such a gap is one event, and says next to nothing of the values. Counted once for each array, it
would pass for a steep limit of detection.
"""

import numpy as np

from bayes_lds._numerics.compiled import Bools, Ints
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design

_FEWEST_LOST = 8  # genes
_CLIFF = 3  # so many times more genes lose the whole batch than all but one array of it
_PLEX_SHARE = 0.04  # of the genes, which each of several TMT plexes fails to identify
_BEYOND_CHANCE = 300  # times more genes lack a whole condition than scattered gaps would make
_MOST_ARRAYS = 2000  # the search takes time with their square


def find_batches(gaps: Bools) -> Ints:
    """A label for each array, or -1, from (array, gene) gaps, the weakest gene first."""
    labels = np.full(len(gaps), -1)
    if not 3 <= len(gaps) <= _MOST_ARRAYS:
        return labels
    away = gaps - gaps.mean(axis=0)
    away -= away.mean(axis=1, keepdims=True)
    away /= np.linalg.norm(away, axis=1, keepdims=True) + 1e-9
    likeness, totals, found = away @ away.T, gaps.sum(axis=0), []
    stronger = np.arange(gaps.shape[1]) >= gaps.shape[1] // 2
    # Each array's batch would be those most like it, up to the widest step down in likeness.
    order = np.argsort(-likeness, axis=1)
    steps = -np.diff(np.take_along_axis(likeness, order, axis=1), axis=1)[:, 1:]
    sizes = steps.argmax(axis=1) + 2
    for members in {tuple(sorted(row[:size])) for row, size in zip(order, sizes, strict=True)}:
        inside = gaps[list(members)].sum(axis=0)
        usable = 2 * (totals - inside) <= len(gaps) - len(members)  # well seen elsewhere
        for genes in (usable, usable & stronger):  # as a limit blurs the cliff among weak genes
            whole, nearly = (np.count_nonzero(inside[genes] == len(members) - k) for k in (0, 1))
            if whole >= _FEWEST_LOST + _CLIFF * nearly:
                found.append((whole * len(members), list(members)))
    for label, (_, batch) in enumerate(sorted(found, reverse=True)):
        if (labels[batch] < 0).all():
            labels[batch] = label
    return labels


def technical(batches: Ints, gaps: Bools, design: Design) -> Ints:
    """The batches whose lost genes were mostly seen in other arrays of the same condition and time.

    So are batches that divide all of the arrays among them, and each lose many genes. The rest
    could as well be where genes are switched off.
    """
    shares = [gaps[batches == label].all(axis=0).mean() for label in np.unique(batches)]
    if (batches >= 0).all() and min(shares) >= _PLEX_SHARE:
        return batches
    states = design.condition_codes * len(design) + np.unique(design.times, return_inverse=True)[1]
    kept = []
    for label in np.unique(batches[batches >= 0]):
        inside = batches == label
        lost = gaps[inside].all(axis=0) & (gaps[~inside].mean(axis=0) <= 0.5)
        twins = (states[inside, None] == states) & ~inside
        seen = twins @ (1 - gaps[:, lost].mean(axis=1)) / np.maximum(twins.sum(axis=1), 1)
        kept += [label] * bool(seen.mean() > 0.5)
    return np.where(np.isin(batches, kept), batches, -1)


def lost_conditions(course: TimeCourse) -> Bools:
    """(array,) conditions that some genes lack wholly, in amounts with few other gaps."""
    codes, found = course.design.condition_codes, np.zeros(len(course.design), bool)
    if not codes.any() or np.fmin.reduce(course.values, None) <= 0:
        return found
    live = ~course.gaps.all(axis=0)
    gaps = course.gaps if course.hidden is None else course.gaps & ~course.hidden
    totals = gaps[:, live].sum(axis=1)
    for code in np.unique(codes[live]):
        size = np.count_nonzero(inside := live & (codes == code))
        lost = gaps[:, inside].sum(axis=1)
        lost = lost[(2 * (totals - lost) <= live.sum() - size) & (totals < live.sum())]
        whole, rate = (
            np.count_nonzero(lost == size),
            lost[lost < size].sum() / (size * len(lost) + 1),
        )
        least = max(
            _CLIFF * np.count_nonzero(lost == size - 1), _BEYOND_CHANCE * len(lost) * rate**size
        )
        found[inside] = size > 2 and whole > least
    return found


def lost_whole(gaps: Bools, batches: Ints) -> Bools:
    whole = np.zeros_like(gaps)
    for label in np.unique(batches[batches >= 0]):
        whole[batches == label] = gaps[batches == label].all(axis=0)
    return whole
