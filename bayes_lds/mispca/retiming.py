"""An alignment's own table, with each subject's arrays at their aligned times."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.notes import warn
from bayes_lds.io.results import observed_course
from bayes_lds.mispca.sides import subject_labels


def retimed(result: xr.DataTree) -> TimeCourse:
    aligned = result["aligned"].to_dataset()
    if "subject" not in aligned.dims:
        raise ValueError(
            "In this alignment each gene has its own delay, so the arrays have no aligned times. "
            "Only aligned subjects can be passed on."
        )
    course, pivot = observed_course(result), aligned.attrs.get("pivot", 0.0)
    design = course.design
    by_array = aligned.drop_vars("data").sel(
        subject=np.array(subject_labels(design))[design.series]
    )
    times = pivot + (design.times - pivot - by_array["delay"].values) / np.asarray(
        by_array.get("stretch", 1)
    )
    by_condition = by_array["delay"].groupby(
        xr.DataArray(design.conditions, dims="subject", name="group")
    )
    if by_condition.min().max() > by_condition.max().min():
        warn(
            ["The conditions differ in their delays, and on aligned times that difference is gone."]
        )
    attrs = {name: each for name, each in course.attrs.items() if name != "time_origin"}
    design = Design.of(times.round(9), design.subjects, design.conditions)  # so that ties are ties
    return replace(course, design=design, attrs=attrs | {"aligned_times": "yes"})
