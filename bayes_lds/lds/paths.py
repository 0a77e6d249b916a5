"""A path's covariance over its times from the step matrices, and its derivatives back to them."""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds._numerics.lanes import WIDTH, as_lanes, fill
from bayes_lds._numerics.sweep import dot
from bayes_lds.lds.system import System


class PathWork(NamedTuple):
    """Every array has a last axis of lanes."""

    path: Floats  # (time, time)
    states: Floats  # (time, state, state)
    crosses: Floats  # (time, earlier time, state) of the state with the earlier path
    column: Floats  # (state,)
    by_path: Floats  # the derivatives by each of those, from zero
    by_cross: Floats
    by_state: Floats


@kernel
def path_work(n: int, d: int) -> PathWork:
    return PathWork(
        np.empty((n, n, WIDTH)),
        np.empty((n, d, d, WIDTH)),
        np.empty((n, n, d, WIDTH)),
        np.empty((d, WIDTH)),
        np.zeros((n, n, WIDTH)),
        np.zeros((n + 1, d, WIDTH)),
        np.zeros((2, d, d, WIDTH)),
    )


@inlined
def path_covariance(kinds: Ints, system: System, work: PathWork) -> None:
    """Fill in ``work.path``, at the times that these kinds of step lead to."""
    transition, process, h = as_lanes(system.transition), as_lanes(system.process), system.observe
    state, cross, k, spare = (
        as_lanes(work.states),
        as_lanes(work.crosses),
        as_lanes(work.path),
        as_lanes(work.column),
    )
    d = len(h)
    for t in range(len(kinds)):
        a = transition[kinds[t]]
        for i in range(d):
            for j in range(d if t else 0):
                spare[j] = dot(a[i], state[t - 1, j], d)
            cross[t, t, i] = fill(0.0)
            for j in range(d):
                state[t, i, j] = (
                    dot(spare, a[j], d) + process[kinds[t], i, j]
                    if t
                    else as_lanes(system.initial)[i, j]
                )
                cross[t, t, i] += state[t, i, j] * h[j]
        for u in range(t + 1):
            entry = fill(0.0)
            for i in range(d):
                if u < t:
                    cross[t, u, i] = dot(a[i], cross[t - 1, u], d)
                entry += cross[t, u, i] * h[i]
            k[t, u] = k[u, t] = entry


@inlined
def path_adjoint(kinds: Ints, system: System, work: PathWork, adjoint: System) -> None:
    """Run ``path_covariance`` backwards, from the derivatives by its result."""
    transition, h, d = as_lanes(system.transition), system.observe, len(system.observe)
    state, cross, slope = as_lanes(work.states), as_lanes(work.crosses), as_lanes(work.by_path)
    by_cross, by_state = as_lanes(work.by_cross), as_lanes(work.by_state)
    for t in range(len(kinds) - 1, -1, -1):
        a, by_a = transition[kinds[t]], as_lanes(adjoint.transition)[kinds[t]]
        for u in range(t + 1):
            for i in range(d):
                by_cross[-1, i] = by_cross[u, i] + slope[t, u] * (h[i] * (1 + (u < t)))
            for j in range(d):
                by_cross[u, j] = fill(0.0)
                for i in range(d):
                    if u < t:
                        by_a[i, j] += by_cross[-1, i] * cross[t - 1, u, j]
                        by_cross[u, j] += a[i, j] * by_cross[-1, i]
                    else:
                        by_state[0, i, j] += 0.5 * (by_cross[-1, i] * h[j] + by_cross[-1, j] * h[i])
        for i in range(d):
            for j in range(d):
                (as_lanes(adjoint.process)[kinds[t]] if t else as_lanes(adjoint.initial))[i, j] += (
                    by_state[0, i, j]
                )
                by_state[1, i, j] = fill(0.0)
                for e in range(d):
                    by_state[1, i, j] += by_state[0, i, e] * a[e, j]
        for i in range(d if t else 0):
            for j in range(d):
                by_a[i, j] += 2.0 * dot(by_state[1, i], state[t - 1, j], d)
                by_state[0, i, j] = fill(0.0)
                for e in range(d):
                    by_state[0, i, j] += a[e, i] * by_state[1, e, j]
