"""Generative models for gene-expression time courses with gaps."""

from bayes_lds.baselines.low_rank import BPCA, SVDImpute
from bayes_lds.baselines.neighbours import KNNImpute
from bayes_lds.baselines.per_gene import GeneAverage, Interpolation
from bayes_lds.checks.holdout import self_check
from bayes_lds.checks.pooling import pool
from bayes_lds.checks.suspect import suspects
from bayes_lds.data.course import read
from bayes_lds.data.results import LIBRARY_VERSION, load, save
from bayes_lds.lds.local_level import LocalLevel
from bayes_lds.mixture.profile_mixture import ProfileMixture
from bayes_lds.verbs import draw, impute, log_likelihood, predict, simulate

__version__ = LIBRARY_VERSION
__all__ = [
    "BPCA",
    "GeneAverage",
    "Interpolation",
    "KNNImpute",
    "LocalLevel",
    "ProfileMixture",
    "SVDImpute",
    "draw",
    "impute",
    "load",
    "log_likelihood",
    "pool",
    "predict",
    "read",
    "save",
    "self_check",
    "simulate",
    "suspects",
]
