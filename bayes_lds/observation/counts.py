"""Counts: Poisson about the array's size factor times two to the power of the latent value."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, frozen
from bayes_lds._numerics.parallel import map_chunks, report, single_threaded_blas
from bayes_lds._numerics.rows import row_moments
from bayes_lds.core.course import Cells, Sites, TimeCourse, Trend
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.posterior import Findings
from bayes_lds.core.predictive import Predictive, StudentT
from bayes_lds.core.scale import COUNTS, Scale
from bayes_lds.observation.counted import LOG_2, MOST_LOG_RATE, Counted
from bayes_lds.observation.lens import Lens, Wrapped
from bayes_lds.observation.sizes import size_factors
from bayes_lds.observation.sketch import Beliefs, Sketch, learning_rows

_LEARNING_STEPS, _STEPS = 12, 6
_NEGLIGIBLE = 0.1  # a count whose own noise is under this share of the model's counts as exact
_COST = 8  # of a cell, beside one of the Kalman smoother


class _Propagation:
    """Gaussian sites on (array, gene) log rates. Each matches its count's expected rate."""

    def __init__(self, counts: Floats, sizes: Floats) -> None:
        self.seen, self.counts = ~np.isnan(counts), np.nan_to_num(counts)
        self.offsets, self.scale = np.log(sizes)[:, None], np.ones(counts.shape[1])
        self.rate = self.counts + 0.5
        self.values = np.log(self.rate) - self.offsets

    def step(self, sketch: Sketch) -> Beliefs:
        beliefs = sketch.believe(
            self.values, np.where(self.seen, 1 / self.rate, np.inf), self.scale
        )
        self.scale, mean, variance = beliefs.scale, beliefs.mean, beliefs.variance
        log_rate, rate = np.log(self.rate), self.rate
        for _ in range(3):  # Newton's method for the best Gaussian, from where it last was
            wanted = mean + variance * (self.counts - rate + 0.5 / (1 + variance * rate))
            log_rate += np.clip((wanted + self.offsets - log_rate) / (1 + variance * rate), -3, 2)
            rate = np.exp(log_rate)
        centre = log_rate - self.offsets - 0.5 * variance / (1 + variance * rate)
        self.rate, self.values = rate, centre + self.counts / rate - 1
        return beliefs


@dataclass(frozen=True, eq=False)
class Library:
    """What is learned of a table of counts, whatever the model."""

    design: Design
    sizes: Floats  # (array,) NaN where it is unknown
    sketch: Sketch

    @classmethod
    @single_threaded_blas
    def learn(cls, course: TimeCourse, sizes: Floats | None) -> Self:
        counts = COUNTS.inverse(course.values)
        sizes = size_factors(counts) if sizes is None else sizes
        counts = _usable(counts, sizes)
        if not len(rows := learning_rows(np.log1p(counts))):
            rows = np.flatnonzero(~np.isnan(counts).all(axis=1))[:1]
        sites = _Propagation(counts[rows].T.copy(), _or_typical(sizes))
        sketch = Sketch.start(np.where(sites.seen, sites.values, np.nan))
        for step in range(_LEARNING_STEPS):
            report("Learning how counts vary", step, _LEARNING_STEPS)
            sketch = sketch.improved(sites.step(sketch))
        return cls(course.design, sizes, sketch)

    def on(self, course: TimeCourse) -> Self:
        """For another table's arrays. New ones with counts are sized against the known."""
        at = course.design.find_in(self.design)
        sizes = np.append(self.sizes, np.nan)[at]
        sketch = self.sketch.at(np.where(np.isnan(sizes), -1, at))
        if (np.isnan(sizes) & ~course.gaps.all(axis=0)).any():
            own = size_factors(COUNTS.inverse(course.values))
            ratios = (sizes / own)[np.isfinite(sizes / own)]
            sizes = np.where(
                np.isnan(sizes), own * (np.median(ratios) if len(ratios) else 1), sizes
            )
        return replace(self, design=course.design, sizes=sizes, sketch=sketch)

    def to_dataset(self) -> xr.Dataset:
        sizes = {"size_factor": ("fitted_array", self.sizes)}
        return xr.Dataset(sizes | self.design.stored() | self.sketch.stored())

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        return cls(
            Design.from_stored(stored), stored["size_factor"].values, Sketch.from_stored(stored)
        )


@dataclass(frozen=True, eq=False)
class Counts(Lens):
    table: TimeCourse  # of log2(1 + count)
    library: Library

    @classmethod
    @single_threaded_blas
    def of(cls, library: Library, table: TimeCourse) -> Self:
        (values, *sites), sizes = np.empty((3, *table.values.shape)), _or_typical(library.sizes)
        trend = Trend(np.empty(len(values)), library.sketch.mean / LOG_2)

        def fill(rows: slice) -> None:
            counts = _usable(COUNTS.inverse(table.values[rows]), library.sizes)
            own = _Propagation(counts.T.copy(), sizes)
            plain = own.values
            for _ in range(_STEPS):
                beliefs = own.step(library.sketch)
            extra = own.seen / own.rate * (own.rate * beliefs.noise < 1 / _NEGLIGIBLE)
            # A gene with no reads at all has no profile, only a level that is low.
            silent = row_moments(counts).mean == 0
            plain = np.where(silent, beliefs.state[0], plain)
            site, extra = np.where(silent, plain, own.values), extra * ~silent
            for out, logs in ((values, plain), (sites[0], site)):
                out[rows] = np.where(own.seen, logs / LOG_2, np.nan).T
            # Below one read per array nothing more is learned of spread, so the trend stops.
            level = np.maximum(beliefs.state[0], -np.log(sizes).mean())
            trend.spreads[rows] = np.sqrt(library.sketch.usual_scale(level))
            sites[1][rows] = extra.T / LOG_2**2

        map_chunks(fill, len(values), _COST * values.shape[1], "Weighing the counts")
        return cls(
            replace(table, values=frozen(values), sites=Sites(*sites), trend=trend),
            table,
            library,
        )

    @property
    def offsets(self) -> tuple[Floats, Floats]:
        """(array,) the mean and sd of each log size. An unknown one is like the others."""
        sizes = self.library.sizes
        known = np.log(sizes[~np.isnan(sizes)])
        spread = known.std(ddof=1) * np.sqrt(1 + 1 / len(known)) if len(known) > 1 else 0.0
        return np.log(_or_typical(sizes)), (
            np.isnan(sizes) & ~self.library.design.is_profile
        ) * spread

    def wrap(self, fit: Fit) -> Fit:
        return CountedFit(self.table, fit, self, converged=fit.converged)

    def measure(self, latent: Floats, rng: np.random.Generator) -> Floats:
        logs = np.minimum(LOG_2 * latent + rng.normal(*self.offsets), MOST_LOG_RATE)
        return COUNTS.forward(rng.poisson(np.exp(np.nan_to_num(logs))) + 0 * logs)

    def all_sites(self) -> Sites:
        sites, silent = super().all_sites(), row_moments(self.table.values).mean == 0
        return sites._replace(value=np.where(silent[:, None], np.nan, sites.value))

    def natural(self, latent: Floats, scale: Scale) -> Floats:
        return np.exp(np.minimum(LOG_2 * latent + self.offsets[0].mean(), MOST_LOG_RATE))

    def findings(self, scale: Scale) -> Findings:
        coords = {"array": self.table.arrays, **self.table.design.coords()}
        arrays = xr.Dataset({"size_factor": ("array", self.library.sizes)}, coords)
        blank = np.isnan(self.library.sizes) & ~self.table.gaps.all(axis=0)
        names = ", ".join(map(str, self.table.arrays[blank]))
        notes = [f"These arrays have no counts above zero, and were not learned from: {names}."]
        groups = {"arrays": arrays, "observation": self.library.to_dataset()}
        return Findings(groups, notes=notes * bool(blank.any()))


@dataclass(frozen=True, eq=False)
class CountedFit(Wrapped):
    lens: Counts

    def predict(self, cells: Cells) -> Predictive:
        return Counted(self._log_rate(self.latent.predict(cells), cells))

    def leave_one_out(self, cells: Cells) -> Predictive:
        return Counted(self._log_rate(self.latent.leave_one_out(cells), cells))

    def denoise(self, cells: Cells) -> Predictive:
        return _Rate(self._log_rate(self.latent.denoise(cells), cells))

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        draws, gaps = self.latent.draw(n_draws, rng), self.course.gaps
        for completed in draws:
            measured = self.lens.measure(np.where(gaps, completed, np.nan), rng)
            completed[:] = np.where(gaps, measured, self.course.values)
        return draws

    def _log_rate(self, latent: Predictive, cells: Cells) -> StudentT:
        belief, (offset, doubt) = latent.as_student(), self.lens.offsets
        mean = LOG_2 * belief.mean + offset[cells.columns]
        return StudentT(mean, np.hypot(LOG_2 * belief.sd, doubt[cells.columns]), belief.df)


@dataclass(frozen=True, eq=False)
class _Rate(Counted):
    """The rate itself, with no Poisson noise about it."""

    def __post_init__(self) -> None:
        rate = self.log_rate
        vars(self)["mean"] = self._modelled(rate.mean)
        vars(self)["sd"] = (
            self._modelled(rate.mean + rate.sd) - self._modelled(rate.mean - rate.sd)
        ) / 2

    def quantile(self, probability: float) -> Floats:
        return self._modelled(self.log_rate.quantile(probability))

    @staticmethod
    def _modelled(logs: Floats) -> Floats:
        return COUNTS.forward(np.exp(np.minimum(logs, MOST_LOG_RATE)))


def _usable(counts: Floats, sizes: Floats) -> Floats:
    return np.where(np.isnan(sizes), np.nan, counts)


def _or_typical(sizes: Floats) -> Floats:
    known = np.log(sizes[~np.isnan(sizes)])
    return np.where(np.isnan(sizes), np.exp(known.mean()) if len(known) else 1.0, sizes)
