"""Learn whether, and how, a table's gaps depend on their values."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.parallel import report, single_threaded_blas
from bayes_lds._numerics.rows import evenly, row_moments, typical_variance
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.observation import absence, batches
from bayes_lds.observation.curve import Curve, Propagation
from bayes_lds.observation.drops import with_drops
from bayes_lds.observation.sketch import FEWEST_GENES, Sketch, learning_rows

_TESTED_GENES, _LEAST_EVIDENCE = 2000, 3.5  # in standard errors, that weak genes have more gaps
_MOST_STEPS, _SETTLING_STEPS, _TOLERANCE = 25, 2, 0.007  # of the slopes, relatively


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

    def weak_genes_lose_more(self) -> bool:
        level, lost = row_moments(self.values.T).mean, self.lost.sum(axis=0)
        return _rises_as_level_falls(lost / (lost + self.detected.sum(axis=0)), level)


@dataclass(frozen=True, eq=False)
class Detection:
    """Its parts are in standard units: a value is ``origin + unit * standard``."""

    design: Design
    origin: float
    unit: float
    measured: Bools  # (array,) whether any value was detected there
    batch: Ints  # (array,) those that are lost together share a label; -1 for none
    sketch: Sketch
    curve: Curve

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
        return absence.judge(labels, seen.lost, probit, shared, b * b * plain.noise, curve.loss)

    def to_dataset(self) -> xr.Dataset:
        by_array = {
            "measured": self.measured,
            "batch": self.batch,
            "intercept": self.curve.intercept,
        }
        variables: dict[str, Any] = {
            name: ("fitted_array", each) for name, each in by_array.items()
        }
        variables |= self.design.stored() | self.sketch.stored()
        numbers = {name: each for name, each in vars(self.curve).items() if name != "intercept"}
        return xr.Dataset(variables, attrs=numbers | {"origin": self.origin, "unit": self.unit})

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        numbers = [float(stored.attrs[each.name]) for each in fields(Curve)[1:]]
        return cls(
            Design.from_stored(stored),
            float(stored.attrs["origin"]),
            float(stored.attrs["unit"]),
            stored["measured"].values,
            stored["batch"].values,
            Sketch.from_stored(stored),
            Curve(stored["intercept"].values, *numbers),
        )


@single_threaded_blas
def learn(course: TimeCourse) -> Detection | None:
    """None unless weak genes have more gaps, as they must if there is any limit of detection."""
    if not worth_learning(course) or course.normalisation.centre is not None:
        return None
    rows = learning_rows(course.values)
    measured = Seen.of(course, rows, np.ones(len(course.design), bool)).detected.any(axis=1)
    seen, batch = Seen.of(course, rows, measured), np.full(len(measured), -1)
    if len(rows) < FEWEST_GENES:
        return None
    batch[measured] = batches.find_batches(seen.lost[measured])
    if not seen.without(batch).weak_genes_lose_more():
        return None
    design = course.design.take(np.flatnonzero(measured))
    batch[measured] = batches.technical(batch[measured], seen.lost[measured], design)
    moments = row_moments(seen.values.T)
    origin, unit = float(moments.mean.mean()), typical_variance(moments) ** 0.5
    seen = seen.without(batch)._replace(values=(seen.values - origin) / unit)
    curve = Curve.start((moments.mean - origin) / unit, seen.detected, seen.lost)
    start = Sketch.start(seen.values), curve
    return _fit(Detection(course.design, origin, unit, measured, batch, *start), seen)


def _fit(detection: Detection, seen: Seen) -> Detection:
    sites, sketch, curve = Propagation(*seen), detection.sketch, detection.curve
    for step in range(_MOST_STEPS):
        report("Learning how values are detected", step, step + 5)
        if step in (0, _SETTLING_STEPS + 1):  # such genes would pass for loss, or for a factor
            now = replace(detection, sketch=sketch, curve=curve)
            sites.heed(seen.lost & ~now.absences(seen, sites.scale).switched_off)
        found, before = sites.step(sketch, curve), curve
        if step == _SETTLING_STEPS:
            curve = with_drops(curve, sites, found)
        if step >= _SETTLING_STEPS - 1:
            curve, error = sites.better(curve, found)
        sketch = sketch.improved(found.beliefs)
        moved = max(abs(curve.within - before.within), abs(curve.between - before.between))
        if step > 2 * _SETTLING_STEPS and moved < _TOLERANCE * curve.between:
            break
    # Either a gene's own low values go missing about as a weak gene's do, or they do not at all.
    spread = np.hypot(error, curve.between / 2)
    unrelated = (curve.within / error) ** 2 + 2 * np.log(error)
    if unrelated < ((curve.within - curve.between) / spread) ** 2 + 2 * np.log(spread):
        curve = replace(curve, within=0.0)
    return replace(detection, sketch=sketch, curve=with_drops(curve, sites, found))


def worth_learning(course: TimeCourse) -> bool:
    """A first look, which is all that a table with random gaps pays for."""
    rows = evenly(len(course.values), _TESTED_GENES)
    count, level, _ = row_moments(
        course.values if len(rows) == len(course.values) else course.values[rows]
    )
    if course.hidden is not None:
        count = count + course.hidden[rows].sum(axis=1)
    known = ~np.isnan(level)
    return _rises_as_level_falls(count.max() - count[known], level[known])


def _rises_as_level_falls(gaps: Floats, level: Floats) -> bool:
    if len(level) < FEWEST_GENES or not np.ptp(gaps):
        return False
    ordered = np.sort(level)
    ranks = np.searchsorted(ordered, level) + np.searchsorted(ordered, level, "right")
    # The root keeps a few genes with many gaps from deciding.
    correlation = np.corrcoef(ranks, np.sqrt(gaps))[0, 1] if np.ptp(ranks) else 0
    return bool(-correlation * np.sqrt(len(level)) > _LEAST_EVIDENCE)
