"""Baselines that look at one gene at a time."""

from dataclasses import dataclass

import numpy as np

from bayes_lds.baselines.base import Baseline
from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.interpolation import fill_between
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
            times, filled = fill_between(values[:, columns], design.times[columns])
            estimates[:, columns] = filled[:, np.searchsorted(times, design.times[columns])]
        return estimates, True
