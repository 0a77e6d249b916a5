"""Generate data from a model, with the truth behind it."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bayes_lds.core.course import DIMS
from bayes_lds.core.design import Design
from bayes_lds.core.model import Model, as_model
from bayes_lds.core.settings import Seed, fix_seed, whole_number
from bayes_lds.io.results import stamp


def simulate(
    model: Model,
    n_genes: int = 100,
    *,
    times: ArrayLike = tuple(range(12)),
    subjects: ArrayLike | None = None,
    conditions: ArrayLike | None = None,
    level: ArrayLike = 0.0,
    missing_rate: float = 0.0,
    seed: Seed = None,
    **settings: Any,
) -> xr.DataTree:
    """Simulate a time course. Parameters that the model leaves out are drawn from their priors.

    Parameters
    ----------
    model
        How the data arise.
    n_genes
        The number of rows.
    times, subjects, conditions
        One entry per array.
    level
        Where the profiles start: one number, or one per gene.
    missing_rate
        The chance that a cell is hidden.
    seed
        Fixes everything.
    settings
        For ``MisPCA``: ``snr`` (10 by default) and ``signature``, one value per distinct time.

    Returns
    -------
    DataTree
        ``["data"]`` is the table with its gaps. The group ``truth`` holds every ``measurement``,
        the noise-free ``profile``, and the parameters.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.simulate(bl.LocalLevel(q=0.1, r=0.2), 3, times=[0, 1, 2, 4], seed=0)["data"].shape
    (3, 4)
    """
    model, n_genes = as_model(model), whole_number(n_genes, "n_genes")
    if not 0 <= missing_rate <= 1:
        raise ValueError(f"missing_rate must lie between 0 and 1; got {missing_rate!r}.")
    levels = np.asarray(level, dtype=float).reshape(-1, 1)
    if len(levels) not in (1, n_genes) or not np.isfinite(levels).all():
        raise ValueError(f"level must be one finite number, or one for each of {n_genes} genes.")
    seed, design = fix_seed(seed), Design.of(times, subjects, conditions)
    rng = np.random.default_rng(seed)
    profiles, measured, parameters = model.simulate(design, n_genes, rng, **settings)
    profiles, measured = profiles + levels, measured + levels
    shown = np.where(rng.random(measured.shape) < missing_rate, np.nan, measured)
    coords = {"gene": np.arange(n_genes), "array": np.arange(len(design)), **design.coords()}
    truth = {"profile": (DIMS, profiles), "measurement": (DIMS, measured), **parameters}
    root = xr.Dataset({"data": (DIMS, shown)}, coords, stamp(model, seed))
    return xr.DataTree.from_dict({"/": root, "truth": xr.Dataset(truth, coords)})
