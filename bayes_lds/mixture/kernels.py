"""Condition rows with gaps on all the Student-t classes of a mixture at once, one class per lane.

A row ends in a constant 1, so that one matrix holds a class's precision and its mean. A row that
helped to fit a class is taken out of it again by a rank-one downdate, so that every result is out
of sample.

A gap with a limit is conditioned on it by expectation propagation, separately in each class. A
value with an extra variance is solved for like a gap, as a correction to what was measured.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds._numerics.lanes import Lanes, as_lanes, exp, fill, if_greater, largest, log, total
from bayes_lds._numerics.probit import LEAST_CHANCE, tilt_lanes
from bayes_lds._numerics.sweep import invert as invert_lanes
from bayes_lds._numerics.sweep import sweep

TILE = 64  # rows whose products are formed together, so that a class matrix is read once for all
DOF, MEAN_VARIANCE, LOG_WEIGHT = range(3)  # Classes.numbers
DIRECT, THROUGH_PRIOR = range(2)  # a row's contributions; the second spares the class's mean
PRECISION, OFFSET, SLOPE, FLOOR = range(4)  # a row's hints; the first is 0 for exact values
LEAST_LEFT = 0.02  # of a class along any direction, so that rounding cannot take out more than all


class Classes(NamedTuple):
    """Arrays have a last axis of lanes."""

    form: Floats  # (column + 1, column + 1) the squared distance from a class, as a quadratic form
    numbers: Floats  # (3,) genes' worth of evidence, 1 / the mean's, log(share / sqrt(det))
    df: float  # of a gene's scale
    free_levels: int  # directions in which the classes are flat
    size: int  # the columns that the evidence covers


class Work(NamedTuple):
    sweeps: int  # over the limits
    tile: Floats  # (TILE, column + 1) rows with zeros at their gaps; no lanes
    gaps: Ints  # (column,) no lanes
    distance: Floats  # (TILE,)
    weight: Floats  # (TILE,)
    inverse: Floats  # (gap, gap) minus the gaps' covariance, lower triangle
    gradient: Floats  # (column,)
    filled: Floats  # (column,)
    sites: Floats  # (3, column) by gap: its limit's precision and information; its mean without
    # Where lanes would idle, BLAS forms the dense products. These are empty otherwise.
    distances: Floats  # (row,) as if the gaps were zeros
    pulls: Floats  # (gap of any row,) half the distance's gradient; the E step leaves the fills
    first_gaps: Ints  # (row,) into those; no lanes


class Row(NamedTuple):
    """A row against each class, once it has been taken out."""

    distance: Lanes
    width: Lanes  # of a class's predictive, over its covariance
    log_width: Lanes
    inflation: Lanes  # of the distance's gradient
    downdate: Lanes  # the precision gains this times the outer square of that gradient
    log_weight: Lanes
    n: int  # informative values


@kernel
def invert(matrices: Floats, column: Floats) -> None:
    """Invert positive definite matrices in place; ``column[0]`` gets their log determinants."""
    as_lanes(column)[0] = invert_lanes(as_lanes(matrices), len(matrices), as_lanes(column))


@inlined
def _load_tile(values: Floats, first: int, classes: Classes, work: Work) -> None:
    """Copy up to TILE rows, and find their distances as if their gaps were zeros."""
    tile, form, distance = work.tile, as_lanes(classes.form), as_lanes(work.distance)
    tile.fill(0.0)
    work.distance.fill(0.0)
    work.weight.fill(0.0)
    for g in range(len(values)):
        tile[g, -1] = 1.0
        for j in range(values.shape[1]):
            tile[g, j] = 0.0 if np.isnan(values[g, j]) else values[g, j]
    for g in range(len(values) if len(work.distances) else 0):
        distance[g] = as_lanes(work.distances)[first + g]
    for i in range(0 if len(work.distances) else len(form)):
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
    values: Floats, hints: Floats, contribution: Lanes, at: int, classes: Classes, work: Work
) -> tuple[Row, int]:
    """Solve for one row's gaps: their list, ``filled`` and ``inverse`` are left in ``work``."""
    form = as_lanes(classes.form)
    numbers = as_lanes(classes.numbers)
    inverse = as_lanes(work.inverse)
    gradient = as_lanes(work.gradient)
    filled = as_lanes(work.filled)
    gaps, g, given = work.gaps, at % TILE, len(work.distances) > 0
    row = work.tile[g]
    m, n = 0, len(values) - classes.free_levels
    for j in range(len(values)):
        gaps[m] = j
        m += np.isnan(values[j]) or (len(hints) > 0 and hints[PRECISION, j] > 0)
        n -= np.isnan(values[j])
    for a in range(m):
        i, running = np.uintp(gaps[a]), fill(0.0)
        for j in range(0 if given else len(row)):
            running += form[i, j] * row[j]
        gradient[a] = as_lanes(work.pulls)[work.first_gaps[at] + a] if given else running
        for b in range(a + 1):
            inverse[a, b] = form[i, np.uintp(gaps[b])]
        if len(hints):
            inverse[a, a] += hints[PRECISION, i]
    log_determinant, distance = sweep(inverse, m, filled), as_lanes(work.distance)[g]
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
    n = max(n, 0)
    row = Row(distance, width, log(width), inflation, downdate, log_weight, n)
    return (_heed_limits(row, m, hints, classes.df, work) if len(hints) > SLOPE else row), m


@inlined
def _heed_limits(row: Row, m: int, hints: Floats, df: float, work: Work) -> Row:
    """Condition the gaps, the gene's scale and its class on the limits."""
    inverse, filled, sites = as_lanes(work.inverse), as_lanes(work.filled), as_lanes(work.sites)
    before = df + row.distance
    factor = before * row.width * (1 / max(df + row.n - 2, 0.5))
    for a in range(m):
        sites[0, a], sites[1, a], sites[2, a] = fill(0.0), fill(0.0), filled[a]
    log_weight = row.log_weight
    for turn in range(work.sweeps):
        log_chance = _sweep_limits(m, hints, factor, work)
        if turn == 0:  # only then is each chance that of a limit given the earlier ones
            log_weight += log_chance
    # Detected values are a gene's highest, so alone they would understate its scale.
    moved = told = fill(0.0)
    for a in range(m):
        moved += (filled[a] - sites[2, a]) * (sites[1, a] - sites[0, a] * filled[a])
        told -= sites[0, a] * inverse[a, a]
    spread = (before + moved * factor / row.width) * (df + row.n) / (df + row.n + told * factor)
    for a in range(m):
        sites[0, a], sites[1, a] = sites[0, a] * before / spread, sites[1, a] * before / spread
    log_weight += 0.5 * (df + row.n) * log(spread / before)  # which _weigh takes off again
    return Row(
        spread - df, row.width, row.log_width, row.inflation, row.downdate, log_weight, row.n
    )


@inlined
def _sweep_limits(m: int, hints: Floats, factor: Lanes, work: Work) -> Lanes:
    """Update each limit's site in turn, and return the summed log chances."""
    inverse, filled, column = as_lanes(work.inverse), as_lanes(work.filled), as_lanes(work.gradient)
    sites, log_chance, chances = as_lanes(work.sites), fill(0.0), fill(1.0)
    for a in range(m):
        if a % 16 == 15:  # before the product underflows
            log_chance, chances = log_chance + log(chances), fill(1.0)
        if hints[SLOPE, work.gaps[a]] == 0:
            continue
        mean, variance = _cavity(a, factor, work)
        chance, slope, bend = _tilt(hints[:, work.gaps[a]], mean, variance)
        chances, bend = chances * chance, _at_least(bend, 0.0)
        precision = bend / (1.0 - bend * variance)
        information = precision * mean + slope * (1.0 + precision * variance)
        more, pull = precision - sites[0, a], information - sites[1, a]
        sites[0, a], sites[1, a] = precision, information
        gain = factor / (1.0 - more * factor * inverse[a, a])
        move, gain = (pull - more * filled[a]) * gain, gain * more
        for b in range(m):
            column[b] = inverse[max(a, b), min(a, b)]
        for b in range(m):
            filled[b] -= move * column[b]
            scaled = gain * column[b]
            for c in range(b + 1):
                inverse[b, c] += scaled * column[c]
    return log_chance + log(chances)


@inlined
def _tilt(hint: Floats, mean: Lanes, variance: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    b, floor = hint[SLOPE], fill(hint[FLOOR] + LEAST_CHANCE)
    chance, slope, bend = tilt_lanes(hint[OFFSET] + b * mean, b * b * variance, floor)
    return chance, b * slope, b * b * bend


@inlined
def _cavity(a: int, factor: Lanes, work: Work) -> tuple[Lanes, Lanes]:
    """A gap's mean and variance without its own limit."""
    sites, mean = as_lanes(work.sites), as_lanes(work.filled)[a]
    variance = 0.0 - factor * as_lanes(work.inverse)[a, a]
    variance /= _at_least(1.0 - sites[0, a] * variance, 1e-9)
    return mean + variance * (sites[0, a] * mean - sites[1, a]), variance


@inlined
def _at_least(value: Lanes, floor: float) -> Lanes:
    return if_greater(value, floor, value, floor)


@inlined
def _weigh(row: Row, df: float) -> tuple[Lanes, Lanes, float]:
    """The classes' shares of a row, their variances' factor, and the row's log evidence."""
    spread = _at_least(df + row.distance, 0.5 * df)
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
    hints: Floats,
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
    dense = len(work.distances) == 0
    for first in range(0, len(values), TILE):
        rows = values[first : first + TILE]
        _load_tile(rows, first, classes, work)
        for g in range(len(rows)):
            added = as_lanes(contribution)[first + g]
            row, m = _condition(rows[g], hints[first + g], added, first + g, classes, work)
            share, _, evidence = _weigh(row, classes.df)
            share = share if find_shares else as_lanes(shares)[first + g]
            weight[g] = share * (classes.df + row.n) / (classes.df + row.distance)
            as_lanes(shares)[first + g], as_lanes(weights)[first + g] = share, weight[g]
            log_evidence += evidence
            for a in range(m):
                gap, weighted = np.uintp(work.gaps[a]), weight[g] * filled[a]
                if not dense:
                    as_lanes(work.pulls)[work.first_gaps[first + g] + a], weighted = (
                        filled[a],
                        fill(0.0),
                    )
                for j in range(tile.shape[1] if dense else 0):
                    sums[gap, j] += weighted * tile[g, j]
                for b in range(a + 1):
                    entry = weighted * filled[b] - share * inverse[a, b]
                    sums[gap, np.uintp(work.gaps[b])] += 0.5 * entry if a == b else entry
        for i in range(len(sums) if dense else 0):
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
    hints: Floats,
    contribution: Floats,
    classes: Classes,
    work: Work,
    out: Floats,
    by_class: Floats,
) -> None:
    inverse, filled = as_lanes(work.inverse), as_lanes(work.filled)
    for first in range(0, len(values), TILE):
        _load_tile(values[first : first + TILE], first, classes, work)
        for g in range(first, min(first + TILE, len(values))):
            added = as_lanes(contribution)[g]
            row, m = _condition(values[g], hints[g], added, g, classes, work)
            share, factor, _ = _weigh(row, classes.df)
            as_lanes(by_class)[0, g], as_lanes(by_class)[1, g] = share, factor
            for a in range(m):
                j, mean, variance, shares = (
                    work.gaps[a],
                    filled[a],
                    0.0 - factor * inverse[a, a],
                    share,
                )
                if hints.shape[1] > SLOPE and hints[g, SLOPE, j] != 0:
                    mean, variance = _cavity(a, factor, work)
                    shares = share / _tilt(hints[g, :, j], mean, variance)[0]
                    shares *= 1 / total(shares)
                _mix(shares, mean, variance, out[:, g, j])


@kernel
def leave_one_out(
    values: Floats, hints: Floats, contribution: Floats, classes: Classes, work: Work, out: Floats
) -> None:
    for first in range(0, len(values), TILE):
        _load_tile(values[first : first + TILE], first, classes, work)
        for g in range(first, min(first + TILE, len(values))):
            cells = work.tile[g - first]
            added = as_lanes(contribution)[g]
            row, m = _condition(values[g], hints[g], added, g, classes, work)
            per_width = row.inflation / row.width
            for i in range(values.shape[1] if row.n > 0 else 0):
                if np.isnan(values[g, i]):
                    continue
                soft = hints[g, PRECISION, i] if hints.shape[1] else 0.0
                gradient, precision = _pull(i, m, cells, soft, classes, work)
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
                if soft:  # what is predicted is the latent value, without its extra variance
                    variance = _at_least(variance - 1 / soft, 1e-9)
                _mix(share, cells[i] - residual, factor * variance, out[:, g, i])


@inlined
def _pull(
    i: int, m: int, cells: Floats, soft: float, classes: Classes, work: Work
) -> tuple[Lanes, Lanes]:
    """Half the distance's gradient and curvature in one value, once the gaps are solved for."""
    form, gaps = as_lanes(classes.form), work.gaps
    inverse, filled = as_lanes(work.inverse), as_lanes(work.filled)
    for a in range(m):
        if gaps[a] == i:
            return -soft * filled[a], soft * (1.0 + soft * inverse[a, a])
    gradient, precision = fill(0.0), form[i, i]
    for j in range(len(cells)):
        gradient += form[i, j] * cells[j]
    for a in range(m):
        entry, earlier = form[i, np.uintp(gaps[a])], fill(0.0)
        for b in range(a):
            earlier += inverse[a, b] * form[i, np.uintp(gaps[b])]
        gradient += entry * filled[a]
        precision += entry * (2.0 * earlier + inverse[a, a] * entry)
    return gradient, precision
