"""Leave-one-cell-out predictions: closed-form given the parameters, then reweighted over them."""

import numpy as np
from scipy.special import ndtr

from bayes_lds.lds.per_gene import GeneDraws, Population
from bayes_lds.lds.problem import Problem
from bayes_lds.lds.shared import Shared
from bayes_lds.numerics import kalman
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.newton import hermite_rule, normalise
from bayes_lds.numerics.parallel import map_chunks

_MOST_WEIGHT = 0.25  # on one node, once a cell is left out; more and the nodes do not cover it
_FEWEST_TO_SMOOTH = 100


def leave_cells_out(
    problem: Problem, posterior: Shared | Population | GeneDraws, values: Floats
) -> Floats:
    """(4, gene, array): mean, sd, log density and probability of a lower value."""
    out = np.full((4, *values.shape), np.nan)
    if isinstance(posterior, GeneDraws):
        posterior = posterior.population
    per_gene = isinstance(posterior, Population)
    n_nodes = len(hermite_rule(len(problem.free), True)[1]) if per_gene else posterior.n_nodes

    def fill(chunk: slice) -> None:
        rows = np.arange(chunk.start, chunk.stop)
        points, weights = posterior.nodes(problem, values, rows, fine=True)
        errors, variances, densities = _given_parameters(problem, values, rows, points)
        # Dividing by a cell's density takes it out of the parameters' posterior.
        weights = normalise(np.log(weights + 1e-300)[:, None] - densities)
        strained = (weights.max(axis=-1) > _MOST_WEIGHT) & ~np.isnan(errors[..., 0])
        if not per_gene and n_nodes >= _FEWEST_TO_SMOOTH:
            strained = weights.max(axis=-1) > 3 / n_nodes
            weights[strained] = _pareto_smoothed(densities[strained])
        out[:, chunk] = _average(values[chunk], errors, variances, densities, weights)
        if isinstance(posterior, Population) and strained.any():
            gene, array = np.nonzero(strained)
            out[:, rows[gene], array] = _refit(problem, posterior, values[rows[gene]], array)

    map_chunks(fill, len(values), values.shape[1] * n_nodes, "Leaving each value out")
    return out


def _given_parameters(problem: Problem, values: Floats, rows: Ints, points: Floats) -> list[Floats]:
    """Errors, their variances and their log densities, each (row, array, node)."""
    n_nodes, free = points.shape[1:]
    each = np.broadcast_to(points, (len(rows), n_nodes, free)).reshape(len(rows) * n_nodes, free)
    moments = kalman.leave_cells_out(
        values, rows.repeat(n_nodes), problem.schedule, problem.system(each)
    )
    errors, variances = (part.reshape(len(rows), n_nodes, -1).mT for part in moments)
    return [errors, variances, -0.5 * (errors**2 / variances + np.log(2 * np.pi * variances))]


def _average(
    values: Floats, errors: Floats, variances: Floats, densities: Floats, weights: Floats
) -> Floats:
    def mean(terms: Floats) -> Floats:
        return np.einsum("...k,...k->...", weights, terms)

    error, top = mean(errors), densities.max(axis=-1, keepdims=True)
    sd = np.sqrt(mean(variances + (errors - error[..., None]) ** 2))
    density = top[..., 0] + np.log(mean(np.exp(densities - top)) + 1e-300)
    return np.array([values - error, sd, density, mean(ndtr(errors / np.sqrt(variances)))])


def _refit(problem: Problem, population: Population, rows: Floats, arrays: Ints) -> Floats:
    """Integrate each row's parameters afresh, with one cell hidden."""
    which, hidden = np.arange(len(rows)), rows.copy()
    hidden[which, arrays] = np.nan
    points, weights = population.nodes(problem, hidden, which, fine=True)
    parts = (part[which, arrays] for part in _given_parameters(problem, rows, which, points))
    errors, variances, densities = parts
    return _average(rows[which, arrays], errors, variances, densities, weights)


def _pareto_smoothed(densities: Floats) -> Floats:
    if not len(densities):
        return densities
    from arviz_stats.base import array_stats  # slow to import, and needed only with little data

    # Resampled points repeat, and the tail's fit needs them distinct.
    distinct = densities + np.linspace(0, 1e-9, densities.shape[-1])
    with np.errstate(all="ignore"):  # a wild value's weights overflow the tail's fit
        return normalise(array_stats.psislw(distinct)[0])
