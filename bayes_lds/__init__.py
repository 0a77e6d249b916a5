"""Generative models for gene-expression time courses with gaps."""

from typing import Any

from bayes_lds.baselines.low_rank import BPCA, SVDImpute
from bayes_lds.baselines.neighbours import KNNImpute
from bayes_lds.baselines.per_gene import GeneAverage, Interpolation
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model
from bayes_lds.core.notes import ResultWarning
from bayes_lds.core.predictive import Normal, Predictive, StudentT
from bayes_lds.evaluate.by_cell import by_cell
from bayes_lds.evaluate.calibration import calibrate
from bayes_lds.evaluate.comparison import compare
from bayes_lds.evaluate.left_out import leave_one_out
from bayes_lds.evaluate.pooling import pool
from bayes_lds.evaluate.self_check import self_check
from bayes_lds.evaluate.study import run_study
from bayes_lds.evaluate.suspect import suspects
from bayes_lds.factor.model import FactorLDS
from bayes_lds.interop.frames import to_anndata, to_frame, to_mice
from bayes_lds.io import datasets
from bayes_lds.io.reading import read
from bayes_lds.io.results import LIBRARY_VERSION, load, save
from bayes_lds.lds.catalogue import Autoregressive, LocalLevel, LocalTrend, Oscillator
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.state_space import LogNormal
from bayes_lds.mispca import theory
from bayes_lds.mispca.model import MisPCA
from bayes_lds.mixture.model import ProfileMixture
from bayes_lds.report.summary import summary
from bayes_lds.verbs import align, draw, impute, log_likelihood, predict, sample, screen, simulate

__version__ = LIBRARY_VERSION
__all__ = [
    "BPCA",
    "Autoregressive",
    "Dynamics",
    "FactorLDS",
    "Fit",
    "GeneAverage",
    "Interpolation",
    "KNNImpute",
    "LocalLevel",
    "LocalTrend",
    "LogNormal",
    "MisPCA",
    "Model",
    "Normal",
    "Oscillator",
    "Predictive",
    "ProfileMixture",
    "ResultWarning",
    "SVDImpute",
    "StudentT",
    "align",
    "by_cell",
    "calibrate",
    "compare",
    "datasets",
    "draw",
    "impute",
    "leave_one_out",
    "load",
    "log_likelihood",
    "pool",
    "predict",
    "read",
    "run_study",
    "sample",
    "save",
    "screen",
    "self_check",
    "simulate",
    "summary",
    "suspects",
    "theory",
    "to_anndata",
    "to_frame",
    "to_mice",
]

# These need libraries that take seconds to import, so they load on first use.
_LAZY = {
    "Imputer": "interop.estimator",
    "Profiles": "lds.symbolic.distribution",
    "plots": "plots",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    from importlib import import_module

    if name not in _LAZY:
        raise AttributeError(f"module 'bayes_lds' has no attribute {name!r}")
    module = import_module(f"bayes_lds.{_LAZY[name]}")
    return module if _LAZY[name] == name else getattr(module, name)
