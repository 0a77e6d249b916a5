"""Covariances over arrays of simple linear dynamical systems; the prior is a weighted sum of them.

Having many fixed time scales and periods leaves only weights to learn, and no search over modes.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats, Ints

_MOST_PERIODS = 48


class Kind(IntEnum):
    """Families of components, which a class may weigh differently from the pooled prior."""

    NOISE = 0
    LEVEL = 1
    FAST = 2
    SLOW = 3
    TRANSIENT = 4
    CYCLE = 5
    ALTERNATION = 6
    SUBJECT_LEVEL = 7
    SUBJECT_PATH = 8
    CONDITION_LEVEL = 9
    CONDITION_PATH = 10


class Basis(NamedTuple):
    matrices: Floats  # (component, array, array)
    kinds: Ints

    def default_weights(self) -> Floats:
        """A profile of variance about one: part noise, the rest spread over the families."""
        share = np.select(
            [self.kinds == Kind.NOISE, self.kinds == Kind.ALTERNATION, self.kinds == Kind.SLOW],
            [0.3, 0.02, 0.4],
            0.15,
        )
        return share / np.bincount(self.kinds)[self.kinds]


def make_basis(arrays: Design, experiment: Design) -> Basis:
    """The components over ``arrays``, on the clocks of the ``experiment`` that was fitted."""
    kinds, matrices = zip(*_components(arrays, experiment), strict=True)
    return Basis(np.array(matrices, dtype=np.float64), np.array(kinds))


def _clocks(times: Floats, sampled: Floats) -> list[Floats]:
    """Time in mean steps and, if sampling is uneven, in samples taken.

    People sample densely where they expect change, so the second is often the better clock.
    """
    if len(sampled) < 2:
        return [np.sign(times - sampled[0])]
    ranks, gaps = np.arange(len(sampled), dtype=float), np.diff(sampled)
    elapsed = (times - sampled[0]) / gaps.mean()
    if np.abs(np.cumsum(gaps) / gaps.mean() - ranks[1:]).max() < 0.1:
        return [elapsed]
    before, after = np.minimum(times - sampled[0], 0), np.maximum(times - sampled[-1], 0)
    return [elapsed, np.interp(times, sampled, ranks) + before / gaps[0] + after / gaps[-1]]


def _components(arrays: Design, experiment: Design) -> Iterator[tuple[Kind, Floats]]:
    def same(labels: np.ndarray) -> Floats:
        return (labels[:, None] == labels).astype(float)

    sampled, times = np.unique(experiment.times), arrays.times
    n, n_conditions = max(len(sampled), 2), experiment.condition_codes.max() + 1
    has_subjects = experiment.series.max() + 1 > n_conditions
    groupings = [(Kind.SUBJECT_PATH, same(arrays.series))] * bool(has_subjects)
    groupings += [(Kind.CONDITION_PATH, same(arrays.conditions))] * bool(n_conditions > 1)

    yield Kind.NOISE, np.eye(len(arrays))
    yield Kind.LEVEL, np.ones((len(arrays), len(arrays)))
    if len(sampled) < len(experiment):
        yield Kind.FAST, same(times)
    if experiment.series.any() and experiment.states.max() + 1 < len(experiment):
        yield Kind.SUBJECT_PATH, same(arrays.states)
    if n_conditions > 1:
        yield Kind.CONDITION_LEVEL, same(arrays.conditions)
        yield Kind.CONDITION_PATH, same(arrays.conditions) * same(times)
    if has_subjects:
        yield Kind.SUBJECT_LEVEL, same(arrays.series)
    if has_subjects and n_conditions > 1:
        yield Kind.SUBJECT_LEVEL, same(arrays.subjects)
    if len(set(experiment.subjects)) > 3:
        # Subjects with neighbouring numbers are often handled in one batch.
        order = _subject_order(arrays.subjects)
        for reach in (1, 3):
            near = np.exp(-np.abs(order[:, None] - order) / reach) * same(arrays.conditions)
            yield Kind.SUBJECT_LEVEL, near
            yield Kind.SUBJECT_PATH, near * same(times)

    for clock in _clocks(times, sampled):
        ticks, at = np.unique(clock, return_inverse=True)
        lag, pairs = np.abs(ticks[:, None] - ticks), np.ix_(at, at)
        inside = np.clip(clock, 0, n - 1)
        early, late = np.exp(-2 * inside / n), np.exp(2 * (inside - n + 1) / n)
        for memory in np.geomspace(1, n, max(2, int(np.log2(n)))):
            decay = np.exp(-lag / memory)[pairs]
            smooth = ((1 + np.sqrt(3) * lag / memory) * np.exp(-np.sqrt(3) * lag / memory))[pairs]
            kind = Kind.FAST if memory < 2.5 else Kind.SLOW
            yield from [(kind, decay), (kind, smooth)]
            yield from [(Kind.TRANSIENT, smooth * np.outer(each, each)) for each in (early, late)]
            yield from [(own_kind, decay * within) for own_kind, within in groupings]
        periods = min(n, _MOST_PERIODS)
        for frequency in np.arange(2, periods + 1) / (2 * periods):
            wave = (np.exp(-lag / periods) * np.cos(2 * np.pi * frequency * lag))[pairs]
            yield Kind.CYCLE if frequency < 0.25 else Kind.ALTERNATION, wave


def _subject_order(subjects: np.ndarray) -> Floats:
    def natural(label: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label)

    return np.unique([natural(label) for label in subjects], return_inverse=True)[1].astype(float)
