"""Hide observed cells and score a fit on them. Every check and choice of size goes through here."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.fit import Fit, Scorer
from bayes_lds.core.patterns import hideable
from bayes_lds.core.predictive import Predictive


@dataclass(frozen=True, eq=False)
class Holdout:
    """A table with some cells hidden. Fit a model to ``shown``, and pass the fit to ``score``."""

    shown: TimeCourse
    hidden: Bools
    truth: Floats
    stretch: Floats  # (gene, array) by which normalising again has multiplied the values

    @classmethod
    def of(cls, course: TimeCourse, wanted: Bools, renormalise: bool = True) -> Self:
        """Rows that came centred or scaled are so again, or their sums would give cells away."""
        hidden = hideable(course.values, wanted)
        shown = course.hide(hidden)
        if not renormalise or course.normalisation.centre is None:
            return cls(shown, hidden, course.values, np.broadcast_to(1.0, hidden.shape))
        truth, stretch = course.normalisation.redo(shown.values, course.values)
        return cls(shown.with_values(np.where(hidden, np.nan, truth)), hidden, truth, stretch)

    @classmethod
    def of_a_tenth(cls, course: TimeCourse) -> Self:
        """The same cells every time, so that what is chosen by them needs no seed."""
        return cls.of(course, np.random.default_rng(0).random(course.values.shape) < 0.1)

    def take_arrays(self, columns: Ints) -> Self:
        parts = {name: getattr(self, name)[:, columns] for name in ("hidden", "truth", "stretch")}
        return replace(self, shown=self.shown.take(columns=columns), **parts)

    def score(self, fit: Fit, scorer: Scorer) -> dict[str, Floats]:
        """Named scores, in the order of ``truth[hidden]``."""
        return fit.score(fit.predict, self.hidden, self.truth, scorer)


def errors(predictive: Predictive, truth: Floats) -> dict[str, Floats]:
    return {"error": predictive.mean - truth, "sd": predictive.sd}


def intervals(predictive: Predictive, truth: Floats, ci_prob: float) -> dict[str, Floats]:
    lower, upper = predictive.interval(ci_prob)
    inside = (lower <= truth) & (truth <= upper)
    return {
        "error": predictive.mean - truth,
        "coverage": inside.astype(float),
        "width": upper - lower,
    }
