"""The posterior of parameters that all genes share."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from bayes_lds.lds.problem import Prior, Problem
from bayes_lds.lds.starts import scan
from bayes_lds.model import POSTERIOR_SHAPE, posterior_group
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.newton import Peaks, maximise, normalise
from bayes_lds.numerics.parallel import map_chunks

_NEARLY_NORMAL_SD = 0.1  # of a log parameter
_MOST_CELLS_TO_REWEIGHT = 200_000
_PROPOSALS, _PROPOSAL_DF = 4096, 4
_PREDICTION_NODES = 128


@dataclass(frozen=True)
class Shared:
    """Weighted points that stand for the posterior when predicting."""

    points: Floats  # (node, free)
    weights: Floats
    converged: bool = True
    # What fresh draws come from; only a new fit has them.
    peak: Peaks | None = None
    proposals: tuple[Floats, Floats] | None = None

    @property
    def n_nodes(self) -> int:
        return len(self.weights)

    def nodes(
        self, problem: Problem, values: Floats, rows: Ints, fine: bool = False
    ) -> tuple[Floats, Floats]:
        return self.points[None], self.weights[None]

    def groups(self, names: list[str], rng: np.random.Generator) -> dict[str, xr.Dataset]:
        if self.peak is None:
            return {"fitted": self.to_dataset(names)} if names else {}
        n = math.prod(POSTERIOR_SHAPE)
        if self.proposals:
            draws = rng.choice(self.proposals[0], n, p=self.proposals[1])
            method = "importance resampling of the posterior of the log parameters"
        else:
            draws = self.peak.mode + rng.standard_normal((n, len(names))) @ self.peak.root[0].T
            method = "normal (Laplace) approximation to the posterior of the log parameters"
        return {
            "posterior": posterior_group(dict(zip(names, np.exp(draws).T, strict=True)), method),
            "fitted": self.to_dataset(names),
        }

    def to_dataset(self, names: list[str]) -> xr.Dataset:
        fitted = {"point": (("node", "parameter"), self.points), "weight": ("node", self.weights)}
        return xr.Dataset(fitted, {"parameter": names})

    @classmethod
    def restore(cls, fitted: xr.Dataset, converged: bool) -> Self:
        return cls(fitted["point"].values, fitted["weight"].values, converged)


def learn_shared(problem: Problem, values: Floats, rows: Ints, prior: Prior) -> Shared:
    """The posterior given ``values[rows]``: normal where that is close, else reweighted."""
    peak = find_peak(problem, values, rows, prior)
    mode, root, converged = peak.mode[0], peak.root[0], bool(peak.converged[0])
    p = len(mode)
    narrow = np.linalg.norm(root, axis=1).max() < _NEARLY_NORMAL_SD
    if narrow or len(rows) * values.shape[1] > _MOST_CELLS_TO_REWEIGHT:
        points = mode + np.sqrt(p) * np.vstack([root.T, -root.T])
        return Shared(points, np.full(2 * p, 0.5 / p), converged, peak)

    # The same proposals every time, so that imputations do not depend on the seed.
    rng = np.random.default_rng(0)
    white = rng.standard_normal((_PROPOSALS, p))
    white /= np.sqrt(rng.chisquare(_PROPOSAL_DF, (_PROPOSALS, 1)) / _PROPOSAL_DF)
    log_proposal = -(_PROPOSAL_DF + p) / 2 * np.log1p(np.sum(white**2, axis=1) / _PROPOSAL_DF)
    covariance = root @ root.T
    for n in (_PROPOSALS // 4, _PROPOSALS):  # the first round finds the posterior's true width
        points = mode + white[:n] @ np.linalg.cholesky(covariance).T
        points = np.clip(points, mode - 60, mode + 60)
        weights = normalise(
            problem.at_points(values, rows, points[:, None]).sum(axis=1)
            + prior.log_density(points)
            - log_proposal[:n]
        )
        mode = weights @ points
        covariance = (weights * (points - mode).T) @ (points - mode) + 0.1 * covariance
    order = np.argsort(points @ np.ones(p))
    quantiles = (np.arange(_PREDICTION_NODES) + 0.5) / _PREDICTION_NODES
    chosen = order[np.searchsorted(np.cumsum(weights[order]), quantiles)]
    equal = np.full(_PREDICTION_NODES, 1 / _PREDICTION_NODES)
    return Shared(points[chosen], equal, converged, peak, (points, weights))


def find_peak(problem: Problem, values: Floats, rows: Ints, prior: Prior) -> Peaks:
    def with_slope(_: Ints, points: Floats) -> tuple[Floats, Floats]:
        def of(chunk: slice) -> Floats:
            pairs = (problem.gradient(values, rows[chunk], point[None]) for point in points)
            return np.array([[each.sum(), *slope[0]] for each, slope in pairs])

        totals = np.sum(map_chunks(of, len(rows), values.shape[1], "Learning variances"), axis=0)
        white = (points - prior.mean) / prior.sd
        return totals[:, 0] - 0.5 * np.sum(white**2, axis=1), totals[:, 1:] - white / prior.sd

    start = prior.mean[None]
    if prior.many_modes.any() and len(rows):
        start = scan(problem, values, rows[:: len(rows) // 1000 + 1], prior, together=True)
    if len(rows) > 20_000:  # most of the way there, on a tenth of the genes
        start = find_peak(problem, values, rows[::10], prior).mode
    return maximise(with_slope, start, flattest=0.5 / prior.sd.max() ** 2, tolerance=1e-6)
