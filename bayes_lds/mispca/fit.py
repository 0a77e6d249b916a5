"""The Bayesian alignment of a table: to series and back, with the choice of rank."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import report, single_threaded_blas
from bayes_lds._numerics.rows import evenly, row_moments
from bayes_lds.core.course import Cells, TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.holdout import Holdout, errors
from bayes_lds.core.predictive import Normal
from bayes_lds.mispca import doubt, em, search
from bayes_lds.mispca.detection import FALSE_ALARM_RATE, Coloured
from bayes_lds.mispca.doubt import Conclusions
from bayes_lds.mispca.em import Estimate, Series
from bayes_lds.mispca.sides import Genes, Subjects
from bayes_lds.mispca.signature import Lattice

MOST_RANK, MOST_COLUMNS = 6, 5000
_SEARCH_SERIES, _LEARNING_SERIES, _MOST_STEPS = 600, 3000, 200


class Freedom(NamedTuple):
    lattice: Lattice
    subjects: bool  # whether they are shifted, and not the genes
    max_stretch: float
    widest: Lattice | None  # where no max_shift was given, which also allows a cycle


@dataclass(frozen=True, eq=False)
class MisPCAFit(Fit):
    side: Genes | Subjects
    estimate: Estimate
    found: Conclusions
    waves: Floats  # (draw, channel, rank, wave) of the signature's posterior
    band: Floats | None  # (channel, rank, wave, wave) a covariance about each, if they are means
    signal: bool
    p_value: float

    @classmethod
    @single_threaded_blas
    def of(cls, course: TimeCourse, freedom: Freedom, rank: int) -> Self:
        lattice, subjects, max_stretch, widest = freedom
        check_alignable(course, rank, subjects)
        side = Subjects.of(course, rank) if subjects else Genes.of(course, lattice.circular)
        series, n = side.series, len(side.series.seen)
        energy = np.sum(series.centred() ** 2, axis=(0, 2))
        ranked = np.argsort(-energy, kind="stable")[: np.count_nonzero(series.count > 1)]
        some = series.take(ranked[evenly(len(ranked), _SEARCH_SERIES)])
        run = search.best_shifted(some, lattice, side.prior, None if lattice.circular else widest)
        if widest and rank == 1 and not subjects:
            run = search.or_cyclic(some, run)
        coloured = Coloured.of(some, lattice.times)
        p_value = side.p_value(coloured)
        signal = p_value <= FALSE_ALARM_RATE or coloured.is_overwhelmed(some, run)
        estimate = search.with_rank(some, run.estimate, 1 if subjects else rank)
        if signal and max_stretch > 1 and estimate.lattice.circular == lattice.circular:
            estimate = search.or_stretched(some, estimate, max_stretch)
        report("Aligning", 0, 1)
        # Noise settles nowhere, and a stretch makes each series far more costly.
        most = _LEARNING_SERIES if signal and len(estimate.warps.logs) == 1 else _SEARCH_SERIES
        learned = series if n <= most else series.take(ranked[evenly(len(ranked), most)])
        run = em.iterate(
            learned, _with_usual_noise(estimate, learned), _MOST_STEPS if signal else 3
        )
        estimate, wider = run.estimate, doubt.inflation(learned, run.estimate, run.beliefs)
        draws, means = estimate.waves[None][:0], estimate.waves[None]
        if signal:
            draws, means = doubt.signature_draws(learned, estimate, wider)
        if learned is not series and signal:
            estimate = doubt.with_own_noise(series, estimate)
        elif learned is not series:
            estimate = estimate.updated(noise=em.null_noise(series))
        found, band = doubt.conclude(series, estimate, wider, draws), estimate.covariances
        return cls(
            course,
            side,
            estimate,
            found,
            means,
            band,
            signal,
            p_value,
            converged=run.converged or not signal,
        )

    @property
    def series(self) -> Series:
        return self.side.series

    @cached_property
    def profiles(self) -> tuple[Floats, Floats, Floats]:
        """(gene, array) posterior means and variances of the profiles, and (gene, 1) the noise."""
        return self.side.profiles(self.found, self.estimate.noise)

    def predict(self, cells: Cells) -> Normal:
        return self._predict(cells, noisy=True)

    def denoise(self, cells: Cells) -> Normal:
        return self._predict(cells, noisy=False)

    def _predict(self, cells: Cells, noisy: bool) -> Normal:
        means, variances, noise = self.profiles
        mean, sd = means[cells], np.sqrt(variances[cells] + noisy * noise[cells.rows, 0])
        return Normal(mean, np.where(np.isnan(mean), np.nan, sd))


def _with_usual_noise(estimate: Estimate, series: Series) -> Estimate:
    usual = np.median(estimate.noise, axis=1, keepdims=True)
    return estimate.updated(noise=usual * np.ones(len(series.seen)))


def check_alignable(course: TimeCourse, rank: int, subjects: bool) -> None:
    design, kind = course.design, "subjects" if subjects else "genes"
    if (n := len(design)) > MOST_COLUMNS:
        raise ValueError(f"Alignment takes up to {MOST_COLUMNS:,} arrays, and there are {n:,}.")
    if (n_times := len(np.unique(design.times[~course.gaps.all(axis=0)]))) < 4:
        raise ValueError(f"Alignment needs values at four or more times, and there are {n_times}.")
    varying = [row_moments(course.values[:, each]).variance > 0 for each in design.series_columns]
    if (n := int(np.any(varying, axis=1 if subjects else 0).sum())) < 2:
        raise ValueError(
            f"Alignment needs two or more {kind} whose values vary, and there are {n}."
        )
    if rank > (most := min(MOST_RANK, int(np.any(varying, axis=0).sum()), n_times - 2)):
        raise ValueError(f"This table can support a rank of at most {most}.")


def choose_rank(course: TimeCourse, freedom: Freedom) -> int:
    """Add signatures while they improve the error on a hidden tenth of the values by 1% or more."""
    holdout, best = Holdout.of_a_tenth(course), np.inf
    for rank in range(1, MOST_RANK + 1):
        try:
            fit = MisPCAFit.of(holdout.shown, freedom, rank)
        except ValueError:  # the table cannot support this rank
            return max(rank - 1, 1)
        if not (error := np.abs(holdout.score(fit, errors)["error"]).sum()) < 0.99 * best:
            return rank - 1
        best = error
    return MOST_RANK
