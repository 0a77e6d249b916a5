"""What has been learned of how a table's gaps depend on their values."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.observation import absence, batches
from bayes_lds.observation.curve import Curve
from bayes_lds.observation.sketch import Sketch


class Seen(NamedTuple):
    """Some genes' cells, as (array, gene) tables. A cell in neither mask says nothing."""

    values: Floats
    detected: Bools
    lost: Bools

    @classmethod
    def of(cls, course: TimeCourse, rows: Ints | slice, measured: Bools) -> Self:
        values = np.ascontiguousarray(course.values[rows].T)
        detected = ~np.isnan(values) | (course.hidden is not None and course.hidden[rows].T)
        return cls(values, detected, ~detected & measured[:, None] & ~np.isnan(values).all(axis=0))

    def without(self, labels: Ints) -> Self:
        """The gaps that are whole batches."""
        return self._replace(lost=self.lost & ~batches.lost_whole(~self.detected, labels))


@dataclass(frozen=True, eq=False)
class Detection:
    """Its parts are in standard units: a value is ``origin + unit * standard``."""

    design: Design
    origin: float
    unit: float
    measured: Bools  # (array,) whether any value was detected there
    batch: Ints  # (array,) those that are lost together share a label; -1 for none
    often_off: Bools  # (array,) whether many genes are absent there, and yet it is no such batch
    sketch: Sketch
    curve: Curve
    assumed: bool = False  # whether the curve was set at the lowest value, and not learned

    def seen(self, course: TimeCourse, rows: Ints | slice) -> Seen:
        seen = Seen.of(course, rows, self.measured).without(self.batch)
        return seen._replace(values=(seen.values - self.origin) / self.unit)

    def on(self, course: TimeCourse) -> Self:
        """For another table's arrays. New ones are typical, and measured if they have values."""
        at = course.design.find_in(self.design)
        live = np.where(self.measured[at], at, -1)
        typical = self.curve.intercept[self.measured].mean()
        return replace(
            self,
            design=course.design,
            measured=(live >= 0) | ~course.gaps.all(axis=0),
            batch=np.append(self.batch, -1)[at],
            often_off=np.append(self.often_off, False)[at],
            sketch=self.sketch.at(live),
            curve=replace(self.curve, intercept=np.append(self.curve.intercept, typical)[live]),
        )

    def absences(self, seen: Seen, scale: Floats) -> absence.Absences:
        """As the genes' values alone make them out."""
        curve, b = self.curve, self.curve.within
        labels = absence.find_stretches(self.design, seen.detected, seen.lost)
        gaps = np.isnan(seen.values)
        plain = self.sketch.believe(np.nan_to_num(seen.values), np.where(gaps, np.inf, 0), scale)
        level = plain.state[0] - self.sketch.levels[0]
        probit = (
            curve.intercept[:, None] + b * (plain.mean - plain.state[0]) + curve.between * level
        )
        shared = curve.gene_sd**2 + b * b * (plain.variance - plain.noise)
        variances = shared, b * b * plain.noise
        return absence.judge(labels, seen.lost, probit, variances, curve.loss, self.often_off)

    def to_dataset(self) -> xr.Dataset:
        by_array = {
            "measured": self.measured,
            "batch": self.batch,
            "often_off": self.often_off,
            "intercept": self.curve.intercept,
        }
        variables: dict[str, Any] = {
            name: ("fitted_array", each) for name, each in by_array.items()
        }
        variables |= self.design.stored() | self.sketch.stored()
        numbers = {name: each for name, each in vars(self.curve).items() if name != "intercept"}
        return xr.Dataset(
            variables,
            attrs=numbers
            | {"origin": self.origin, "unit": self.unit, "assumed": int(self.assumed)},
        )

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        numbers = [float(stored.attrs[each.name]) for each in fields(Curve)[1:]]
        return cls(
            Design.from_stored(stored),
            float(stored.attrs["origin"]),
            float(stored.attrs["unit"]),
            stored["measured"].values,
            stored["batch"].values,
            stored["often_off"].values,
            Sketch.from_stored(stored),
            Curve(stored["intercept"].values, *numbers),
            bool(stored.attrs["assumed"]),
        )
