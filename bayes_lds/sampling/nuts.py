"""NUTS, by nutpie."""

from typing import Any

import nutpie
import xarray as xr

from bayes_lds._numerics.parallel import THREADS, progress_listener
from bayes_lds.core.posterior import Sampling


def run(compiled: Any, sampling: Sampling) -> tuple[xr.Dataset, xr.Dataset]:
    """The posterior and the sampler's statistics, for a model that nutpie has compiled."""
    tree = nutpie.sample(
        compiled,
        draws=sampling.draws,
        tune=sampling.tune,
        chains=sampling.chains,
        cores=THREADS,
        seed=sampling.seed,
        save_warmup=False,
        progress_bar=progress_listener.get() is not None,
    )
    posterior, stats = (
        tree[name].to_dataset().drop_attrs() for name in ("posterior", "sample_stats")
    )
    return posterior.assign_attrs(method="NUTS (nutpie)"), stats
