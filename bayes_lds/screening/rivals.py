"""Compare a user's own two models, gene by gene."""

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import report
from bayes_lds._numerics.rows import spread_sample
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model
from bayes_lds.screening.responses import NULL_GENES

_GENES, _FEWEST_GENES, _STEPS = 1500, 20, 8


def compare_by_gene(
    models: tuple[Model, Model], course: TimeCourse, rng: np.random.Generator
) -> tuple[Floats, float]:
    """Log Bayes factors for the second, and the share of genes that follow it.

    Each model learns what it leaves out from the genes that follow it, by stochastic EM.
    """
    if not all(model.has_evidence for model in models):
        raise ValueError("Only Kalman models have evidence for each gene, so give a pair of those.")
    sample = course.take(spread_sample(course.values, _GENES))
    n, share, fitted = len(sample.values), 0.5, dict[int, xr.Dataset]()
    members = np.ones((2, n), bool)
    for step in range(_STEPS):
        report("Sorting the genes", step, _STEPS)
        for k, model in enumerate(models):
            if k not in fitted or members[k].sum() >= _FEWEST_GENES:
                fitted[k] = (
                    model.fit(sample.take(np.flatnonzero(members[k])))
                    .groups(rng)
                    .get("fitted", xr.Dataset())
                )
        logs = _log_bayes_factors([m.restore(fitted[k], sample) for k, m in enumerate(models)])
        for _ in range(50):
            share = (expit(logs + logit(share)).sum() + 1) / (n + NULL_GENES + 1)
        members[1] = rng.random(n) < expit(logs + logit(share))
        members[0] = ~members[1]
    fits = [model.restore(fitted[k], course) for k, model in enumerate(models)]
    return _log_bayes_factors(fits), share


def _log_bayes_factors(fits: list[Fit]) -> Floats:
    (null, given), (other, also_given) = (fit.log_evidence() for fit in fits)
    if (given != also_given).any():
        raise ValueError(
            "One of these models gives each subject a level of its own and the other does not, so "
            "their evidence cannot be compared. Give both the same replicates=."
        )
    return other - null
