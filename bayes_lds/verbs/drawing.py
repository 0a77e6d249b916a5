"""Completed tables for multiple imputation."""

import numpy as np
import xarray as xr

from bayes_lds.data.course import DIMS
from bayes_lds.data.results import Result, Seed, fix_seed
from bayes_lds.verbs.fitted import check_count, restore


def draw(fit: Result, n_draws: int = 20, *, seed: Seed = None) -> xr.DataArray:
    """Draw the missing measurements jointly, and the learned parameters with them.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or the path of a saved one.
    n_draws
        How many completed tables to make.
    seed
        Fixes the draws.

    Returns
    -------
    DataArray
        ``(draw, gene, array)`` on the input's scale. Observed cells are the same in every draw.
    """
    check_count(n_draws, "n_draws")
    restored, seed = restore(fit), fix_seed(seed)
    course, scale = restored.course, restored.scale
    draws = restored.fit.draw(restored.modelled, n_draws, np.random.default_rng(seed))
    for completed in draws:
        scale.restore(completed, course.values)
    coords = {"draw": np.arange(n_draws), **course.coords()}
    return xr.DataArray(draws, coords, ("draw", *DIMS), "draws", course.attrs | {"seed": seed})
