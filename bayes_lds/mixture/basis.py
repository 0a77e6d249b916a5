"""Covariances over the arrays, of simple dynamics. The prior is a weighted sum of them.

Having many fixed time scales and periods leaves only weights to learn, and no search over modes.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds.core.design import Design
from bayes_lds.lds.catalogue import Autoregressive, Oscillator

NOISE, LEVEL = 0, 1  # the first two components
LONGEST_PERIOD = 48  # steps in the longest cycle, which bounds the cost on long series
BATCH_REACHES = (1, 3)  # subjects with numbers this near are often handled together


class Part(IntEnum):
    """Of a measurement. Each adds to those before it."""

    PROFILE = 0
    SUBJECT = 1
    ARRAY = 2
    NOISE = 3


class Family(NamedTuple):
    matrices: Floats
    part: Part | list[Part]  # one for all, or one for each
    any_shape: bool | Bools = False


class Basis(NamedTuple):
    matrices: Floats  # (component, array, array) each of variance 1
    usual: Floats  # (component,) weights that share a variance of 1 evenly among the families
    families: Ints
    parts: Ints
    any_shape: Bools  # the components that let a profile take any shape

    @classmethod
    def of(cls, arrays: Design, experiment: Design) -> Self:
        """The components over ``arrays``, on the clocks of the ``experiment`` that was fitted."""
        families = [*_groupings(arrays, experiment), *_dynamics(arrays, experiment)]
        sizes = np.array([len(family.matrices) for family in families])
        matrices = np.concatenate([family.matrices for family in families], dtype=float)
        labels = np.arange(len(sizes)).repeat(sizes)
        parts, any_shape = (
            np.concatenate([np.resize(family[k], len(family.matrices)) for family in families])
            for k in (1, 2)
        )
        if (sds := own_sds(arrays)).min() < 1:
            matrices[parts != Part.PROFILE] *= np.outer(sds, sds)
        return cls(matrices, 1 / len(sizes) / sizes[labels], labels, parts, any_shape)

    def with_levels(self, levels: Floats) -> Self:
        """And a last component for these (level, array) unknown levels, if there are any."""
        more = [levels.T @ levels], [1], [self.families.max() + 1], [Part.PROFILE], [False]
        pairs: Any = zip(self, more, strict=True)
        return type(self)(*(np.concatenate(pair) for pair in pairs))


def mean_of(n_subjects: float) -> str:
    """The subject of an array that stands for so many."""
    return f"(mean of {n_subjects:.0f})"


def own_sds(arrays: Design) -> Floats:
    """How much each array has of what is not the profile. A mean of many has less."""
    found = (re.fullmatch(r"\(mean of (\d+)\)", each) for each in arrays.subjects)
    return np.array([int(each[1]) if each else 1 for each in found]) ** -0.5


def _groupings(arrays: Design, experiment: Design) -> Iterator[Family]:
    """Effects that arrays share if they agree in a label."""
    yield Family(np.eye(len(arrays))[None], Part.NOISE)
    yield Family(np.ones((1, len(arrays), len(arrays))), Part.PROFILE)
    clock = clocks(arrays.times, np.unique(experiment.times))[-1]
    same_time, same_condition = any_path(clock)[None], _same(arrays.conditions)
    if len(np.unique(experiment.times)) < len(experiment):
        yield Family(same_time, Part.PROFILE, True)
    if experiment.series.any() and experiment.states.max() + 1 < len(experiment):
        yield Family(_same(arrays.states), Part.SUBJECT)
    if experiment.condition_codes.any():
        # Without replicates, what belongs to one point alone is as good as noise.
        alone = Part.PROFILE if experiment.points.max() + 1 < len(experiment) else Part.ARRAY
        both = np.concatenate([same_condition, same_condition * same_time])
        yield Family(both, [Part.PROFILE, alone], np.array([True, alone == Part.PROFILE]))
    if experiment.has_subjects:
        # Animals that were sampled once have no curve of their own.
        part = Part.SUBJECT if experiment.series.max() + 1 < len(experiment) else Part.ARRAY
        yield Family(np.concatenate([_same(arrays.series), _same(arrays.subjects)]), part)
    if len(set(experiment.subjects)) > 3 and BATCH_REACHES:
        names = [re.sub(r"\d+", lambda n: n[0].zfill(20), name) for name in arrays.subjects]
        near = _wandering(np.unique(names, return_inverse=True)[1], np.array(BATCH_REACHES))
        parts = [Part.SUBJECT] * len(near) + [Part.ARRAY] * len(near)
        yield Family(
            np.concatenate([near * same_condition, near * same_condition * same_time]), parts
        )


def _dynamics(arrays: Design, experiment: Design) -> Iterator[Family]:
    sampled = np.unique(experiment.times)
    n = max(len(sampled), 2)
    own = Part.SUBJECT if experiment.series.max() + 1 < len(experiment) else Part.ARRAY
    for clock in clocks(arrays.times, sampled):
        paths = _wandering(clock, np.geomspace(1, n, max(2, int(np.log2(n)))))
        yield Family(paths, Part.PROFILE, np.arange(len(paths)) == 0)
        if experiment.condition_codes.any():
            yield Family(paths * _same(arrays.conditions), Part.PROFILE)
        if experiment.has_subjects:
            yield Family(paths * _same(arrays.series), own)
        if len(periods := cycle_periods(n)):
            memory = 2 * periods.max()  # a phase outlasts the experiment
            cycle = Oscillator(q=2 / memory, timescale=memory)
            yield Family(cycle.covariance(clock, period=periods[:, None]), Part.PROFILE)


def cycle_periods(n_times: int) -> Floats:
    """In steps, half a cycle per span apart. Shorter ones than four would mostly fit the noise."""
    span = min(n_times, LONGEST_PERIOD)
    return 2 * span / np.arange(2, span // 2 + 1)


def clocks(times: Floats, sampled: Floats) -> list[Floats]:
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


def any_path(clock: Floats) -> Floats:
    """Values a step apart are independent, and yet the path has no jump at a sampled time."""
    return np.exp(-(((clock[:, None] - clock) / 0.3) ** 2))


def _wandering(clock: np.ndarray, timescales: Floats) -> Floats:
    return Autoregressive().covariance(
        clock, q=2 / timescales[:, None], timescale=timescales[:, None]
    )


def _same(labels: np.ndarray) -> Floats:
    return (labels[:, None] == labels)[None] * 1.0
