"""Cells that the table marks as undetected, as with ``<LOD``, where no common curve shows.

Unless the mark states its limit, each gene has one of its own, at its lowest value.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bayes_lds._numerics.probit import tilt
from bayes_lds._numerics.rows import row_moments, typical_variance
from bayes_lds.core.course import Limits, Sites, TimeCourse
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import Scale
from bayes_lds.observation import absence, summary
from bayes_lds.observation.scoring import STEEPEST
from bayes_lds.observation.sketch import SCALE_DF
from bayes_lds.observation.undetected import Tails, Undetected

_STEPS = 20
_FAR = 3.0  # sds; a gene whose limit lies further below all of its values was switched off there


@dataclass(frozen=True, eq=False)
class Marked(Undetected):
    @classmethod
    def of_marks(cls, course: TimeCourse) -> Self:
        assert course.below is not None
        values, moments = course.values, row_moments(course.values)
        n_seen, centre, usual = moments.n[:, None], moments.mean[:, None], typical_variance(moments)
        squares = SCALE_DF * usual + np.nan_to_num(moments.variance[:, None]) * (n_seen - 1).clip(0)
        mean, variance = centre, squares / (SCALE_DF + n_seen)
        marked = ~np.isnan(course.below) & course.gaps & (n_seen > 0)
        lowest = np.fmin.reduce(values, axis=1, keepdims=True)
        limit = np.where(np.isfinite(course.below), course.below, lowest)
        off = marked & (lowest - limit > _FAR * np.sqrt(variance))
        low, slope = marked & ~off, -STEEPEST / np.sqrt(variance) + np.zeros(values.shape)
        n = n_seen + low.sum(axis=1, keepdims=True)
        for _ in range(_STEPS):  # EM for a normal that is censored at the limit
            _, pull, bend = tilt(slope * (mean - limit), slope**2 * variance, 1e-12)
            pull, bend = pull * slope, np.maximum(bend * slope**2, 1e-9 / variance)
            site = mean + pull / bend, np.maximum(1 / bend - variance, 1e-3 * variance)
            under, doubt = mean + variance * pull, variance - variance**2 * bend
            mean = (n_seen * centre + np.sum(under, 1, where=low, keepdims=True)) / n
            spread = np.sum(doubt + (under - mean) ** 2, 1, where=low, keepdims=True)
            variance = (squares + n_seen * (centre - mean) ** 2 + spread) / (SCALE_DF + n)
        probit = np.where(marked, [slope * limit, -slope], 0)
        limits = Limits(-probit[0] * low, -probit[1] * low, np.zeros(values.shape))
        sites = Sites(np.where(low, site[0], values), np.where(low, site[1], 0))
        sketched = np.broadcast_to([mean, variance**0.5], probit.shape)
        absent = absence.find_stretches(course.design, ~course.gaps.T, marked.T).T >= 0
        tails = Tails(0, 0, max(np.nanstd(values), usual**0.5), 0)
        observed = course.with_sites(sites, limits, None)
        return cls(observed, course, limits, tails, probit, sketched, absent & marked, off)

    def findings(self, scale: Scale) -> Findings:
        return summary.of_marks(self.table, int(np.count_nonzero(self.probit[1])))
