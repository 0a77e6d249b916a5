"""Fit dynamics, then smooth and draw, averaging over what is unknown about the parameters."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import xarray as xr

from bayes_lds.data.cells import place
from bayes_lds.data.course import TimeCourse
from bayes_lds.lds.leave_out import leave_cells_out
from bayes_lds.lds.per_gene import POPULATION_GENES, GeneDraws, Population, learn_population
from bayes_lds.lds.problem import Equations, Problem
from bayes_lds.lds.shared import Shared, learn_shared
from bayes_lds.model import GenerativeFit, Prediction
from bayes_lds.numerics import intervals, kalman
from bayes_lds.numerics.compiled import Floats, frozen
from bayes_lds.numerics.parallel import map_chunks, scratch
from bayes_lds.numerics.rows import ordinary_rows, row_moments, spread_sample, typical_variance

_ALL_GIVEN = Shared(np.empty((1, 0)), np.ones(1))


@dataclass(frozen=True)
class KalmanFit(GenerativeFit):
    model: Equations
    posterior: Shared | Population | GeneDraws

    @property
    def converged(self) -> bool:
        return self.posterior.converged

    def predict(self, course: TimeCourse, ci_prob: float, denoise: bool = False) -> Prediction:
        problem, values = Problem(self.model, course.design), course.values
        n_nodes, z = self.posterior.n_nodes, NormalDist().inv_cdf(0.5 + ci_prob / 2)
        known = frozen(np.full(values.shape, np.nan)) if denoise else values
        cells = np.empty((4, *values.shape))
        per_gene = not isinstance(self.posterior, Shared)
        own = np.empty((len(problem.free) * per_gene, len(values)))

        def at_one_point(chunk: slice) -> None:
            rows = np.arange(chunk.start, chunk.stop)
            system = problem.system(self.posterior.nodes(problem, values, rows)[0][0])
            kalman.smooth(values, rows, problem.schedule, system, cells[:2, chunk])
            noise = system.measurement[0] * (not denoise)
            intervals.finish_normal(known[chunk], noise, z, chunk.start, cells)

        def averaged(chunk: slice) -> None:
            rows = np.arange(chunk.start, chunk.stop)
            points, weights = self.posterior.nodes(problem, values, rows)
            if per_gene:
                own[:, chunk] = np.exp(weights[:, None] @ points)[:, 0].T
            intervals.start_cells(known[chunk], cells[:, chunk])
            gappy = np.flatnonzero(np.isnan(known[chunk]).any(axis=1))
            if not len(gappy):
                return
            which = gappy if per_gene else np.zeros_like(gappy)
            system = problem.system(points[which].reshape(-1, len(problem.free)))
            moments = scratch("moments", 2, len(gappy) * n_nodes, values.shape[1])
            kalman.smooth(values, rows[gappy].repeat(n_nodes), problem.schedule, system, moments)
            means, variances = moments.reshape(2, len(gappy), n_nodes, -1)
            noise = system.measurement.reshape(-1, n_nodes) * (not denoise)
            intervals.finish_mixture(means, variances, noise, weights[which], rows[gappy], z, cells)

        fill = at_one_point if n_nodes == 1 else averaged
        map_chunks(fill, len(values), values.shape[1] * n_nodes, "Smoothing")
        return Prediction(cells, dict(zip(problem.free, own, strict=False)))

    def draw(self, course: TimeCourse, n_draws: int, rng: np.random.Generator) -> Floats:
        problem, values = Problem(self.model, course.design), course.values
        draws = np.repeat(values[None], n_draws, axis=0)
        gappy = np.flatnonzero(np.isnan(values).any(axis=1))
        # Shared parameters take one value per draw in all genes; a gene's own are drawn apart.
        common, entropy = rng.random(n_draws), rng.integers(2**63)

        def fill(chunk: slice) -> None:
            rows, own_rng = gappy[chunk], np.random.default_rng([entropy, chunk.start])
            points, weights = self.posterior.nodes(problem, values, rows)
            edges, incomplete = np.cumsum(weights, axis=1)[:, :-1], values[rows]
            for completed, uniform in zip(draws, common, strict=True):
                if isinstance(self.posterior, Population):
                    uniform = own_rng.random((len(rows), 1))
                system = problem.system(
                    points[np.arange(len(points)), (edges < uniform).sum(axis=1)]
                )
                completed[rows] = kalman.draw(incomplete, problem.schedule, system, own_rng)

        if len(gappy):
            map_chunks(fill, len(gappy), 4 * values.shape[1], "Drawing")
        return draws

    def leave_cells_out(self, course: TimeCourse) -> Floats:
        return leave_cells_out(Problem(self.model, course.design), self.posterior, course.values)

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        free = [name for name, value in self.model.parameters.items() if value is None]
        return self.posterior.groups(free, rng)


def fit_dynamics(model: Equations, course: TimeCourse) -> KalmanFit:
    if model.parameters["r"] == 0:
        refuse_disagreeing_replicates(course)
    if None not in model.parameters.values():
        return KalmanFit(model, _ALL_GIVEN)
    problem, values = Problem(model, course.design), course.values
    moments = row_moments(values)
    prior = problem.prior(typical_variance(moments))
    if model.pooling == "shared":
        return KalmanFit(model, learn_shared(problem, values, ordinary_rows(moments[2]), prior))
    if model.pooling == "separate":
        return KalmanFit(model, Population(prior.mean, np.diag(prior.sd**2)))
    sample = spread_sample(values, POPULATION_GENES)
    return KalmanFit(model, learn_population(problem, values, sample, prior))


def restore_fit(model: Equations, result: xr.DataTree) -> KalmanFit:
    if None not in model.parameters.values():
        return KalmanFit(model, _ALL_GIVEN)
    kind = Shared if model.pooling == "shared" else Population
    converged = bool(result.attrs["converged"])
    return KalmanFit(model, kind.restore(result["fitted"].to_dataset(), converged))


def refuse_disagreeing_replicates(course: TimeCourse) -> None:
    states = course.design.states
    for state in np.flatnonzero(np.bincount(states) > 1):
        columns = np.flatnonzero(states == state)
        replicates = course.values[:, columns]
        differ = np.fmax.reduce(replicates, axis=1) > np.fmin.reduce(replicates, axis=1)
        if differ.any():
            where = place(course.genes, int(np.argmax(differ)), course.arrays[columns[0]])
            raise ValueError(
                f"r=0 says that measurements are exact, but the replicates of {where} disagree. "
                "Give r above zero, or leave it out to learn it."
            )
