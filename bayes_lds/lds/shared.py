"""The posterior of parameters that all genes share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.newton import Peaks, maximise, normalise
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.core.posterior import INDEPENDENT_DRAWS, independent_draws
from bayes_lds.lds.state_space import Prior, StateSpace
from bayes_lds.sampling.proposal import Proposal

_NEARLY_NORMAL_SD = 0.1  # of a log parameter
# Fewer points stand for a larger table's posterior, so that no table takes longer than a larger.
_MOST_CELLS_TO_REWEIGHT, _CHEAP_CELLS = 20_000, 2000
_PROPOSALS, _PROPOSAL_DF, _PREDICTION_NODES = 4096, 4, 128  # for up to that many cells


@dataclass(frozen=True)
class Shared:
    """Weighted points that stand for the posterior when predicting."""

    points: Floats  # (node, free)
    weights: Floats
    # Only a new fit can make fresh draws, and say how.
    draw: Callable[[np.random.Generator], Floats] | None = None
    method: str = ""

    @property
    def n_nodes(self) -> int:
        return len(self.weights)

    def nodes(
        self, space: StateSpace, values: Floats, rows: Ints, fine: bool = False
    ) -> tuple[Floats, Floats]:
        return self.points[None], self.weights[None]

    def groups(self, names: list[str], rng: np.random.Generator) -> dict[str, xr.Dataset]:
        fitted = {"point": (("node", "parameter"), self.points), "weight": ("node", self.weights)}
        groups = {"fitted": xr.Dataset(fitted, {"parameter": names})}
        if self.draw is None:
            return groups
        draws = dict(zip(names, np.exp(self.draw(rng)).T, strict=True))
        return {"posterior": independent_draws(draws, self.method)} | groups


def learn_shared(
    space: StateSpace, values: Floats, rows: Ints, prior: Prior
) -> tuple[Shared, bool]:
    """The posterior given ``values[rows]``, and whether its mode was found."""
    peak = find_peak(space, values, rows, prior)
    mode, root, p = peak.mode[0], peak.root[0], len(prior.mean)
    narrow = np.linalg.norm(root, axis=1).max() < _NEARLY_NORMAL_SD
    if narrow or len(rows) * values.shape[1] > _MOST_CELLS_TO_REWEIGHT:
        return Shared(
            mode + np.sqrt(p) * np.vstack([root.T, -root.T]),
            np.full(2 * p, 0.5 / p),
            lambda rng: mode + rng.standard_normal((INDEPENDENT_DRAWS, p)) @ root.T,
            "normal (Laplace) approximation to the posterior of the log parameters",
        ), bool(peak.converged[0])

    # The same proposals every time, so that imputations do not depend on the seed.
    proposal, fixed = Proposal(mode, root, _PROPOSAL_DF), np.random.default_rng(0)
    share = min(_CHEAP_CELLS / max(len(rows) * values.shape[1], 1), 1)
    n_proposals, n_nodes = int(share * _PROPOSALS), int(share * _PREDICTION_NODES)
    for n in (n_proposals // 4, n_proposals):  # the first round finds the posterior's true width
        points = proposal.draw(n, fixed)
        likelihood = space.at_points(values, rows, points[:, None]).sum(axis=1)
        weights = normalise(likelihood + prior.log_density(points) - proposal.log_density(points))
        proposal = proposal.refitted(points, weights)
    order = np.argsort(points.sum(axis=1))
    quantiles = (np.arange(n_nodes) + 0.5) / n_nodes
    return Shared(
        points[order[np.searchsorted(np.cumsum(weights[order]), quantiles)]],
        np.full(n_nodes, 1 / n_nodes),
        lambda rng: rng.choice(points, INDEPENDENT_DRAWS, p=weights),
        "importance resampling of the posterior of the log parameters",
    ), bool(peak.converged[0])


def find_peak(space: StateSpace, values: Floats, rows: Ints, prior: Prior) -> Peaks:
    def with_slope(_: Ints, points: Floats) -> tuple[Floats, Floats]:
        def of(chunk: slice) -> Floats:
            pairs = (space.gradient(values, rows[chunk], point[None]) for point in points)
            return np.array([[each.sum(), *slope[0]] for each, slope in pairs])

        totals = np.sum(map_chunks(of, len(rows), values.shape[1], "Learning variances"), axis=0)
        prior_slope = (prior.mean - points) / prior.sd**2
        return totals[:, 0] + prior.log_density(points), totals[:, 1:] + prior_slope

    start = prior.mean[None]
    if len(rows) > 20_000:  # most of the way there, on a tenth of the genes
        start = find_peak(space, values, rows[::10], prior).mode
    elif len(rows):
        start = space.scan(values, rows[:: len(rows) // 1000 + 1], prior, together=True)
    return maximise(with_slope, start, flattest=0.5 / prior.sd.max() ** 2, tolerance=1e-6)
