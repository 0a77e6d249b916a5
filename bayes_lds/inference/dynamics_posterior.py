"""The posterior of gene-profile dynamics: draws, a fit, likelihood terms and replicates."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.inference import metropolis
from bayes_lds.inference.priors import Priors
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.fit import KalmanFit, refuse_disagreeing_replicates
from bayes_lds.lds.per_gene import GeneDraws, Population
from bayes_lds.lds.problem import Problem
from bayes_lds.lds.replicate import replicate
from bayes_lds.lds.shared import Shared
from bayes_lds.model import Chains, Posterior, evenly
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import map_chunks, single_threaded_blas
from bayes_lds.numerics.rows import ordinary_rows, row_moments, typical_variance

_PREDICTION_CELLS = 5_000_000  # times draws; a large table's posterior is narrow, and needs few


class Drawn(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    terms: Floats | None = None  # (draw, gene) log-likelihoods, if the sampler has them


def sample_dynamics(
    model: Dynamics, course: TimeCourse, given: Mapping[str, Any], chains: Chains, nuts: bool
) -> Posterior:
    problem, values = Problem(model, course.design), course.values
    if not problem.free:
        raise ValueError(
            f"{model} leaves nothing to sample. Leave a parameter out, or use impute()."
        )
    if model.r == 0:
        refuse_disagreeing_replicates(course)
    priors = Priors(problem, typical_variance(row_moments(values)), given)
    return _summarise(
        problem,
        priors,
        draw_parameters(problem, values, priors, chains, nuts),
        values,
        chains.seed,
    )


def draw_parameters(
    problem: Problem, values: Floats, priors: Priors, chains: Chains, nuts: bool
) -> Drawn:
    variance, shared = row_moments(values)[2], problem.model.pooling == "shared"
    rows = ordinary_rows(variance) if shared else np.flatnonzero(variance > 0)
    if (
        shared
        and priors.all_log_normal
        and not nuts
        and (trace := metropolis.run(problem, values, rows, priors.normal, chains))
    ):
        draws = {
            name: (("chain", "draw"), np.exp(trace.points[..., at]))
            for at, name in enumerate(problem.free)
        }
        posterior = xr.Dataset(
            draws, trace.sample_stats.coords, {"method": "independence Metropolis"}
        )
        return Drawn(posterior, trace.sample_stats, trace.terms)
    from bayes_lds.inference.nuts import sampler_for  # PyMC takes seconds to import

    teaching = np.where(np.isin(np.arange(len(values)), rows)[:, None], values, np.nan)
    tree = sampler_for(problem, len(values), priors).run(teaching, chains)
    posterior = tree["posterior"].to_dataset()
    kept = [*priors.by_name, *(name for name in posterior if str(name).startswith("gene_"))]
    return Drawn(
        posterior[kept].assign_attrs(method="NUTS (nutpie)"), tree["sample_stats"].to_dataset()
    )


def _summarise(
    problem: Problem,
    priors: Priors,
    trace: Drawn,
    values: Floats,
    seed: int,
) -> Posterior:
    drawn, stats, terms = trace
    pooling, rng = problem.model.pooling, np.random.default_rng(seed)
    own = [f"gene_{name}" if pooling == "partial" else name for name in problem.free]
    log_prior = {
        name: drawn[name].copy(data=priors.log_density(name, drawn[name].values))
        for name in priors.by_name
    }
    n_draws, rows = drawn.sizes["chain"] * drawn.sizes["draw"], np.arange(len(values))

    def logs(names: list[str], which: Any = slice(None)) -> Floats:
        """(draw, gene or 1, name)"""
        return np.log(
            np.stack(
                [drawn[name].values.reshape(n_draws, -1)[which] for name in names],
                axis=-1,
                dtype=float,
            )
        )

    few = logs(own, evenly(n_draws, int(np.clip(_PREDICTION_CELLS // values.size, 32, 256))))
    nodes: Shared | GeneDraws = Shared(few[:, 0], np.full(len(few), 1 / len(few)))
    if pooling == "partial":
        centres, factors = (
            logs(problem.free)[:, 0],
            np.exp(logs(priors.spreads)).mT * priors.loadings,
        )
        covariances = factors.mT @ factors
        population = Population(
            centres.mean(axis=0), covariances.mean(axis=0) + np.atleast_2d(np.cov(centres.T))
        )
        terms = _integrated_terms(problem, values, population, centres, covariances)
    elif terms is None:
        terms = problem.at_points(values, rows, logs(own), "Scoring each gene")
    if pooling == "separate":
        normal = problem.prior(1.0, {name: priors.as_log_normal(name) for name in problem.free})
        population = Population(normal.mean, np.diag(normal.sd**2))
    if pooling != "shared":
        nodes = GeneDraws(few.transpose(1, 0, 2), population, True)
    return Posterior(
        fit=KalmanFit(problem.model, nodes),
        draws=drawn,
        log_likelihood=terms,
        replicate=lambda draw: replicate(
            values, problem.schedule, problem.system(logs(own, [draw])[0]), rng
        ),
        groups={"sample_stats": stats, "log_prior": xr.Dataset(log_prior)},
    )


@single_threaded_blas()
def _integrated_terms(
    problem: Problem, values: Floats, population: Population, centres: Floats, covariances: Floats
) -> Floats:
    """(draw, gene) log-likelihoods with the gene's own parameters integrated out.

    Given them instead, leaving a gene out would move the posterior too far for importance sampling.
    """
    # The nodes cannot resolve a population much narrower than the one that they were placed for.
    root, p = np.linalg.cholesky(population.covariance), centres.shape[1]
    widths, axes = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, covariances).mT))
    covariances = root @ (axes * np.maximum(widths, 0.4)[:, None]) @ axes.mT @ root.T
    precisions = np.linalg.inv(covariances)
    away = centres - population.mean
    pulls = np.einsum("sij,sj->si", precisions, away)
    constants = -0.5 * (np.sum(pulls * away, axis=1) + np.linalg.slogdet(covariances)[1])
    coefficients = np.column_stack(
        [-0.5 * precisions.reshape(-1, p * p), pulls, constants, np.ones(len(away))]
    )
    terms = np.empty((len(centres), len(values)))

    def fill(chunk: slice) -> None:
        rows = np.arange(chunk.start, chunk.stop)
        for row, points, masses in zip(
            rows, *population.quadrature(problem, values, rows, True), strict=True
        ):
            points = points - population.mean
            squares = (points[:, None] * points[..., None]).reshape(len(points), -1)
            logs = np.column_stack([squares, points, np.ones(len(points)), masses]) @ coefficients.T
            top = logs.max(axis=0)
            terms[:, row] = top + np.log(np.exp(logs - top).sum(axis=0))

    map_chunks(fill, len(values), len(centres), "Scoring each gene")
    return terms
