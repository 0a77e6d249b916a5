"""Match the intervals to the leave-one-out errors on the table itself."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from bayes_lds.numerics.compiled import Floats

_DFS = np.geomspace(4, 100, 25)
_PRIOR_ERRORS = stdtrit(10, 0.5 + (np.arange(100) + 0.5) / 200) * np.sqrt(0.8)
_FITTED_NUMBERS = 4.0  # roughly how many the prior's weights spend, which no gene is left out of


class Calibration(NamedTuple):
    """Errors, in the model's standard deviations, are Student-t with this spread and ``df``."""

    spread: float = 1.0
    df: float = 10.0

    @classmethod
    def of(cls, errors: Floats) -> Self:
        errors = np.abs(errors[np.isfinite(errors)])
        probabilities = np.array([0.6, 0.9, 0.98])
        bulk, edge, tail = np.quantile(np.append(errors, _PRIOR_ERRORS), probabilities)
        shapes = stdtrit(_DFS[:, None], 0.5 + probabilities / 2)
        df = float(np.interp(-tail / max(bulk, 1e-12), -shapes[:, 2] / shapes[:, 0], _DFS))
        optimism = np.sqrt(1 + 2 * _FITTED_NUMBERS / max(len(errors), 30))
        spread = float(edge * optimism / cls(1.0, df).reach(0.9))
        # A gene left out still shaped how the others were classed, so its errors run a little
        # small. They narrow the model's own intervals only where they are clearly smaller.
        return cls(max(spread, min(1.0, 1.05 * spread)), df)

    def below(self, errors: Floats) -> Floats:
        """The probability of a lower error."""
        return stdtr(self.df, errors / self.spread / np.sqrt(1 - 2 / self.df))

    def reach(self, ci_prob: float) -> float:
        """An interval's half-width, in calibrated standard deviations."""
        return float(stdtrit(self.df, 0.5 + ci_prob / 2) * np.sqrt(1 - 2 / self.df))
