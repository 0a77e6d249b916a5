"""The user's choices about how values were observed, and the lens that follows from them."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import Scale
from bayes_lds.observation import detection, learning, summary
from bayes_lds.observation.counts import Counts, Library
from bayes_lds.observation.lens import Lens
from bayes_lds.observation.marked import Marked
from bayes_lds.observation.undetected import Undetected

type GapsOption = Literal["learn", "random"]


@dataclass(frozen=True, eq=False)
class Observer:
    gaps: GapsOption = "random"
    counts: bool = False  # if so, tables are of log2(1 + count)
    size_factors: Floats | None = None

    @classmethod
    def of(cls, course: TimeCourse, gaps: GapsOption, counts: bool, size_factors: Any) -> Self:
        """Check what a user gave, for a table on its own scale."""
        if gaps not in ("learn", "random"):
            raise ValueError(f"gaps must be 'learn' or 'random', not {gaps!r}.")
        if counts and not (course.values > 0).any():
            raise ValueError("The table has no count above zero.")
        if counts and (course.values < 0).any():
            place = course.place(*np.argwhere(course.values < 0)[0])
            raise ValueError(f"Counts cannot be negative, but the value at {place} is.")
        return cls(
            gaps, counts, None if size_factors is None else _size_factors(size_factors, course)
        )

    def see(self, course: TimeCourse, model: Model) -> Lens:
        if model.takes == "measurements":
            return _Unheeded(course, model) if self.gaps == "learn" else Lens(course)
        if self.counts:
            return Counts.of(Library.learn(course, self.size_factors), course)
        if self.gaps == "random":
            return Lens(course)
        stated = course.below is not None and np.isfinite(course.below).any()
        found = None if stated else learning.learn(course)
        if found and found.curve.within and not (found.assumed and _has_marks(course)):
            lens = Undetected.of(found, course)
        elif _has_marks(course):
            lens = Marked.of_marks(course)
        else:
            return _Random(course, found)
        return lens.completed() if model.takes == "estimates" else lens

    def fit(self, model: Model, course: TimeCourse) -> Fit:
        lens = self.see(course, model)
        return lens.wrap(model.fit(lens.course))

    def restore(self, stored: xr.Dataset, course: TimeCourse) -> Lens:
        """From a result's group ``observation``, which is empty if it has none."""
        if not stored:
            marked = self.gaps == "learn" and _has_marks(course)
            return Marked.of_marks(course) if marked else Lens(course)
        if self.counts:
            return Counts.of(Library.from_dataset(stored).on(course), course)
        return Undetected.of(detection.Detection.from_dataset(stored).on(course), course)

    def take(self, columns: Ints) -> Self:
        sizes = self.size_factors
        return self if sizes is None else replace(self, size_factors=sizes[columns])


@dataclass(frozen=True, eq=False)
class _Random(Lens):
    """The gaps were looked at, and say nothing of their values."""

    found: detection.Detection | None

    def findings(self, scale: Scale) -> Findings:
        if self.found is None:
            return summary.without_curve(self.course)
        return summary.with_curve(self.found, self.course, scale, 0.0)


@dataclass(frozen=True, eq=False)
class _Unheeded(Lens):
    """The model cannot use a detection curve."""

    model: Model

    def findings(self, scale: Scale) -> Findings:
        note = (
            "Some values seem to be missing because they are low. "
            f"{self.model} cannot allow for that, and may fill them too high. The default can."
        )
        return Findings(
            notes=[note] * (_has_marks(self.course) or learning.worth_learning(self.course))
        )


def _has_marks(course: TimeCourse) -> bool:
    return course.below is not None and not np.isnan(course.below).all()


def _size_factors(given: Any, course: TimeCourse) -> Floats:
    """One per array, by position or by label. That of a lost array may be unknown."""
    if hasattr(given, "to_series"):
        given = given.to_series()
    if hasattr(given, "keys"):
        if absent := [each for each in course.arrays if each not in given]:
            raise ValueError(f"size_factors has no entry for the array {absent[0]!r}.")
        given = [given[each] for each in course.arrays]
    try:
        sizes = np.array(given, float)
    except TypeError, ValueError:
        raise ValueError(f"size_factors must be numbers; got {given!r}.") from None
    if sizes.shape != (len(course.design),):
        raise ValueError(f"There are {len(course.design)} arrays but {sizes.size} size factors.")
    unknown = np.isnan(sizes) & course.gaps.all(axis=0)
    if (bad := ~((sizes > 0) & np.isfinite(sizes) | unknown)).any():
        at = int(np.argmax(bad))
        raise ValueError(
            f"The size factor of array {course.arrays[at]!r} is {sizes[at]}; it must be above zero."
        )
    return sizes
