"""Linear interpolation along rows with gaps and replicates."""

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments


def fill_between(values: Floats, times: Floats) -> tuple[Floats, Floats]:
    """The distinct times, and each row's replicate means there, held level beyond its ends."""
    times, at = np.unique(times, return_inverse=True)
    if len(times) == len(at):
        means = values[:, np.argsort(at)]
    else:
        means = np.column_stack([row_moments(values[:, at == k]).mean for k in range(len(times))])
    n, seen = len(times), ~np.isnan(means)
    if seen.all():
        return times, means
    before = np.maximum.accumulate(np.where(seen, np.arange(n), -1), axis=1)
    after = np.minimum.accumulate(np.where(seen, np.arange(n), n)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before) % n, np.where(after == n, before, after) % n
    left, right = (np.take_along_axis(means, each, axis=1) for each in (before, after))
    span = times[after] - times[before]
    return times, left + (right - left) * (times - times[before]) / np.where(span > 0, span, np.inf)


def resample(values: Floats, times: Floats, wanted: Floats, cycle: float = 0.0) -> Floats:
    """At (row or 1, new) times: NaN outside the sampled ones, unless there is a ``cycle``."""
    times, filled = fill_between(values, times)
    if cycle and cycle <= np.ptp(times):  # several were sampled, and the first stands for them
        wanted = times[0] + (wanted - times[0]) % cycle
    elif cycle:
        times, filled = np.append(times, times[0] + cycle), np.hstack([filled, filled[:, :1]])
        wanted = times[0] + (wanted - times[0]) % cycle
    places = np.interp(wanted, times, np.arange(len(times)))
    below = np.minimum(places.astype(np.intp), max(len(times) - 2, 0))
    left, right = (
        np.take_along_axis(filled, each, axis=1)
        for each in (below, np.minimum(below + 1, len(times) - 1))
    )
    rounding = 1e-9 * np.ptp(times)
    inside = (wanted >= times[0] - rounding) & (wanted <= times[-1] + rounding)
    return np.where(inside, left + (right - left) * (places - below), np.nan)
