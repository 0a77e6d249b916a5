"""A table on both of its scales: prepared from a user's data, or reopened from a result."""

from typing import NamedTuple, Self

import xarray as xr

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model
from bayes_lds.core.notes import table_notes
from bayes_lds.core.scale import Scale, ScaleOption, choose_scale
from bayes_lds.io.migration import with_genes_from
from bayes_lds.io.results import Result, as_result, observed_course


class Table(NamedTuple):
    original: TimeCourse
    scale: Scale
    modelled: TimeCourse

    @classmethod
    def on(cls, course: TimeCourse, scale: Scale) -> Self:
        return cls(course, scale, course.with_values(scale.forward(course.values)))

    @classmethod
    def prepare(cls, course: TimeCourse, option: ScaleOption, *models: Model) -> Self:
        """On a scale that suits all of the models."""
        fixed = any(model.fixes_scale for model in models)
        return cls.on(course, choose_scale(course.values, option, fixed))

    def notes(self) -> list[str]:
        return table_notes(self.original.values, self.modelled.values)


class Reopened(NamedTuple):
    result: xr.DataTree
    model: Model
    table: Table

    @classmethod
    def of(cls, fit: Result) -> Self:
        result = as_result(fit)
        table = Table.on(observed_course(result), Scale.from_attrs(result.attrs))
        return cls(result, Model.from_json(result.attrs["model"]), table)

    @property
    def notes(self) -> list[str]:
        return self.result.attrs["notes"].splitlines()

    def restore(self, other: Table | None = None) -> Fit:
        """What was learned, applied to the result's table or to another."""
        fitted = self.result.children.get("fitted", xr.DataTree()).to_dataset()
        for table in filter(None, [self.table, other]):
            fitted = with_genes_from(fitted, table.modelled)
        return self.model.restore(fitted, (other or self.table).modelled)
