"""Baselines that look at one gene at a time."""

from dataclasses import dataclass

import numpy as np

from bayes_lds.baselines.base import Baseline
from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.rows import row_moments


@dataclass(frozen=True, kw_only=True)
class GeneAverage(Baseline):
    """Fill each gap with the mean of the gene's observed values."""

    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        return np.broadcast_to(row_moments(values)[1][:, None], values.shape), True


@dataclass(frozen=True, kw_only=True)
class Interpolation(Baseline):
    """Interpolate linearly in time between the means of each condition's arrays at each time."""

    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        estimates = np.empty(values.shape)
        for condition in np.unique(design.condition_codes):
            columns = np.flatnonzero(design.condition_codes == condition)
            times, at = np.unique(design.times[columns], return_inverse=True)
            means = [row_moments(values[:, columns[at == k]])[1] for k in range(len(times))]
            estimates[:, columns] = _interpolate(np.column_stack(means), times)[:, at]
        return estimates, True


def _interpolate(values: Floats, times: Floats) -> Floats:
    """Along each row, holding the first and last values beyond the ends."""
    n, seen = len(times), ~np.isnan(values)
    before = np.maximum.accumulate(np.where(seen, np.arange(n), -1), axis=1)
    after = np.minimum.accumulate(np.where(seen, np.arange(n), n)[:, ::-1], axis=1)[:, ::-1]
    before, after = np.where(before < 0, after, before) % n, np.where(after == n, before, after) % n
    left, right = (np.take_along_axis(values, each, axis=1) for each in (before, after))
    span = times[after] - times[before]
    return left + (right - left) * (times - times[before]) / np.where(span > 0, span, np.inf)
