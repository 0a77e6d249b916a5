"""Completed tables for multiple imputation."""

import numpy as np
import xarray as xr

from bayes_lds.data.course import DIMS
from bayes_lds.data.results import Result, Seed, as_result, fix_seed, observed_course
from bayes_lds.data.scale import Scale
from bayes_lds.model import Model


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
    result, seed = as_result(fit), fix_seed(seed)
    course, scale = observed_course(result), Scale.from_attrs(result.attrs)
    fitted = Model.from_json(result.attrs["model"]).restore(result)
    modelled = course.with_values(scale.forward(course.values))
    draws = fitted.draw(modelled, n_draws, np.random.default_rng(seed))
    for completed in draws:
        scale.restore(completed, course.values)
    coords = {"draw": np.arange(n_draws), **course.coords()}
    return xr.DataArray(draws, coords, ("draw", *DIMS), "draws", course.attrs | {"seed": seed})


def check_count(count: object, name: str) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {count!r}.")
