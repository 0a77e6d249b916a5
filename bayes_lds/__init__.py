"""Generative models for gene-expression time courses with gaps."""

from bayes_lds.data.course import read
from bayes_lds.data.results import LIBRARY_VERSION, load, save
from bayes_lds.lds.local_level import LocalLevel
from bayes_lds.verbs import draw, impute, log_likelihood, simulate

__version__ = LIBRARY_VERSION
__all__ = [
    "LocalLevel",
    "draw",
    "impute",
    "load",
    "log_likelihood",
    "read",
    "save",
    "simulate",
]
