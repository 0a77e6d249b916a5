"""What each array adds to every gene, beside its replicates."""

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments, spread_sample
from bayes_lds.core.course import TimeCourse

_GENES, _FEWEST_GENES, _STEPS = 2000, 20, 3


def array_offsets(course: TimeCourse) -> Floats:
    """They sum to zero at each point, and are shrunk by their own error. NaN for an empty array."""
    values = (course.values if course.sites is None else course.sites.value)[
        spread_sample(course.values, _GENES)
    ]
    points, effects = course.design.points, np.zeros(values.shape[1])
    if len(values) < _FEWEST_GENES:
        return effects
    for _ in range(_STEPS):  # with gaps, levels and effects must be found in turn
        n, means, variances = row_moments((values - row_moments(values - effects).mean[:, None]).T)
        effects = np.nan_to_num(means)
    live = n > 0
    sizes = np.bincount(points, live)
    offsets = effects - (np.bincount(points, effects) / np.maximum(sizes, 1))[points]
    error = np.sum((variances / np.maximum(n, 1) * (1 - 1 / np.maximum(sizes, 1)[points]))[live])
    return np.where(
        live, offsets * max(1 - error / (np.sum(offsets[live] ** 2) + 1e-300), 0), np.nan
    )
