"""A quick factor model, which says roughly where each value lies, whatever model follows.

    y = mean[array] + loadings[array] . (level, z) + N(0, scale noise[array]),    z ~ N(0, scale)

Tables here are (array, gene), so that NumPy's loops run along the genes.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.rows import evenly, is_ordinary, row_moments

MOST_FACTORS = 5
FEWEST_GENES = 20  # fewer say nothing of the arrays
SCALE_DF = 4.0  # how many values the prior on a gene's scale is worth
# It learns from a third of the genes, so that learning costs about as much as applying it.
_LEARNING_GENES, _MOST_CELLS = (1000, 4000), 300_000


class Beliefs(NamedTuple):
    mean: Floats  # (array, gene) of each value, given all the others
    variance: Floats
    noise: Floats  # the part of that variance which the cell shares with no other
    weight: Floats  # the precision of each cell about its profile
    residual: Floats  # times that weight
    curvature: Floats  # the precision of the cell's site, given all the others
    state: Floats  # (factor, gene), the level first
    covariance: Floats  # (factor, factor, gene)
    scale: Floats  # (gene,) as these values suggest it
    evidence: Floats  # (gene,) how many values' worth that rests on


@dataclass(frozen=True, eq=False)
class Sketch:
    mean: Floats  # (array,)
    loadings: Floats  # (array, factor)
    noise: Floats  # (array,)
    levels: Floats  # (2,) the mean and sd of genes' levels
    trend: Floats  # (3,) the log of the usual scale, as a quadratic in the standardised level

    @classmethod
    def start(cls, values: Floats) -> Self:
        """From principal components, for (array, gene) values with gaps."""
        seen, level = ~np.isnan(values), row_moments(values.T).mean
        away, many = np.nan_to_num(values - level), len(level) >= FEWEST_GENES
        mean = many * away.sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
        away = (away - mean[:, None]) * seen / np.sqrt(seen.sum() / len(away))
        rank = min(MOST_FACTORS, int(seen.any(axis=1).sum() - 1) // 3, len(level) // FEWEST_GENES)
        axes = np.random.default_rng(0).normal(size=(len(level), rank))
        for _ in range(3):
            axes = np.linalg.qr(away.T @ (away @ axes))[0]
        loadings, total = away @ axes, np.mean(np.sum(away**2, axis=1)) + 1e-12
        noise = np.full(len(mean), max(total - np.sum(loadings**2) / len(mean), 0.05 * total))
        levels = np.array([level.mean(), level.std() + np.sqrt(total)])
        return cls(mean, np.column_stack([0 * mean + 1, loadings]), noise, levels, np.zeros(3))

    def at(self, arrays: Ints) -> Self:
        """For these of its arrays; -1 is one of which nothing is known."""
        own = np.mean(self.mean**2 + self.noise + np.sum(self.loadings[:, 1:] ** 2, axis=1))
        plain = {"mean": 0.0, "loadings": np.eye(self.loadings.shape[1])[0], "noise": own}
        padded = {n: np.append(getattr(self, n), [each], axis=0) for n, each in plain.items()}
        return replace(self, **{name: each[arrays] for name, each in padded.items()})

    def believe(self, values: Floats, extra: Floats, scale: Floats) -> Beliefs:
        """Given finite ``values`` with ``extra`` variances, which are infinite at plain gaps."""
        size, base = self.loadings.shape[1], self.mean + self.loadings[:, 0] * self.levels[0]
        pairs = (self.loadings[:, :, None] * self.loadings[:, None]).reshape(len(base), -1)
        noise, away = self.noise[:, None] * scale, values - base[:, None]
        weight = 1 / (noise + extra)
        covariance = pairs.T @ weight
        covariance[0] += self.levels[1] ** -2
        covariance[size + 1 :: size + 1] += 1 / scale
        covariance = _invert(covariance.reshape(size, size, -1))
        state = np.einsum("ijg,jg->ig", covariance, self.loadings.T @ (weight * away))
        profile, spread = self.loadings @ state, pairs @ covariance.reshape(size**2, -1)
        residual, left = weight * (away - profile), 1 - weight * spread
        spread /= left
        curvature, factors = weight * left, np.einsum("iig->ig", covariance)[1:]
        squares = np.sum(state[1:] ** 2, axis=0) + scale * np.einsum(
            "ag,ag,ag->g", residual, residual, noise
        )
        count = np.einsum("ag,ag->g", curvature, noise) + np.sum(1 - factors / scale, axis=0)
        usual, evidence = self.usual_scale(state[0] + self.levels[0]), SCALE_DF + count
        state[0] += self.levels[0]
        mean, scale = (
            base[:, None] + profile - spread * residual,
            (SCALE_DF * usual + squares) / evidence,
        )
        return Beliefs(
            mean,
            spread + noise,
            noise,
            weight,
            residual,
            curvature,
            state,
            covariance,
            scale,
            evidence,
        )

    def improved(self, beliefs: Beliefs) -> Self:
        """A step of EM, lengthened where an array's values are few or weak."""
        b, (size, n_genes) = beliefs, beliefs.state.shape
        if n_genes < FEWEST_GENES:
            return self
        terms = np.vstack([np.ones(n_genes), b.state[0] - self.levels[0], b.state[1:]])
        doubt = np.pad(b.covariance, ((1, 0), (1, 0), (0, 0))).reshape(-1, n_genes)
        squares = (terms[:, None] * terms).reshape(-1, n_genes) + doubt
        shape = (-1, size + 1, size + 1)
        slope = b.residual @ terms.T
        slope -= np.einsum(
            "aij,aj->ai", (b.weight @ doubt.T).reshape(shape)[..., 1:], self.loadings
        )
        bend = (b.weight @ squares.T).reshape(shape)
        sizes = np.append(1, np.append(self.levels[1] ** 2, np.ones(size - 1)))
        bend += np.diag(sizes) / self.noise.mean()  # one gene's worth, for an array with none
        step = np.linalg.solve(bend, slope[..., None])[..., 0]
        mean, loadings = (
            self.mean + step[:, 0] - step[:, 1] * self.levels[0],
            self.loadings + step[:, 1:],
        )
        # The factors stay standard, and leave a gene's mean to its level.
        scale = b.noise[0] / self.noise[0]
        factors = (squares @ (1 / scale)).reshape(size + 1, -1)[2:, 2:] / n_genes
        loadings[:, 1:] = (loadings[:, 1:] - loadings[:, 1:].mean(axis=0)) @ np.linalg.cholesky(
            factors
        )
        loadings[:, 0] /= loadings[:, 0].mean()
        missed, allowed = (np.vecdot(each, b.noise) + 1 for each in (b.residual**2, b.curvature))
        missed /= np.mean(b.scale / scale)  # the genes' scales have taken this much already
        powers, weights = self._powers(terms[1]), b.evidence - SCALE_DF + 1e-3
        gram = (powers * weights) @ powers.T + np.eye(3)
        trend = np.linalg.solve(gram, powers @ (weights * np.log(b.scale)))
        trend[0] -= np.mean(trend @ powers)
        return replace(
            self,
            mean=mean - mean.mean(),
            loadings=loadings,
            noise=np.maximum(self.noise * missed / allowed, 1e-6 * self.levels[1] ** 2),
            trend=trend,
        )

    def usual_scale(self, level: Floats) -> Floats:
        return np.exp(self.trend @ self._powers(level - self.levels[0]))

    def _powers(self, away: Floats) -> Floats:
        standard = np.clip(away / self.levels[1], -2.5, 2.5)  # a quadratic must not run away
        return np.array([np.ones(len(standard)), standard, standard**2])

    def stored(self) -> dict[str, Any]:
        dims = ("fitted_array", ("fitted_array", "factor"), "fitted_array", "moment", "power")
        return {
            f"sketch_{n}": (dim, each)
            for dim, (n, each) in zip(dims, vars(self).items(), strict=True)
        }

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        return cls(*(stored[f"sketch_{name}"].values for name in cls.__dataclass_fields__))


def learning_rows(values: Floats) -> Ints:
    """Genes at evenly spaced ranks of their level. One value is enough, and a wild one too much."""
    count, level, variance = row_moments(values)
    ordinary = is_ordinary(variance)
    low, high = np.quantile(level[ordinary], [0, 1]) if ordinary.any() else (-np.inf, np.inf)
    rows = np.flatnonzero(
        ordinary | ((count == 1) & (2 * low - high < level) & (level < 2 * high - low))
    )
    most = int(
        min(np.clip(len(rows) // 3, *_LEARNING_GENES), max(_MOST_CELLS // values.shape[1], 200))
    )
    return rows[np.lexsort((variance[rows], level[rows]))][
        evenly(max(len(rows), 1), most)[: len(rows)]
    ]


def _invert(matrices: Floats) -> Floats:
    """(size, size, gene) positive definite, in place. LAPACK would take them one by one."""
    for k in range(len(matrices)):
        reciprocal, column = 1 / matrices[k, k], matrices[k].copy()
        scaled = column * reciprocal
        matrices -= column[:, None] * scaled
        matrices[k], matrices[:, k], matrices[k, k] = scaled, scaled, -reciprocal
    return np.negative(matrices, out=matrices)
