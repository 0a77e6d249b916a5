"""The one Kalman filter and smoother. ``docs/kalman.md`` derives the recursions.

The diffuse level is exact: a column of ones is filtered beside the data, and the level is then
integrated out in closed form (de Jong's augmented filter). The backward pass is the RTS smoother
in its inverse-free (Bryson-Frazier) form, whose running sums are also the likelihood's gradient.

Rows are handled a block at a time: each number in the recursions is a ``Lanes`` of 32 rows.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds._numerics.lanes import WIDTH, Lanes, as_lanes, fill, if_greater
from bayes_lds.lds.system import Schedule, System

LOG_2PI = float(np.log(2 * np.pi))
# With no measurement noise, a replicate has zero variance up to rounding, and says nothing new.
REDUNDANT = 1e-14
HUGE, LOG_HUGE = 2.0**400, 400 * float(np.log(2))
DATA, ONES = 0, 1  # the two filtered sources
OFFSET, DETERMINANT, UNIT, COUNT, PRECISION, SQUARES, LOG_DETERMINANT = range(7)  # Work.totals


class Outputs(NamedTuple):
    """What to compute. An empty array is not asked for."""

    log_likelihood: Floats  # (row,) added to what is there
    mean: Floats  # (row, column) smoothed mean of level + path
    variance: Floats  # (row, column)
    adjoint: System  # derivatives by each entry of the system, added to what is there
    leave_out: bool  # mean and variance are instead each value's leave-one-out error's


class Work(NamedTuple):
    """Scratch space for one block. Every array has a last axis of lanes."""

    system: System  # without its batch axis
    adjoint: System
    innovation: Floats  # (step, source); first the data, last the smoothed mean and variance
    predicted: (
        Floats  # (step, 2) any extra variance; then mean, and innovation precision (0 at a gap)
    )
    cross: Floats  # (step, state) covariance of the state with the measurement
    state: Floats  # (step or 1, source, state) filtered
    covariance: Floats  # (step or 1, state, state) filtered
    score: Floats  # (1, source, state) backward sums, r in Durbin and Koopman
    information: Floats  # (1, state, state) their N
    product: Floats  # (state, state)
    totals: Floats  # (7,)


@inlined
def _layout(schedule: Schedule, system: System, differentiate: bool) -> tuple[int, ...]:
    """How many lanes each of Work's arrays holds, in order."""
    steps, kinds, d = 0, system.transition.shape[1], len(system.observe)
    for series in range(len(schedule.starts) - 1):
        steps = max(steps, schedule.starts[series + 1] - schedule.starts[series])
    history, matrices = steps if differentiate else 1, kinds * d * d
    adjoints = matrices * differentiate
    systems = (matrices, matrices, d * d, 1, adjoints, adjoints, d * d, 1)
    by_step = (steps * 2, steps * 2, steps * d, history * 2 * d, history * d * d)
    return (*systems, *by_step, 2 * d, d * d, d * d, 7)


@kernel
def buffer_size(schedule: Schedule, system: System, differentiate: bool) -> int:
    return sum(_layout(schedule, system, differentiate)) * WIDTH + 8


@kernel
def _carve(buffer: Floats, schedule: Schedule, system: System, differentiate: bool) -> Work:
    start, parts, d = (8 - int(buffer.ctypes.data % 64) // 8) % 8, [], len(system.observe)
    for size in _layout(schedule, system, differentiate):
        parts.append(buffer[start : start + size * WIDTH])
        start += size * WIDTH
    for part in parts[4:8]:
        part.fill(0.0)
    square, pairs, stack = (d, d, WIDTH), (-1, 2, WIDTH), (-1, d, d, WIDTH)
    vectors = (-1, 2, d, WIDTH)

    def system_from(at: int) -> System:
        transition, process = parts[at].reshape(stack), parts[at + 1].reshape(stack)
        initial, noise = parts[at + 2].reshape(square), parts[at + 3].reshape((1, WIDTH))
        return System(transition, process, initial, noise, system.observe)

    return Work(
        system_from(0),
        system_from(4),
        parts[8].reshape(pairs),
        parts[9].reshape(pairs),
        parts[10].reshape((-1, d, WIDTH)),
        parts[11].reshape(vectors),
        parts[12].reshape(stack),
        parts[13].reshape(vectors),
        parts[14].reshape(stack),
        parts[15].reshape(square),
        parts[16].reshape((7, WIDTH)),
    )


@kernel
def run(
    values: Floats, rows: Ints, schedule: Schedule, system: System, out: Outputs, buffer: Floats
) -> None:
    """Filter ``values[rows]``, and smooth or differentiate them if ``out`` asks."""
    shared, extra = len(system.measurement) == 1, values.shape[1] - len(schedule.columns)
    smooth, differentiate = out.mean.size > 0, out.adjoint.measurement.size > 0
    work = _carve(buffer, schedule, system, differentiate)
    for first in range(0, len(rows), WIDTH):
        n = min(WIDTH, len(rows) - first)
        if first == 0 or not shared:
            load_system(system, work.system, first)
        for series in range(len(schedule.starts) - 1):
            span = slice(schedule.starts[series], schedule.starts[series + 1])
            columns, kinds = schedule.columns[span], schedule.kinds[span]
            _load_values(values, rows[first : first + n], columns, 0, work.innovation)
            if extra:
                _load_values(values, rows[first : first + n], columns, extra, work.predicted)
            level, level_variance = _filter(kinds, work, extra > 0)
            _add_log_likelihood(work.totals, out.log_likelihood[first : first + n])
            if smooth or differentiate:
                _smooth(kinds, work, level, level_variance, differentiate, out.leave_out)
            if smooth:
                _unload_values(work.innovation, columns, out.mean[first:], out.variance[first:], n)
        if differentiate:
            unload_adjoint(work.adjoint, out.adjoint, first, n)


@inlined
def _flat(system: System, shape: tuple[int, int]) -> tuple[Floats, Floats, Floats, Floats]:
    return (
        system.transition.reshape(shape),
        system.process.reshape(shape),
        system.initial.reshape(shape),
        system.measurement.reshape(shape),
    )


@inlined
def load_system(system: System, block: System, first: int) -> None:
    batch = len(system.measurement)
    sources, targets = _flat(system, (batch, -1)), _flat(block, (-1, WIDTH))
    for part in range(4):
        source, target = sources[part], targets[part]
        for entry in range(len(target)):
            for lane in range(WIDTH):
                target[entry, lane] = source[np.uintp(min(first + lane, batch - 1)), entry]


@inlined
def unload_adjoint(block: System, system: System, first: int, n: int) -> None:
    batch = len(system.measurement)
    sources, targets = _flat(block, (-1, WIDTH)), _flat(system, (batch, -1))
    for part in range(4):
        source, target = sources[part], targets[part]
        for entry in range(len(source)):
            for lane in range(n):
                target[np.uintp(min(first + lane, batch - 1)), entry] += source[entry, lane]
        source.fill(0.0)


@inlined
def _load_values(values: Floats, rows: Ints, columns: Ints, skip: int, block: Floats) -> None:
    for start in range(0, len(columns), 16):  # in tiles that stay in the cache
        for lane in range(WIDTH):
            row = np.uintp(rows[min(lane, len(rows) - 1)])
            for t in range(np.uintp(start), np.uintp(min(start + 16, len(columns)))):
                block[t, DATA, lane] = values[row, np.uintp(columns[t] + skip)]


@inlined
def _unload_values(block: Floats, columns: Ints, mean: Floats, variance: Floats, n: int) -> None:
    for start in range(0, len(columns), 16):
        for lane in range(n):
            for t in range(np.uintp(start), np.uintp(min(start + 16, len(columns)))):
                mean[lane, np.uintp(columns[t])] = block[t, 0, lane]
                variance[lane, np.uintp(columns[t])] = block[t, 1, lane]


@inlined
def _carry(
    transition: Lanes,
    backward: bool,
    vectors: Lanes,
    matrix: Lanes,
    before: int,
    now: int,
    product: Lanes,
    d: int,
) -> None:
    """Move two vectors to ``A v`` and a matrix to ``A M A'``; backward, ``A`` is transposed."""
    for source in range(2):
        for i in range(d):
            total = fill(0.0)
            for k in range(d):
                entry = transition[k, i] if backward else transition[i, k]
                total += entry * vectors[before, source, k]
            product[0, i] = total
        for i in range(d):
            vectors[now, source, i] = product[0, i]
    for i in range(d):
        for j in range(d):
            total = fill(0.0)
            for k in range(d):
                total += (transition[k, i] if backward else transition[i, k]) * matrix[before, k, j]
            product[i, j] = total
    for i in range(d):
        for j in range(i + 1):
            total = fill(0.0)
            for k in range(d):
                total += product[i, k] * (transition[k, j] if backward else transition[j, k])
            matrix[now, i, j] = matrix[now, j, i] = total


@inlined
def _filter(kinds: Ints, work: Work, has_extra: bool) -> tuple[Lanes, Lanes]:
    """Walk forward, and return the posterior mean and variance of the level."""
    transition, process = as_lanes(work.system.transition), as_lanes(work.system.process)
    initial, measurement = as_lanes(work.system.initial), as_lanes(work.system.measurement)[0]
    innovation, predicted = as_lanes(work.innovation), as_lanes(work.predicted)
    state, covariance = as_lanes(work.state), as_lanes(work.covariance)
    cross, product, totals = as_lanes(work.cross), as_lanes(work.product), as_lanes(work.totals)
    observe, keep = work.system.observe, len(state) > 1
    d = len(observe)

    # Work relative to the first observed value, so that a large level costs no digits.
    for lane in range(WIDTH):
        for t in range(len(kinds)):
            work.totals[OFFSET, lane] = work.innovation[t, DATA, lane]
            if not np.isnan(work.totals[OFFSET, lane]):
                break
    offset, unit = totals[OFFSET], measurement
    for i in range(d):
        state[0, DATA, i] = state[0, ONES, i] = fill(0.0)
        unit += observe[i] ** 2 * initial[i, i]
        for j in range(d):
            covariance[0, i, j] = initial[i, j]
    count = squares = weighted = precision = last_variance = totals[LOG_DETERMINANT] = fill(0.0)
    totals[DETERMINANT] = fill(1.0)

    for t in range(len(kinds)):
        now, before = (t, t - 1) if keep else (0, 0)
        if t > 0:
            _carry(transition[kinds[t]], False, state, covariance, before, now, product, d)
            for i in range(d):
                for j in range(d):
                    covariance[now, i, j] += process[kinds[t], i, j]
        mean, variance, ones = fill(0.0), measurement, fill(1.0)
        if has_extra:
            variance += predicted[t, 0]
        for i in range(d):
            total = fill(0.0)
            for j in range(d):
                total += covariance[now, i, j] * observe[j]
            cross[t, i] = total
            mean += observe[i] * state[now, DATA, i]
            ones -= observe[i] * state[now, ONES, i]
            variance += observe[i] * total

        data = innovation[t, DATA] - offset - mean
        seen = if_greater(variance + 0.0 * data, REDUNDANT * last_variance, 1.0, 0.0)
        data, weight = if_greater(seen, 0.0, data, 0.0), if_greater(seen, 0.0, 1.0 / variance, 0.0)
        last_variance = if_greater(seen, 0.0, variance, last_variance)
        innovation[t, DATA], innovation[t, ONES] = data, ones
        predicted[t, 0], predicted[t, 1] = mean, weight
        for i in range(d):
            gain = cross[t, i] * weight
            state[now, DATA, i] += gain * data
            state[now, ONES, i] += gain * ones
            for j in range(d):
                covariance[now, i, j] -= gain * cross[t, j]

        count += seen
        squares += weight * data * data
        weighted += weight * data * ones
        precision += weight * ones * ones
        # Logarithms are slow, so multiply unit-free precisions, and rescale before they overflow.
        totals[DETERMINANT] *= weight * unit + (1.0 - seen)
        if t % 4 == 3:
            size = totals[DETERMINANT]
            factor = if_greater(size, HUGE, 1 / HUGE, if_greater(1 / HUGE, size, HUGE, 1.0))
            totals[DETERMINANT] *= factor
            totals[LOG_DETERMINANT] += if_greater(
                factor, 1.0, -LOG_HUGE, if_greater(1.0, factor, LOG_HUGE, 0.0)
            )

    level_variance = if_greater(count, 0.0, 1.0 / precision, 0.0)
    level = weighted * level_variance
    totals[UNIT], totals[COUNT] = unit, count
    totals[PRECISION], totals[SQUARES] = precision, squares - weighted * level
    return level, level_variance


@inlined
def _add_log_likelihood(totals: Floats, log_likelihood: Floats) -> None:
    for lane in range(len(log_likelihood)):
        if totals[COUNT, lane] > 1:
            unit = totals[UNIT, lane]
            log_likelihood[lane] += 0.5 * (
                totals[LOG_DETERMINANT, lane]
                + np.log(totals[DETERMINANT, lane] / (totals[PRECISION, lane] * unit))
                - (totals[COUNT, lane] - 1) * (LOG_2PI + np.log(unit))
                - totals[SQUARES, lane]
            )


@inlined
def _smooth(
    kinds: Ints,
    work: Work,
    level: Lanes,
    level_variance: Lanes,
    differentiate: bool,
    leave_out: bool,
) -> None:
    """Walk back, replacing ``work.innovation`` by the smoothed means and variances."""
    transition, observe = as_lanes(work.system.transition), work.system.observe
    innovation, predicted = as_lanes(work.innovation), as_lanes(work.predicted)
    score, information = as_lanes(work.score), as_lanes(work.information)
    cross, product = as_lanes(work.cross), as_lanes(work.product)
    offset, d = as_lanes(work.totals)[OFFSET], len(observe)
    work.score.fill(0.0)
    work.information.fill(0.0)
    for t in range(len(kinds) - 1, -1, -1):
        # Correct this step's prediction by what the level and the later values say.
        shift, ones = level * innovation[t, ONES], innovation[t, ONES]
        explained = prior = fill(0.0)
        for i in range(d):
            total = fill(0.0)
            for j in range(d):
                total += information[0, i, j] * cross[t, j]
            product[0, i] = total
            shift += cross[t, i] * score[0, DATA, i]
            ones -= cross[t, i] * score[0, ONES, i]
            explained += cross[t, i] * total
            prior += cross[t, i] * observe[i]

        weight = predicted[t, 1]
        data_score, ones_score = weight * (innovation[t, DATA] - shift), weight * ones
        curvature, kept = weight + weight * (weight * explained), 1.0 - weight * prior
        variance = kept * (prior + kept * (ones * ones * level_variance - explained))
        innovation[t, 0] = offset + (predicted[t, 0] + shift + prior * data_score)
        innovation[t, 1] = if_greater(variance, 0.0, variance, 0.0) + 0.0 * offset
        if leave_out:
            precision = curvature - ones_score * level_variance * ones_score
            variance = if_greater(precision, 1e-9 * curvature, 1.0 / precision, np.nan)
            innovation[t, 0], innovation[t, 1] = data_score * variance, variance

        for i in range(d):
            score[0, DATA, i] += observe[i] * data_score
            score[0, ONES, i] += observe[i] * ones_score
            for j in range(d):
                mixed = observe[i] * product[0, j] + observe[j] * product[0, i]
                information[0, i, j] += observe[i] * observe[j] * curvature - weight * mixed
        if differentiate:
            squares = data_score * data_score + ones_score * level_variance * ones_score
            as_lanes(work.adjoint.measurement)[0] += 0.5 * (squares - curvature)
            _add_step_adjoints(t, kinds[t], work, level, level_variance)
        if t > 0:
            _carry(transition[kinds[t]], True, score, information, 0, 0, product, d)


@inlined
def _add_step_adjoints(t: int, kind: int, work: Work, level: Lanes, level_variance: Lanes) -> None:
    """Add the derivatives by the matrices that lead to step ``t``, averaged over the level."""
    score, information = as_lanes(work.score), as_lanes(work.information)
    state, covariance = as_lanes(work.state), as_lanes(work.covariance)
    transition, product = as_lanes(work.system.transition), as_lanes(work.product)
    d = len(work.system.observe)
    for i in range(d):
        for j in range(d):
            ones = score[0, ONES, i] * level_variance * score[0, ONES, j]
            product[i, j] = score[0, DATA, i] * score[0, DATA, j] + ones - information[0, i, j]
            if t == 0:
                as_lanes(work.adjoint.initial)[i, j] += 0.5 * product[i, j]
            else:
                as_lanes(work.adjoint.process)[kind, i, j] += 0.5 * product[i, j]
    for j in range(d if t > 0 else 0):
        ones = state[t - 1, ONES, j]
        data = state[t - 1, DATA, j] - level * ones
        for i in range(d):
            total = score[0, DATA, i] * data + score[0, ONES, i] * level_variance * ones
            for k in range(d):
                for m in range(d):
                    total += product[i, k] * transition[kind, k, m] * covariance[t - 1, m, j]
            as_lanes(work.adjoint.transition)[kind, i, j] += total
