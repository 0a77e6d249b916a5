"""Likelihood, gradient, smoothing and joint draws for a batch of rows with gaps (NaN).

Each function works on ``values[rows]``. A row may be listed many times, once per parameter value.
They run on the calling thread; ``parallel.map_chunks`` spreads a genome over the cores.

A row may be twice as long as the schedule. Its second half is then each value's extra variance.
"""

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints, frozen
from bayes_lds._numerics.parallel import scratch
from bayes_lds.core.course import TimeCourse
from bayes_lds.lds import kernels, nested
from bayes_lds.lds.kernels import Outputs
from bayes_lds.lds.system import Schedule, System, simulate

_NOTHING = Outputs(
    np.empty(0),
    np.empty((0, 0)),
    np.empty((0, 0)),
    System._make([*(np.empty((0,) * ndim) for ndim in (4, 4, 3, 1)), ()]),
    False,
)


def rows_of(course: TimeCourse, schedule: Schedule, offsets: Floats | None = None) -> Floats:
    """A table's rows less the arrays' offsets, with its sites if it has any.

    Sites alone cannot place a flat level, so a series with no values gets none.
    """
    shift = 0 if offsets is None else np.nan_to_num(offsets)
    if course.sites is None:
        return course.values if offsets is None else frozen(course.values - shift)
    rows = np.hstack([course.sites.value - shift, course.sites.variance])
    for columns in series_of(schedule):
        rows[np.flatnonzero(course.gaps[:, columns].all(axis=1))[:, None], columns] = np.nan
    return frozen(rows)


def series_of(schedule: Schedule) -> list[Ints]:
    """The columns that share each flat level, in time order."""
    return np.split(schedule.columns, schedule.starts[1:-1])


def log_likelihood(values: Floats, rows: Ints, schedule: Schedule, system: System) -> Floats:
    """Each row's log density, given the first observed value of each of its series."""
    out = _NOTHING._replace(log_likelihood=np.zeros(len(rows)))
    return _run(values, rows, schedule, system, out).log_likelihood


def gradient(
    values: Floats, rows: Ints, schedule: Schedule, system: System
) -> tuple[Floats, System]:
    """The rows' log-likelihoods, and the derivative of their sum by each step matrix's entries."""
    adjoint = System._make([*map(np.zeros_like, system.matrices()), ()])
    out = _NOTHING._replace(log_likelihood=np.zeros(len(rows)), adjoint=adjoint)
    return _run(values, rows, schedule, system, out).log_likelihood, adjoint


def smooth(
    values: Floats, rows: Ints, schedule: Schedule, system: System, out: Floats | None = None
) -> tuple[Floats, Floats]:
    """Mean and variance of the noise-free profile; NaN where a series has no values at all.

    ``out`` is an optional (2, row, column) array to hold them.
    """
    mean, variance = np.empty((2, len(rows), len(schedule.columns))) if out is None else out
    _run(values, rows, schedule, system, _NOTHING._replace(mean=mean, variance=variance))
    return mean, variance


def draw(values: Floats, schedule: Schedule, system: System, rng: np.random.Generator) -> Floats:
    """One joint draw of each row's missing measurements, by Durbin and Koopman's correction."""
    _, measured = simulate(schedule, system, len(values), rng)
    values, extra = np.hsplit(values, [measured.shape[1]])
    errors = values - measured
    if extra.size:
        errors = np.hstack([errors + np.sqrt(extra) * rng.standard_normal(extra.shape), extra])
    correction, _ = smooth(errors, np.arange(len(values)), schedule, system)
    return np.where(np.isnan(values), measured + correction, values)


def replicate(
    values: Floats, first: Bools, schedule: Schedule, system: System, rng: np.random.Generator
) -> Floats:
    """New measurements that share only each series' ``first``; one with none has level zero."""
    measured = simulate(schedule, system, len(values), rng)[1]
    shifts = np.where(first, values - measured, 0.0)
    for columns in series_of(schedule):
        measured[:, columns] += shifts[:, columns].sum(axis=1, keepdims=True)
    return measured


def leave_one_out(
    values: Floats, rows: Ints, schedule: Schedule, system: System
) -> tuple[Floats, Floats]:
    """Each value less its prediction from its series' other values, and that error's variance.

    Both are NaN at gaps, and for a series' only value.
    """
    error, variance = np.empty((2, len(rows), len(schedule.columns)))
    out = _NOTHING._replace(mean=error, variance=variance, leave_out=True)
    _run(values, rows, schedule, system, out)
    return error, variance


def _run(values: Floats, rows: Ints, schedule: Schedule, system: System, out: Outputs) -> Outputs:
    if len(schedule.subjects):
        nested.run(frozen(values), rows, schedule, system, out)
        return out
    size = kernels.buffer_size(schedule, system, out.adjoint.measurement.size > 0)
    kernels.run(frozen(values), rows, schedule, system, out, scratch("lanes", size))
    return out
