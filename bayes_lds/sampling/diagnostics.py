"""ArviZ's convergence diagnostics, in plain words."""

import arviz as az
import numpy as np
import xarray as xr

from bayes_lds._numerics.rows import evenly

_MOST_GENES = 200
_MOST_R_HAT, _MOST_R_HAT_OF_MANY, _FEWEST_PER_CHAIN = 1.01, 1.05, 100


def problems(posterior: xr.Dataset, sample_stats: xr.Dataset | None) -> list[str]:
    """What is wrong with the chains, if anything."""
    found = []
    if sample_stats is not None and (divergences := int(sample_stats["diverging"].sum())):
        found.append(
            f"{divergences} of {sample_stats['diverging'].size} transitions diverged, so part of "
            "the posterior may have been missed. Try more tuning, or more informative priors."
        )
    if "gene" in posterior.dims:
        posterior = posterior.isel(gene=evenly(posterior.sizes["gene"], _MOST_GENES))
    varying = [
        name for name, draws in posterior.items() if np.isfinite(draws).all() and draws.std() > 0
    ]
    if not varying or posterior.sizes["draw"] < 4:
        return [*found, "There are too few draws to judge convergence."] if varying else found
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = az.ess(posterior[varying], method="bulk")
        r_hats = az.rhat(posterior[varying]) if posterior.sizes["chain"] > 1 else {}
    # Among hundreds of values, a few pass 1.01 by chance.
    high = {
        n: float(r.max())
        for n, r in r_hats.items()
        if r.max() > (_MOST_R_HAT_OF_MANY if r.size > 10 else _MOST_R_HAT)
    }
    if high:
        found.append(
            f"The chains disagree about {_listed(high, 'R-hat', '.3f')}. The posterior may have "
            "several modes, or need more draws."
        )
    fewest = _FEWEST_PER_CHAIN * posterior.sizes["chain"]
    low = {
        n: float(s.min()) for n, s in sizes.items() if s.min() < fewest / (4 if s.size > 10 else 1)
    }
    if low:
        found.append(
            f"There are few independent draws of {_listed(low, 'ESS', '.0f')}. Take more draws."
        )
    return found


def _listed(numbers: dict, label: str, form: str) -> str:
    return ", ".join(f"{name} ({label} {number:{form}})" for name, number in numbers.items())
