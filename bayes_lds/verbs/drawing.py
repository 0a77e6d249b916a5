"""Completed tables for multiple imputation."""

import numpy as np
import xarray as xr

from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.core.course import DIMS
from bayes_lds.core.notes import warn
from bayes_lds.core.settings import Seed, fix_seed, whole_number
from bayes_lds.io.results import Result
from bayes_lds.verbs.adopting import adopted
from bayes_lds.verbs.tables import Reopened


def draw(fit: Result, n_draws: int = 20, *, seed: Seed = None) -> xr.DataArray:
    """Draw the missing measurements jointly, and the learned parameters with them.

    Parameters
    ----------
    fit
        A result of :func:`impute`, the path of a saved one, or a PyMC trace of :func:`Profiles`.
    n_draws
        How many completed tables to make.
    seed
        Fixes the draws.

    Returns
    -------
    DataArray
        ``(draw, gene, array)`` on the input's scale. Observed cells are the same in every draw.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.draw(bl.impute([1.0, None, 3.0, 2.0]), 5, seed=0).shape
    (5, 1, 4)
    """
    n_draws, reopened, seed = (
        whole_number(n_draws, "n_draws"),
        Reopened.of(adopted(fit)),
        fix_seed(seed),
    )
    course, scale, *_ = reopened.table
    draws = reopened.restore().draw(n_draws, np.random.default_rng(seed))
    gaps = np.flatnonzero(course.gaps)

    def to_original_scale(chunk: slice) -> None:
        for completed in draws[chunk]:
            filled = scale.inverse(completed.take(gaps))
            completed[:] = course.values
            completed.put(gaps, filled)

    map_chunks(to_original_scale, n_draws, course.values.size)
    warn(reopened.notes)
    coords = {"draw": np.arange(n_draws), **course.coords()}
    return xr.DataArray(draws, coords, ("draw", *DIMS), "draws", course.attrs | {"seed": seed})
