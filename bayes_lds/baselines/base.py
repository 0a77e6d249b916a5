"""What the baselines share: they give point estimates, so their intervals come from a hold-out."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments, typical_variance
from bayes_lds.core.course import Cells, TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.holdout import Holdout, errors
from bayes_lds.core.model import Model
from bayes_lds.core.patterns import like_real_gaps
from bayes_lds.core.predictive import Normal

_HELD_OUT = 0.05


@dataclass(frozen=True, kw_only=True)
class Baseline(Model):
    """Intervals are normal, as wide as the error on values hidden like the real gaps."""

    description: ClassVar[str] = "a baseline method"

    @abstractmethod
    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        """Estimates for the gaps (NaN where it has none), and whether it converged.

        Every row of ``values`` has a value.
        """

    def fit(self, course: TimeCourse) -> Fit:
        share = np.clip(200 / course.values.size, _HELD_OUT, 0.25)
        holdout = Holdout.of(course, like_real_gaps(course.values, share, np.random.default_rng(0)))
        if not holdout.hidden.any():
            return self._completed(course, np.sqrt(typical_variance(row_moments(course.values))))
        error = holdout.score(self._completed(holdout.shown, 0.0), errors)["error"]
        return self._completed(course, np.sqrt(np.mean(error**2)))

    def _completed(self, course: TimeCourse, sd: float) -> Fit:
        """Where the method has no answer, the gene's average stands in."""
        count, average, _ = row_moments(course.values)
        estimates, converged = np.full(course.values.shape, np.nan), True
        if count.any():
            estimates[count > 0], converged = self.complete(course.values[count > 0], course.design)
        np.copyto(estimates, average[:, None], where=np.isnan(estimates))
        return Completed(course, estimates, sd, converged=converged)


@dataclass(frozen=True, eq=False)
class Completed(Fit):
    estimates: Floats
    sd: float

    def predict(self, cells: Cells) -> Normal:
        return Normal(mean := self.estimates[cells], np.where(np.isnan(mean), np.nan, self.sd))
