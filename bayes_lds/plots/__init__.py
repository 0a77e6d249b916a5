"""Pictures of results. Each function returns a Matplotlib figure, and shows nothing itself."""

from bayes_lds.plots.alignment import aligned_series, delays
from bayes_lds.plots.checks import calibration, comparison, suspect_arrays
from bayes_lds.plots.imputation import detection, missingness, profiles

__all__ = [
    "aligned_series",
    "calibration",
    "comparison",
    "delays",
    "detection",
    "missingness",
    "profiles",
    "suspect_arrays",
]
