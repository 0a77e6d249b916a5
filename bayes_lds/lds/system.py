"""The linear dynamical system that the engine works on, as bare arrays.

For each series (one subject of one gene)::

    y[t] = level + observe . x[t] + N(0, measurement)
    x[t] = transition[t] x[t-1] + N(0, process[t]),      x[0] ~ N(0, initial)

with a flat prior on ``level``. In a *nested* schedule a series is a whole condition, and each
subject adds a level and a path of its own. The last kind of step then holds their sizes, in its
first entries: ``process`` the level's variance, and ``transition`` the path's over the condition's.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, kernel


class Schedule(NamedTuple):
    """The order in which columns are visited: series by series, each in time order."""

    columns: Ints  # (step,) the column visited at each step
    kinds: Ints  # (step,) which of the distinct time steps leads to it
    starts: Ints  # (series + 1,) the first step of each series
    subjects: Ints  # (step,) if nested: a code within the series, or -1 for the profile itself


class System(NamedTuple):
    """Step matrices. The batch axis has length one (shared) or one entry per filtered row."""

    transition: Floats  # (batch, kind, state, state)
    process: Floats  # (batch, kind, state, state)
    initial: Floats  # (batch, state, state)
    measurement: Floats  # (batch,)
    observe: tuple[float, ...]  # (state,) a tuple, so that loops over states unroll

    def matrices(self) -> tuple[Floats, ...]:
        return self.transition, self.process, self.initial, self.measurement


def make_schedule(
    times: Floats, series: Ints, subjects: Ints | None = None
) -> tuple[Schedule, Floats]:
    """The visiting order of the columns, and the distinct time steps that its kinds refer to."""
    columns = np.lexsort((times, series))
    is_first = np.diff(series[columns], prepend=-1) != 0
    gaps = np.where(is_first, 0.0, np.diff(times[columns], prepend=0.0))
    steps, kinds = np.unique(gaps, return_inverse=True)
    starts = np.append(np.flatnonzero(is_first), len(times))
    return Schedule(
        columns, kinds, starts, columns[:0] if subjects is None else subjects[columns]
    ), steps


def simulate(
    schedule: Schedule, system: System, n_rows: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Paths about a level of zero, and their noisy measurements, both (row, column)."""
    shape = (n_rows, len(schedule.columns))
    paths = _propagate(schedule, system, rng.standard_normal((*shape, len(system.observe))))
    if len(schedule.subjects):
        paths += _deviations(schedule, system, n_rows, rng)
    return paths, paths + np.sqrt(system.measurement)[:, None] * rng.standard_normal(shape)


def _deviations(
    schedule: Schedule, system: System, n_rows: int, rng: np.random.Generator
) -> Floats:
    new_time = (schedule.kinds > 0) | np.isin(np.arange(len(schedule.kinds)), schedule.starts)
    points, before = np.cumsum(new_time) - 1, np.append(0, np.cumsum(new_time))
    once = Schedule(
        np.arange(points[-1] + 1), schedule.kinds[new_time], before[schedule.starts], points[:0]
    )
    series = np.searchsorted(schedule.starts, np.arange(len(points)), "right") - 1
    sizes = np.sqrt([system.transition[:, -1, :1, 0], system.process[:, -1, :1, 0]])
    deviations = np.zeros((n_rows, len(points)))
    for subject in range(schedule.subjects.max() + 1):
        own, shape = schedule.subjects == subject, (n_rows, len(once.columns), len(system.observe))
        paths, levels = (
            _propagate(once, system, rng.standard_normal(shape)),
            rng.standard_normal((n_rows, series[-1] + 1)),
        )
        deviations[:, schedule.columns[own]] = (
            sizes[0] * paths[:, points[own]] + sizes[1] * levels[:, series[own]]
        )
    return deviations


@kernel
def _propagate(schedule: Schedule, system: System, shocks: Floats) -> Floats:
    n_rows, n_steps, d = shocks.shape
    paths = np.zeros((n_rows, n_steps))
    state, previous, root = np.zeros(d), np.zeros(d), np.zeros((d, d))
    for row in range(n_rows):
        b = row if len(system.measurement) > 1 else 0
        for series in range(len(schedule.starts) - 1):
            for t in range(schedule.starts[series], schedule.starts[series + 1]):
                first, kind = t == schedule.starts[series], schedule.kinds[t]
                for i in range(d):
                    previous[i] = 0.0 if first else state[i]
                for i in range(d):
                    state[i] = 0.0
                    for j in range(d):
                        state[i] += system.transition[b, kind, i, j] * previous[j]
                    # One row of a Cholesky factor that tolerates a singular covariance.
                    for j in range(i + 1):
                        rest = system.initial[b, i, j] if first else system.process[b, kind, i, j]
                        for k in range(j):
                            rest -= root[i, k] * root[j, k]
                        if i == j:
                            root[i, j] = np.sqrt(max(rest, 0.0))
                        else:
                            root[i, j] = rest / root[j, j] if root[j, j] > 0 else 0.0
                        state[i] += root[i, j] * shocks[row, t, j]
                    paths[row, schedule.columns[t]] += system.observe[i] * state[i]
    return paths
