"""Baselines that look at one gene at a time."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.interpolation import fill_between
from bayes_lds._numerics.rows import row_moments
from bayes_lds.baselines.base import Baseline
from bayes_lds.core.design import Design


@dataclass(frozen=True, kw_only=True)
class GeneAverage(Baseline):
    """Fill each gap with the mean of the gene's observed values.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> table = [1, 2, None, 6]
    >>> fit = bl.impute(table, bl.GeneAverage(), scale="linear")
    >>> float(fit["imputed/estimate"][0, 2].round())
    3.0
    """

    command_name: ClassVar[str] = "average"

    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        return np.broadcast_to(row_moments(values).mean[:, None], values.shape), True


@dataclass(frozen=True, kw_only=True)
class Interpolation(Baseline):
    """Interpolate linearly in time between the means of each condition's arrays at each time.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> table = [1, 2, None, 6]
    >>> fit = bl.impute(table, bl.Interpolation(), scale="linear")
    >>> float(fit["imputed/estimate"][0, 2].round())
    4.0
    """

    command_name: ClassVar[str] = "interpolation"

    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        estimates = np.empty(values.shape)
        for condition in np.unique(design.condition_codes):
            columns = np.flatnonzero(design.condition_codes == condition)
            times, filled = fill_between(values[:, columns], design.times[columns])
            estimates[:, columns] = filled[:, np.searchsorted(times, design.times[columns])]
        return estimates, True
