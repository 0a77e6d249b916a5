"""A fitted profile mixture, applied to a table in the table's own units and order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.mixture.basis import make_basis
from bayes_lds.mixture.calibration import Calibration
from bayes_lds.mixture.classes import Classes
from bayes_lds.mixture.copies import representatives
from bayes_lds.mixture.ensemble import Ensemble, SharedDoubt
from bayes_lds.mixture.extension import Extension
from bayes_lds.mixture.frame import Frame
from bayes_lds.mixture.learn import CLASS_DF_FACTOR, learn_mixtures
from bayes_lds.mixture.state import State
from bayes_lds.model import GenerativeFit, Prediction
from bayes_lds.numerics.compiled import Bools, Floats, Ints
from bayes_lds.numerics.intervals import start_cells
from bayes_lds.numerics.parallel import map_chunks, single_threaded_blas
from bayes_lds.numerics.rows import fingerprints, row_moments, spread_sample

LEARNING_GENES = 10_000  # more make no measurable difference to the error
_CALIBRATION_CELLS = 16_000
_NEW_AT_ONCE = 16  # the cost per gene grows with the cube of this
_COST = 8  # of a cell, beside one of the Kalman smoother


class View(NamedTuple):
    """Classes over the live arrays and then some new ones, matched to a table's columns."""

    blocks: list[Classes]
    sources: Ints  # (class array,) the column that holds its values, or -1
    targets: Ints  # (class array,) the column that it predicts, or -1
    offset_covariance: Floats  # (new array, new array)


@dataclass(frozen=True, eq=False)
class MixtureFit(GenerativeFit):
    state: State

    @classmethod
    @single_threaded_blas()
    def of(cls, course: TimeCourse) -> Self:
        frame = Frame.of(course)
        values = course.values[:, frame.live]
        sample = values[spread_sample(values, LEARNING_GENES)]
        basis = make_basis(course.design.take(frame.live), course.design)
        chosen, copy_of = np.unique(representatives(sample), return_inverse=True)
        rows = frame.standardise(sample[chosen])[0]
        blocks, own, sums, converged = zip(*learn_mixtures(rows, basis, frame), strict=True)
        weights, prints = np.array(own, np.float32), fingerprints(sample)
        some = np.arange(0, len(rows), rows.size // _CALIBRATION_CELLS + 1)
        errors = map_chunks(
            lambda part: Ensemble(
                list(blocks), rows[some[part]], weights[:, some[part]].astype(float)
            ).errors(),
            len(some),
            _COST * rows.shape[1],
        )
        total = np.mean(sums, axis=0)
        scatter = total[:-1, :-1] - np.outer(total[-1, :-1], total[-1, :-1]) / max(
            total[-1, -1], 1e-9
        )
        calibration, order = Calibration.of(np.concatenate(errors)), np.argsort(prints)
        return cls(
            State(
                frame,
                list(blocks),
                prints[order],
                weights[:, copy_of[order]],
                scatter,
                calibration,
                all(converged),
            )
        )

    @property
    def converged(self) -> bool:
        return self.state.converged

    @cached_property
    def extension(self) -> Extension:
        return Extension.of(self.state)

    @property
    def scale_df(self) -> float:
        """The degrees of freedom of genes' scales, across the classes."""
        plain = self.state.frame.scaled or len(self.state.blocks) == 1
        return self.state.blocks[0].df / (1 if plain else CLASS_DF_FACTOR)

    def live_columns(self, design: Design) -> Ints:
        """Where each array that was learned from lies in a table, or -1."""
        return self.state.frame.experiment.find_in(design)[self.state.frame.live]

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        return {"fitted": self.state.to_dataset()}

    @single_threaded_blas()
    def predict(self, course: TimeCourse, ci_prob: float, denoise: bool = False) -> Prediction:
        values, reach = course.values, self.state.calibration.reach(ci_prob)
        cells = np.empty((4, *values.shape))
        start_cells(np.broadcast_to(np.nan, values.shape) if denoise else values, cells)
        for view in self._views(course, denoise, _NEW_AT_ONCE):
            self._fill(values, view, reach, cells)
        return Prediction(cells)

    @single_threaded_blas()
    def draw(self, course: TimeCourse, n_draws: int, rng: np.random.Generator) -> Floats:
        values, (view,) = course.values, self._views(course, False, len(course.design))
        draws, shown = np.repeat(values[None], n_draws, axis=0), view.targets >= 0
        genes, n_new = _genes_with_work(values, np.isnan(values)), len(view.offset_covariance)
        offsets, entropy = np.zeros((n_draws, 1, len(shown))), rng.integers(2**63)
        doubt = SharedDoubt.of(self.state, n_draws, len(shown), rng)
        if n_new:  # an array's offset is common to all genes
            root = np.linalg.cholesky(view.offset_covariance) * self.state.frame.unit
            offsets[:, 0, -n_new:] = rng.standard_normal((n_draws, n_new)) @ root.T

        def fill(chunk: slice) -> None:
            rows = _gather(values[genes[chunk]], view.sources)
            ensemble, mean, sd = self._beliefs(rows, view)
            standard = ensemble.standard_draws(doubt, np.random.default_rng([entropy, chunk.start]))
            completed = np.where(np.isnan(rows), mean + sd * standard + offsets, rows)
            draws[:, genes[chunk, None], view.targets[shown]] = completed[..., shown]

        if len(genes):
            map_chunks(fill, len(genes), (_COST + n_draws // 4) * len(shown), "Drawing")
        return draws

    @single_threaded_blas()
    def leave_cells_out(self, course: TimeCourse) -> Floats:
        view, frame = next(self._views(course, False, 0)), self.state.frame
        out, shown = np.full((3, *course.values.shape), np.nan), view.sources >= 0

        def fill(chunk: slice) -> None:
            ensemble, offsets = self._ensemble(_gather(course.values[chunk], view.sources), view)
            mean, variance, density = ensemble.leave_cells_out()
            parts = (
                mean * frame.unit + offsets,
                np.sqrt(variance) * frame.unit,
                density - np.log(frame.unit),
            )
            out[:, chunk, view.sources[shown]] = np.array(parts)[..., shown]

        map_chunks(fill, len(course.values), _COST * len(shown), "Checking each value")
        errors = (course.values - out[0]) / out[1]
        return np.concatenate([out, [self.state.calibration.below(errors)]])

    def _fill(self, values: Floats, view: View, reach: float, cells: Floats) -> None:
        shown, columns = view.targets >= 0, view.targets[view.targets >= 0]
        genes = _genes_with_work(values, np.isnan(cells[0])[:, columns])
        offset_sd = np.sqrt(np.diag(view.offset_covariance)) * self.state.frame.unit
        offset_sd = np.append(np.zeros(len(shown) - len(offset_sd)), offset_sd)

        def fill(chunk: slice) -> None:
            _, mean, sd = self._beliefs(_gather(values[genes[chunk]], view.sources), view)
            row, at = np.nonzero(np.isnan(cells[0, genes[chunk]][:, view.targets]) & shown)
            mean, sd = mean[row, at], np.hypot(sd[row, at], offset_sd[at])
            cells[:, genes[chunk][row], view.targets[at]] = (
                mean,
                sd,
                mean - reach * sd,
                mean + reach * sd,
            )

        if len(genes):
            map_chunks(fill, len(genes), _COST * len(shown), "Filling gaps")

    def _beliefs(self, values: Floats, view: View) -> tuple[Ensemble, Floats, Floats]:
        """Calibrated means and standard deviations at the gaps, in the table's units."""
        (ensemble, offsets), unit = self._ensemble(values, view), self.state.frame.unit
        (mean, variance), (count, level, spread) = ensemble.predict(), row_moments(values)
        # A row that never moves (all zeros, say) is no profile, and keeps its constant.
        mean = np.where(
            ((count > 1) & (spread == 0))[:, None], level[:, None], mean * unit + offsets
        )
        return ensemble, mean, np.sqrt(variance) * (self.state.calibration.spread * unit)

    def _ensemble(self, values: Floats, view: View) -> tuple[Ensemble, Floats]:
        rows, offsets = self.state.frame.standardise(values)
        own = self.state.own_weights(fingerprints(values[:, : len(self.state.frame.live)]))
        return Ensemble(view.blocks, rows, own), offsets

    def _views(self, course: TimeCourse, denoise: bool, at_once: int) -> Iterator[View]:
        """Views that together predict every column; if ``at_once`` is 0, only those with data."""
        design = course.design
        live = self.live_columns(design)
        other = np.setdiff1d(np.arange(len(design)), live)
        has_values = ~np.isnan(course.values[:, other]).all(axis=0)
        sources = np.append(live, other[has_values])
        wanted = np.arange(len(design)) if denoise else other[~has_values]
        batches = (
            [wanted[start : start + at_once] for start in range(0, len(wanted), at_once)]
            if at_once
            else []
        )
        for number, batch in enumerate(batches or [wanted[:0]]):
            new = np.append(other[has_values], batch)
            blocks, offsets = self.state.blocks, np.empty((0, 0))
            if len(new):
                noise_free = denoise & (np.arange(len(new)) >= has_values.sum())
                blocks, offsets = self.extension.extend(design.take(new), noise_free)
            known = np.full(len(sources), -1) if denoise or number else sources
            yield View(
                blocks,
                np.append(sources, np.full(len(batch), -1)),
                np.append(known, batch),
                offsets,
            )


def _gather(values: Floats, columns: Ints) -> Floats:
    return np.where(columns >= 0, values[:, columns], np.nan)


def _genes_with_work(values: Floats, wanted: Bools) -> Ints:
    return np.flatnonzero(wanted.any(axis=1) & ~np.isnan(values).all(axis=1))
