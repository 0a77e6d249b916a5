"""What was learned about detection, as the group ``detection`` and in plain words."""

import numpy as np
import xarray as xr
from scipy.special import ndtr

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import Scale
from bayes_lds.observation.detection import Detection

_POINTS = 101
_NUMBERS = ("explained", "within_slope", "between_slope", "gene_sd", "loss")


def without_curve(course: TimeCourse) -> Findings:
    words = (
        "Nothing shows that values are missing because they are low, so gaps were taken as random."
    )
    numbers = dict.fromkeys(_NUMBERS, 0.0) | {
        "loss": np.count_nonzero(course.gaps) / course.gaps.size
    }
    return Findings({"detection": xr.Dataset(numbers, attrs={"summary": words})})


def of_marks(course: TimeCourse, n_low: int) -> Findings:
    words = (
        f"{n_low:,} cells are marked as undetected, and were filled below their limit or "
        "their gene's lowest value. Any other gaps were taken as random."
    )
    n_gaps = int(np.count_nonzero(course.gaps))
    numbers = {"explained": n_low / max(n_gaps, 1), "loss": (n_gaps - n_low) / course.gaps.size}
    found = xr.Dataset(dict.fromkeys(_NUMBERS, 0.0) | numbers, attrs={"summary": words})
    return Findings({"detection": found})


def with_curve(detection: Detection, course: TimeCourse, scale: Scale, n_low: float) -> Findings:
    curve, sketch, unit, measured = (
        detection.curve,
        detection.sketch,
        detection.unit,
        detection.measured,
    )
    n_gaps = np.count_nonzero(course.gaps) - course.gaps.all(axis=1).sum() * len(measured)
    explained = max(n_low, 0) / max(int(n_gaps), 1)
    slopes = curve.within / unit, curve.between / unit
    variables: dict = dict(
        zip(_NUMBERS, (explained, *slopes, curve.gene_sd, curve.loss), strict=True)
    )
    variables |= {"drop_chance": curve.drop_chance, "dip_chance": curve.dip_chance}

    # For a gene whose level is this far from the typical one, averaged over its own variation.
    away = sketch.levels[1] * np.linspace(-3.5, 3.5, _POINTS)
    variance = sketch.noise + np.sum(sketch.loadings[:, 1:] ** 2, axis=1)
    softness = np.sqrt(1 + curve.gene_sd**2 + curve.within**2 * variance)
    probits = curve.intercept + curve.within * (
        sketch.mean + sketch.levels[0] * (sketch.loadings[:, 0] - 1)
    )
    chances = (1 - curve.loss) * ndtr((probits + curve.between * away[:, None]) / softness)
    limits = sketch.levels[0] + sketch.mean - probits / curve.between
    limits = scale.inverse(detection.origin + unit * np.where(measured, limits, np.nan))
    variables |= {
        "chance": ("value", chances[:, measured].mean(axis=1)),
        "limit": ("array", limits),
    }
    coords: dict = {"value": scale.inverse(detection.origin + unit * (sketch.levels[0] + away))}
    words = "Weak genes have more gaps, but not at their lower values, so no gap was filled low."
    if curve.within:
        share = "Nearly all" if explained > 0.95 else f"About {explained:.0%}"
        words = f"{share} of the gaps are values too low to detect, and were filled low."
        if (limit := np.nanmedian(limits)) > coords["value"][0]:
            words += f" In a typical array, half of the values at {limit:.3g} are detected."
    if detection.assumed:
        words = (
            "Genes that are absent from a whole condition were filled below the table's lowest "
            "value. Nothing else shows a limit of detection, so other gaps were taken as random."
        )
    if (detection.batch >= 0).any():
        words += (
            " Some arrays lose genes together, as a batch, and those gaps were taken as random."
        )
    coords |= {"array": course.arrays, **course.design.coords()}
    groups = {"detection": xr.Dataset(variables, coords, {"summary": words})}
    return Findings(groups | ({"observation": detection.to_dataset()} if curve.within else {}))
