"""The linear dynamical system that the engine works on, as bare arrays.

For each series (one subject of one gene)::

    y[t] = level + observe . x[t] + N(0, measurement)
    x[t] = transition[t] x[t-1] + N(0, process[t]),      x[0] ~ N(0, initial)

with a flat prior on ``level``.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, kernel


class Schedule(NamedTuple):
    """The order in which columns are visited: series by series, each in time order."""

    columns: Ints  # (step,) the column visited at each step
    kinds: Ints  # (step,) which of the distinct time steps leads to it
    starts: Ints  # (series + 1,) the first step of each series


class System(NamedTuple):
    """Step matrices. The batch axis has length one (shared) or one entry per filtered row."""

    transition: Floats  # (batch, kind, state, state)
    process: Floats  # (batch, kind, state, state)
    initial: Floats  # (batch, state, state)
    measurement: Floats  # (batch,)
    observe: tuple[float, ...]  # (state,) a tuple, so that loops over states unroll

    def matrices(self) -> tuple[Floats, ...]:
        return self.transition, self.process, self.initial, self.measurement


def make_schedule(times: Floats, series: Ints) -> tuple[Schedule, Floats]:
    """The visiting order of the columns, and the distinct time steps that its kinds refer to."""
    columns = np.lexsort((times, series))
    is_first = np.diff(series[columns], prepend=-1) != 0
    gaps = np.where(is_first, 0.0, np.diff(times[columns], prepend=0.0))
    steps, kinds = np.unique(gaps, return_inverse=True)
    starts = np.append(np.flatnonzero(is_first), len(times))
    return Schedule(columns, kinds, starts), steps


def simulate(
    schedule: Schedule, system: System, n_rows: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Paths about a level of zero, and their noisy measurements, both (row, column)."""
    shape = (n_rows, len(schedule.columns))
    paths = _propagate(schedule, system, rng.standard_normal((*shape, len(system.observe))))
    return paths, paths + np.sqrt(system.measurement)[:, None] * rng.standard_normal(shape)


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
