"""Leave-one-cell-out predictions: closed-form given the parameters, then reweighted over them."""

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.newton import normalise
from bayes_lds.core.course import Cells
from bayes_lds.core.predictive import Normal, NormalMixture
from bayes_lds.lds import kalman
from bayes_lds.lds.per_gene import GeneDraws, Population
from bayes_lds.lds.shared import Shared
from bayes_lds.lds.state_space import StateSpace

_MOST_WEIGHT = 0.25  # on one node, once a cell is left out; more and the nodes do not cover it
_FEWEST_TO_SMOOTH = 100


def leave_one_out(
    space: StateSpace, posterior: Shared | Population | GeneDraws, values: Floats, cells: Cells
) -> NormalMixture:
    if isinstance(posterior, GeneDraws):
        posterior = posterior.population
    genes, at = cells.by_gene()
    points, weights = posterior.nodes(space, values, genes, fine=True)
    parts = _given_parameters(space, values, genes, points, at)
    densities, n_nodes = parts.log_density(values[cells][:, None]), weights.shape[1]
    # Dividing by a cell's density takes it out of the parameters' posterior.
    log_weights = np.broadcast_to(np.log(weights + 1e-300), (len(genes), n_nodes))
    weights = normalise(np.asfortranarray(log_weights[at.rows] - densities))  # for its sums
    if isinstance(posterior, Shared):
        if n_nodes >= _FEWEST_TO_SMOOTH and (strained := weights.max(axis=1) > 3 / n_nodes).any():
            weights[strained] = _pareto_smoothed(densities[strained])
    elif (strained := weights.max(axis=1) > _MOST_WEIGHT).any():
        # Integrate these genes' parameters afresh, with the cell hidden.
        rows, alone = cells.rows[strained], Cells(np.arange(strained.sum()), at.columns[strained])
        hidden = values[rows]
        hidden[alone] = np.nan
        points, weights[strained] = posterior.nodes(space, hidden, alone.rows, fine=True)
        again = _given_parameters(space, values, rows, points, alone)
        parts.mean[strained], parts.sd[strained] = again.mean, again.sd
    if (n_arrays := len(space.design)) < values.shape[1]:
        extra = values[cells.rows, n_arrays + cells.columns, None]
        parts.sd[:] = np.sqrt(np.maximum(parts.sd**2 - extra, 1e-9 * extra))
    return NormalMixture(parts.mean, parts.sd, weights)


def _given_parameters(
    space: StateSpace, values: Floats, rows: Ints, points: Floats, at: Cells
) -> Normal:
    """(cell, node) predictions of the cells ``at``, within ``values[rows]``."""
    n_nodes, free = points.shape[1:]
    each = np.broadcast_to(points, (len(rows), n_nodes, free)).reshape(len(rows) * n_nodes, free)
    moments = kalman.leave_one_out(values, rows.repeat(n_nodes), space.schedule, space.system(each))
    errors, variances = (
        part.reshape(len(rows), n_nodes, -1)[at.rows, :, at.columns] for part in moments
    )
    return Normal(values[rows[at.rows], at.columns, None] - errors, np.sqrt(variances))


def _pareto_smoothed(densities: Floats) -> Floats:
    from arviz_stats.base import array_stats  # slow to import, and needed only with little data

    # Resampled points repeat, and the tail's fit needs them distinct.
    distinct = densities + np.linspace(0, 1e-9, densities.shape[-1])
    with np.errstate(all="ignore"):  # a wild value's weights overflow the tail's fit
        return normalise(array_stats.psislw(distinct)[0])
