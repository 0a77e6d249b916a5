"""Pictures of results. Each function returns a Matplotlib figure, and shows nothing itself."""

from bayes_lds.plots.alignment import aligned_series, delays
from bayes_lds.plots.checks import calibration, comparison, suspect_arrays
from bayes_lds.plots.courses import periods, profiles
from bayes_lds.plots.imputation import detection, missingness

__all__ = [
    "aligned_series",
    "calibration",
    "comparison",
    "delays",
    "detection",
    "missingness",
    "periods",
    "profiles",
    "suspect_arrays",
]
