"""The posterior of gene-profile dynamics: draws, a fit, likelihood terms and replicates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.parallel import map_chunks, single_threaded_blas
from bayes_lds._numerics.rows import evenly, is_ordinary, row_moments, typical_variance
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.offsets import array_offsets
from bayes_lds.core.posterior import DRAW_DIMS, Findings, Posterior, Sampling
from bayes_lds.lds import collapsed, kalman
from bayes_lds.lds.fit import KalmanFit
from bayes_lds.lds.per_gene import GeneDraws, Population
from bayes_lds.lds.priors import Priors
from bayes_lds.lds.shared import Shared, find_peak
from bayes_lds.lds.state_space import StateSpace
from bayes_lds.sampling import metropolis

_PREDICTION_CELLS = 5_000_000  # times draws; a large table's posterior is narrow, and needs few
_CHEAP_CELLS, _MOST_THINNING = 20_000, 5  # a small table's is less normal, and thinning is free


class Drawn(NamedTuple):
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    terms: Floats | None = None  # (draw, gene) log-likelihoods, if the sampler has them


def sample(space: StateSpace, course: TimeCourse, sampling: Sampling) -> Posterior:
    if not space.free:
        raise ValueError(
            f"{space.model} leaves nothing to sample. Leave a parameter out, or use impute()."
        )
    offsets = array_offsets(course) if space.nested else None
    values, pooling = kalman.rows_of(course, space.schedule, offsets), space.model.pooling
    priors = Priors(space, typical_variance(row_moments(course.values)), sampling.priors)
    (drawn, stats, terms), n_draws = (
        _draw(priors, course, values, sampling),
        sampling.chains * sampling.draws,
    )
    names = [f"gene_{name}" if pooling == "partial" else name for name in space.free]

    def logs(names: list[str], which: Any = slice(None)) -> Floats:
        """(draw, gene or 1, name)"""
        columns = [drawn[name].values.reshape(n_draws, -1)[which] for name in names]
        return np.log(np.stack(columns, axis=-1, dtype=float))

    few = logs(names, evenly(n_draws, int(np.clip(_PREDICTION_CELLS // values.size, 32, 256))))
    nodes: Shared | GeneDraws = Shared(few[:, 0], np.full(len(few), 1 / len(few)))
    if pooling == "partial":
        centres = logs(space.free)[:, 0]
        covariances = priors.covariances(np.exp(logs(priors.spreads)[:, 0]))
        spread = covariances.mean(axis=0) + np.atleast_2d(np.cov(centres.T))
        nodes = GeneDraws(few.transpose(1, 0, 2), Population(centres.mean(axis=0), spread))
        if terms is None:
            terms = _integrated_terms(space, values, nodes.population, centres, covariances)
    elif pooling == "separate":
        normal = priors.nearest_normal()
        nodes = GeneDraws(few.transpose(1, 0, 2), Population(normal.mean, np.diag(normal.sd**2)))
    if terms is None:
        terms = space.at_points(values, np.arange(len(values)), logs(names), "Scoring each gene")
    log_prior = {
        name: drawn[name].copy(data=priors.log_density(name, drawn[name].values))
        for name in priors.by_name
    }
    first, rng = (
        course.first_values(kalman.series_of(space.schedule)),
        np.random.default_rng(sampling.seed),
    )
    prior = {
        name: drawn[name].copy(data=priors.draw(name, drawn[name].shape, rng)) for name in log_prior
    }
    groups = {"prior": xr.Dataset(prior), "log_prior": xr.Dataset(log_prior)}
    shift = 0 if offsets is None else np.nan_to_num(offsets)

    def replicate(draw: int) -> Floats:
        system = space.system(logs(names, [draw])[0])
        return shift + kalman.replicate(course.values - shift, first, space.schedule, system, rng)

    return Posterior(
        KalmanFit(course, space, nodes, offsets),
        Findings({"posterior": drawn, "sample_stats": stats} | groups),
        xr.DataArray(terms.reshape(sampling.chains, sampling.draws, -1), dims=(*DRAW_DIMS, "gene")),
        ~course.gaps & ~first,
        replicate,
    )


def under_simulation_priors(space: StateSpace) -> Callable[[TimeCourse, Sampling], xr.Dataset]:
    priors = Priors(space, 1.0, {})  # one object for every table, so that NUTS compiles once
    prefix = "population_" * bool(priors.spreads)

    def run(course: TimeCourse, sampling: Sampling) -> xr.Dataset:
        posterior = _draw(
            priors, course, kalman.rows_of(course, space.schedule), sampling
        ).posterior
        return xr.Dataset({prefix + name: posterior[name] for name in priors.by_name})

    return run


def _draw(priors: Priors, course: TimeCourse, values: Floats, sampling: Sampling) -> Drawn:
    pooling, variance = priors.space.model.pooling, row_moments(course.values).variance
    learned = is_ordinary(variance) if pooling == "shared" else variance > 0
    quick = {"shared": _by_metropolis, "partial": _on_a_grid}.get(pooling)
    usual = priors.all_log_normal and not sampling.nuts
    if quick and usual and (drawn := quick(priors, values, learned, sampling)):
        return drawn
    from bayes_lds.lds.symbolic.nuts import sampler_for  # PyMC takes seconds to import

    sampler = sampler_for(priors, len(values))
    posterior, stats = sampler.run(np.where(learned[:, None], values, np.nan), sampling)
    kept = [*priors.by_name, *(name for name in posterior if str(name).startswith("gene_"))]
    return Drawn(posterior[kept], stats)


def _on_a_grid(priors: Priors, values: Floats, learned: Bools, sampling: Sampling) -> Drawn | None:
    if priors.normal.many_modes.any():  # a period's peak is far narrower than the grid allows for
        return None
    if not (found := collapsed.run(priors, np.where(learned[:, None], values, np.nan), sampling)):
        return None
    constant = np.isfinite(values[~learned]).sum(axis=1) > 1  # not learned from, but to be scored
    return Drawn(found[0], found[1].sample_stats, None if constant.any() else found[1].terms)


def _by_metropolis(
    priors: Priors, values: Floats, learned: Bools, sampling: Sampling
) -> Drawn | None:
    space, prior, rows = priors.space, priors.normal, np.flatnonzero(learned)

    def target(points: Floats) -> tuple[Floats, Floats]:
        terms = space.at_points(values, np.arange(len(values)), points[:, None], "Sampling")
        return terms.sum(axis=1, where=learned) + prior.log_density(points), terms

    peak = find_peak(space, values, rows, prior)
    thinning = int(np.clip(_CHEAP_CELLS // max(len(rows) * values.shape[1], 1), 1, _MOST_THINNING))
    if not (trace := metropolis.run(target, peak.mode[0], peak.root[0], sampling, thinning)):
        return None
    draws = {name: (DRAW_DIMS, np.exp(trace.points[..., at])) for at, name in enumerate(space.free)}
    posterior = xr.Dataset(draws, sampling.coords(), {"method": "independence Metropolis"})
    return Drawn(posterior, trace.sample_stats, trace.terms)


@single_threaded_blas
def _integrated_terms(
    space: StateSpace, values: Floats, population: Population, centres: Floats, covariances: Floats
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
    shifts = np.einsum("sij,sj->si", precisions, away)
    constants = -0.5 * (np.sum(shifts * away, axis=1) + np.linalg.slogdet(covariances)[1])
    coefficients = np.column_stack(
        [-0.5 * precisions.reshape(-1, p * p), shifts, constants, np.ones(len(away))]
    )
    terms = np.empty((len(centres), len(values)))

    def fill(chunk: slice) -> None:
        rows = np.arange(chunk.start, chunk.stop)
        rule = population.quadrature(space, values, rows, fine=True)
        for row, points, masses in zip(rows, *rule, strict=True):
            points = points - population.mean
            squares = (points[:, None] * points[..., None]).reshape(len(points), -1)
            logs = np.column_stack([squares, points, np.ones(len(points)), masses]) @ coefficients.T
            top = logs.max(axis=0)
            terms[:, row] = top + np.log(np.exp(logs - top).sum(axis=0))

    map_chunks(fill, len(values), len(centres), "Scoring each gene")
    return terms
