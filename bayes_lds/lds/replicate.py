"""Predictive replicates of a table."""

import numpy as np

from bayes_lds.numerics.compiled import Bools, Floats
from bayes_lds.numerics.statespace import Schedule, System, simulate


def first_values(values: Floats, schedule: Schedule) -> Bools:
    """The cells that likelihoods are conditioned on: each series' earliest observed value."""
    first = np.zeros(values.shape, bool)
    for columns in np.split(schedule.columns, schedule.starts[1:-1]):
        seen = ~np.isnan(values[:, columns])
        first[:, columns] = seen & (np.cumsum(seen, axis=1) == 1)
    return first


def replicate(
    values: Floats, schedule: Schedule, system: System, rng: np.random.Generator
) -> Floats:
    """New measurements that share only those first values; a series with none has level zero."""
    measured = simulate(schedule, system, len(values), rng)[1]
    shifts = np.where(first_values(values, schedule), values - measured, 0.0)
    for columns in np.split(schedule.columns, schedule.starts[1:-1]):
        measured[:, columns] += shifts[:, columns].sum(axis=1, keepdims=True)
    return measured
