"""Parameterise each gene's log parameters by a guess at their conditional posterior.

Neither centring nor non-centring suits genes that are about half informed: NUTS then moves the
population only by small steps. Here a gene's coordinates are standard normal whatever the
population is, as far as its likelihood is normal. The guess changes the speed, never the answer.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayes_lds._numerics.compiled import Floats
from bayes_lds.lds.per_gene import Population, gene_moments
from bayes_lds.lds.state_space import StateSpace

type Entries = list[list[Any]]


def normal_likelihoods(
    space: StateSpace, values: Floats, population: Population
) -> dict[str, Floats]:
    """A precision (free, free, gene) and information (free, gene) to match each posterior."""
    start = np.tile(population.mean, (len(values), 1))
    _, means, covariances = gene_moments(population, space, values, np.arange(len(values)), start)
    prior = np.linalg.inv(population.covariance)
    bends, axes = np.linalg.eigh(np.linalg.inv(covariances + 1e-6 * population.covariance) - prior)
    precisions = (axes * np.maximum(bends, 0)[:, None]) @ axes.mT
    information = np.einsum("gij,gj->gi", precisions + prior, means) - prior @ population.mean
    return {"precision": precisions.transpose(1, 2, 0).copy(), "information": information.T.copy()}


def gene_logs(
    centre: list[Any], factors: Any, precision: Any, information: Any, white: Any
) -> tuple[list[Any], Any]:
    """Each free parameter's log by gene, and the density of ``white`` under their prior."""
    p = range(len(centre))
    root = _cholesky([[pt.sum(factors[:, i] * factors[:, j]) for j in p] for i in p])
    half = [[sum(precision[i, k] * root[k][j] for k in p[j:]) for j in p] for i in p]
    inner = _cholesky(
        [[float(i == j) + sum(root[k][i] * half[k][j] for k in p[i:]) for j in p] for i in p]
    )
    away = [information[i] - sum(precision[i, j] * centre[j] for j in p) for i in p]
    standard: list[Any] = []
    for i in p:
        whitened = sum(root[k][i] * away[k] for k in p[i:])
        standard.append((whitened - sum(inner[i][k] * standard[k] for k in p[:i])) / inner[i][i])
    for i in reversed(p):
        standard[i] = (
            standard[i] + white[i] - sum(inner[k][i] * standard[k] for k in p[i + 1 :])
        ) / inner[i][i]
    density = -sum(pt.sum(standard[i] ** 2 / 2 + pt.log(inner[i][i])) for i in p)
    return [centre[i] + sum(root[i][j] * standard[j] for j in p[: i + 1]) for i in p], density


def _cholesky(matrix: Entries) -> Entries:
    """Entry by entry, so that it runs along the genes."""
    root: Entries = [[] for _ in matrix]
    for i, row in enumerate(matrix):
        for j in range(i + 1):
            rest = row[j] - sum(root[i][k] * root[j][k] for k in range(j))
            root[i].append(pt.sqrt(rest) if i == j else rest / root[j][j])
    return root
