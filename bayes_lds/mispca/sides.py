"""What is shifted: genes, or subjects. Each turns a table into series, and the answers back."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.interpolation import resample
from bayes_lds._numerics.rows import row_moments, typical_variance
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.mispca.detection import Coloured, p_value_of_subjects
from bayes_lds.mispca.doubt import Conclusions
from bayes_lds.mispca.em import Series
from bayes_lds.mispca.loadings import Gaussian, Responders
from bayes_lds.mispca.programmes import Programmes, baselines, reduce


def gene_units(values: Floats) -> Floats:
    """(gene, 1) a typical gene's sd, but larger for a wild gene, so that it counts as usual."""
    variance = (moments := row_moments(values)).variance
    wild = variance > 30 * np.quantile(variance[variance > 0], 0.95, method="lower")
    return np.sqrt(np.where(wild, variance, typical_variance(moments)))[:, None]


@dataclass(frozen=True, eq=False)
class Genes:
    """Each gene is a series, with a loading of either sign on each signature."""

    over: ClassVar[str] = "gene"
    prior: ClassVar[Gaussian] = Gaussian(np.zeros(1), np.eye(1))

    course: TimeCourse
    series: Series
    units: Floats  # (gene, 1)
    offsets: Floats  # (gene, array or 1) taken off first

    @classmethod
    def of(cls, course: TimeCourse, circular: bool) -> Self:
        values, moments, units = (
            course.values,
            row_moments(course.values),
            gene_units(course.values),
        )
        offsets, usual = 0 * moments.mean[:, None], np.median(units)
        # The poster's circular series have no baseline, so there its size is learned.
        far_from_zero = np.nanmedian(np.abs(moments.mean)) > 10 * usual
        if far_from_zero or not circular or course.design.series.any():
            offsets = baselines(values, course.design)
        seen = ~course.gaps & (moments.variance[:, None] > 1e-12 * usual**2)
        series = Series(np.where(seen, (values - offsets) / units, 0)[None], seen.astype(float))
        return cls(course, series, units, offsets)

    @property
    def unit(self) -> float:
        return float(np.median(self.units))

    def p_value(self, coloured: Coloured) -> float:
        return coloured.p_value()

    def loadings(self, found: Conclusions) -> Floats:
        return found.loadings * self.units * (self.series.count > 0)[:, None]

    def profiles(self, found: Conclusions, noise: Floats) -> tuple[Floats, Floats, Floats]:
        count, constants = self.series.count[:, None], row_moments(self.course.values).mean[:, None]
        mean = np.where(count == 0, constants, found.mean[0] * self.units + self.offsets)
        variance = found.variance[0] + noise.T / np.maximum(count, 1)
        return mean, variance * self.units**2, noise.T * self.units**2

    def resampled(self, wanted: Floats, cycle: float) -> tuple[Any, Floats]:
        return ("gene", "aligned_time"), resample(
            self.course.values, self.course.design.times, wanted, cycle
        )


@dataclass(frozen=True, eq=False)
class Subjects:
    """Each subject is a series, with a channel for each programme of genes."""

    over: ClassVar[str] = "subject"
    prior: ClassVar[Responders] = Responders()
    unit: ClassVar[float] = 1.0

    course: TimeCourse
    series: Series
    programmes: Programmes

    @classmethod
    def of(cls, course: TimeCourse, rank: int) -> Self:
        programmes, codes = reduce(course.values, course.design, rank), course.design.series
        seen = (np.unique(codes)[:, None] == codes) & ~np.isnan(programmes.scores[0])
        return cls(
            course, Series(np.nan_to_num(programmes.scores)[:, None] * seen, seen * 1.0), programmes
        )

    def p_value(self, coloured: Coloured) -> float:
        """Programmes were chosen for their structure, so the genes behind them are tested."""
        values, design = self.course.values, self.course.design
        return p_value_of_subjects(np.nan_to_num(values - baselines(values, design)), design)

    def loadings(self, found: Conclusions) -> Floats:
        return self.programmes.loadings

    def profiles(self, found: Conclusions, noise: Floats) -> tuple[Floats, Floats, Floats]:
        codes, (_, loadings, levels, own) = self.course.design.series, self.programmes
        arrays = np.s_[:, codes, np.arange(len(codes))]
        variance = loadings**2 @ (found.variance + noise[..., None])[arrays]
        variance += own[:, None] / np.maximum(self.series.count[codes], 1)
        return levels + loadings @ found.mean[arrays], variance, own[:, None]

    def resampled(self, wanted: Floats, cycle: float) -> tuple[Any, Floats]:
        values, design = self.course.values, self.course.design
        parts = [
            resample(values[:, columns], design.times[columns], wanted[[code]], cycle)
            for code, columns in enumerate(design.series_columns)
        ]
        return ("gene", "subject", "aligned_time"), np.stack(parts, axis=1)


def subject_labels(design: Design) -> list[str]:
    """By series code; with the condition in front where subjects' names alone would repeat."""
    first = [columns[0] for columns in design.series_columns]
    if len(set(design.subjects[first])) == len(first):
        return design.subjects[first].tolist()
    return [f"{design.conditions[at]}_{design.subjects[at]}" for at in first]
