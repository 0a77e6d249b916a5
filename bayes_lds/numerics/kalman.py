"""Likelihood, gradient, smoothing and joint draws for a batch of rows with gaps (NaN).

Each function works on ``values[rows]``. A row may be listed many times, once per parameter value.
They run on the calling thread; ``parallel.map_chunks`` spreads a genome over the cores.
"""

import numpy as np

from bayes_lds.numerics import kalman_kernels
from bayes_lds.numerics.compiled import Floats, Ints, frozen
from bayes_lds.numerics.kalman_kernels import Outputs, Work
from bayes_lds.numerics.lanes import lane_arrays
from bayes_lds.numerics.statespace import Schedule, System, simulate

_NOTHING = Outputs(
    np.empty(0),
    np.empty((0, 0)),
    np.empty((0, 0)),
    System._make([*(np.empty((0,) * ndim) for ndim in (4, 4, 3, 1)), ()]),
)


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
    mean, variance = np.empty((2, len(rows), values.shape[1])) if out is None else out
    _run(values, rows, schedule, system, _NOTHING._replace(mean=mean, variance=variance))
    return mean, variance


def draw(values: Floats, schedule: Schedule, system: System, rng: np.random.Generator) -> Floats:
    """One joint draw of each row's missing measurements, by Durbin and Koopman's correction."""
    _, measured = simulate(schedule, system, len(values), rng)
    correction, _ = smooth(values - measured, np.arange(len(values)), schedule, system)
    return np.where(np.isnan(values), measured + correction, values)


def _run(values: Floats, rows: Ints, schedule: Schedule, system: System, out: Outputs) -> Outputs:
    work = _workspace(schedule, system, out.adjoint.measurement.size > 0)
    kalman_kernels.run(frozen(values), rows, schedule, system, out, work)
    return out


def _workspace(schedule: Schedule, system: System, differentiate: bool) -> Work:
    steps = int(np.diff(schedule.starts).max())
    _, kinds, d, _ = system.transition.shape
    history = steps if differentiate else 1

    def system_shapes(kinds: int) -> list[tuple[int, ...]]:
        return [(kinds, d, d), (kinds, d, d), (d, d), (1,)]

    shapes = {
        "innovation": (steps, 2),
        "predicted": (steps, 2),
        "cross": (steps, d),
        "state": (history, 2, d),
        "covariance": (history, d, d),
        "score": (1, 2, d),
        "information": (1, d, d),
        "product": (d, d),
        "totals": (7,),
    }
    arrays = lane_arrays(
        *system_shapes(kinds), *system_shapes(kinds * differentiate), *shapes.values()
    )
    for adjoint in arrays[4:8]:
        adjoint.fill(0.0)
    return Work(
        System._make([*arrays[:4], system.observe]),
        System._make([*arrays[4:8], system.observe]),
        **dict(zip(shapes, arrays[8:], strict=True)),
    )
