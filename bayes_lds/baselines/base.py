"""What the baselines share: they give point estimates, so their intervals come from a hold-out."""

from abc import abstractmethod
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.data.hiding import like_real_gaps
from bayes_lds.data.normalisation import detect_normalisation
from bayes_lds.model import Fit, Model, Prediction
from bayes_lds.numerics.compiled import Floats, frozen
from bayes_lds.numerics.intervals import finish_normal
from bayes_lds.numerics.rows import row_moments, typical_variance

_HELD_OUT = 0.05


@dataclass(frozen=True, kw_only=True)
class Baseline(Model):
    """Intervals are normal, as wide as the error on values hidden like the real gaps."""

    @abstractmethod
    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        """Estimates for the gaps (NaN where it has none), and whether it converged.

        Every row of ``values`` has a value.
        """

    def estimate(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        """The completed table. Where the method has no answer, the gene's average stands in."""
        count, average, _ = row_moments(values)
        estimates, converged = np.full(values.shape, np.nan), True
        if count.any():
            estimates[count > 0], converged = self.complete(values[count > 0], design)
        estimates = np.where(np.isnan(estimates), average[:, None], estimates)
        return np.where(np.isnan(values), estimates, values), converged

    def fit(self, course: TimeCourse) -> "BaselineFit":
        values, design = course.values, course.design
        share = np.clip(200 / values.size, _HELD_OUT, 0.25)
        hidden = like_real_gaps(values, share, np.random.default_rng(0))
        variance = typical_variance(row_moments(values))
        if hidden.any():
            shown, truth = detect_normalisation(values, design).redo(
                np.where(hidden, np.nan, values), values
            )
            variance = float(np.mean((self.estimate(shown, design)[0] - truth)[hidden] ** 2))
        return BaselineFit(*self.estimate(values, design), variance)


@dataclass(frozen=True)
class BaselineFit(Fit):
    estimates: Floats
    settled: bool
    error_variance: float

    @property
    def converged(self) -> bool:
        return self.settled

    def predict(self, course: TimeCourse, ci_prob: float, denoise: bool = False) -> Prediction:
        if denoise:
            raise ValueError("A baseline has no noise-free profile, so it cannot denoise.")
        cells, z = np.empty((4, *self.estimates.shape)), NormalDist().inv_cdf(0.5 + ci_prob / 2)
        cells[0], cells[1] = self.estimates, 0 * self.estimates
        finish_normal(frozen(course.values), self.error_variance, z, 0, cells)
        return Prediction(cells)


def check_whole(value: object, name: str) -> None:
    if value is not None and (not isinstance(value, int) or value < 1):
        raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}.")
