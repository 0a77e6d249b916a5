"""Simulation-based calibration: are true values ranked uniformly among posterior draws?"""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_lds._numerics.parallel import report
from bayes_lds._numerics.rows import evenly
from bayes_lds.core.design import Design
from bayes_lds.core.model import Model, as_model
from bayes_lds.core.posterior import Sampling
from bayes_lds.core.settings import Seed, fix_seed, whole_number
from bayes_lds.io.reading import as_course
from bayes_lds.verbs import simulate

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

    Parameters
    ----------
    model
        One that can simulate and be drawn from.
    n_simulations
        How many tables to simulate and fit.
    n_genes, times, subjects, missing_rate, seed
        As in :func:`simulate`.
    nuts
        As in :func:`sample`.

    Returns
    -------
    Dataset
        ``rank`` (simulation, quantity), from 0 to 99, and for each quantity the ``p_value`` of a
        Kolmogorov-Smirnov test that its ranks are uniform.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.calibrate(bl.LocalLevel(), 5, n_genes=5, seed=0)["quantity"].values.tolist()
    ['measurement', 'q', 'r']
    """
    from scipy.stats import kstest  # slow to import

    n_simulations = whole_number(n_simulations, "n_simulations")
    rng = np.random.default_rng(fix_seed(seed))
    sampler, ranks = as_model(model).prior_sampler(Design.of(times, subjects)), []
    for done in range(n_simulations):
        report("Simulating", done, n_simulations)
        simulated = simulate(
            model, n_genes, times=times, subjects=subjects, missing_rate=missing_rate, seed=rng
        )
        data, truth = simulated.to_dataset()["data"], simulated["truth"].to_dataset()
        cell = tuple(rng.integers(data.shape))
        data[cell] = np.nan
        course = as_course(data)
        draws = model.fit(course).draw(_DRAWS, rng)[:, *cell]
        row = {"measurement": np.sum(np.sign(truth["measurement"].values[cell] - draws) + 1) / 2}
        if sampler:
            posterior = sampler(course, Sampling(2, 5 * _DRAWS, 300, fix_seed(rng), nuts=nuts))
            for name, drawn in posterior.items():
                chain = drawn.values.reshape(10 * _DRAWS, -1)[evenly(10 * _DRAWS, _DRAWS), 0]
                row[str(name).removeprefix("population_")] = np.sum(
                    chain < truth[name].values.flat[0]
                )
        ranks.append(row)
    table = np.array([list(row.values()) for row in ranks], float)
    uniform = (table + rng.random(table.shape)) / (_DRAWS + 1)
    p_values = [kstest(column[np.isfinite(column)], "uniform").pvalue for column in uniform.T]
    variables = {"rank": (("simulation", "quantity"), table), "p_value": ("quantity", p_values)}
    return xr.Dataset(variables, {"quantity": list(ranks[0])})
