"""The standard form in which the mixture sees a table: ordered arrays, unit spread, tame levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.data.normalisation import detect_normalisation
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.rows import ordinary_rows, row_moments, typical_variance

_FEWEST_GENES_FOR_LEVELS = 10
_LEVEL_REACH = 20.0  # in typical standard deviations; levels further out are drawn in


@dataclass(frozen=True, eq=False)
class Frame:
    experiment: Design  # every array, in the table's order
    live: Ints  # the arrays that were learned from, in an order that does not depend on the table's
    origin: float
    unit: float
    level_groups: Ints  # (array,) arrays that share an unknown level; -1 where levels are learned
    scaled: bool  # whether a row's spread is unknown too

    @classmethod
    def of(cls, course: TimeCourse) -> Self:
        design, moments = course.design, row_moments(course.values)
        varying = ordinary_rows(moments[2])
        # Replicates tie on subject and time; their sums tell them apart in any column order.
        sums = (
            np.nansum(course.values[varying] - moments[1, varying, None], axis=0)
            if len(design) > design.states.max() + 1
            else design.times
        )
        seen = ~np.isnan(course.values).all(axis=0)
        order = np.lexsort((sums, design.times, design.series))
        found = detect_normalisation(course.values, design)
        flat = found.centre is not None or len(varying) < _FEWEST_GENES_FOR_LEVELS
        return cls(
            design,
            order[seen[order]] if seen.any() else order[:1],
            float(np.median(moments[1, varying])) if len(varying) else 0.0,
            typical_variance(moments) ** 0.5,
            found.groups if flat else np.full(len(design), -1),
            found.scaled,
        )

    @cached_property
    def free_levels(self) -> Floats:
        """(level, live array): indicators of the arrays that share each unknown level."""
        groups = self.level_groups[self.live]
        return (np.unique(groups[groups >= 0])[:, None] == groups).astype(float)

    def standardise(self, values: Floats) -> tuple[Floats, Floats]:
        """Rows in standard form, and the offsets that undo it: ``rows * unit + offsets``."""
        level = np.nan_to_num(row_moments(values)[1][:, None] - self.origin) / self.unit
        kept = 0.0 if len(self.free_levels) else _LEVEL_REACH * np.arcsinh(level / _LEVEL_REACH)
        offsets = self.origin + (level - kept) * self.unit
        return (values - offsets) / self.unit, offsets
