"""The Bayesian alignment of a table: to series and back, with the choice of rank."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Self

import numpy as np

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.hiding import hideable
from bayes_lds.mispca import detection, em, programmes, search
from bayes_lds.mispca.em import Beliefs, Estimate, Series
from bayes_lds.mispca.programmes import Programmes
from bayes_lds.mispca.signature import Lattice
from bayes_lds.model import Fit, Prediction
from bayes_lds.numerics.compiled import Floats, frozen
from bayes_lds.numerics.intervals import finish_normal
from bayes_lds.numerics.parallel import single_threaded_blas
from bayes_lds.numerics.rows import row_moments, typical_variance

MOST_RANK, MOST_COLUMNS = 6, 5000


@dataclass(frozen=True, eq=False)
class Alignment(Fit):
    course: TimeCourse
    series: Series
    estimate: Estimate
    beliefs: Beliefs
    settled: bool
    unit: float  # of the series
    units: (
        Floats  # (gene, 1) the same, but larger for a wild gene, so that it counts as a usual one
    )
    offsets: Floats  # (gene, array or 1) taken off first
    programmes: Programmes | None  # where subjects are shifted
    has_signal: bool = True

    @classmethod
    @single_threaded_blas()
    def of(cls, course: TimeCourse, lattice: Lattice, rank: int, subjects: bool) -> Self:
        values, codes, reduced, unit = course.values, course.design.series, None, 1.0
        check_alignable(course, rank, subjects)
        moments = row_moments(values)
        usual = typical_variance(moments)
        wild = moments[2] > 30 * np.quantile(moments[2, moments[2] > 0], 0.95, method="lower")
        units = np.sqrt(np.where(wild, moments[2], usual))[:, None]
        if subjects:
            reduced = programmes.reduce(values, course.design, rank)
            seen = (np.arange(codes.max() + 1)[:, None] == codes) & ~np.isnan(reduced.scores[0])
            series, offsets = (
                Series(np.nan_to_num(reduced.scores)[:, None] * seen, seen.astype(float)),
                reduced.baselines,
            )
        else:
            # The poster's circular series have no baseline, so there its size is learned.
            unit, centre = usual**0.5, not lattice.circular or codes.any()
            far = np.nanmedian(np.abs(moments[1])) > 10 * unit
            offsets = (
                programmes.baselines(values, codes) if centre or far else 0 * moments[1][:, None]
            )
            seen = ~np.isnan(values) & (moments[2, :, None] > 1e-12 * usual)
            series = Series(np.where(seen, (values - offsets) / units, 0)[None], seen.astype(float))
        estimate, beliefs, settled = search.search(
            series, lattice, 1 if subjects else rank, subjects
        )
        return cls(course, series, estimate, beliefs, settled, unit, units, offsets, reduced)

    @property
    def converged(self) -> bool:
        return self.settled

    def profiles(self) -> tuple[Floats, Floats, Floats]:
        """(gene, array) posterior means and variances of the profiles, and the noise's variance."""
        mean, variance = search.predict(self.estimate, self.beliefs)
        noise, count = self.estimate.noise[..., None], np.maximum(self.series.count, 1)[:, None]
        if self.programmes is None:
            left_out = self.series.count[:, None] == 0
            level = np.where(
                left_out,
                row_moments(self.course.values)[1][:, None],
                mean[0] * self.units + self.offsets,
            )
            return level, (variance + noise / count)[0] * self.units**2, noise[0] * self.units**2
        codes, loadings = self.course.design.series, self.programmes.loadings
        mean, variance = (
            each[:, codes, np.arange(len(codes))] for each in (mean, variance + noise)
        )
        own = self.programmes.noise[:, None]
        return self.offsets + loadings @ mean, loadings**2 @ variance + own / count[codes, 0], own

    def predict(self, course: TimeCourse, ci_prob: float, denoise: bool = False) -> Prediction:
        mean, variance, noise = self.profiles()
        cells = np.empty((4, *mean.shape))
        cells[0], cells[1] = mean, variance + noise * (not denoise) + 0 * mean
        known = frozen(np.full(mean.shape, np.nan)) if denoise else course.values
        finish_normal(known, 0.0, NormalDist().inv_cdf(0.5 + ci_prob / 2), 0, cells)
        return Prediction(cells)

    def p_value(self) -> float:
        """Against pure noise. Programmes were chosen for structure, so their sources are tested."""
        series = self.series
        if self.programmes is not None:
            series = Series(self.programmes.components[:, None] * series.seen, series.seen)
        return detection.p_value(series, self.course.design.times)

    def log_bayes_factor(self) -> float:
        """For a signature against none, by Laplace's approximation."""
        values = self.series.values[0][self.series.seen > 0] / np.sqrt(
            self.estimate.noise[0]
        ).repeat(self.series.count.astype(int))
        if np.mean(values**4) > 4 * np.mean(values**2) ** 2:
            return -np.inf  # the noise is not normal, and a signature would explain its spikes
        evidence = em.expect(self.series, self.estimate).log_evidence.sum() - self.estimate.penalty
        return float(evidence - search.null_evidence(self.series, self.estimate))

    def undecided(self) -> Self:
        """With every shift equally likely, for when there is no signal to judge by."""
        uniform = np.full_like(self.beliefs.posterior, 1 / len(self.estimate.shifts))
        return replace(self, beliefs=self.beliefs._replace(posterior=uniform), has_signal=False)


def check_alignable(course: TimeCourse, rank: int, subjects: bool) -> None:
    design, kind = course.design, "subjects" if subjects else "genes"
    if len(design) > MOST_COLUMNS:
        raise ValueError(
            f"Alignment takes up to {MOST_COLUMNS:,} arrays, and there are {len(design):,}."
        )
    if (n_times := len(np.unique(design.times[~np.isnan(course.values).all(axis=0)]))) < 4:
        raise ValueError(f"Alignment needs values at four or more times, and there are {n_times}.")
    moving = [
        row_moments(course.values[:, design.series == each])[2] > 0
        for each in range(design.series.max() + 1)
    ]
    if (n := int(np.any(moving, axis=1 if subjects else 0).sum())) < 2:
        raise ValueError(
            f"Alignment needs two or more {kind} whose values vary, and there are {n}."
        )
    if rank > (most := min(MOST_RANK, int(np.any(moving, axis=0).sum()), n_times - 2)):
        raise ValueError(f"This table can support a rank of at most {most}.")


def choose_rank(course: TimeCourse, lattice: Lattice, subjects: bool) -> int:
    """Add signatures while they improve the error on a hidden tenth of the values by 1% or more."""
    hidden = hideable(course.values, np.random.default_rng(0).random(course.values.shape) < 0.1)
    shown, best = course.with_values(np.where(hidden, np.nan, course.values)), np.inf
    for rank in range(1, MOST_RANK + 1):
        try:
            mean = Alignment.of(shown, lattice, rank, subjects).profiles()[0]
        except ValueError:  # the table cannot support this rank
            return max(rank - 1, 1)
        if not (error := np.abs(mean - course.values)[hidden].sum()) < 0.99 * best:
            return rank - 1
        best = error
    return MOST_RANK
