"""Condition rows with gaps on 32 Student-t classes at once, one class per lane.

The classes form a few separate mixtures (*members*), whose predictions are averaged. A row ends in
a constant 1, so that one matrix holds a class's precision and its mean. A row that helped to fit a
class is taken out of it again by a rank-one downdate, so that every result is out of sample.
"""

import math
from typing import NamedTuple

import numpy as np

from bayes_lds.numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds.numerics.lanes import WIDTH, Lanes, as_lanes, exp, fill, if_greater, log

TILE = 64  # rows whose products are formed together, so that a class matrix is read once for all
DOF, MEAN_DOUBT, LOG_WEIGHT = range(3)  # Block.numbers
DIRECT, THROUGH_PRIOR = range(2)  # a row's own weights in a class; the second spares its mean
LEAST_LEFT = 0.02  # of a class, along any direction, once a row is taken out


class Block(NamedTuple):
    """32 classes. Arrays have a last axis of lanes."""

    form: (
        Floats  # (column + 1, column + 1) the squared distance from the class, as a quadratic form
    )
    numbers: Floats  # (3,) genes' worth of evidence, 1 / the mean's, log(share / sqrt(det))
    edges: Ints  # (member + 1,) the lanes of each member
    df: float  # of a gene's scale
    free_levels: int  # directions in which the classes are flat
    size: int  # the columns that the evidence covers


class Work(NamedTuple):
    tile: Floats  # (TILE, column + 1) rows with zeros at their gaps; no lanes
    gaps: Ints  # (column,) no lanes
    distance: Floats  # (TILE,)
    weight: Floats  # (TILE,)
    inverse: Floats  # (gap, gap) minus the gaps' covariance, lower triangle
    pull: Floats  # (column,)
    filled: Floats  # (column,)
    shares: Floats  # (2,)
    evidence: Floats  # (2, member) no lanes


class Row(NamedTuple):
    """A row against each class, once it has been taken out."""

    distance: Lanes  # in the units of the class's summed scatter
    mean_doubt: Lanes
    stretch: Lanes  # of its pull on the precision
    downdate: Lanes  # the precision gains this times the outer square of that pull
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
    """Invert 32 positive definite matrices in place; ``column[0]`` gets their log determinants."""
    matrix = as_lanes(matrices)
    as_lanes(column)[0] = _sweep(matrix, len(matrix), as_lanes(column))
    for i in range(len(matrix)):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = 0.0 - matrix[i, j]


@inlined
def _load_tile(values: Floats, block: Block, work: Work) -> None:
    """Copy up to TILE rows, and find their distances as if their gaps were zeros."""
    tile, form, distance = work.tile, as_lanes(block.form), as_lanes(work.distance)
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
            for offset, total in enumerate((sa, sb, sc, sd)):
                distance[g + offset] += total * (2 * tile[g + offset, i])


@inlined
def _condition(
    values: Floats, slack: Floats, own: Lanes, g: int, block: Block, work: Work
) -> tuple[Row, int]:
    """Solve for one row's gaps: their list, ``filled`` and ``inverse`` are left in ``work``.

    An observed cell with ``slack`` gets that many times its variance as extra noise. It is listed
    as a gap, and ``filled`` is its correction.
    """
    form, inverse, numbers = as_lanes(block.form), as_lanes(work.inverse), as_lanes(block.numbers)
    pull, filled, gaps, row = as_lanes(work.pull), as_lanes(work.filled), work.gaps, work.tile[g]
    m, n, log_determinant = 0, -block.free_levels, fill(0.0)
    for j in range(len(values)):
        gaps[m] = j
        m += np.isnan(values[j]) | (len(slack) > 0 and slack[j] > 0)
        n += not np.isnan(values[j])
    for a in range(m):
        i, total = np.uintp(gaps[a]), fill(0.0)
        for j in range(len(row)):
            total += form[i, j] * row[j]
        pull[a] = total
        for b in range(a + 1):
            inverse[a, b] = form[i, np.uintp(gaps[b])]
        if not np.isnan(values[i]):
            inverse[a, a] += form[i, i] / slack[i]
            log_determinant -= log(form[i, i] / slack[i])
    log_determinant += _sweep(inverse, m, filled)
    distance = as_lanes(work.distance)[g]
    for a in range(m):
        total = fill(0.0)
        for b in range(m):
            total += inverse[max(a, b), min(a, b)] * pull[b]
        filled[a] = total
        distance += total * pull[a]

    distance = _at_least(distance, 0.0) / numbers[DOF]
    mean_left = _at_least(1.0 - own[DIRECT] * numbers[MEAN_DOUBT], LEAST_LEFT)
    part = own[DIRECT] / mean_left + own[THROUGH_PRIOR]
    left = _at_least(1.0 - part * distance, LEAST_LEFT)
    stretch, doubt = 1.0 / (left * mean_left), numbers[MEAN_DOUBT] / mean_left
    log_weight = numbers[LOG_WEIGHT] - 0.5 * (log_determinant + log(left))
    distance *= stretch / mean_left
    return Row(distance, doubt, stretch, part / (left * numbers[DOF]), log_weight, max(n, 0)), m


@inlined
def _at_least(value: Lanes, floor: float) -> Lanes:
    return if_greater(value, floor, value, floor)


@inlined
def _weigh(row: Row, block: Block, work: Work, slot: int) -> tuple[Lanes, Lanes, Lanes]:
    """The classes' shares of a row, its scaled distance, and its predictive variances' factor.

    Each member's log evidence is left in ``work.evidence[slot]``.
    """
    dof, shares, df, n = as_lanes(block.numbers)[DOF], as_lanes(work.shares), block.df, row.n
    spare = dof - (block.size - n)
    width = (1.0 + row.mean_doubt) / spare
    distance = _at_least(row.distance, 0.0) / width
    shares[0] = row.log_weight - 0.5 * (n * log(width * dof) + (df + n) * log(1.0 + distance / df))
    for member in range(len(block.edges) - 1):
        lanes = range(np.uintp(block.edges[member]), np.uintp(block.edges[member + 1]))
        largest = -1e300
        for lane in lanes:
            largest = work.shares[0, lane] if work.shares[0, lane] > largest else largest
        for lane in lanes:
            work.shares[1, lane] = largest
        work.evidence[slot, member] = largest
    shares[0] = exp(shares[0] - shares[1])
    for member in range(len(block.edges) - 1):
        lanes = range(np.uintp(block.edges[member]), np.uintp(block.edges[member + 1]))
        total = 0.0
        for lane in lanes:
            total += work.shares[0, lane]
        for lane in lanes:
            work.shares[1, lane] = total
        work.evidence[slot, member] += np.log(total)
    factor = (df + distance) * (1.0 + row.mean_doubt + n / spare) / max(df + n - 2, 0.5)
    return shares[0] / shares[1], distance, factor


@inlined
def _mean_over_members(weighted: Lanes, block: Block, work: Work) -> float:
    as_lanes(work.shares)[0] = weighted
    total = 0.0
    for lane in range(WIDTH):
        total += work.shares[0, lane]
    return total / (len(block.edges) - 1)


@kernel
def accumulate(
    values: Floats,
    own: Floats,
    block: Block,
    work: Work,
    scatter: Floats,
    shares: Floats,
    weights: Floats,
    distances: Floats,
) -> float:
    """The E step. Returns the rows' summed log evidence, averaged over the members.

    Rows' ``shares`` of the classes are found, unless the array is empty: then ``weights`` holds
    them on entry. ``weights`` gets shares over scales, and ``scatter`` plus its transpose the
    weighted sum of the completed rows' products. ``distances`` gets those from the first class.
    """
    total, sums, weight = 0.0, as_lanes(scatter), as_lanes(work.weight)
    inverse, filled, tile = as_lanes(work.inverse), as_lanes(work.filled), work.tile
    members = len(block.edges) - 1
    for first in range(0, len(values), TILE):
        rows = values[first : first + TILE]
        _load_tile(rows, block, work)
        for g in range(len(rows)):
            row, m = _condition(rows[g], distances[:0], as_lanes(own)[first + g], g, block, work)
            share, distance, _ = _weigh(row, block, work, 0)
            if len(shares):
                as_lanes(shares)[first + g] = share
            else:
                share = as_lanes(weights)[first + g]
            weight[g] = share * (block.df + row.n) / (block.df + distance)
            as_lanes(weights)[first + g], as_lanes(work.shares)[0] = weight[g], distance
            distances[first + g] = work.shares[0, 0]
            for member in range(members):
                total += work.evidence[0, member] / members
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
    return total


@kernel
def predict(
    values: Floats, slack: Floats, own: Floats, block: Block, work: Work, out: Floats, genes: Floats
) -> None:
    """Write each gap's mean and variance to ``out`` (2, row, column).

    ``genes`` (2, row, lane) gets the classes' shares, and the factor on their variances.
    """
    inverse, filled = as_lanes(work.inverse), as_lanes(work.filled)
    for first in range(0, len(values), TILE):
        _load_tile(values[first : first + TILE], block, work)
        for g in range(first, min(first + TILE, len(values))):
            row, m = _condition(values[g], slack[g], as_lanes(own)[g], g - first, block, work)
            share, _, factor = _weigh(row, block, work, 0)
            as_lanes(genes)[0, g], as_lanes(genes)[1, g] = share, factor
            for a in range(m):
                mean = _mean_over_members(share * filled[a], block, work)
                spread = (filled[a] - mean) * (filled[a] - mean) - factor * inverse[a, a]
                out[0, g, work.gaps[a]] = mean
                out[1, g, work.gaps[a]] = _mean_over_members(share * spread, block, work)


@kernel
def leave_cells_out(values: Floats, own: Floats, block: Block, work: Work, out: Floats) -> None:
    """Predict each observed cell from the rest of its row.

    ``out`` (3, row, column) gets the prediction's mean and variance, and the cell's log density.
    """
    form, inverse, dof = as_lanes(block.form), as_lanes(work.inverse), as_lanes(block.numbers)[DOF]
    filled, gaps, members = as_lanes(work.filled), work.gaps, len(block.edges) - 1
    for first in range(0, len(values), TILE):
        _load_tile(values[first : first + TILE], block, work)
        for g in range(first, min(first + TILE, len(values))):
            cells = work.tile[g - first]
            row, m = _condition(values[g], cells[:0], as_lanes(own)[g], g - first, block, work)
            _weigh(row, block, work, 0)
            total = block.df + row.n
            constant = math.lgamma(total / 2) - math.lgamma((total - 1) / 2 + 1e-9)
            for i in range(values.shape[1] if row.n > 0 else 0):
                if np.isnan(values[g, i]):
                    continue
                pull, precision = fill(0.0), form[i, i]
                for j in range(len(cells)):
                    pull += form[i, j] * cells[j]
                for a in range(m):
                    entry, earlier = form[i, np.uintp(gaps[a])], fill(0.0)
                    for b in range(a):
                        earlier += inverse[a, b] * form[i, np.uintp(gaps[b])]
                    pull += entry * filled[a]
                    precision += entry * (2.0 * earlier + inverse[a, a] * entry)
                precision += row.downdate * pull * pull
                variance = 1.0 / precision
                residual = pull * row.stretch * variance
                distance = row.distance - residual * residual * precision / dof
                log_weight = row.log_weight - 0.5 * log(precision)
                rest = Row(
                    distance, row.mean_doubt, row.stretch, row.downdate, log_weight, row.n - 1
                )
                share, _, factor = _weigh(rest, block, work, 1)

                mean = _mean_over_members(share * residual, block, work)
                spread = (residual - mean) * (residual - mean) + factor * variance
                density = 1e-300
                for member in range(members):
                    density += np.exp(work.evidence[0, member] - work.evidence[1, member]) / members
                out[0, g, i] = cells[i] - mean
                out[1, g, i] = _mean_over_members(share * spread, block, work)
                out[2, g, i] = np.log(density) + constant - 0.5 * np.log(np.pi * block.df)
