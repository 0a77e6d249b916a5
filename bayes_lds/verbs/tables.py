"""A table on both of its scales: prepared from a user's data, or reopened from a result."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model
from bayes_lds.core.notes import table_notes
from bayes_lds.core.scale import COUNTS, Scale, ScaleOption, choose_scale, look_like_counts
from bayes_lds.io.migration import with_genes_from
from bayes_lds.io.reading import Data, InputOptions, as_course, keeping_zeros
from bayes_lds.io.results import Result, as_result, observed_course
from bayes_lds.mispca.retiming import retimed
from bayes_lds.observation.lens import Lens
from bayes_lds.observation.observer import GapsOption, Observer


class TableOptions(InputOptions, total=False):
    """Keywords that describe the data and how they were observed; ``impute`` documents them."""

    gaps: GapsOption
    counts: bool | None
    size_factors: Any


def read_course(data: Data, options: TableOptions) -> TimeCourse:
    if isinstance(data, xr.DataTree) and "aligned" in data.children:
        if extra := set(options) - {"gaps", "counts", "size_factors"}:
            raise ValueError(f"An alignment brings its own design, so leave out {min(extra)}=.")
        return retimed(as_result(data))
    reading: Any = {
        n: each for n, each in options.items() if n not in ("gaps", "counts", "size_factors")
    }
    reading = keeping_zeros(reading, options.get("counts"), options.get("size_factors"))
    course = as_course(data, **reading)
    # The rest of the file is read now, since it may change while the model is fitted.
    return replace(course, template=course.template.loaded()) if course.template else course


class Table(NamedTuple):
    original: TimeCourse
    scale: Scale
    modelled: TimeCourse
    observer: Observer

    @classmethod
    def on(cls, course: TimeCourse, scale: Scale, observer: Observer) -> Self:
        modelled = course.with_values(scale.forward(course.values))
        if (below := course.below) is not None:
            stated = np.isfinite(below) & (below > 0)
            limits = scale.forward(np.where(stated, below, np.nan))
            modelled = replace(modelled, below=np.where(np.isnan(limits), below + np.inf, limits))
        return cls(course, scale, modelled, observer)

    @classmethod
    def prepare(
        cls, course: TimeCourse, option: ScaleOption, options: TableOptions, *models: Model
    ) -> Self:
        """On a scale that suits all of the models."""
        gaps, counts, sizes = (
            options.get("gaps", "learn"),
            options.get("counts"),
            options.get("size_factors"),
        )
        fixed = any(model.fixes_scale for model in models)
        latent = any(model.takes != "measurements" for model in models)
        if counts not in (None, True, False):
            raise ValueError(f"counts must be True, False or None, not {counts!r}.")
        if sizes is not None and counts is not None and not counts:
            raise ValueError("size_factors are for counts, but counts=False.")
        if sizes is not None and counts is None and (course.values % 1 > 0).any():
            raise ValueError(
                "size_factors are for counts, and these values are not whole. "
                "If they are counts, pass counts=True."
            )
        logged = option in ("auto", "log2")
        if counts is None:
            counts = sizes is not None or (
                latent and logged and not fixed and look_like_counts(course.values)
            )
        if counts and not latent:
            raise ValueError(
                f"{models[0]} has no count likelihood. Leave out counts and size_factors."
            )
        if counts and not logged:
            raise ValueError(
                f"Counts are modelled by their logarithms, so scale cannot be {option!r}."
            )
        observer = Observer.of(course, gaps, bool(counts), sizes)
        return cls.on(
            course, COUNTS if counts else choose_scale(course.values, option, fixed), observer
        )

    def see(self, model: Model) -> Lens:
        return self.observer.see(self.modelled, model)

    def notes(self) -> list[str]:
        return [] if self.observer.counts else table_notes(self.original.values)


class Restorer(NamedTuple):
    """What a result holds of its fit, to be applied to a table."""

    model: Model
    fitted: xr.Dataset
    observation: xr.Dataset

    @classmethod
    def of(cls, model: Model, groups: Mapping[str, xr.Dataset]) -> Self:
        return cls(model, *(groups.get(name, xr.Dataset()) for name in ("fitted", "observation")))

    def apply(self, table: Table) -> tuple[Lens, Fit]:
        lens = table.observer.restore(self.observation, table.modelled)
        return lens, self.model.restore(self.fitted, lens.course)


class Reopened(NamedTuple):
    result: xr.DataTree
    model: Model
    table: Table

    @classmethod
    def of(cls, fit: Result) -> Self:
        result = as_result(fit)
        scale, arrays = Scale.from_attrs(result.attrs), _group(result, "arrays")
        sizes = arrays["size_factor"].values if arrays.attrs.get("given") else None
        observer = Observer(result.attrs["gaps"], scale == COUNTS, sizes)
        table = Table.on(observed_course(result), scale, observer)
        return cls(result, Model.from_json(result.attrs["model"]), table)

    @property
    def notes(self) -> list[str]:
        return self.result.attrs["notes"].splitlines()

    def restore(self, other: Table | None = None) -> Fit:
        """What was learned, applied to the result's table or to another."""
        lens, latent = self.restore_apart(other)
        return lens.wrap(latent)

    def restore_apart(self, other: Table | None = None) -> tuple[Lens, Fit]:
        return self.restorer(other).apply(other or self.table)

    def restorer(self, other: Table | None = None) -> Restorer:
        fitted = _group(self.result, "fitted")
        for table in filter(None, [self.table, other]):
            fitted = with_genes_from(fitted, table.modelled)
        return Restorer(self.model, fitted, _group(self.result, "observation"))


def _group(result: xr.DataTree, name: str) -> xr.Dataset:
    return result.children.get(name, xr.DataTree()).to_dataset()
