"""Each series' posterior, allowing for correlated residuals and for doubt about the signature."""

from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.mispca import em
from bayes_lds.mispca.em import Beliefs, Estimate, Series
from bayes_lds.mispca.loadings import Integrated, Responders

FEW_SERIES = 30
_SWEEPS, _SWEEP_CELLS = (6, 30), 600_000  # fewest and most; between, that over series x warps
_MANY_SERIES = 600  # with more, doubt about the signature no longer moves a series' posterior


class Conclusions(NamedTuple):
    """By series, in the last axis but one."""

    shifts: Floats  # (series, shift) the posterior
    stretches: Floats  # (series, stretch)
    loadings: Floats  # (series, rank) their means
    silent: Floats  # (series, 1) the chance of no response, where loadings are positive
    mean: Floats  # (channel, series, column) of the profile
    variance: Floats

    @classmethod
    def of(cls, estimate: Estimate, beliefs: Beliefs) -> Self:
        posterior, prior = beliefs.posterior, estimate.loadings
        silent = np.zeros(len(posterior))
        if isinstance(prior, Responders):
            silent = prior.chance_silent(posterior, beliefs.loadings).clip(max=1)
        loadings = np.einsum("sd,sdk->sk", posterior, beliefs.loadings.mean)
        return cls(
            *estimate.warps.marginals(posterior),
            loadings,
            silent[:, None],
            *em.predict(estimate, beliefs),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate(each, axis=-2) for each in zip(*parts, strict=True)))

    def with_warps_under(self, series: Series, estimates: list[Estimate]) -> Self:
        """With the warps' posteriors averaged over these draws of the signature."""
        chances = sum(em.expect(series, each.updated()).posterior for each in estimates)
        shifts, stretches = estimates[0].warps.marginals(np.divide(chances, len(estimates)))
        return self._replace(shifts=shifts, stretches=stretches)


def inflation(series: Series, estimate: Estimate, beliefs: Beliefs) -> Floats:
    """(channel, 1) how many autocorrelated residuals are worth one independent one."""
    order = np.argsort(estimate.lattice.times, kind="stable")
    rows, columns = np.nonzero(series.seen[:, order])
    residuals = series.values - em.predict(estimate, beliefs)[0]
    standard = residuals[:, rows, order[columns]] / np.sqrt(estimate.noise[:, rows])
    lagged = np.sum(standard[:, 1:] * standard[:, :-1] * (rows[1:] == rows[:-1]), axis=1)
    correlation = lagged / (np.sum(standard**2, axis=1) + 1e-300)
    correlation = np.clip(correlation + 1.5 / np.mean(series.count), 0, 0.8)  # fitting biases it
    return ((1 + correlation) / (1 - correlation))[:, None]


def conclude(series: Series, estimate: Estimate, wider: Floats, draws: Floats) -> Conclusions:
    """``wider`` multiplies the noise, and ``draws`` are of the waves."""
    tempered, n = estimate.updated(noise=estimate.noise * wider), len(series.seen)
    if 2 < n <= FEW_SERIES:
        return Conclusions.joined(_each_left_out(series, estimate, tempered))

    def of(rows: slice) -> Conclusions:
        own, some = tempered.updated(noise=tempered.noise[:, rows]), series.take(rows)
        found = Conclusions.of(own, em.expect(some, own))
        if n > _MANY_SERIES or not len(draws):
            return found
        return found.with_warps_under(some, [own.updated(waves=each) for each in draws])

    return Conclusions.joined(map_chunks(of, n, 2 * len(estimate.shares)))


def with_own_noise(series: Series, estimate: Estimate) -> Estimate:
    """For series that it was not learned from."""
    usual = np.median(estimate.noise, axis=1, keepdims=True)
    noise = np.minimum(em.null_noise(series), 3 * usual)

    def of(rows: slice) -> Floats:
        return em.expect(series.take(rows), estimate.updated(noise=noise[:, rows])).squares

    squares = np.hstack(map_chunks(of, len(series.seen), 2 * len(estimate.shares)))
    df = np.maximum(series.count - estimate.flat_baseline, 0)
    return estimate.updated(noise=em.shrunk_noise(squares, df))


def signature_draws(series: Series, estimate: Estimate, wider: Floats) -> tuple[Floats, Floats]:
    """Draws of the waves by Gibbs sampling, and their conditional means, at EM's common shift."""
    rng, n = np.random.default_rng(0), len(series.seen)
    now, drawn, means = estimate.updated(noise=estimate.noise * wider), [], []
    for _ in range(int(np.clip(_SWEEP_CELLS // (n * len(estimate.shares)), *_SWEEPS))):
        now = em.update_signature(series, now, _drawn(em.expect(series, now), rng), np.ones(n))
        roots = now.roots()
        means.append(now.waves)
        drawn.append(now.waves + np.matvec(roots, rng.standard_normal(now.waves.shape)))
        now = now.updated(waves=drawn[-1])
    return matched(np.array(drawn), estimate), matched(np.array(means), estimate)


def matched(waves: Floats, estimate: Estimate) -> Floats:
    """Each (channel, rank, wave) draw at the common shift, sign or rotation nearest to EM's."""
    lattice, loadings = estimate.lattice, estimate.loadings
    reference, grids = estimate.waves @ lattice.basis.T, waves @ lattice.basis.T
    moves = np.arange(-(lattice.width // 4), lattice.width // 4 + 1)
    weights = estimate.reader.T @ estimate.shares.repeat(len(lattice.times))  # where series look
    reference = weights * (reference - (reference @ weights)[..., None] / weights.sum())
    rolled = np.array([np.roll(reference, move, axis=-1) for move in moves])
    products = np.einsum("mckg,dclg->dmkl", rolled, grids, optimize=True)
    left, sizes, right = np.linalg.svd(products)
    turns, scores = left @ right, sizes.sum(axis=-1)
    if isinstance(loadings, Responders) or np.abs(loadings.mean).max() > 0.2:
        turns, scores = 0 * turns + np.eye(turns.shape[-1]), np.trace(products, axis1=2, axis2=3)
    best = np.argmax(scores, axis=1)
    places = (np.arange(lattice.size) + moves[best, None]) % lattice.size
    moved = np.take_along_axis(grids, places[:, None, None], -1)
    return turns[np.arange(len(best)), best, None] @ moved @ lattice.basis


def _drawn(beliefs: Beliefs, rng: np.random.Generator) -> Beliefs:
    """With one warp for each series, and loadings from a normal with their moments there."""
    posterior, (evidence, mean, second) = beliefs.posterior, beliefs.loadings
    rows, rank = np.arange(len(posterior)), mean.shape[2]
    at = np.sum(np.cumsum(posterior, axis=1)[:, :-1] < rng.random((len(rows), 1)), axis=1)
    centre = mean[rows, at]
    sizes, axes = np.linalg.eigh(second[rows, at] - centre[:, None] * centre[..., None])
    loadings = centre + np.matvec(
        axes, np.sqrt(sizes.clip(0)) * rng.standard_normal((len(rows), rank))
    )
    chosen = 1.0 * (np.arange(posterior.shape[1]) == at[:, None])
    products = loadings[:, None] * loadings[..., None]
    return beliefs._replace(
        posterior=chosen, loadings=Integrated(evidence, loadings[:, None], products[:, None])
    )


def _each_left_out(series: Series, estimate: Estimate, tempered: Estimate) -> list[Conclusions]:
    """With few series, each has a large hand in the signature, and is judged by the others'."""
    beliefs, found, n = em.expect(series, estimate), [], len(series.seen)
    for row in range(n):
        one, noise = series.take([row]), tempered.noise[:, [row]]
        without = em.update_signature(series, tempered, beliefs, use=np.arange(n) != row)
        # The signature's error adds to the noise, as far as this series shows.
        squares = em.expect(one, without.updated(noise=noise)).squares
        wider = np.maximum(noise, squares / max(series.count[row] - 1, 1))
        found.append(Conclusions.of(tempered, em.expect(one, without.updated(noise=wider))))
    return found
