"""Independence Metropolis for a few parameters whose posterior is close to normal.

A fitted proposal then gives almost independent draws. It needs no gradient and no compiled graph,
which makes it far quicker than NUTS.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.newton import normalise
from bayes_lds.core.posterior import DRAW_DIMS, Sampling
from bayes_lds.sampling.proposal import Proposal

type Target = Callable[[Floats], tuple[Floats, Floats]]  # points to log posterior, and its terms

_DF, _LEAST_ACCEPTANCE = 10, 0.35


class Trace(NamedTuple):
    points: Floats  # (chain, draw, parameter)
    sample_stats: xr.Dataset
    terms: Floats  # (chain x draw, term)


def run(
    target: Target, mode: Floats, root: Floats, sampling: Sampling, thinning: int
) -> Trace | None:
    """None if the proposal turns out to fit the posterior too poorly."""
    rng, chains = np.random.default_rng(sampling.seed), sampling.chains
    proposal = Proposal(mode, root, _DF)
    for _ in range(3):
        points = proposal.draw(max(sampling.tune, 200) * thinning, rng)
        weights = normalise(target(points)[0] - proposal.log_density(points))
        if 1 / np.sum(weights**2) > 0.85 * len(weights):
            break
        proposal = proposal.refitted(points, weights)
    starts, steps = rng.choice(points, chains, p=weights), sampling.draws * thinning
    points = np.vstack([starts, proposal.draw(steps * chains, rng)])
    density, terms = target(points)
    ratios = density - proposal.log_density(points)
    candidates = np.arange(chains, len(points)).reshape(steps, chains)
    states, state = np.empty_like(candidates), np.arange(chains)
    for step, thresholds in enumerate(-rng.exponential(size=candidates.shape)):
        accepted = ratios[candidates[step]] - ratios[state] > thresholds
        states[step] = state = np.where(accepted, candidates[step], state)
    if (moved := states == candidates).mean() < _LEAST_ACCEPTANCE:
        return None
    kept = states[::thinning].T
    stats = {
        "lp": (DRAW_DIMS, density[kept]),
        "accepted": (DRAW_DIMS, moved[::thinning].T),
        "diverging": (DRAW_DIMS, np.zeros(kept.shape, bool)),  # there are no trajectories
    }
    return Trace(points[kept], xr.Dataset(stats, sampling.coords()), terms[kept.ravel()])
