"""Pictures of results. Each function returns a Matplotlib figure, and shows nothing itself."""

from bayes_lds.plots.alignment import aligned_series, delays
from bayes_lds.plots.checks import calibration, comparison, suspect_arrays
from bayes_lds.plots.courses import periods, profiles
from bayes_lds.plots.imputation import detection, missingness
from bayes_lds.plots.screening import heat_map, null_check, shapes, top_genes, unwanted
from bayes_lds.plots.studies import study

__all__ = [
    "aligned_series",
    "calibration",
    "comparison",
    "delays",
    "detection",
    "heat_map",
    "missingness",
    "null_check",
    "periods",
    "profiles",
    "shapes",
    "study",
    "suspect_arrays",
    "top_genes",
    "unwanted",
]
