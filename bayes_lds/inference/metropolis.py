"""Independence Metropolis for a few shared parameters.

Their posterior is close to normal on the log scale, so a fitted Student-t proposal gives almost
independent draws. It needs no gradient and no compiled graph, which makes it far quicker than NUTS.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from bayes_lds.lds.problem import Prior, Problem
from bayes_lds.lds.shared import find_peak
from bayes_lds.model import Chains
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.newton import normalise

_DF, _LEAST_ACCEPTANCE = 10, 0.35
_CHEAP_CELLS, _MOST_THINNING = 20_000, 5


class Trace(NamedTuple):
    points: Floats  # (chain, draw, free)
    sample_stats: xr.Dataset
    terms: Floats  # (chain x draw, gene) log-likelihoods


def run(problem: Problem, values: Floats, rows: Ints, prior: Prior, chains: Chains) -> Trace | None:
    """None if the proposal turns out to fit the posterior too poorly."""
    rng, peak = np.random.default_rng(chains.seed), find_peak(problem, values, rows, prior)
    centre, root = peak.mode[0], peak.root[0]
    counted = np.isin(np.arange(len(values)), rows)
    thinning = int(np.clip(_CHEAP_CELLS // max(len(rows) * values.shape[1], 1), 1, _MOST_THINNING))

    def propose(n: int, *starts: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Points, their log posterior, its excess over the proposal's, and the genes' terms."""
        white = rng.standard_normal((n, len(centre))) / np.sqrt(rng.chisquare(_DF, (n, 1)) / _DF)
        points = np.vstack([*starts, centre + white @ root.T])
        white = np.linalg.solve(root, (points - centre).T).T
        terms = problem.at_points(values, np.arange(len(values)), points[:, None], "Sampling")
        density = terms.sum(axis=1, where=counted) + prior.log_density(points)
        log_proposal = -(_DF + len(centre)) / 2 * np.log1p(np.sum(white**2, axis=1) / _DF)
        return points, density, density - log_proposal, terms

    for _ in range(3):
        points, _, ratios, _ = propose(max(chains.tune, 200) * thinning)
        weights = normalise(ratios)
        if 1 / np.sum(weights**2) > 0.85 * len(weights):
            break
        centre = weights @ points
        root = np.linalg.cholesky(
            (weights * (points - centre).T) @ (points - centre) + 0.2 * root @ root.T
        )
    starts = rng.choice(points, chains.number, p=weights)  # apart, but within the posterior
    shape = (chains.draws * thinning, chains.number)
    points, density, ratios, terms = propose(shape[0] * shape[1], starts)
    states, state = np.empty(shape, np.intp), np.arange(chains.number)
    for step, thresholds in enumerate(-rng.exponential(size=shape)):
        candidates = (step + 1) * chains.number + np.arange(chains.number)
        states[step] = state = np.where(
            ratios[candidates] - ratios[state] > thresholds, candidates, state
        )
    moved = states >= chains.number * np.arange(1, len(states) + 1)[:, None]
    if moved.mean() < _LEAST_ACCEPTANCE:
        return None
    kept, dims = states[::thinning].T, ("chain", "draw")
    stats = {
        "lp": (dims, density[kept]),
        "accepted": (dims, moved[::thinning].T),
        "diverging": (dims, np.zeros(kept.shape, bool)),  # there are no trajectories to diverge
    }
    coords = {"chain": range(chains.number), "draw": range(chains.draws)}
    return Trace(points[kept], xr.Dataset(stats, coords), terms[kept.ravel()])
