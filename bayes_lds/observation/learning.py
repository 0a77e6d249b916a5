"""Learn whether, and how, a table's gaps depend on their values."""

from dataclasses import replace

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.parallel import report, single_threaded_blas
from bayes_lds._numerics.rows import evenly, row_moments, typical_variance
from bayes_lds.core.course import TimeCourse
from bayes_lds.observation import batches, scoring
from bayes_lds.observation.curve import Curve, Propagation
from bayes_lds.observation.detection import Detection, Seen
from bayes_lds.observation.drops import with_drops
from bayes_lds.observation.sketch import FEWEST_GENES, Sketch, learning_rows

_TESTED_GENES, _LEAST_EVIDENCE = 2000, 3.5  # in standard errors, that weak genes have more gaps
_LEAST_RATIO = 0.3  # of within to between; a smaller one is mostly error, and would change little
_MOST_STEPS, _SETTLING_STEPS, _TOLERANCE = 25, 2, 0.007  # of the slopes, relatively


@single_threaded_blas
def learn(course: TimeCourse) -> Detection | None:
    """None unless weak genes have more gaps, or genes are absent from whole conditions."""
    knocked_out = batches.lost_conditions(course)
    if not (worth_learning(course) or knocked_out.any()) or course.normalisation.centre is not None:
        return None
    if len(rows := learning_rows(course.values)) < FEWEST_GENES:
        return None
    detection, seen, found = _start(
        course, Seen.of(course, rows, np.ones(len(course.design), bool))
    )
    detection = replace(
        detection, often_off=(detection.often_off | knocked_out) & (detection.batch < 0)
    )
    apart = seen.without(found)
    lost, level = apart.lost.sum(axis=0), row_moments(seen.values.T).mean
    learned = None
    if _rises_as_level_falls(lost / (lost + seen.detected.sum(axis=0)), level):
        # Genes that lack nothing but such a batch would pass for a shallow curve.
        learned = _fit(detection, seen, seen.lost & (lost > 0))
    if (learned and learned.curve.within) or not (knocked_out & detection.often_off).any():
        return learned
    lowest = (np.nanmin(course.values[rows]) - detection.origin) / detection.unit
    return _with_assumed_limit(detection, seen, lowest, apart.lost.mean())


def _start(course: TimeCourse, seen: Seen) -> tuple[Detection, Seen, np.ndarray]:
    """A first guess, the genes in its units, and every batch that was found."""
    measured = seen.detected.any(axis=1)
    seen = seen._replace(lost=seen.lost & measured[:, None])
    (found, technical), design = (
        np.full((2, len(measured)), -1),
        course.design.take(np.flatnonzero(measured)),
    )
    found[measured] = batches.find_batches(seen.lost[measured])
    technical[measured] = batches.technical(found[measured], seen.lost[measured], design)
    moments = row_moments(seen.values.T)
    origin, unit = float(moments.mean.mean()), typical_variance(moments) ** 0.5
    seen = seen.without(technical)._replace(values=(seen.values - origin) / unit)
    lost = seen.lost & seen.without(found).lost.any(axis=0)
    curve = Curve.start((moments.mean - origin) / unit, seen.detected, lost)
    parts = measured, technical, found >= 0, Sketch.start(seen.values), curve
    return Detection(course.design, origin, unit, *parts), seen, found


def _fit(detection: Detection, seen: Seen, first: Bools) -> Detection:
    """Only the ``first`` gaps are heeded until the curve can say which genes are switched off."""
    sites, sketch, curve = Propagation(*seen), detection.sketch, detection.curve
    for step in range(_MOST_STEPS):
        report("Learning how values are detected", step, step + 5)
        if step in (0, _SETTLING_STEPS + 1):  # such genes would pass for loss, or for a factor
            off = replace(detection, sketch=sketch, curve=curve).absences(seen, sites.scale)[1]
            sites.heed((seen.lost if step else first) & ~off)
        found, before = sites.step(sketch, curve), curve
        if step == _SETTLING_STEPS:
            curve = with_drops(curve, sites, found)
        if step >= _SETTLING_STEPS - 1:
            ratio = scoring.slope_ratio(sites, sketch, curve, found)
            curve = scoring.better(sites, curve, found, ratio)
        sketch = sketch.improved(found.beliefs)
        moved = max(abs(curve.within - before.within), abs(curve.between - before.between))
        if step > 2 * _SETTLING_STEPS and moved < _TOLERANCE * curve.between:
            break
    curve = replace(curve, within=0.0) if ratio < _LEAST_RATIO else curve
    return replace(detection, sketch=sketch, curve=with_drops(curve, sites, found))


def _with_assumed_limit(detection: Detection, seen: Seen, limit: float, loss: float) -> Detection:
    """Where the table shows no curve, what is undetected lies below all that was seen."""
    sites, sketch = (
        Propagation(seen.values, seen.detected, np.zeros_like(seen.lost)),
        detection.sketch,
    )
    for _ in range(2 * _SETTLING_STEPS):
        beliefs = sketch.believe(*sites.sites, sites.scale)
        sites.scale, sketch = beliefs.scale, sketch.improved(beliefs)
    slope = 1 / np.sqrt(np.median(sketch.noise))
    intercept = np.full(len(sketch.noise), slope * (sketch.levels[0] - limit))
    curve = Curve(intercept, slope, slope, 0.0, max(loss, 1 / seen.lost.size), sketch.levels[1])
    return replace(detection, sketch=sketch, curve=curve, assumed=True)


def worth_learning(course: TimeCourse) -> bool:
    """A first look, which is all that a table with random gaps pays for."""
    rows = evenly(len(course.values), _TESTED_GENES)
    count, level, _ = row_moments(
        course.values if len(rows) == len(course.values) else course.values[rows]
    )
    if course.hidden is not None:
        count = count + course.hidden[rows].sum(axis=1)
    known = ~np.isnan(level)
    gaps, level = count.max() - count[known], level[known]
    weaker = level <= np.median(level) if len(level) else known[:0]  # as strong ones may be absent
    return _rises_as_level_falls(gaps, level) or _rises_as_level_falls(gaps[weaker], level[weaker])


def _rises_as_level_falls(gaps: Floats, level: Floats) -> bool:
    if len(level) < FEWEST_GENES or not np.ptp(gaps):
        return False
    ordered = np.sort(level)
    ranks = np.searchsorted(ordered, level) + np.searchsorted(ordered, level, "right")
    # The root keeps a few genes with many gaps from deciding.
    correlation = np.corrcoef(ranks, np.sqrt(gaps))[0, 1] if np.ptp(ranks) else 0
    return bool(-correlation * np.sqrt(len(level)) > _LEAST_EVIDENCE)
