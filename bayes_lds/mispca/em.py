"""EM over the shifts, for series that each carry one or more channels.

    x[c, i, t] = baseline[c, i] + a[i] . h[c](t - d[i]) + N(0, noise[c, i])

Genes are series with one channel and perhaps several signatures; subjects have a channel for each
programme and one signature in each.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_lds.mispca.loadings import Gaussian, Integrated, Responders
from bayes_lds.mispca.signature import Lattice
from bayes_lds.numerics.compiled import Floats, Ints

_LEAST_NOISE = 1e-4


@dataclass(frozen=True, eq=False)
class Series:
    values: Floats  # (channel, series, column) with zeros at the gaps
    seen: Floats  # (series, column) 1 or 0

    @cached_property
    def count(self) -> Floats:
        return self.seen.sum(axis=1)

    def take(self, rows: Any) -> Self:
        return replace(self, values=self.values[:, rows], seen=self.seen[rows])


@dataclass(frozen=True, eq=False)
class Estimate:
    lattice: Lattice
    shifts: Ints
    shares: Floats  # (shift,) the learned distribution
    waves: Floats  # (channel, rank, wave)
    spectra: Floats  # (channel, rank, wave) their prior variances
    loadings: Gaussian | Responders
    noise: Floats  # (channel, series)
    baseline_variance: float  # infinite for a flat baseline
    penalty: float = 0.0  # what the signature costs the evidence
    rough: bool = False  # whether the spectra stay white
    covariances: Floats | None = None  # (channel, rank, wave, wave)

    @cached_property
    def reader(self) -> Any:
        return self.lattice.reader(self.shifts)

    @cached_property
    def copies(self) -> Floats:
        """(channel, rank, shift, column)"""
        grid = self.waves.reshape(-1, self.lattice.size) @ self.lattice.basis.T
        return (self.reader @ grid.T).T.reshape(*self.waves.shape[:2], len(self.shifts), -1)

    def shrinkage(self, series: Series) -> Floats:
        """(channel, series): times a residual's sum, this is the baseline."""
        return 1 / np.maximum(series.count + self.noise / self.baseline_variance, 1e-9)


class Beliefs(NamedTuple):
    posterior: Floats  # (series, shift)
    loadings: Integrated
    baselines: Floats  # (channel, series, shift)
    squares: Floats  # (channel, series) expected, of the residuals
    log_evidence: Floats  # (series,)


def project(
    values: Any, seen: Floats, shrinkage: Any, copy: Any, other: Any
) -> tuple[Any, Any, Any]:
    """A copy's (series, shift) products with the data and with another, net of the baseline.

    Also the copy's sum over each series' columns. PyTensor's variables work too.
    """
    sums, shrinkage = seen @ copy.T, shrinkage[:, None]
    pull = values @ copy.T - shrinkage * values.sum(axis=1)[:, None] * sums
    return (
        pull,
        seen @ (copy * other).T - shrinkage * sums * (sums if other is copy else seen @ other.T),
        sums,
    )


def expect(series: Series, estimate: Estimate) -> Beliefs:
    (channels, rank, n_shifts, _), n, noise = (
        estimate.copies.shape,
        len(series.seen),
        estimate.noise,
    )
    shrinkage, totals = estimate.shrinkage(series), series.values.sum(axis=2)
    pull, sums = np.empty((2, channels, n, n_shifts, rank))
    precision = np.empty((channels, n, n_shifts, rank, rank))
    for c, copies in enumerate(map(list, estimate.copies)):
        for k, m in zip(*np.tril_indices(rank), strict=True):
            pull[c, ..., k], precision[c, ..., k, m], sums[c, ..., k] = project(
                series.values[c], series.seen, shrinkage[c], copies[k], copies[m]
            )
            precision[c, ..., m, k] = precision[c, ..., k, m]
    weighted = (np.einsum("cs,cs...->s...", 1 / noise, each) for each in (pull, precision))
    loadings = estimate.loadings.integrate(*weighted)
    terms = loadings.log_evidence + np.log(estimate.shares)
    top = terms.max(axis=1, keepdims=True)
    posterior = np.exp(terms - top)
    evidence = top[:, 0] + np.log(posterior.sum(axis=1))
    posterior /= posterior.sum(axis=1, keepdims=True)

    plain = np.sum(series.values**2, axis=2) - shrinkage * totals**2
    explained = 2 * np.einsum("csdk,sdk->csd", pull, loadings.mean) - np.einsum(
        "csdkl,sdkl->csd", precision, loadings.second
    )
    baselines = shrinkage[..., None] * (
        totals[..., None] - np.einsum("csdk,sdk->csd", sums, loadings.mean)
    )
    spread = (
        np.log1p(series.count * estimate.baseline_variance / noise)
        if np.isfinite(estimate.baseline_variance)
        else -np.log(noise)
    )
    evidence -= 0.5 * np.sum(plain / noise + series.count * np.log(noise) + spread, axis=0)
    return Beliefs(
        posterior,
        loadings,
        baselines,
        plain - np.einsum("csd,sd->cs", explained, posterior),
        evidence,
    )


class _Solved(NamedTuple):
    spectrum: Floats
    mean: Floats
    covariance: Floats
    penalty: float
    evidence: float


def _solve(spectrum: Floats, curvature: Floats, pull: Floats) -> _Solved:
    root = np.sqrt(spectrum)
    white = np.eye(len(root)) + root[:, None] * curvature * root
    covariance, volume = root[:, None] * np.linalg.inv(white) * root, np.linalg.slogdet(white)[1]
    mean = covariance @ pull
    return _Solved(
        spectrum,
        mean,
        covariance,
        (np.sum(mean**2 / spectrum) + volume) / 2,
        (mean @ pull - volume) / 2,
    )


def update_signature(
    series: Series, estimate: Estimate, beliefs: Beliefs, use: Floats | None = None
) -> Estimate:
    """A Newton step for each signature and its smoothness, from the series in ``use``."""
    lattice, reader, copies = estimate.lattice, estimate.reader, estimate.copies
    waves, spectra, penalty = estimate.waves.copy(), estimate.spectra.copy(), 0.0
    covariances, shrinkage = np.empty((*waves.shape, lattice.size)), estimate.shrinkage(series)
    for c, k in np.ndindex(waves.shape[:2]):
        weights = beliefs.posterior * ((1 if use is None else use) / estimate.noise[c])[:, None]
        first, values, kept = (
            weights * beliefs.loadings.mean[..., k],
            series.values[c],
            shrinkage[c][:, None],
        )
        slope = first.T @ (values - series.seen * kept * values.sum(axis=1, keepdims=True))
        for m in range(waves.shape[1]):
            second = weights * beliefs.loadings.second[..., k, m]
            masses = second.T @ series.seen
            slope -= (
                masses * copies[c, m]
                - (second * kept * (series.seen @ copies[c, m].T)).T @ series.seen
            )
            if m == k:
                # Exact without gaps, and an upper bound with them, so the step never overshoots.
                flat = (second * kept * series.count[:, None] ** 2).sum(axis=0) / (
                    masses.sum(axis=1) + 1e-150
                ) ** 2
                weighted = reader.multiply(masses.reshape(-1, 1)).tocsr()
                rows = (
                    np.arange(reader.shape[0]).repeat(np.diff(weighted.indptr)) // masses.shape[1]
                )
                totals = (
                    np.bincount(
                        rows * lattice.size + weighted.indices,
                        weighted.data,
                        len(masses) * lattice.size,
                    ).reshape(len(masses), -1)
                    @ lattice.basis
                )
                curvature = (
                    lattice.basis.T @ ((reader.T @ weighted) @ lattice.basis)
                    - (flat * totals.T) @ totals
                )
        pull = (reader.T @ slope.ravel()) @ lattice.basis + curvature @ waves[c, k]
        best = _solve(spectra[c, k], curvature, pull)
        if use is None and not estimate.rough:
            proposed = lattice.learn_spectrum(best.spectrum, best.mean, np.diag(best.covariance))
            # The proposal treats the waves as independent, so it is checked, and shortened if need
            # be.
            for share in (1, 1 / 3) if not np.allclose(proposed, best.spectrum, 0.05, 0) else ():
                trial = _solve(best.spectrum ** (1 - share) * proposed**share, curvature, pull)
                if trial.evidence > best.evidence:
                    best = trial
                    break
        spectra[c, k], waves[c, k], covariances[c, k] = best.spectrum, best.mean, best.covariance
        penalty += best.penalty
    moved = replace(
        estimate, waves=waves, spectra=spectra, penalty=penalty, covariances=covariances
    )
    vars(moved)["reader"] = reader  # unchanged, and slow to build
    return moved


def maximise(series: Series, estimate: Estimate, beliefs: Beliefs) -> Estimate:
    posterior, variance = beliefs.posterior, estimate.baseline_variance
    if np.isfinite(variance):
        doubt = estimate.shrinkage(series) * estimate.noise
        # MacKay's update, which reaches zero quickly where there are no baselines.
        squares = np.einsum("csd,sd->", beliefs.baselines**2, posterior)
        variance = max(squares / np.sum(1 - doubt / variance), 1e-6)
    spare = np.maximum(series.count - (not np.isfinite(variance)), 0)
    others = replace(
        estimate,
        shares=learn_shares(posterior, estimate.lattice.whole_cycle),
        loadings=estimate.loadings.learn(posterior, beliefs.loadings),
        noise=shrunk_noise(beliefs.squares, spare),
        baseline_variance=variance,
    )
    vars(others).update(reader=estimate.reader, copies=estimate.copies)
    return update_signature(series, others, beliefs)


def shrunk_noise(squares: Floats, spare: Floats) -> Floats:
    """Each series' variance, drawn towards the others' by as much as they seem alike."""
    own, told = np.maximum(squares / np.maximum(spare, 1), _LEAST_NOISE), spare > 1
    logs = np.log(own[:, told])
    between = np.maximum(
        logs.var(axis=1, keepdims=True) - np.mean(2 / spare[told]), 0.004 + 0.5 / told.sum()
    )
    usual = np.exp(logs.mean(axis=1, keepdims=True) + np.mean(1 / spare[told]))
    return (spare * own + 2 / between * usual) / (spare + 2 / between)


def learn_shares(posterior: Floats, wraps: bool) -> Floats:
    """A smoothed histogram of the shifts, with a few series' worth spread evenly."""
    n, size = posterior.shape
    lags = np.abs(np.arange(size)[:, None] - np.arange(size))
    kernel = np.exp(
        -0.5 * ((np.minimum(lags, size - lags) if wraps else lags) / (0.25 * size / n**0.4)) ** 2
    )
    smoothed = kernel @ posterior.sum(axis=0) / kernel.sum(axis=0)
    return (n * smoothed / smoothed.sum() + 6 / size) / (n + 6)


def iterate(
    series: Series, estimate: Estimate, most_steps: int
) -> tuple[Estimate, Beliefs, float, bool]:
    """Also the log evidence, and whether it has settled."""
    history, beliefs = [-np.inf] * 3, expect(series, estimate)
    for _ in range(most_steps):
        estimate = maximise(series, estimate, beliefs)
        beliefs = expect(series, estimate)
        history.append(float(beliefs.log_evidence.sum() - estimate.penalty))
        if settled := history[-1] - history[-4] < 0.02 + 3e-4 * len(series.seen):
            break
    return estimate, beliefs, history[-1], settled
