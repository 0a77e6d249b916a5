"""Each gene's weighted regression, with its coefficients and its variance integrated out.

Arrays are (block, ..., lane): a block holds 32 genes. The columns of the regression are the random
terms, the factors, the fixed terms and last the effects.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, inlined, kernel
from bayes_lds._numerics.lanes import Lanes, as_lanes, exp, fill, if_greater, log
from bayes_lds._numerics.sweep import sweep_first


class Columns(NamedTuple):
    """The regression's matrix by its entries that are not zero, array by array."""

    starts: Ints
    places: Ints
    entries: Floats
    precisions: Floats  # (class, column) of the coefficients' priors

    @classmethod
    def of(cls, matrix: Floats, precisions: Floats) -> Columns:
        rows, places = np.nonzero(matrix)
        starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
        return cls(starts, places.copy(), matrix[rows, places], np.ascontiguousarray(precisions))


class Genes(NamedTuple):
    values: Floats  # (block, array, lane)
    weights: Floats  # (block, array, lane) zero at a gap
    squares: (
        Floats  # (block, class, lane) what the prior on the variance adds to the sum of squares
    )
    df: Floats  # (block, lane) the prior's and the values'
    log_priors: Floats  # (block, class, lane)


class Residuals(NamedTuple):
    """Posterior means, each over the gene's variance."""

    shares: Floats  # (block, class, lane) not over the variance
    by_class: Floats  # (block, class, column, lane) squared coefficients, times the shares
    moments: Floats  # (block, factor + 1, factor + 1, lane) of the loadings, and last of a one
    cells: Floats  # (block, array, factor + 2, lane) the residual times those, and times itself
    squares: Floats  # (block, class, lane) the plain sum of squares


class Reduced(NamedTuple):
    """What is left to say about the effects, in each class of noise."""

    products: Floats  # (block, class, effect + 1, effect + 1, lane) lower; the values last
    log_weights: Floats  # (block, class, lane)
    df: Floats  # (block, lane)


class Weighed(NamedTuple):
    """Learning fills ``pulls`` and ``moments``. A summary fills the last three instead."""

    log_evidence: Floats  # (block, component, lane) times the component's share
    pulls: Floats  # (block, effect + 1, lane) the slope by the effects' mean; one over the variance
    moments: Floats  # (class, component, effect + 1, effect + 1, lane) summed; last the genes
    classes: Floats  # (block, class, lane) their shares, if the gene responds
    means: Floats  # (block, component, effect, lane)
    squares: Floats  # (block, effect, effect, lane) the second moments, if the gene responds


@inlined
def _products(values: Lanes, weights: Lanes, columns: Columns, gram: Lanes) -> None:
    q = len(gram) - 1
    for i in range(q + 1):
        for j in range(i + 1):
            gram[i, j] = fill(0.0)
    for a in range(len(values)):
        for at in range(columns.starts[a], columns.starts[a + 1]):
            i, weighted = columns.places[at], weights[a] * columns.entries[at]
            for other in range(columns.starts[a], at + 1):
                gram[i, columns.places[other]] += weighted * columns.entries[other]
            gram[q, i] += weighted * values[a]
        gram[q, q] += weights[a] * values[a] * values[a]


@inlined
def _with_prior(gram: Lanes, precisions: Floats, squares: Lanes, out: Lanes) -> None:
    for i in range(len(gram)):
        for j in range(i + 1):
            out[i, j] = gram[i, j]
        out[i, i] += fill(precisions[i]) if i < len(precisions) else squares


@inlined
def _normalise(logs: Lanes) -> Lanes:
    """Into shares, in place. Returns the logarithm of their sum."""
    top, total = logs[0], fill(0.0)
    for k in range(len(logs)):
        top = if_greater(logs[k], top, logs[k], top)
    for k in range(len(logs)):
        logs[k] = exp(logs[k] - top)
        total += logs[k]
    for k in range(len(logs)):
        logs[k] = logs[k] / total
    return top + log(total)


@kernel
def residuals(
    genes: Genes, columns: Columns, first: int, work: Floats, spare: Floats, out: Residuals
) -> None:
    """The E step for the noise. The factors' columns begin at ``first``."""
    n_classes, q = columns.precisions.shape
    swept, mean, column = as_lanes(work), as_lanes(work)[n_classes], as_lanes(spare)
    for b in range(len(genes.df)):
        values, df, shares = (
            as_lanes(genes.values)[b],
            as_lanes(genes.df)[b],
            as_lanes(out.shares)[b],
        )
        _products(values, as_lanes(genes.weights)[b], columns, mean)
        for k in range(n_classes):
            _with_prior(mean, columns.precisions[k], as_lanes(genes.squares)[b, k], swept[k])
            deviance = sweep_first(swept[k], q, q + 1, column, 0) + df * log(swept[k, q, q])
            shares[k] = as_lanes(genes.log_priors)[b, k] - 0.5 * deviance
        _normalise(shares)
        for k in range(n_classes):
            own, sure = swept[k], shares[k] * df / swept[k, q, q]
            as_lanes(out.squares)[b, k] = own[q, q] - as_lanes(genes.squares)[b, k]
            for i in range(q):
                for j in range(i + 1):
                    entry = sure * own[q, i] * own[q, j] - shares[k] * own[i, j]
                    mean[i, j] = mean[j, i] = mean[i, j] + entry if k else entry
                    as_lanes(out.by_class)[b, k, i] = entry
                mean[q, i] = mean[q, i] + sure * own[q, i] if k else sure * own[q, i]
                mean[i, q] = mean[q, i]
            mean[q, q] = mean[q, q] + sure if k else sure
        _by_cell(values, columns, mean, first, as_lanes(out.moments)[b], as_lanes(out.cells)[b])


@inlined
def _by_cell(
    values: Lanes, columns: Columns, mean: Lanes, first: int, moments: Lanes, cells: Lanes
) -> None:
    q, r = len(mean) - 1, len(moments) - 1
    for i in range(r + 1):
        for j in range(r + 1):
            moments[i, j] = mean[first + i if i < r else q, first + j if j < r else q]
    for a in range(len(values)):
        start, stop, square = columns.starts[a], columns.starts[a + 1], fill(0.0)
        for at in range(start, stop + 1):
            i = columns.places[at] if at < stop else q
            cross = values[a] * mean[i, q]
            for other in range(start, stop):
                cross -= mean[i, columns.places[other]] * columns.entries[other]
            square += cross * (fill(-columns.entries[at]) if at < stop else values[a])
            if i == q or first <= i < first + r:
                cells[a, r if i == q else i - first] = cross
        cells[a, r + 1] = square


@kernel
def reduce(
    genes: Genes, columns: Columns, m: int, work: Floats, spare: Floats, out: Reduced
) -> None:
    """Integrate out all but the last ``m`` columns. Some before those may be reported, swept."""
    (n_classes, q), size = columns.precisions.shape, out.products.shape[2]
    gram, own, h = as_lanes(work)[0], as_lanes(work)[1], q + 1 - size
    for b in range(len(genes.df)):
        _products(as_lanes(genes.values)[b], as_lanes(genes.weights)[b], columns, gram)
        for k in range(n_classes):
            _with_prior(gram, columns.precisions[k], as_lanes(genes.squares)[b, k], own)
            deviance = sweep_first(own, q - m, q + 1, as_lanes(spare), h)
            as_lanes(out.log_weights)[b, k] = as_lanes(genes.log_priors)[b, k] - 0.5 * deviance
            for i in range(size):
                for j in range(size):
                    as_lanes(out.products)[b, k, i, j] = own[h + max(i, j), h + min(i, j)]


@kernel
def set_free(products: Floats, n: int, spare: Floats, log_weights: Floats) -> None:
    """Integrate out the first ``n`` of reduced effects, in place."""
    for b in range(len(products)):
        for k in range(products.shape[1]):
            own = as_lanes(products)[b, k]
            as_lanes(log_weights)[b, k] -= 0.5 * sweep_first(own, n, len(own), as_lanes(spare), n)


@kernel
def weigh(
    reduced: Reduced,
    shifts: Floats,
    precisions: Floats,
    says: Floats,
    log_shares: Floats,
    work: Floats,
    logs: Floats,
    spare: Floats,
    out: Weighed,
) -> None:
    """Under each (class, component) normal prior about ``shifts``. Component 0 is the null."""
    n_classes, n_components, m, _ = precisions.shape
    swept, shares = as_lanes(work), as_lanes(logs)
    column, pull = as_lanes(spare)[0], as_lanes(spare)[1]
    for b in range(len(reduced.df)):
        df, shift = as_lanes(reduced.df)[b], as_lanes(shifts)[b]
        for k in range(n_classes):
            products = as_lanes(reduced.products)[b, k]
            pull[m] = products[m, m]
            for i in range(m):
                pull[i] = products[m, i]
                for j in range(m):
                    pull[i] -= products[max(i, j), min(i, j)] * shift[j]
                pull[m] -= shift[i] * (pull[i] + products[m, i])
            for c in range(n_components):
                own = swept[c, k]
                for i in range(m + 1):
                    for j in range(i + 1):
                        own[i, j] = products[i, j] + precisions[k, c, i, j] if i < m else pull[j]
                deviance = sweep_first(own, m, m + 1, column, 0) + df * log(own[m, m])
                prior = as_lanes(reduced.log_weights)[b, k] + log_shares[k, c]
                shares[c, k] = prior - 0.5 * deviance
        for c in range(n_components):
            as_lanes(out.log_evidence)[b, c] = column[c] = _normalise(shares[c])
        first = 1 if out.means.size else 0
        _normalise(column[first:n_components])
        for c in range(first, n_components):
            for k in range(n_classes):
                share = shares[c, k] * column[c]
                sure = share * df / swept[c, k, m, m]
                as_lanes(out.pulls)[b, m] += sure
                if first:
                    _summarise(swept[c, k], share, shares[c, k], df, b, c, out)
                    as_lanes(out.classes)[b, k] += share
                else:
                    moments, pulls = as_lanes(out.moments)[k, c], as_lanes(out.pulls)[b]
                    _accumulate(swept[c, k], share, sure, precisions[k, c], says[c], moments, pulls)


@inlined
def _summarise(
    own: Lanes, share: Lanes, within: Lanes, df: Lanes, b: int, c: int, out: Weighed
) -> None:
    m = len(own) - 1
    spread = share * own[m, m] / (df - 2.0)
    for i in range(m):
        as_lanes(out.means)[b, c, i] += within * own[m, i]
        for j in range(i + 1):
            as_lanes(out.squares)[b, i, j] += share * own[m, i] * own[m, j] - spread * own[i, j]


@inlined
def _accumulate(
    own: Lanes,
    share: Lanes,
    sure: Lanes,
    precision: Floats,
    say: float,
    moments: Lanes,
    pulls: Lanes,
) -> None:
    m = len(own) - 1
    moments[m, m] += share
    for i in range(m):
        mean = sure * own[m, i]
        for j in range(m):
            pulls[j] += mean * (say * precision[i, j])
        for j in range(i + 1):
            moments[i, j] += mean * own[m, j] - share * own[i, j]
