"""Sample a population of genes with their own parameters summed out on a grid, and then each gene.

Every gene's likelihood is tabulated once. Only the population's few numbers are then left to
sample, where NUTS would have to move all of the genes with them. An even grid, unlike nodes around
a peak, also holds the second peak of a gene that either q or r could explain.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_chunks, single_threaded_blas
from bayes_lds._numerics.rows import spread_sample
from bayes_lds.core.posterior import DRAW_DIMS, Sampling
from bayes_lds.lds.per_gene import POPULATION_GENES, Population, learn_population
from bayes_lds.lds.priors import Priors
from bayes_lds.lds.state_space import StateSpace
from bayes_lds.sampling import metropolis

_SPACING = 1.2  # in sds of the narrowest peak, whose sum is then right to six digits
_REACH, _RIM = 8.0, 7.0  # in sds of the population; a gene past the rim may go on beyond the grid
_NARROWEST, _WIDEST = 0.2, 2.5  # the populations that a grid serves, over its own variance
_MOST_NODES = 20_000  # past this, NUTS is as fast
# With no thinning R-hat often passes 1.01 by chance. A small table needs more, and can afford it.
_THINNING, _CHEAP_GENES = (2, 8), 15_000
_MOVES, _UNUSED = 2, 10  # of a gene for each draw; and the draws in which it forgets its start


class _Grid(NamedTuple):
    """Nodes at ``centre + axes @ white``, in whose units the first guess is standard normal."""

    centre: Floats
    axes: Floats
    steps: Floats
    white: Floats  # (node, free)

    @classmethod
    def around(cls, space: StateSpace, guess: Population) -> Self | None:
        variances, directions = np.linalg.eigh(guess.covariance)
        # Each value adds at most a half to the precision of a log variance.
        steps = _SPACING / np.sqrt(len(space.design) / 2 * variances + 1 / _NARROWEST)
        if np.prod(2 * _REACH / steps) > _MOST_NODES:
            return None
        mesh = np.meshgrid(*(np.arange(-_REACH, _REACH, step) for step in steps))
        white: Any = np.stack(mesh, axis=-1).reshape(-1, len(steps))
        white = white[np.linalg.norm(white, axis=1) < _REACH]
        return cls(guess.mean, directions * np.sqrt(variances), steps, white)

    def holds(self, chances: Any, populations: tuple[Floats, Floats]) -> bool:
        """Whether it is fine enough for these populations, and wide enough for every gene."""
        widths, ratios = np.linalg.eigvalsh(populations[1]), self.mean_ratios(populations)
        unfit = (widths[..., 0] < _NARROWEST) | (widths[..., -1] > _WIDEST)
        on_rim = chances @ (ratios * (np.linalg.norm(self.white, axis=1) > _RIM))
        return bool(unfit.mean() <= 0.01 and (on_rim < 0.01 * (chances @ ratios)).all())

    def mean_ratios(self, populations: tuple[Floats, Floats]) -> Any:
        """(node,) the populations' mean density, over the first guess's."""
        n = populations[0].shape[1] // 16 + 1
        some = (each[:, ::n].reshape(-1, *each.shape[2:]) for each in populations)
        return np.exp(_log_ratios(self.white, *some)).mean(axis=0).astype(np.float32)

    def points(self, white: Floats) -> Floats:
        return self.centre + white @ self.axes.T

    def whitened(self, centres: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        inverse = np.linalg.inv(self.axes)
        return (centres - self.centre) @ inverse.T, inverse @ covariances @ inverse.T

    def posteriors(self, space: StateSpace, values: Floats) -> tuple[Any, Floats]:
        """(gene, node) chances under the first guess, and each gene's log marginal likelihood."""
        chances = np.empty((len(values), len(self.white)), np.float32)
        priors = np.sum(np.log(self.steps / np.sqrt(2 * np.pi)) - self.white**2 / 2, axis=1)
        points = self.points(self.white)[:, None]

        def fill(chunk: slice) -> Floats:
            rows = np.arange(chunk.start, chunk.stop)
            logs = np.fmax(space.at_points(values, rows, points) + priors[:, None], -1e300)
            masses = np.exp(logs - (top := logs.max(axis=0)))
            masses[masses < 1e-15] = 0  # or their products would be denormal, and slow
            chances[chunk] = (masses / (total := masses.sum(axis=0))).T
            return top + np.log(total)

        return chances, np.concatenate(map_chunks(fill, len(values), 400, "Tabulating each gene"))


def _log_ratios(white: Floats, centres: Floats, covariances: Floats) -> Floats:
    """(draw, node) each whitened population's log density, less the standard normal's."""
    precisions, p = np.linalg.inv(covariances), white.shape[1]
    shifts = np.matvec(precisions, centres)
    constants = np.sum(shifts * centres, axis=1) + np.linalg.slogdet(covariances)[1]
    squares = (white[:, None] * white[..., None]).reshape(-1, p * p)
    changes = (precisions - np.eye(p)).reshape(-1, p * p)
    return (shifts @ white.T - 0.5 * (changes @ squares.T + constants[:, None])).clip(-40, 40)


@single_threaded_blas
def run(
    priors: Priors, values: Floats, sampling: Sampling
) -> tuple[xr.Dataset, metropolis.Trace] | None:
    """None if the grid would be too large, the population too uncertain, or a gene too far out."""
    space, p = priors.space, len(priors.space.free)
    rows = spread_sample(values[:, : len(space.design)], POPULATION_GENES)
    guess = learn_population(space, values, rows, priors.normal)[0]
    thinning = int(np.clip(_CHEAP_GENES // len(values), *_THINNING))
    for _ in range(2):  # the first guess is often too narrow, and the draws then give a better one
        if not guess.hyper or not (grid := _Grid.around(space, guess)):
            return None
        chances, evidence = grid.posteriors(space, values)
        target = _target(priors, grid, chances, evidence)
        if not (trace := _population_draws(target, *guess.hyper, p, sampling, thinning)):
            return None
        centres, spreads = np.split(trace.points, [p], axis=-1)
        populations = grid.whitened(centres, covariances := priors.covariances(spreads))
        if grid.holds(chances, populations):
            break
        guess = Population(centres.mean(axis=(0, 1)), covariances.mean(axis=(0, 1)), guess.hyper)
    else:
        return None
    hyper = np.moveaxis(np.concatenate([np.exp(centres), spreads], axis=-1), -1, 0)
    genes = _gene_draws(space, values, grid, chances, populations, sampling.seed)
    draws: dict[str, Any] = {n: (DRAW_DIMS, x) for n, x in zip(priors.by_name, hyper, strict=True)}
    for name, each in zip(space.free, genes, strict=True):
        draws[f"gene_{name}"] = ((*DRAW_DIMS, "gene"), each)
    method = "independence Metropolis, with the genes summed out on a grid"
    return xr.Dataset(draws, sampling.coords(), {"method": method}), trace


def _target(priors: Priors, grid: _Grid, chances: Any, evidence: Floats) -> metropolis.Target:
    p = len(grid.centre)

    # The spreads are not logged, since one is often near zero, and its logarithm is then skewed.
    def target(points: Floats) -> tuple[Floats, Floats]:
        possible = (points[:, p:] > 1e-6).all(axis=1)
        spreads = np.where(possible[:, None], points[:, p:], 1.0)
        centres, covariances = grid.whitened(points[:, :p], priors.covariances(spreads))
        terms = np.empty((len(points), len(chances)))

        def fill(chunk: slice) -> None:
            logs = _log_ratios(grid.white, centres[chunk], covariances[chunk])
            terms[chunk] = evidence + np.log(np.exp(logs, dtype=np.float32) @ chances.T)

        map_chunks(fill, len(points), len(grid.white), "Sampling")
        density = terms.sum(axis=1) + priors.normal.log_density(points[:, :p])
        density += sum(map(priors.log_density, priors.spreads, spreads.T, strict=True))
        return np.where(possible, density, -np.inf), terms

    return target


def _population_draws(
    target: metropolis.Target,
    logs: Floats,
    covariance: Floats,
    p: int,
    sampling: Sampling,
    thinning: int,
) -> metropolis.Trace | None:
    """``logs`` and ``covariance`` are the first guess, which can be several sds off."""
    from scipy.optimize import minimize  # slow to import

    root = np.linalg.cholesky(covariance)

    def at(white: Floats) -> Floats:
        point = logs + root @ white
        return np.append(point[:p], np.exp(point[p:].clip(-10, 10)))

    def loss(white: Floats) -> float:
        return -target(at(white)[None])[0][0] - np.log(at(white)[p:]).sum()

    mode = at(minimize(loss, 0 * logs, options={"eps": 0.02, "gtol": 0.2, "maxiter": 30}).x)
    slopes = np.append(np.ones(p), mode[p:])
    return metropolis.run(target, mode, slopes[:, None] * root, sampling, thinning)


def _gene_draws(
    space: StateSpace,
    values: Floats,
    grid: _Grid,
    chances: Any,
    populations: tuple[Floats, Floats],
    seed: int,
) -> Any:
    """(free, chain, draw, gene), by Metropolis moves to anywhere in a cell of the gene's table."""
    (chains, n_draws, p), n_genes = populations[0].shape, len(values)
    order = np.append(np.zeros(_UNUSED, int), np.arange(n_draws))
    centres, precisions = populations[0][..., None], np.linalg.inv(populations[1])
    draws = np.empty((p, chains, n_draws, n_genes), np.float32)
    # Under all the draws' populations together, so that no gene's tail is proposed too seldom.
    ratios = grid.mean_ratios(populations).astype(float)

    def fill(chunk: slice) -> None:
        rows, rng = (
            np.arange(chunk.start, chunk.stop),
            np.random.default_rng([seed, 2, chunk.start]),
        )
        n, masses = len(order) * _MOVES * chains, chances[chunk] * ratios
        cells = np.array([rng.choice(len(each), n, p=each / each.sum()) for each in masses])
        white = grid.white[cells.T] + grid.steps * rng.uniform(-0.5, 0.5, (n, len(rows), p))
        weights = space.at_points(values, rows, grid.points(white))
        weights -= np.log(np.take_along_axis(masses, cells, axis=1)).T
        white = white.mT.reshape(len(order), _MOVES, chains, p, -1)
        weights = weights.reshape(len(order), _MOVES, chains, 1, -1)
        bars = weights + rng.exponential(size=weights.shape)
        state, weight = white[0, 0], weights[0, 0]
        for at, *moves in zip(order, white, weights, bars, strict=True):
            for new, proposed, bar in zip(*moves, strict=True):
                prior = precisions[:, at] @ (state - new) * (state + new - 2 * centres[:, at])
                taken = bar + prior.sum(axis=1, keepdims=True) / 2 > weight
                state, weight = np.where(taken, new, state), np.where(taken, proposed, weight)
            draws[:, :, at, chunk] = state.swapaxes(0, 1)
        kept: Any = np.moveaxis(draws[..., chunk], 0, -1)
        kept[:] = np.exp(grid.points(kept))

    map_chunks(fill, n_genes, chains * n_draws, "Sampling each gene")
    return draws
