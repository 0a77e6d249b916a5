"""The standard form in which the mixture sees a table: ordered arrays, unit spread, tame levels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.rows import ordinary_rows, row_moments, typical_variance
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.mixture.basis import Basis
from bayes_lds.mixture.classes import Rows

FEWEST_GENES_FOR_LEVELS = 10  # fewer say too little about how levels are distributed
# In typical standard deviations. Levels further out are drawn in, or their squares would swamp the
# digits of the covariance.
LEVEL_REACH = 20.0
FLAT_VARIANCE = 30.0  # of an unknown level, relative to the profile's


@dataclass(frozen=True, eq=False)
class StandardForm:
    experiment: Design  # every array, in the table's order
    live: Ints  # the arrays that were learned from, in an order that does not depend on the table's
    origin: float
    unit: float
    level_groups: Ints  # (array,) arrays that share an unknown level; -1 where levels are learned
    scaled: bool  # whether a row's spread is unknown too

    @classmethod
    def of(cls, course: TimeCourse) -> Self:
        design, moments, found = course.design, row_moments(course.values), course.normalisation
        varying, ties = ordinary_rows(moments.variance), design.times
        if len(design) > design.states.max() + 1:  # replicates, whose sums tell them apart
            ties = np.nansum(course.values[varying] - moments.mean[varying, None], axis=0)
        order, seen = np.lexsort((ties, design.times, design.series)), ~course.gaps.all(axis=0)
        flat = found.centre is not None or len(varying) < FEWEST_GENES_FOR_LEVELS
        return cls(
            design,
            order[seen[order]] if seen.any() else order[:1],
            float(np.median(moments.mean[varying])) if len(varying) else 0.0,
            typical_variance(moments) ** 0.5,
            found.groups if flat else np.full(len(design), -1),
            found.scaled,
        )

    @cached_property
    def free_levels(self) -> Floats:
        """(level, live array): indicators of the arrays that share each unknown level."""
        groups = self.level_groups[self.live]
        return (np.unique(groups[groups >= 0])[:, None] == groups).astype(float)

    @cached_property
    def design(self) -> Design:
        return self.experiment.take(self.live)

    def columns_in(self, design: Design) -> Ints:
        """Where each live array lies in a table, or -1."""
        return self.experiment.find_in(design)[self.live]

    def basis(self, new: Design | None = None) -> Basis:
        """Over the live arrays, and then any ``new`` ones."""
        return self._basis if new is None else Basis.of(self.design.join(new), self.experiment)

    @cached_property
    def _basis(self) -> Basis:
        return Basis.of(self.design, self.experiment)

    def standardise(
        self, course: TimeCourse, genes: Ints, columns: Ints, targets: Ints
    ) -> tuple[Rows, Floats, Floats]:
        """Rows in standard form, and the (row, array) units and offsets that undo it.

        ``columns`` hold the values, and ``targets`` are what is predicted; -1 stands for none.
        """

        def part(table: Floats, empty: float = 0.0) -> Floats:
            return gather(table[genes], columns, empty)

        values = part(course.values, np.nan)
        level = np.nan_to_num(row_moments(values).mean[:, None] - self.origin) / self.unit
        kept = 0.0 if len(self.free_levels) else LEVEL_REACH * np.arcsinh(level / LEVEL_REACH)
        units, offsets = np.array(self.unit), self.origin + (level - kept) * self.unit
        if course.trend is not None:
            spreads, means = course.trend.spreads[genes, None], np.append(course.trend.means, 0)
            common = kept * self.unit + means[np.maximum(columns, targets)]
            units, offsets = self.unit * spreads, offsets + common * (1 - spreads)
        units, offsets = (np.broadcast_to(each, values.shape) for each in (units, offsets))
        if course.limits is not None:
            offset, slope, floor = map(part, course.limits)
            hints = [0 * slope, offset + slope * offsets, slope * units, floor]
        elif course.sites is not None:
            values, extra = part(course.sites.value, np.nan), part(course.sites.variance)
            hints = [np.divide(units**2, extra, 0 * extra, where=extra + 0 * values > 0)]
        else:
            return Rows.exact((values - offsets) / units), units, offsets
        return Rows((values - offsets) / units, np.stack(hints, axis=1)), units, offsets


def gather(table: Floats, columns: Ints, empty: float = np.nan) -> Floats:
    return np.where(columns >= 0, table[:, columns], empty)


def contrasts(levels: Floats) -> Floats:
    """The projection that removes these (level, array) levels from a row."""
    return np.eye(levels.shape[1]) - levels.T @ (levels / levels.sum(axis=1, keepdims=True))


def contrast_variance(matrices: Floats) -> Floats:
    """The mean variance about the row's average, for each (..., array, array) matrix."""
    if matrices.shape[-1] == 1:
        return np.ones(matrices.shape[:-2])
    return np.einsum("...ii->...i", matrices).mean(axis=-1) - matrices.mean(axis=(-2, -1))


def with_flat_levels(scatter: Floats, levels: Floats) -> Floats:
    """(class, array, array) second moments as if the ``levels`` were all but unknown."""
    scatter = contrasts(levels) @ np.ascontiguousarray(scatter) @ contrasts(levels)
    variance = np.einsum("kii->k", scatter) / levels.shape[1]
    return scatter + FLAT_VARIANCE * variance[:, None, None] * (levels.T @ levels)
