"""Covariances over the arrays, of simple dynamics. The prior is a weighted sum of them.

Having many fixed time scales and periods leaves only weights to learn, and no search over modes.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.design import Design
from bayes_lds.lds.catalogue import Autoregressive, Oscillator

NOISE, LEVEL = 0, 1  # the first two components
LONGEST_PERIOD = 48  # steps in the longest cycle, which bounds the cost on long series
BATCH_REACHES = (1, 3)  # subjects with numbers this near are often handled together


class Basis(NamedTuple):
    matrices: Floats  # (component, array, array) each of variance 1
    usual: Floats  # (component,) weights that share a variance of 1 evenly among the families

    @classmethod
    def of(cls, arrays: Design, experiment: Design) -> Self:
        """The components over ``arrays``, on the clocks of the ``experiment`` that was fitted."""
        families = [*_groupings(arrays, experiment), *_dynamics(arrays, experiment)]
        sizes = np.array([len(family) for family in families])
        return cls(np.concatenate(families, dtype=float), 1 / len(sizes) / sizes.repeat(sizes))


def _groupings(arrays: Design, experiment: Design) -> Iterator[Floats]:
    """Effects that arrays share if they agree in a label."""
    yield np.eye(len(arrays))[None]
    yield np.ones((1, len(arrays), len(arrays)))
    same_time, same_condition = _same(arrays.times), _same(arrays.conditions)
    if len(np.unique(experiment.times)) < len(experiment):
        yield same_time
    if experiment.series.any() and experiment.states.max() + 1 < len(experiment):
        yield _same(arrays.states)
    if experiment.condition_codes.any():
        yield np.concatenate([same_condition, same_condition * same_time])
    if experiment.series.max() > experiment.condition_codes.max():
        yield np.concatenate([_same(arrays.series), _same(arrays.subjects)])
    if len(set(experiment.subjects)) > 3 and BATCH_REACHES:
        names = [re.sub(r"\d+", lambda n: n[0].zfill(20), name) for name in arrays.subjects]
        near = _wandering(np.unique(names, return_inverse=True)[1], np.array(BATCH_REACHES))
        yield np.concatenate([near * same_condition, near * same_condition * same_time])


def _dynamics(arrays: Design, experiment: Design) -> Iterator[Floats]:
    sampled = np.unique(experiment.times)
    n = max(len(sampled), 2)
    for clock in clocks(arrays.times, sampled):
        paths = _wandering(clock, np.geomspace(1, n, max(2, int(np.log2(n)))))
        yield paths
        if experiment.condition_codes.any():
            yield paths * _same(arrays.conditions)
        if experiment.series.max() > experiment.condition_codes.max():
            yield paths * _same(arrays.series)
        if len(periods := cycle_periods(n)):
            memory = 2 * periods.max()  # a phase outlasts the experiment
            yield Oscillator(q=2 / memory, timescale=memory).covariance(
                clock, period=periods[:, None]
            )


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


def _wandering(clock: np.ndarray, timescales: Floats) -> Floats:
    return Autoregressive().covariance(
        clock, q=2 / timescales[:, None], timescale=timescales[:, None]
    )


def _same(labels: np.ndarray) -> Floats:
    return (labels[:, None] == labels)[None] * 1.0
