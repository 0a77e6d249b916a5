"""A fitted profile mixture, applied to a table in the table's own units and order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.parallel import map_chunks, map_threads, single_threaded_blas
from bayes_lds._numerics.rows import Moments, evenly, row_moments, spread_sample
from bayes_lds.core.course import Cells, TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.identity import KnownGenes, representatives
from bayes_lds.core.posterior import INDEPENDENT_DRAWS, independent_draws
from bayes_lds.core.predictive import StudentT
from bayes_lds.mixture import em
from bayes_lds.mixture.array_checks import array_statistics
from bayes_lds.mixture.classes import ONE_START_FROM, Mixture, Rows
from bayes_lds.mixture.drawing import SharedError, draw_gaps, scale_df
from bayes_lds.mixture.hierarchy import Hierarchy
from bayes_lds.mixture.new_arrays import Extrapolation
from bayes_lds.mixture.parameters import Parameters
from bayes_lds.mixture.standard import StandardForm, gather

LEARNING_GENES = 10_000  # more make no measurable difference to the error
PROFILE_GENES = 3000
_WEAK_GENES = (500, 2500)  # the same for genes with small counts: at least, and at most
_WEAK_COST = 1e8  # in between, their number times the cube of the arrays'
_NEW_AT_ONCE = 16  # the cost per gene grows with the cube of this
_COST = 8  # of a cell, beside one of the Kalman smoother


class Matched(NamedTuple):
    """Mixtures over the live arrays and then some new ones, matched to the table's columns."""

    mixtures: list[Mixture]
    sources: Ints  # (class array,) the column that holds its values, or -1
    targets: Ints  # (class array,) the column that it predicts, or -1
    offset_covariance: Floats  # (new array, new array)
    noise_free: bool


@dataclass(frozen=True, eq=False)
class MixtureFit(Fit):
    parameters: Parameters
    known: Ints  # (gene,) its place among the genes that were learned from, or -1

    @classmethod
    @single_threaded_blas
    def learn(cls, course: TimeCourse) -> Self:
        form = StandardForm.of(course)
        values = course.values[:, form.live]
        sample, known = _learning_genes(course, values), np.full(len(values), -1)
        genes, known[sample] = KnownGenes(course.genes[sample], values[sample]), range(len(sample))
        # Learning from every copy of a gene would let it predict itself, so one stands for all.
        chosen, copy_of = np.unique(representatives(genes.values), return_inverse=True)
        rows = form.standardise(course, sample[chosen], form.live, form.live)[0]
        learned, some = em.learn(rows, form), rows[evenly(len(rows), PROFILE_GENES)]
        contributions = [each.contribution.astype(np.float32)[copy_of] for each in learned]
        parameters = Parameters(
            form, [each.mixture for each in learned], genes, contributions, some
        )
        fit = cls(course, parameters, known, converged=all(each.converged for each in learned))
        if ONE_START_FROM <= len(form.live) < len(course.design):
            # Both are slow, and will be needed.
            map_threads(
                lambda work: work(), [lambda: fit.extrapolation.by_class, lambda: parameters.split]
            )
        return fit

    @classmethod
    def restore(cls, parameters: Parameters, course: TimeCourse) -> Self:
        values = gather(course.values, parameters.form.columns_in(course.design))
        return cls(course, parameters, parameters.genes.find(course.genes, values))

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        return {"posterior": self.posterior(rng), "fitted": self.parameters.to_dataset()}

    @single_threaded_blas
    def posterior(self, rng: np.random.Generator) -> xr.Dataset:
        form = self.parameters.form
        sds = self.parameters.split.draw_sds(
            form.design, self.parameters.mean, INDEPENDENT_DRAWS, rng
        )
        method = "normal (Laplace) approximation for the log sizes of a typical gene's parts"
        return independent_draws({name: form.unit * each for name, each in sds.items()}, method)

    @single_threaded_blas
    def array_statistics(self) -> Floats:
        """(4, array) as in ``array_checks``, and then the shift on the modelled scale."""
        found = array_statistics(self.extrapolation, self.course.design)
        return np.vstack([found, found[1] * self.parameters.form.unit])

    def predict(self, cells: Cells) -> StudentT:
        return self._answer(cells, self._matches(cells.columns, _NEW_AT_ONCE))

    def denoise(self, cells: Cells) -> StudentT:
        return self._answer(
            cells,
            self._matches(
                cells.columns, max(_NEW_AT_ONCE, len(self.parameters.mean) // 6), noise_free=True
            ),
        )

    def leave_one_out(self, cells: Cells) -> StudentT:
        return self._answer(cells, self._matches(cells.columns, _NEW_AT_ONCE), leave_out=True)

    @single_threaded_blas
    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        values, gaps = self.course.values, self.course.gaps
        (matched,) = self._matches(np.arange(values.shape[1]), values.shape[1])
        draws, shown = np.empty((n_draws, *values.shape)), matched.targets >= 0
        genes, entropy = np.flatnonzero(gaps.any(axis=1) & ~gaps.all(axis=1)), rng.integers(2**63)
        map_chunks(
            lambda rows: np.copyto(draws[:, rows], values[rows]), len(values), draws[:, 0].size
        )
        shared = SharedError.of(self.parameters, n_draws, len(shown), rng)
        offsets = np.zeros((n_draws, 1, len(shown)))  # an array's is common to all genes
        if n_new := len(matched.offset_covariance):
            root = np.linalg.cholesky(matched.offset_covariance)
            offsets[:, 0, -n_new:] = rng.standard_normal((n_draws, n_new)) @ root.T

        def fill(chunk: slice) -> None:
            rows, units, levels, contributions = self._standard(genes[chunk], matched)
            own_rng = np.random.default_rng([entropy, chunk.start])
            drawn = draw_gaps(matched.mixtures, contributions, rows, shared, own_rng)
            drawn = ((drawn + offsets) * units + levels)[..., shown]
            place = genes[chunk, None], matched.targets[shown]
            draws[:, *place] = np.where(gaps[place], drawn, values[place])

        if len(genes):
            map_chunks(fill, len(genes), (_COST + n_draws // 4) * len(shown), "Drawing")
        return draws

    @cached_property
    def extrapolation(self) -> Extrapolation:
        return Extrapolation(self.parameters)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        form, rows = self.parameters.form, self.parameters.sample
        if rows is None:  # results of formats 1 and 2 kept none
            genes, columns = (
                spread_sample(self.course.values, PROFILE_GENES),
                form.columns_in(self.course.design),
            )
            rows = form.standardise(self.course, genes, columns, columns)[0]
        return Hierarchy.learn(rows, self.parameters)

    @cached_property
    def _moments(self) -> Moments:
        return row_moments(self.course.values)

    @single_threaded_blas
    def _answer(
        self, cells: Cells, matches: Iterator[Matched], leave_out: bool = False
    ) -> StudentT:
        """The Student-t with the mixture's mean and variance, and tails as heavy as its own."""
        out = np.full((3, len(cells.rows)), np.nan)
        for matched in matches:
            self._fill(cells, matched, leave_out, out)
        (mean, variance, unevenness), (count, level, spread) = out, self._moments
        # How far the mean log variance lies below the log of the mean fixes an inverse gamma.
        df = scale_df(self.parameters.mixtures, count - leave_out)[cells.rows]
        df = 2 + 1 / (1 / (df - 2) + np.fmax(unevenness, 0))
        # A row that never moves (all zeros, say) is no profile, and keeps its constant.
        np.copyto(mean, level[cells.rows], where=((count > 1) & (spread == 0))[cells.rows])
        return StudentT(mean, np.sqrt(variance), df)

    def _fill(self, cells: Cells, matched: Matched, leave_out: bool, out: Floats) -> None:
        size = len(matched.targets)
        places = np.full(len(self.course.design) + 1, -1)
        places[matched.targets] = np.arange(size)
        chosen = np.flatnonzero(
            (places[cells.columns] >= 0) & (self._moments.n > leave_out)[cells.rows]
        )
        genes, at = Cells(cells.rows[chosen], places[cells.columns[chosen]]).by_gene()
        offset_variance = np.diag(matched.offset_covariance)
        offset_variance = np.pad(offset_variance, (size - len(offset_variance), 0))

        def fill(chunk: slice) -> None:
            rows, units, levels, contributions = self._standard(genes[chunk], matched)
            span = slice(*np.searchsorted(at.rows, [chunk.start, chunk.stop]))
            row, column = at.rows[span] - chunk.start, at.columns[span]
            parts = [
                (each.leave_one_out(rows, added) if leave_out else each.predict(rows, added)[0])[
                    :, row, column
                ]
                for each, added in zip(matched.mixtures, contributions, strict=True)
            ]
            means, variances, logs = np.stack(parts, axis=1)
            variance = variances.mean(axis=0) + means.var(axis=0)
            out[0, chosen[span]] = means.mean(axis=0) * units[row, column] + levels[row, column]
            out[1, chosen[span]] = (variance + offset_variance[column]) * units[row, column] ** 2
            out[2, chosen[span]] = np.mean(np.log(variances) - logs, axis=0)

        if len(genes):
            map_chunks(fill, len(genes), _COST * size, "Predicting")

    def _standard(self, genes: Ints, matched: Matched) -> tuple[Rows, Floats, Floats, list[Floats]]:
        """The rows in standard form, their units and offsets, and their contributions."""
        known, contributions = self.known[genes], []
        if matched.noise_free:  # the hierarchy has too few numbers for one gene to sway them
            contributions.append(np.zeros((len(genes), 2, 1)))
        for learned in [] if matched.noise_free else self.parameters.contributions:
            contributions.append(np.zeros((len(genes), *learned.shape[1:])))
            contributions[-1][known >= 0] = learned[known[known >= 0]]
        return *self.parameters.form.standardise(
            self.course, genes, matched.sources, matched.targets
        ), contributions

    def _matches(self, columns: Ints, at_once: int, noise_free: bool = False) -> Iterator[Matched]:
        """Matches that together predict these columns, with ``at_once`` new arrays in each."""
        design, live = self.course.design, self.parameters.form.columns_in(self.course.design)
        others = np.setdiff1d(np.arange(len(design)), live)
        measured = others[~self.course.gaps[:, others].all(axis=0)]
        sources, wanted = np.append(live, measured), np.flatnonzero(np.bincount(columns))
        wanted = wanted if noise_free else np.setdiff1d(wanted, sources)
        for start in range(0, max(len(wanted), 1), at_once):
            batch = wanted[start : start + at_once]
            mixtures, offsets = self.parameters.mixtures, np.empty((0, 0))
            new = design.take(np.append(measured, batch))
            if noise_free:
                mixtures, offsets = self.hierarchy.extend(new, np.arange(len(new)) >= len(measured))
            elif len(new):
                mixtures, offsets = self.extrapolation.extend(new)
            targets = np.full(len(sources), -1) if noise_free or start else sources
            unmeasured = np.append(sources, np.full(len(batch), -1))
            yield Matched(mixtures, unmeasured, np.append(targets, batch), offsets, noise_free)


def _learning_genes(course: TimeCourse, values: Floats) -> Ints:
    """Each small count must be solved for like a gap, so fewer genes that have many are taken."""
    sample = spread_sample(values, LEARNING_GENES)
    if course.sites is None or course.limits is not None:
        return sample
    weak = np.flatnonzero(np.mean(course.sites.variance[sample] > 0, axis=1) > 0.5)
    most = int(np.clip(_WEAK_COST / values.shape[1] ** 3, *_WEAK_GENES))
    return np.delete(sample, np.delete(weak, evenly(len(weak), most)) if len(weak) else weak)
