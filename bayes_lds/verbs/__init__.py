"""What users call: each takes data and a model, and returns labelled arrays."""

from bayes_lds.verbs.aligning import align
from bayes_lds.verbs.drawing import draw
from bayes_lds.verbs.imputation import impute
from bayes_lds.verbs.likelihood import log_likelihood
from bayes_lds.verbs.prediction import predict
from bayes_lds.verbs.sampling import sample
from bayes_lds.verbs.screening import screen
from bayes_lds.verbs.simulation import simulate

__all__ = ["align", "draw", "impute", "log_likelihood", "predict", "sample", "screen", "simulate"]
