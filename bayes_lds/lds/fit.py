"""Fit dynamics, then smooth and draw, averaging over what is unknown about the parameters."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.gaussian import without
from bayes_lds._numerics.parallel import map_chunks, scratch
from bayes_lds._numerics.rows import ordinary_rows, row_moments, spread_sample, typical_variance
from bayes_lds.core.course import Cells, TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.offsets import array_offsets
from bayes_lds.core.posterior import Findings
from bayes_lds.core.predictive import Normal, NormalMixture, Predictive
from bayes_lds.lds import kalman
from bayes_lds.lds.leave_out import leave_one_out
from bayes_lds.lds.per_gene import POPULATION_GENES, GeneDraws, Population, learn_population
from bayes_lds.lds.periods import check_periods
from bayes_lds.lds.shared import Shared, learn_shared
from bayes_lds.lds.state_space import StateSpace

_ALL_GIVEN = Shared(np.empty((1, 0)), np.ones(1))


@dataclass(frozen=True, eq=False)
class KalmanFit(Fit):
    space: StateSpace
    posterior: Shared | Population | GeneDraws
    offsets: Floats | None = None  # (array,) where subjects share a profile; NaN where unknown
    # (gene, free) posterior means, noted as genes' nodes are found, which is most of the work.
    _mean_logs: Floats = field(init=False)

    def __post_init__(self) -> None:
        shape = len(self.course.values), len(self.space.free) * self._per_gene
        object.__setattr__(self, "_mean_logs", np.full(shape, np.nan))

    @classmethod
    def learn(cls, space: StateSpace, course: TimeCourse) -> Self:
        offsets = array_offsets(course) if space.nested else None
        if not space.free:
            return cls(course, space, _ALL_GIVEN, offsets)
        values, moments = (
            kalman.rows_of(course, space.schedule, offsets),
            row_moments(course.values),
        )
        prior = space.prior(typical_variance(moments))
        if space.model.pooling == "separate":
            return cls(course, space, Population(prior.mean, np.diag(prior.sd**2)), offsets)
        posterior, converged = (
            learn_shared(space, values, ordinary_rows(moments.variance), prior)
            if space.model.pooling == "shared"
            else learn_population(
                space, values, spread_sample(course.values, POPULATION_GENES), prior
            )
        )
        return cls(course, space, posterior, offsets, converged=converged)

    @classmethod
    def restore(cls, space: StateSpace, fitted: xr.Dataset, course: TimeCourse) -> Self:
        offsets, posterior = None, _ALL_GIVEN
        if "offset" in fitted:
            at = course.design.find_in(Design.from_stored(fitted))
            offsets = np.append(fitted["offset"].values, np.nan)[at]
        if space.free and space.model.pooling != "shared":
            return cls(
                course,
                space,
                Population(fitted["mean"].values, fitted["covariance"].values),
                offsets,
            )
        if space.free:
            posterior = Shared(fitted["point"].values, fitted["weight"].values)
        return cls(course, space, posterior, offsets)

    @property
    def components(self) -> int:
        return self.posterior.n_nodes

    def predict(self, cells: Cells) -> Predictive:
        return self._smooth(cells, noisy=True)

    def denoise(self, cells: Cells) -> Predictive:
        return self._smooth(cells, noisy=False)

    def leave_one_out(self, cells: Cells) -> Predictive:
        belief = leave_one_out(self.space, self.posterior, self._rows, cells)
        if self.offsets is None:
            return belief
        return NormalMixture(
            belief.parts.mean + self._shifts[0, cells.columns, None],
            belief.parts.sd,
            belief.weights,
        )

    def parts(self, cells: Cells) -> dict[str, Floats]:
        """Each term's path at the mean log parameters, from its covariance with the values."""
        if not self.space.model.terms:
            return {}
        (genes, at), design, found = cells.by_gene(), self.space.design, {}
        paths = np.zeros((len(self.space.model.terms), len(genes), len(design)))

        def fill(chunk: slice) -> None:
            points, weights = self.posterior.nodes(self.space, self._rows, genes[chunk])
            points = (weights[:, None] @ points)[:, 0]
            errors, variances = kalman.leave_one_out(
                self._rows, genes[chunk], self.space.schedule, self.space.system(points)
            )
            pulls, named = np.nan_to_num(errors / variances), self.space.named(points)
            for out, (prefix, term) in zip(paths, self.space.model.terms.items(), strict=True):
                own = {
                    n: np.reshape(named[prefix + n], (-1, 1)) for n in term.parameters if n != "r"
                }
                for columns in kalman.series_of(self.space.schedule):
                    times, places = np.unique(design.times[columns], return_inverse=True)
                    summed = pulls[:, columns] @ np.eye(len(times))[places]
                    out[chunk, columns] = np.matvec(term.covariance(times, **own), summed)[
                        :, places
                    ]

        map_chunks(fill, len(genes), len(design) ** (1 + self._per_gene))
        for path, prefix in zip(paths, self.space.model.terms, strict=True):
            found[prefix.removesuffix("_")] = path[at]
        return found | {"constant": self.denoise(cells).mean - sum(found.values())}

    def log_evidence(self) -> tuple[Floats, Bools]:
        space, posterior, rows = self.space, self.posterior, np.arange(len(self._rows))
        given = self.course.first_values(kalman.series_of(space.schedule))
        if isinstance(posterior, Shared):
            terms = space.at_points(self._rows, rows, posterior.points[:, None])
            return logsumexp(terms, 0, posterior.weights[:, None]), given
        population = posterior.population if isinstance(posterior, GeneDraws) else posterior

        def of(chunk: slice) -> Floats:
            points, masses = population.quadrature(space, self._rows, rows[chunk], fine=True)
            priors = population.log_density(points.reshape(-1, len(space.free)))[0]
            return logsumexp(masses + priors.reshape(masses.shape), 1)  # the 2 pi's cancel

        return np.concatenate(map_chunks(of, len(rows), 50 * self._rows.shape[1])), given

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        space, values = self.space, self._rows
        draws = np.repeat(self.course.values[None], n_draws, axis=0)
        gappy = np.flatnonzero(self.course.gaps.any(axis=1))
        # Shared parameters take one value per draw in all genes; a gene's own are drawn apart.
        common, entropy = rng.random(n_draws), rng.integers(2**63)
        shifts = rng.normal(self._shifts[0], np.sqrt(self._shifts[1]), (n_draws, len(space.design)))

        def fill(chunk: slice) -> None:
            rows, own_rng = gappy[chunk], np.random.default_rng([entropy, chunk.start])
            points, weights = self.posterior.nodes(space, values, rows)
            edges, incomplete = np.cumsum(weights, axis=1)[:, :-1], values[rows]
            for completed, uniform, shift in zip(draws, common, shifts, strict=True):
                if self._per_gene:
                    uniform = own_rng.random((len(rows), 1))
                chosen = points[np.arange(len(points)), (edges < uniform).sum(axis=1)]
                system = space.system(chosen)
                drawn = kalman.draw(incomplete, space.schedule, system, own_rng) + shift
                completed[rows] = np.where(self.course.gaps[rows], drawn, completed[rows])

        if len(gappy):
            map_chunks(fill, len(gappy), 4 * values.shape[1], "Drawing")
        return draws

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        groups = self.posterior.groups(self.space.free, rng) if self.space.free else {}
        if self.offsets is not None:
            stored = self.space.design.stored() | {"offset": ("fitted_array", self.offsets)}
            groups["fitted"] = (
                groups.get("fitted", xr.Dataset()).assign(stored).assign_attrs(nested=1)
            )
        return groups

    def checks(self) -> Findings:
        moments = row_moments(self.course.values)
        prior, posterior = self.space.prior(typical_variance(moments)), self.posterior
        if not prior.many_modes.any() or self.space.model.pooling == "separate":
            return Findings()
        posterior = posterior.population if isinstance(posterior, GeneDraws) else posterior
        best = (
            posterior.weights @ posterior.points
            if isinstance(posterior, Shared)
            else posterior.mean
        )
        rows = spread_sample(self.course.values, POPULATION_GENES)
        return check_periods(self.space, self._rows, rows, prior, best)

    def gene_parameters(self) -> dict[str, Floats]:
        if not self._per_gene:
            return {}
        if len(rest := np.flatnonzero(np.isnan(self._mean_logs[:, 0]))):
            cost = len(self.course.design) * self.components
            map_chunks(lambda chunk: bool(self._nodes(rest[chunk])), len(rest), cost)
        return dict(zip(self.space.free, np.exp(self._mean_logs.T), strict=True))

    @cached_property
    def _rows(self) -> Floats:
        return kalman.rows_of(self.course, self.space.schedule, self.offsets)

    @cached_property
    def _shifts(self) -> Floats:
        """(2, array) the mean and variance of each offset. An unknown one is like the others."""
        if self.offsets is None:
            return np.zeros((2, len(self.space.design)))
        return np.array(
            [np.nan_to_num(self.offsets), np.isnan(self.offsets) * self._offset_variance]
        )

    @cached_property
    def _offset_variance(self) -> float:
        offsets = np.asarray(self.offsets)
        points = self.space.design.points[~np.isnan(offsets)]
        return float(np.nansum(offsets**2) / max(len(points) - len(set(points)), 1))

    @cached_property
    def _offset_doubt(self) -> float:
        """The mean of a point's offsets is unknown, and is left in the profile."""
        points = self.space.design.points[~np.isnan(np.asarray(self.offsets))]
        return self._offset_variance * len(set(points)) / max(len(points), 1)

    @property
    def _per_gene(self) -> bool:
        return bool(self.space.free) and self.space.model.pooling != "shared"

    def _nodes(self, rows: Ints) -> tuple[Floats, Floats]:
        points, weights = self.posterior.nodes(self.space, self._rows, rows)
        if self._per_gene:
            self._mean_logs[rows] = (weights[:, None] @ points)[:, 0]
        return points, weights

    def _smooth(self, cells: Cells, noisy: bool) -> Predictive:
        (genes, at), values, n = cells.by_gene(), self.course.values, self.components
        points, weights = self._nodes(genes)
        if n > 1:  # otherwise one system can serve all genes
            points = np.broadcast_to(points, (len(genes), *points.shape[1:]))
        system = self.space.system(points.reshape(len(points) * n, len(self.space.free)))
        moments = scratch("moments", 2, len(genes) * n, values.shape[1])
        kalman.smooth(self._rows, genes.repeat(n), self.space.schedule, system, moments)
        if noisy and self.course.limits is not None:  # a gap's own site is not among the others
            site, extra = np.hsplit(self._rows[genes.repeat(n)], 2)
            moments[:] = without(moments[0], moments[1], site, extra + system.measurement[:, None])
        noise = system.measurement * noisy
        if noisy and self.offsets is not None:
            moments += self._shifts[:, None]
        elif self.offsets is not None:
            moments[1] += self._offset_doubt
        if n == 1:
            mean, variance = moments.reshape(2, -1).take(at.rows * values.shape[1] + at.columns, 1)
            return Normal(mean, np.sqrt(variance + (noise[at.rows] if self._per_gene else noise)))
        means, variances = (
            each.reshape(len(genes), n, -1)[at.rows, :, at.columns] for each in moments
        )
        sds = np.sqrt(variances + noise.reshape(-1, n)[at.rows])
        return NormalMixture(means, sds, np.broadcast_to(weights, (len(genes), n))[at.rows])


def refuse_disagreeing_replicates(course: TimeCourse) -> None:
    states = course.design.states
    for state in np.flatnonzero(np.bincount(states) > 1):
        columns = np.flatnonzero(states == state)
        replicates = course.values[:, columns]
        differ = np.fmax.reduce(replicates, axis=1) > np.fmin.reduce(replicates, axis=1)
        if differ.any():
            raise ValueError(
                "r=0 says that measurements are exact, but the replicates of "
                f"{course.place(int(np.argmax(differ)), columns[0])} disagree. "
                "Give r above zero, or leave it out to learn it."
            )
