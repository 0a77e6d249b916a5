"""A posterior with a likelihood term for each cell, for ArviZ's leave-one-out checks."""

import numpy as np
import xarray as xr

from bayes_lds._numerics.rows import evenly
from bayes_lds.core.posterior import DRAW_DIMS
from bayes_lds.core.settings import Seed, fix_seed, whole_number
from bayes_lds.io.results import Result
from bayes_lds.lds import kalman
from bayes_lds.lds.fit import KalmanFit
from bayes_lds.verbs.adopting import adopted
from bayes_lds.verbs.tables import Reopened

_MOST_DRAWS = 250  # of each chain


def by_cell(fit: Result, n_genes: int = 200, *, seed: Seed = 0) -> xr.DataTree:
    """A view of a posterior in which each observed cell is one observation.

    A result of :func:`sample` has one likelihood term for each gene. ``az.loo_pit``,
    ``az.loo_metrics`` and the like need one for each value, which this gives.

    Parameters
    ----------
    fit
        A result of :func:`sample` with a Kalman model, or its file.
    n_genes
        How many genes to keep, spread over the table, since every cell holds all the draws.
    seed
        Fixes the replicates.

    Returns
    -------
    DataTree
        ArviZ's groups along the dimension ``cell``, on the input's scale. The likelihood and the
        replicates of a cell are given all of its gene's other values.

    Examples
    --------
    >>> import arviz as az, bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.1, r=0.3), 50, seed=0)["data"]
    >>> az.loo_pit(bl.by_cell(bl.sample(data, seed=0)))["y"].shape
    (600,)
    """
    reopened, rng = Reopened.of(adopted(fit)), np.random.default_rng(fix_seed(seed))
    (course, scale, modelled, observer), (lens, latent) = reopened.table, reopened.restore_apart()
    if not isinstance(latent, KalmanFit) or "posterior" not in reopened.result or observer.counts:
        raise ValueError(
            "by_cell takes a result of sample() with a Kalman model, of values that are not "
            "counts. leave_one_out() gives each cell's score for any model."
        )
    posterior, space = reopened.result["posterior"].to_dataset(), latent.space
    posterior = posterior.isel(draw=evenly(posterior.sizes["draw"], _MOST_DRAWS))
    rows = evenly(len(course.values), whole_number(n_genes, "n_genes"))
    own = [posterior.get(f"gene_{name}", posterior[name]) for name in space.free]
    own = [
        each.isel(gene=rows) if "gene" in each.dims else each.expand_dims(gene=len(rows), axis=-1)
        for each in own
    ]
    points = np.log(np.stack(own, axis=-1, dtype=float)).reshape(-1, len(own))
    values = kalman.rows_of(lens.course, space.schedule, latent.offsets)
    each_row = np.tile(rows, len(points) // len(rows))
    errors, variances = (
        each.reshape(*own[0].shape, -1)
        for each in kalman.leave_one_out(values, each_row, space.schedule, space.system(points))
    )
    kept = ~course.gaps[rows] & np.isfinite(variances).all(axis=(0, 1))
    errors, variances, observed = (
        errors[:, :, kept],
        variances[:, :, kept],
        course.values[rows][kept],
    )
    density = -0.5 * (errors**2 / variances + np.log(2 * np.pi * variances))
    replicates = rng.normal(modelled.values[rows][kept] - errors, np.sqrt(variances))
    genes, arrays = np.nonzero(kept)
    cells = {
        "cell": np.arange(len(genes)),
        "gene": ("cell", course.genes[rows][genes]),
        "array": ("cell", course.arrays[arrays]),
    }
    coords, dims = cells | {name: posterior[name] for name in DRAW_DIMS}, (*DRAW_DIMS, "cell")
    groups = {
        "posterior": posterior.drop_dims("gene", errors="ignore") or posterior.isel(gene=rows),
        "observed_data": xr.Dataset({"y": ("cell", observed)}, cells),
        "log_likelihood": xr.Dataset({"y": (dims, density + scale.log_jacobian(observed))}, coords),
        "posterior_predictive": xr.Dataset({"y": (dims, scale.inverse(replicates))}, coords),
    }
    return xr.DataTree.from_dict(groups)
