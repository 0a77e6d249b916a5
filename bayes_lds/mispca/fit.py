"""The Bayesian alignment of a table: to series and back, with the choice of rank."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import single_threaded_blas
from bayes_lds._numerics.rows import row_moments, typical_variance
from bayes_lds.core.course import Cells, TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.holdout import Holdout, errors
from bayes_lds.core.predictive import Normal
from bayes_lds.mispca import em
from bayes_lds.mispca.em import Beliefs, Estimate, Series
from bayes_lds.mispca.programmes import Programmes, baselines, reduce
from bayes_lds.mispca.search import search
from bayes_lds.mispca.signature import Lattice

MOST_RANK, MOST_COLUMNS = 6, 5000


@dataclass(frozen=True, eq=False)
class MisPCAFit(Fit):
    series: Series
    estimate: Estimate
    beliefs: Beliefs
    unit: float  # of the series
    units: Floats  # (gene, 1) the same, but larger for a wild gene, so that it counts as usual
    offsets: Floats  # (gene, array or 1) taken off first
    programmes: Programmes | None  # where subjects are shifted

    @classmethod
    @single_threaded_blas
    def of(cls, course: TimeCourse, lattice: Lattice, rank: int, subjects: bool) -> Self:
        check_alignable(course, rank, subjects)
        values, design, moments = course.values, course.design, row_moments(course.values)
        variance, usual = moments.variance, typical_variance(moments)
        wild = variance > 30 * np.quantile(variance[variance > 0], 0.95, method="lower")
        units = np.sqrt(np.where(wild, variance, usual))[:, None]
        if subjects:
            programmes = reduce(values, design, rank)
            unit, offsets, scores = 1.0, programmes.baselines, programmes.scores
            seen = (np.unique(design.series)[:, None] == design.series) & ~np.isnan(scores[0])
            series = Series(np.nan_to_num(scores)[:, None] * seen, seen.astype(float))
        else:
            programmes, unit, offsets = None, usual**0.5, 0 * moments.mean[:, None]
            # The poster's circular series have no baseline, so there its size is learned.
            far_from_zero = np.nanmedian(np.abs(moments.mean)) > 10 * unit
            if far_from_zero or not lattice.circular or design.series.any():
                offsets = baselines(values, design)
            seen = ~course.gaps & (variance[:, None] > 1e-12 * usual)
            series = Series(np.where(seen, (values - offsets) / units, 0)[None], seen.astype(float))
        run = search(series, lattice, 1 if subjects else rank, subjects)
        scales = unit, units, offsets, programmes
        return cls(course, series, run.estimate, run.beliefs, *scales, converged=run.converged)

    @cached_property
    def profiles(self) -> tuple[Floats, Floats, Floats]:
        """(gene, array) posterior means and variances of the profiles, and (gene, 1) the noise."""
        mean, variance = em.predict(self.estimate, self.beliefs)
        noise, count = self.estimate.noise[..., None], self.series.count[:, None]
        if self.programmes is None:
            constants = row_moments(self.course.values).mean[:, None]
            mean = np.where(count == 0, constants, mean[0] * self.units + self.offsets)
            variance += noise / np.maximum(count, 1)
            return mean, variance[0] * self.units**2, noise[0] * self.units**2
        codes, loadings = self.course.design.series, self.programmes.loadings
        arrays = np.s_[:, codes, np.arange(len(codes))]
        mean, variance = mean[arrays], (variance + noise)[arrays]
        noise = self.programmes.noise[:, None]
        variance = loadings**2 @ variance + noise / np.maximum(count[codes, 0], 1)
        return self.offsets + loadings @ mean, variance, noise

    def predict(self, cells: Cells) -> Normal:
        return self._predict(cells, noisy=True)

    def denoise(self, cells: Cells) -> Normal:
        return self._predict(cells, noisy=False)

    def _predict(self, cells: Cells, noisy: bool) -> Normal:
        means, variances, noise = self.profiles
        mean, sd = means[cells], np.sqrt(variances[cells] + noisy * noise[cells.rows, 0])
        return Normal(mean, np.where(np.isnan(mean), np.nan, sd))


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


def choose_rank(course: TimeCourse, lattice: Lattice, subjects: bool) -> int:
    """Add signatures while they improve the error on a hidden tenth of the values by 1% or more."""
    holdout, best = Holdout.of_a_tenth(course), np.inf
    for rank in range(1, MOST_RANK + 1):
        try:
            fit = MisPCAFit.of(holdout.shown, lattice, rank, subjects)
        except ValueError:  # the table cannot support this rank
            return max(rank - 1, 1)
        if not (error := np.abs(holdout.score(fit, errors)["error"]).sum()) < 0.99 * best:
            return rank - 1
        best = error
    return MOST_RANK
