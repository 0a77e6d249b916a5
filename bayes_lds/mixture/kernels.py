"""Condition rows with gaps on all the Student-t classes of a mixture at once, one class per lane.

A row ends in a constant 1, so that one matrix holds a class's precision and its mean. A row that
helped to fit a class is taken out of it again by a rank-one downdate, so that every result is out
of sample.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds._numerics.lanes import Lanes, as_lanes, exp, fill, if_greater, largest, log, total

TILE = 64  # rows whose products are formed together, so that a class matrix is read once for all
DOF, MEAN_VARIANCE, LOG_WEIGHT = range(3)  # Classes.numbers
DIRECT, THROUGH_PRIOR = range(2)  # a row's contributions; the second spares the class's mean
LEAST_LEFT = 0.02  # of a class along any direction, so that rounding cannot take out more than all


class Classes(NamedTuple):
    """Arrays have a last axis of lanes."""

    form: Floats  # (column + 1, column + 1) the squared distance from a class, as a quadratic form
    numbers: Floats  # (3,) genes' worth of evidence, 1 / the mean's, log(share / sqrt(det))
    df: float  # of a gene's scale
    free_levels: int  # directions in which the classes are flat
    size: int  # the columns that the evidence covers


class Work(NamedTuple):
    tile: Floats  # (TILE, column + 1) rows with zeros at their gaps; no lanes
    gaps: Ints  # (column,) no lanes
    distance: Floats  # (TILE,)
    weight: Floats  # (TILE,)
    inverse: Floats  # (gap, gap) minus the gaps' covariance, lower triangle
    gradient: Floats  # (column,)
    filled: Floats  # (column,)


class Row(NamedTuple):
    """A row against each class, once it has been taken out."""

    distance: Lanes
    width: Lanes  # of a class's predictive, over its covariance
    log_width: Lanes
    inflation: Lanes  # of the distance's gradient
    downdate: Lanes  # the precision gains this times the outer square of that gradient
    log_weight: Lanes
    n: int  # informative values


@inlined
def _sweep(matrix: Lanes, size: int, column: Lanes) -> Lanes:
    """Replace a lower triangle by minus its inverse, and return the log determinant."""
    log_determinant, product = fill(0.0), fill(1.0)
    for k in range(size):
        pivot = _at_least(matrix[k, k], 1e-30)
        reciprocal, product = 1.0 / pivot, product * pivot
        if k % 8 == 7 or k == size - 1:
            log_determinant, product = log_determinant + log(product), fill(1.0)
        for i in range(size):
            column[i] = matrix[i, k] if i > k else matrix[k, i]
        for i in range(size):
            factor = column[i] * reciprocal
            for j in range(i + 1):
                matrix[i, j] -= factor * column[j]
        for i in range(size):
            matrix[max(i, k), min(i, k)] = column[i] * reciprocal
        matrix[k, k] = 0.0 - reciprocal
    return log_determinant


@kernel
def invert(matrices: Floats, column: Floats) -> None:
    """Invert positive definite matrices in place; ``column[0]`` gets their log determinants."""
    matrix = as_lanes(matrices)
    as_lanes(column)[0] = _sweep(matrix, len(matrix), as_lanes(column))
    for i in range(len(matrix)):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = 0.0 - matrix[i, j]


@inlined
def _load_tile(values: Floats, classes: Classes, work: Work) -> None:
    """Copy up to TILE rows, and find their distances as if their gaps were zeros."""
    tile, form, distance = work.tile, as_lanes(classes.form), as_lanes(work.distance)
    tile.fill(0.0)
    work.distance.fill(0.0)
    work.weight.fill(0.0)
    for g in range(len(values)):
        tile[g, -1] = 1.0
        for j in range(values.shape[1]):
            tile[g, j] = 0.0 if np.isnan(values[g, j]) else values[g, j]
    for i in range(len(form)):
        for g in range(0, len(values), 4):  # four rows share each load
            a, b, c, d = tile[g], tile[g + 1], tile[g + 2], tile[g + 3]
            half = 0.5 * form[i, i]
            sa, sb, sc, sd = half * a[i], half * b[i], half * c[i], half * d[i]
            for j in range(i):
                entry = form[i, j]
                sa, sb = sa + entry * a[j], sb + entry * b[j]
                sc, sd = sc + entry * c[j], sd + entry * d[j]
            for offset, each in enumerate((sa, sb, sc, sd)):
                distance[g + offset] += each * (2 * tile[g + offset, i])


@inlined
def _condition(
    values: Floats, contribution: Lanes, g: int, classes: Classes, work: Work
) -> tuple[Row, int]:
    """Solve for one row's gaps: their list, ``filled`` and ``inverse`` are left in ``work``."""
    form = as_lanes(classes.form)
    numbers = as_lanes(classes.numbers)
    inverse = as_lanes(work.inverse)
    gradient = as_lanes(work.gradient)
    filled = as_lanes(work.filled)
    gaps = work.gaps
    row = work.tile[g]
    m = 0
    for j in range(len(values)):
        gaps[m] = j
        m += np.isnan(values[j])
    for a in range(m):
        i, running = np.uintp(gaps[a]), fill(0.0)
        for j in range(len(row)):
            running += form[i, j] * row[j]
        gradient[a] = running
        for b in range(a + 1):
            inverse[a, b] = form[i, np.uintp(gaps[b])]
    log_determinant, distance = _sweep(inverse, m, filled), as_lanes(work.distance)[g]
    for a in range(m):
        running = fill(0.0)
        for b in range(m):
            running += inverse[max(a, b), min(a, b)] * gradient[b]
        filled[a] = running
        distance += running * gradient[a]

    distance = _at_least(distance, 0.0) / numbers[DOF]
    mean_left = _at_least(1.0 - contribution[DIRECT] * numbers[MEAN_VARIANCE], LEAST_LEFT)
    part = contribution[DIRECT] / mean_left + contribution[THROUGH_PRIOR]
    left = _at_least(1.0 - part * distance, LEAST_LEFT)
    inflation, downdate = 1.0 / (left * mean_left), part / (left * numbers[DOF])
    log_weight = numbers[LOG_WEIGHT] - 0.5 * (log_determinant + log(left))
    # Integrating out the class's mean and covariance widens it by this.
    width = (
        (1.0 + numbers[MEAN_VARIANCE] / mean_left)
        * numbers[DOF]
        / (numbers[DOF] - (classes.size - 1))
    )
    distance *= inflation / mean_left * numbers[DOF] / width
    n = max(len(values) - m - classes.free_levels, 0)
    return Row(distance, width, log(width), inflation, downdate, log_weight, n), m


@inlined
def _at_least(value: Lanes, floor: float) -> Lanes:
    return if_greater(value, floor, value, floor)


@inlined
def _weigh(row: Row, df: float) -> tuple[Lanes, Lanes, float]:
    """The classes' shares of a row, their variances' factor, and the row's log evidence."""
    spread = df + _at_least(row.distance, 0.0)
    terms = row.log_weight - 0.5 * (row.n * row.log_width + (df + row.n) * log(spread * (1 / df)))
    top = largest(terms)
    shares, factor = exp(terms - top), spread * row.width * (1 / max(df + row.n - 2, 0.5))
    return shares * (1 / total(shares)), factor, top + np.log(total(shares))


@inlined
def _mix(shares: Lanes, means: Lanes, variances: Lanes, out: Floats) -> None:
    mean = total(shares * means)
    variances += total(shares * (means - mean) * (means - mean))
    out[0], out[1], out[2] = mean, total(shares * variances), total(shares * log(variances))


@kernel
def accumulate(
    values: Floats,
    contribution: Floats,
    classes: Classes,
    work: Work,
    find_shares: bool,
    half: Floats,
    shares: Floats,
    weights: Floats,
) -> float:
    """The E step. Returns the rows' summed log evidence.

    ``weights`` gets the rows' ``shares`` over their scales, and ``half`` plus its transpose the
    weighted sum of the completed rows' products.
    """
    log_evidence, sums, weight = 0.0, as_lanes(half), as_lanes(work.weight)
    inverse, filled, tile = as_lanes(work.inverse), as_lanes(work.filled), work.tile
    for first in range(0, len(values), TILE):
        rows = values[first : first + TILE]
        _load_tile(rows, classes, work)
        for g in range(len(rows)):
            row, m = _condition(rows[g], as_lanes(contribution)[first + g], g, classes, work)
            share, _, evidence = _weigh(row, classes.df)
            share = share if find_shares else as_lanes(shares)[first + g]
            weight[g] = share * (classes.df + row.n) / (classes.df + row.distance)
            as_lanes(shares)[first + g], as_lanes(weights)[first + g] = share, weight[g]
            log_evidence += evidence
            for a in range(m):
                gap, weighted = np.uintp(work.gaps[a]), weight[g] * filled[a]
                for j in range(tile.shape[1]):
                    sums[gap, j] += weighted * tile[g, j]
                for b in range(a + 1):
                    entry = weighted * filled[b] - share * inverse[a, b]
                    sums[gap, np.uintp(work.gaps[b])] += 0.5 * entry if a == b else entry
        for i in range(len(sums)):
            for g in range(0, len(rows), 4):
                a, b, c, d = tile[g], tile[g + 1], tile[g + 2], tile[g + 3]
                wa, wb = weight[g] * a[i], weight[g + 1] * b[i]
                wc, wd = weight[g + 2] * c[i], weight[g + 3] * d[i]
                for j in range(i):
                    sums[i, j] = sums[i, j] + wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
                sums[i, i] += 0.5 * (wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i])
    return log_evidence


@kernel
def predict(
    values: Floats,
    contribution: Floats,
    classes: Classes,
    work: Work,
    out: Floats,
    by_class: Floats,
) -> None:
    inverse, filled = as_lanes(work.inverse), as_lanes(work.filled)
    for first in range(0, len(values), TILE):
        _load_tile(values[first : first + TILE], classes, work)
        for g in range(first, min(first + TILE, len(values))):
            row, m = _condition(values[g], as_lanes(contribution)[g], g - first, classes, work)
            share, factor, _ = _weigh(row, classes.df)
            as_lanes(by_class)[0, g], as_lanes(by_class)[1, g] = share, factor
            for a in range(m):
                _mix(share, filled[a], 0.0 - factor * inverse[a, a], out[:, g, work.gaps[a]])


@kernel
def leave_one_out(
    values: Floats, contribution: Floats, classes: Classes, work: Work, out: Floats
) -> None:
    form = as_lanes(classes.form)
    inverse, filled, gaps = as_lanes(work.inverse), as_lanes(work.filled), work.gaps
    for first in range(0, len(values), TILE):
        _load_tile(values[first : first + TILE], classes, work)
        for g in range(first, min(first + TILE, len(values))):
            cells = work.tile[g - first]
            row, m = _condition(values[g], as_lanes(contribution)[g], g - first, classes, work)
            per_width = row.inflation / row.width
            for i in range(values.shape[1] if row.n > 0 else 0):
                if np.isnan(values[g, i]):
                    continue
                gradient, precision = fill(0.0), form[i, i]
                for j in range(len(cells)):
                    gradient += form[i, j] * cells[j]
                for a in range(m):
                    entry, earlier = form[i, np.uintp(gaps[a])], fill(0.0)
                    for b in range(a):
                        earlier += inverse[a, b] * form[i, np.uintp(gaps[b])]
                    gradient += entry * filled[a]
                    precision += entry * (2.0 * earlier + inverse[a, a] * entry)
                precision += row.downdate * gradient * gradient
                variance = 1.0 / precision
                residual = gradient * row.inflation * variance
                distance = row.distance - residual * gradient * per_width
                weight = row.log_weight - 0.5 * log(precision)
                rest = Row(
                    distance,
                    row.width,
                    row.log_width,
                    row.inflation,
                    row.downdate,
                    weight,
                    row.n - 1,
                )
                share, factor, _ = _weigh(rest, classes.df)
                _mix(share, cells[i] - residual, factor * variance, out[:, g, i])
