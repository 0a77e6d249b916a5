"""The engine for subjects that share their condition's profile. ``docs/kalman.md`` derives it.

Given the profile, subjects are independent. So each is solved for alone, they are summed into one
measurement of the profile at each time, and the cost is linear in their number. Like the filter, it
takes rows 32 at a time.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds._numerics.lanes import WIDTH, Lanes, as_lanes, fill, if_greater, log
from bayes_lds._numerics.sweep import dot, invert
from bayes_lds.lds.kernels import LOG_2PI, Outputs, load_system, unload_adjoint
from bayes_lds.lds.paths import PathWork, path_adjoint, path_covariance, path_work
from bayes_lds.lds.system import Schedule, System

_UNSEEN = 1e-14  # the precision at a time with no values, beside a measurement's
VALUE, SEEN, EXTRA, PULL, ANSWER, VARIANCE = range(6)  # Block.arrays
MEAN, ONES, SCORE, FITTED, LEANING, CROSS, SPARE = range(7)  # Block.vectors
SPREAD, PRECISION, DOUBT = range(3)  # Block.matrices
OFFSET, COUNT, LEVEL, LEVEL_VARIANCE, LOG_LIKELIHOOD = range(5)  # Block.totals


class Block(NamedTuple):
    """Some rows under one condition. An array or a time is *live* if any row has a value there."""

    kinds: Ints  # (time,) of the step that leads to it
    times: Ints  # (array,)
    places: Ints  # (array,) among the live times, or -1
    live: Ints  # (live time,)
    members: Ints  # (live array,) subject by subject
    starts: Ints  # (subject + 1,) among those
    # These have a last axis of lanes.
    arrays: Floats  # (6, array)
    inverses: Floats  # (live array, array of its subject) each subject's precision
    vectors: Floats  # (7, live time)
    matrices: Floats  # (3, live time, live time)
    totals: Floats  # (5,)


@kernel
def run(values: Floats, rows: Ints, schedule: Schedule, system: System, out: Outputs) -> None:
    """As ``kernels.run``, for a nested schedule."""
    lanes, adjoint = _in_lanes(system), _in_lanes(system)
    for first in range(0, len(rows), WIDTH):
        load_system(system, lanes, first)
        n = min(WIDTH, len(rows) - first)
        for at in range(len(schedule.starts) - 1):
            span = slice(schedule.starts[at], schedule.starts[at + 1])
            columns, subjects = schedule.columns[span], schedule.subjects[span]
            extra = values.shape[1] - len(schedule.columns)
            block = _load(
                values, rows[first : first + n], columns, extra, schedule.kinds[span], subjects
            )
            _solve(
                block,
                subjects,
                lanes,
                path_work(len(block.kinds), len(system.observe)),
                adjoint,
                out,
            )
            for lane in range(n):
                if len(out.log_likelihood):
                    out.log_likelihood[first + lane] += block.totals[LOG_LIKELIHOOD, lane]
                for a in range(len(columns) if out.mean.size else 0):
                    out.mean[first + lane, columns[a]] = block.arrays[ANSWER, a, lane]
                    out.variance[first + lane, columns[a]] = block.arrays[VARIANCE, a, lane]
        if out.adjoint.measurement.size:
            unload_adjoint(adjoint, out.adjoint, first, n)


@kernel
def _in_lanes(system: System) -> System:
    _, kinds, d, _ = system.transition.shape
    steps = np.zeros((2, kinds, d, d, WIDTH))
    return System(steps[0], steps[1], np.zeros((d, d, WIDTH)), np.zeros((1, WIDTH)), system.observe)


@kernel
def _load(
    values: Floats, rows: Ints, columns: Ints, extra: int, kinds: Ints, subjects: Ints
) -> Block:
    n, n_times, n_live, n_subjects, size = len(columns), 0, 0, 0, 1
    arrays, totals = np.zeros((6, n, WIDTH)), np.zeros((5, WIDTH))
    numbers = np.zeros((6, n + 2), np.intp)
    steps, times, places, live, members, starts = (
        numbers[0],
        numbers[1],
        numbers[2],
        numbers[3],
        numbers[4],
        numbers[5],
    )
    for lane in range(WIDTH):
        row, offset = values[rows[min(lane, len(rows) - 1)]], np.nan
        for a in range(n):  # relative to the first value, so that a large level costs no digits
            value = row[columns[a]]
            if not np.isnan(value):
                offset = value if np.isnan(offset) else offset
                arrays[VALUE, a, lane], arrays[SEEN, a, lane], places[a] = value - offset, 1.0, 1
                arrays[EXTRA, a, lane] = row[columns[a] + extra] if extra else 0.0
        totals[OFFSET, lane] = offset
    for a in range(n):
        if a == 0 or kinds[a] > 0:
            steps[n_times], n_times = kinds[a], n_times + 1
        if places[a] and (n_live == 0 or live[n_live - 1] < n_times - 1):
            live[n_live], n_live = n_times - 1, n_live + 1
        starts[subjects[a] + 2] += places[a]
        size, n_subjects = (
            max(size, n_live, starts[subjects[a] + 2]),
            max(n_subjects, subjects[a] + 1),
        )
        times[a], places[a] = n_times - 1, n_live - 1 if places[a] else -1
    for s in range(n_subjects):
        starts[s + 2] += starts[s + 1]
    for a in range(n):
        if places[a] >= 0:
            members[starts[subjects[a] + 1]] = a
            starts[subjects[a] + 1] += 1
    return Block(
        steps[:n_times], times, places, live[:n_live], members, starts[: n_subjects + 1],
        arrays, np.empty((n, size, WIDTH)), np.zeros((7, size, WIDTH)),
        np.zeros((3, size, size, WIDTH)), totals,
    )  # fmt: skip


@kernel
def _solve(
    block: Block, subjects: Ints, system: System, work: PathWork, adjoint: System, out: Outputs
) -> None:
    path_covariance(block.kinds, system, work)
    _fit_profile(block, work, _sum_subjects(block, system, work))
    differentiate = out.adjoint.measurement.size > 0
    if out.mean.size and not out.leave_out:
        for a in range(len(subjects)):
            _smooth(block, a, subjects[a], system, work)
    elif out.mean.size or differentiate:
        _look_back(block, system, work, adjoint, differentiate)
    if differentiate:
        path_adjoint(block.kinds, system, work, adjoint)


@inlined
def _subject(block: Block, s: int) -> tuple[Ints, Lanes]:
    """Its live arrays, and their precision given the profile. The profile itself, -1, has none."""
    start = block.starts[max(s, 0)]
    return block.members[start : block.starts[s + 1]], as_lanes(block.inverses)[start:]


@inlined
def _own(system: System, of_path: Lanes) -> Lanes:
    """The covariance of a subject's deviations, from that of the profile's path."""
    return as_lanes(system.transition)[-1, 0, 0] * of_path + as_lanes(system.process)[-1, 0, 0]


@inlined
def _sum_subjects(block: Block, system: System, work: PathWork) -> Lanes:
    """Make one measurement of the profile at each live time. Returns a log determinant."""
    k, cells, v = as_lanes(work.path), as_lanes(block.arrays), as_lanes(block.vectors)
    spread, noise = as_lanes(block.matrices)[SPREAD], as_lanes(system.measurement)[0]
    times, places, live, log_determinant = block.times, block.places, block.live, fill(0.0)
    for s in range(len(block.starts) - 1):
        own, q = _subject(block, s)
        for i, a in enumerate(own):
            for j in range(i + 1):
                both = cells[SEEN, a] * cells[SEEN, own[j]]
                q[i, j] = both * _own(system, k[times[a], times[own[j]]])
            q[i, i] += cells[SEEN, a] * (noise + cells[EXTRA, a]) + (1.0 - cells[SEEN, a])
        log_determinant += invert(q, len(own), v[SPARE])
        for i, a in enumerate(own):
            q[i, i] *= cells[SEEN, a]
            as_lanes(block.totals)[COUNT] += cells[SEEN, a]
            for j, b in enumerate(own):
                spread[places[a], places[b]] += q[i, j]
                v[SCORE, places[a]] += q[i, j] * cells[VALUE, b]
    for i, t in enumerate(live):
        spread[i, i] += _UNSEEN / (noise + _own(system, k[t, t]))
    log_determinant += invert(spread, len(live), v[SPARE])
    for i in range(len(live)):
        v[MEAN, i] = dot(spread[i], v[SCORE], len(live))
    return log_determinant


@inlined
def _fit_profile(block: Block, work: PathWork, deviance: Lanes) -> None:
    """A path about a flat level, seen through those measurements."""
    k, cells, v = as_lanes(work.path), as_lanes(block.arrays), as_lanes(block.vectors)
    m, totals, n = as_lanes(block.matrices), as_lanes(block.totals), len(block.live)
    for i in range(n):
        for j in range(i + 1):
            m[PRECISION, i, j] = m[SPREAD, i, j] + k[block.live[i], block.live[j]]
    deviance += invert(m[PRECISION], n, v[SPARE])
    sure = fill(0.0)
    for i in range(n):
        for j in range(n):
            v[ONES, i] += m[PRECISION, i, j]
        sure += v[ONES, i]
    totals[LEVEL_VARIANCE] = if_greater(totals[COUNT], 0.0, 1.0 / sure, 0.0)
    totals[LEVEL] = dot(v[ONES], v[MEAN], n) * totals[LEVEL_VARIANCE]
    for i in range(n):
        v[SCORE, i] = dot(m[PRECISION, i], v[MEAN], n) - totals[LEVEL] * v[ONES, i]
    for i in range(n):
        v[FITTED, i] = v[MEAN, i] - dot(m[SPREAD, i], v[SCORE], n)
    for s in range(len(block.starts) - 1):
        own, q = _subject(block, s)
        for i, a in enumerate(own):
            for j, b in enumerate(own):
                cells[PULL, a] += q[i, j] * (cells[VALUE, b] - v[FITTED, block.places[b]])
            deviance += cells[PULL, a] * (cells[VALUE, a] - totals[LEVEL])
    deviance += log(if_greater(totals[COUNT], 0.0, sure, 1.0)) + (totals[COUNT] - 1.0) * LOG_2PI
    totals[LOG_LIKELIHOOD] = if_greater(totals[COUNT], 1.0, -0.5 * deviance, 0.0)


@inlined
def _smooth(block: Block, a: int, s: int, system: System, work: PathWork) -> None:
    """The mean and variance of a subject's curve at one array."""
    k, cells, v = as_lanes(work.path), as_lanes(block.arrays), as_lanes(block.vectors)
    totals, live, t, n = as_lanes(block.totals), block.live, block.times[a], len(block.live)
    own, q = _subject(block, s)
    mean, variance, left = (
        totals[OFFSET],
        k[t, t] + _own(system, k[t, t]) * (1.0 * (s >= 0)),
        fill(1.0),
    )
    for i in range(n):
        v[LEANING, i] = fill(0.0)
    for j, b in enumerate(own):
        v[SPARE, j] = _own(system, k[t, block.times[b]])
    for i, b in enumerate(own):
        gain = dot(q[i], v[SPARE], len(own))
        mean, variance = mean + gain * cells[VALUE, b], variance - gain * v[SPARE, i]
        v[LEANING, block.places[b]] += gain
    for i in range(n):
        cross = k[t, live[i]]
        for j in range(n):
            cross -= k[live[i], live[j]] * v[LEANING, j]
        v[CROSS, i], left = cross, left - v[LEANING, i]
        variance -= v[LEANING, i] * (k[t, live[i]] + cross)
    for i in range(n):
        variance -= v[CROSS, i] * dot(as_lanes(block.matrices)[PRECISION, i], v[CROSS], n)
    cells[ANSWER, a] = mean + left * totals[LEVEL] + dot(v[CROSS], v[SCORE], n)
    left -= dot(v[CROSS], v[ONES], n)
    variance += left * left * totals[LEVEL_VARIANCE]
    cells[VARIANCE, a] = if_greater(variance, 0.0, variance, 0.0) + 0.0 * mean


@inlined
def _look_back(
    block: Block, system: System, work: PathWork, adjoint: System, differentiate: bool
) -> None:
    """Each subject's block of the inverse covariance gives the left-out errors and the gradient."""
    k, cells, v = as_lanes(work.path), as_lanes(block.arrays), as_lanes(block.vectors)
    m, totals, slope = as_lanes(block.matrices), as_lanes(block.totals), as_lanes(work.by_path)
    times, places, live, n = block.times, block.places, block.live, len(block.live)
    half = if_greater(totals[COUNT], 1.0, 0.5, 0.0)  # a lone value says nothing
    for i in range(n):
        for j in range(n):
            m[PRECISION, i, j] -= v[ONES, i] * v[ONES, j] * totals[LEVEL_VARIANCE]
            slope[live[i], live[j]] = half * (v[SCORE, i] * v[SCORE, j] - m[PRECISION, i, j])
    for i in range(n):
        for j in range(n):
            v[SPARE, j] = dot(m[SPREAD, i], m[PRECISION, j], n)
        for j in range(n):
            m[DOUBT, i, j] = m[SPREAD, i, j] - dot(v[SPARE], m[SPREAD, j], n)
    for a in range(cells.shape[1]):
        cells[ANSWER, a] = cells[VARIANCE, a] = fill(np.nan)
    for s in range(len(block.starts) - 1):
        own, q = _subject(block, s)
        for i, a in enumerate(own):
            for j, b in enumerate(own):
                v[SPARE, j] = fill(0.0)
                for h, c in enumerate(own):
                    v[SPARE, j] += q[i, h] * m[DOUBT, places[c], places[b]]
            precision = q[i, i] - dot(v[SPARE], q[i], len(own))
            cells[VARIANCE, a] = if_greater(
                half * precision, 1e-9 * q[i, i], 1.0 / precision, np.nan
            )
            cells[ANSWER, a] = cells[PULL, a] * cells[VARIANCE, a]
            as_lanes(adjoint.measurement)[0] += half * (cells[PULL, a] * cells[PULL, a] - precision)
            for j in range(len(own) if differentiate else 0):
                b, precision = own[j], q[i, j] - dot(v[SPARE], q[j], len(own))
                entry = half * (cells[PULL, a] * cells[PULL, b] - precision)
                slope[times[a], times[b]] += as_lanes(system.transition)[-1, 0, 0] * entry
                as_lanes(adjoint.transition)[-1, 0, 0] += entry * k[times[a], times[b]]
                as_lanes(adjoint.process)[-1, 0, 0] += entry
