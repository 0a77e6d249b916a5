"""Simulation-based calibration: are true values ranked uniformly among posterior draws?"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_lds import verbs
from bayes_lds.data.design import Design
from bayes_lds.data.results import Seed, fix_seed
from bayes_lds.inference.dynamics_posterior import draw_parameters
from bayes_lds.inference.priors import Priors
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.problem import Problem
from bayes_lds.model import Chains, Model, as_generative, evenly
from bayes_lds.numerics.parallel import report
from bayes_lds.verbs.fitted import check_count

_DRAWS = 99


def calibrate(
    model: Model,
    n_simulations: int = 100,
    *,
    n_genes: int = 20,
    times: ArrayLike = tuple(range(12)),
    subjects: ArrayLike | None = None,
    missing_rate: float = 0.15,
    nuts: bool = False,
    seed: Seed = None,
) -> xr.Dataset:
    """Simulate from the model's priors, fit, and rank the truth among 99 posterior draws.

    For every model, one hidden ``measurement`` is ranked among draws from :func:`impute`. For
    dynamics, so is each parameter among those of :func:`sample`, under the priors that it was drawn
    from.

    Returns
    -------
    Dataset
        ``rank`` (simulation, quantity), from 0 to 99, and for each quantity the ``p_value`` of a
        Kolmogorov-Smirnov test that its ranks are uniform.
    """
    from scipy.stats import kstest  # slow to import

    check_count(n_simulations, "n_simulations")
    model, rng, design = (
        as_generative(model),
        np.random.default_rng(fix_seed(seed)),
        Design.of(times, subjects),
    )
    problem = Problem(model, design) if isinstance(model, Dynamics) else None
    priors, ranks = Priors(problem, 1.0, {}) if problem and problem.free else None, []
    for done in range(n_simulations):
        report("Simulating", done, n_simulations)
        simulated = verbs.simulate(
            model, n_genes, times=times, subjects=subjects, missing_rate=missing_rate, seed=rng
        )
        values, truth = np.array(simulated["data"]), simulated["truth"].to_dataset()
        cell = (rng.integers(n_genes), rng.integers(len(design)))
        values[cell] = np.nan
        fit = verbs.impute(values, model, times=times, subjects=subjects, scale="linear")
        draws = verbs.draw(fit, _DRAWS, seed=rng).values[:, cell[0], cell[1]]
        row = {"measurement": np.sum(np.sign(truth["measurement"].values[cell] - draws) + 1) / 2}
        if problem and priors:
            chains = Chains(2, 5 * _DRAWS, 300, fix_seed(rng))
            posterior = draw_parameters(problem, values, priors, chains, nuts)[0]
            for name in priors.by_name:
                true = np.ravel(truth[f"population_{name}" if priors.spreads else name])[0]
                chain = np.reshape(np.asarray(posterior[name]), (10 * _DRAWS, -1))[:, 0]
                row[name] = np.sum(chain[evenly(len(chain), _DRAWS)] < true)
        ranks.append(row)
    table = np.array([list(row.values()) for row in ranks], float)
    uniform = (table + rng.random(table.shape)) / (_DRAWS + 1)
    p_values = [kstest(column[np.isfinite(column)], "uniform").pvalue for column in uniform.T]
    variables = {"rank": (("simulation", "quantity"), table), "p_value": ("quantity", p_values)}
    return xr.Dataset(variables, {"quantity": list(ranks[0])})
