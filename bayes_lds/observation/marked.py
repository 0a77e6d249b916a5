"""Cells that the table marks as undetected, as with ``<LOD``, where no common curve shows.

Each gene then has a limit of its own, which lies at or below its lowest value.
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


@dataclass(frozen=True, eq=False)
class Marked(Undetected):
    @classmethod
    def of_marks(cls, course: TimeCourse) -> Self:
        assert course.undetected is not None
        values, moments = course.values, row_moments(course.values)
        low = course.undetected & course.gaps & (moments.n > 0)[:, None]
        n_seen, n_low, usual = moments.n, low.sum(axis=1), typical_variance(moments)
        squares = SCALE_DF * usual + np.nan_to_num(moments.variance) * (n_seen - 1).clip(0)
        mean, variance = moments.mean, squares / (SCALE_DF + n_seen)
        limit, slope = np.fmin.reduce(values, axis=1), -STEEPEST / np.sqrt(variance)
        for _ in range(_STEPS):  # EM for a normal that is censored at the limit
            _, pull, bend = tilt(slope * (mean - limit), slope**2 * variance, 1e-12)
            pull, bend = pull * slope, np.maximum(bend * slope**2, 1e-9 / variance)
            site = mean + pull / bend, np.maximum(1 / bend - variance, 1e-3 * variance)
            below, doubt = mean + variance * pull, variance - variance**2 * bend
            mean = (n_seen * moments.mean + n_low * below) / (n_seen + n_low)
            spread = n_seen * (moments.mean - mean) ** 2 + n_low * (doubt + (below - mean) ** 2)
            variance = (squares + spread) / (SCALE_DF + n_seen + n_low)

        def by_cell(*by_gene: np.ndarray) -> np.ndarray:
            return np.where(low, np.array(by_gene)[:, :, None], 0)

        probit = by_cell(-slope * limit, slope)
        limits = Limits(probit[0], probit[1], np.zeros(values.shape))
        sites = Sites(np.where(low, site[0][:, None], values), by_cell(site[1])[0])
        sketched = np.broadcast_to(np.array([mean, variance**0.5])[:, :, None], probit.shape)
        absent = absence.find_stretches(course.design, ~course.gaps.T, low.T).T >= 0
        tails = Tails(0, 0, usual**0.5, 0)
        observed = course.with_sites(sites, limits, None)
        return cls(
            observed, course, limits, tails, -probit, sketched, absent & low, np.zeros_like(low)
        )

    def findings(self, scale: Scale) -> Findings:
        return summary.of_marks(self.table, int(np.count_nonzero(self.limits.slope)))
