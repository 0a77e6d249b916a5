"""EM over the warps, for series that each carry one or more channels.

    x[c, i, t] = baseline[c, i] + a[i] . h[c](t under warp[i]) + N(0, noise[c, i])

Genes are series with one channel and perhaps several signatures; subjects have a channel for each
programme and one signature in each.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.convergence import has_settled
from bayes_lds.mispca.kernels import weighted_reads
from bayes_lds.mispca.loadings import Gaussian, Integrated, Responders, normalise
from bayes_lds.mispca.signature import Lattice
from bayes_lds.mispca.warps import Warps

_LEAST_NOISE = 1e-4


@dataclass(frozen=True, eq=False)
class Series:
    values: Floats  # (channel, series, column) with zeros at the gaps
    seen: Floats  # (series, column) 1 or 0

    @cached_property
    def count(self) -> Floats:
        return self.seen.sum(axis=1)

    @cached_property
    def totals(self) -> Floats:
        return self.values.sum(axis=2)

    def centred(self, shrinkage: Floats | None = None) -> Floats:
        """Less the baselines that the values alone suggest: by default, their means."""
        shrinkage = 1 / np.maximum(self.count, 1) if shrinkage is None else shrinkage
        return self.values - self.seen * (shrinkage * self.totals)[..., None]

    def take(self, rows: Any) -> Self:
        return replace(self, values=self.values[:, rows], seen=self.seen[rows])


@dataclass(frozen=True, eq=False)
class Estimate:
    lattice: Lattice
    warps: Warps
    shares: Floats  # (warp,) the learned distribution
    waves: Floats  # (channel, rank, wave)
    spectra: Floats  # (channel, rank, wave) their prior variances
    loadings: Gaussian | Responders
    noise: Floats  # (channel, series)
    baseline_variance: float  # infinite for a flat baseline
    penalty: float = 0.0  # what the signature costs the evidence
    rough: bool = False  # whether the spectra stay white
    covariances: Floats | None = None  # (channel, rank, wave, wave)

    @property
    def flat_baseline(self) -> bool:
        return self.baseline_variance == np.inf

    @cached_property
    def reader(self) -> Any:
        return self.warps.reader(self.lattice)

    @cached_property
    def copies(self) -> Floats:
        """(channel, rank, warp, column)"""
        grid = self.waves.reshape(-1, self.lattice.size) @ self.lattice.basis.T
        return (self.reader @ grid.T).T.reshape(*self.waves.shape[:2], len(self.shares), -1)

    def shrinkage(self, series: Series) -> Floats:
        """(channel, series): times a residual's sum, this is the baseline."""
        return 1 / np.maximum(series.count + self.noise / self.baseline_variance, 1e-9)

    def roots(self) -> Floats:
        """Of the waves' covariances."""
        priors = np.sqrt(self.spectra)[..., None]
        # With very many series, rounding can leave a covariance short of positive definite.
        sizes, axes = np.linalg.eigh(np.asarray(self.covariances) / priors / priors.mT)
        return priors * axes * np.sqrt(sizes.clip(1e-12))[..., None, :]

    def updated(self, **changes: Any) -> Self:
        """With the same warps, and so the same reader, which is slow to build."""
        new = replace(self, **changes)
        vars(new)["reader"] = self.reader
        return new


class Beliefs(NamedTuple):
    posterior: Floats  # (series, warp)
    loadings: Integrated
    sums: Floats  # (channel, series, warp, rank) of each copy over the series' columns
    baselines: Floats  # (channel, series, warp)
    squares: Floats  # (channel, series) expected, of the residuals
    log_evidence: Floats  # (series,)


def expect(series: Series, estimate: Estimate) -> Beliefs:
    """The likelihood, with each series' shift, loadings and baseline integrated out."""
    noise, shrinkage = estimate.noise, estimate.shrinkage(series)
    centred, copies = series.centred(shrinkage), estimate.copies.transpose(0, 3, 2, 1)

    def project(rows: Floats, table: Floats) -> Floats:
        """(channel, series, ...) from a table of (channel, column, ...)."""
        return (rows @ table.reshape(*table.shape[:2], -1)).reshape(*noise.shape, *table.shape[2:])

    # Of the loadings at each shift, for noise of unit variance.
    sums, information = project(series.seen, copies), project(centred, copies)
    precision = project(series.seen, copies[..., None] * copies[..., None, :])
    precision -= (shrinkage[..., None, None] * sums)[..., None] * sums[..., None, :]
    weighted = (np.einsum("cs,cs...->s...", 1 / noise, each) for each in (information, precision))
    loadings = estimate.loadings.integrate(*weighted)
    evidence, posterior = normalise(loadings.log_evidence + np.log(estimate.shares))

    unexplained = np.vecdot(centred, series.values)  # by the baseline alone
    squares = unexplained - 2 * np.einsum("csdk,sdk,sd->cs", information, loadings.mean, posterior)
    squares += np.einsum("csdkl,sdkl,sd->cs", precision, loadings.second, posterior)
    residuals = series.totals[..., None] - np.einsum("csdk,sdk->csd", sums, loadings.mean)
    if estimate.flat_baseline:  # the density is then of the other values, given the first
        volume = np.log(np.maximum(series.count, 1) / (2 * np.pi * noise))
    else:
        volume = np.log1p(series.count * estimate.baseline_variance / noise)
    deviance = unexplained / noise + series.count * np.log(2 * np.pi * noise) + volume
    evidence -= deviance.sum(axis=0) / 2
    return Beliefs(posterior, loadings, sums, shrinkage[..., None] * residuals, squares, evidence)


def signature_slope(
    series: Series, estimate: Estimate, beliefs: Beliefs, weights: Floats, c: int, k: int
) -> Floats:
    """The log evidence's gradient in one signature's waves, by Fisher's identity.

    ``weights`` (series, warp) are the posterior over the noise.
    """
    shrinkage = estimate.shrinkage(series)
    slope = (weights * beliefs.loadings.mean[..., k]).T @ series.centred(shrinkage)[c]
    for m, copies in enumerate(estimate.copies[c]):
        second = weights * beliefs.loadings.second[..., k, m]
        slope -= second.T @ series.seen * copies
        slope += (second * beliefs.sums[c, ..., m]).T @ (shrinkage[c, :, None] * series.seen)
    return (estimate.reader.T @ slope.ravel()) @ estimate.lattice.basis


def _curvature(series: Series, estimate: Estimate, second: Floats, shrinkage: Floats) -> Floats:
    """Exact without gaps, and an upper bound with them, so that a step never overshoots."""
    reader, basis, masses = estimate.reader, estimate.lattice.basis, second.T @ series.seen
    gram, totals = weighted_reads(reader.indices, reader.data, masses, len(basis))
    totals = totals @ basis
    in_baseline = (shrinkage * series.count**2) @ second / (masses.sum(axis=1) + 1e-150) ** 2
    return basis.T @ gram @ basis - (in_baseline * totals.T) @ totals


class _Waves(NamedTuple):
    """A signature's normal posterior under a spectrum."""

    spectrum: Floats
    mean: Floats
    covariance: Floats
    penalty: float
    evidence: float


def _solve(spectrum: Floats, curvature: Floats, information: Floats) -> _Waves:
    root = np.sqrt(spectrum)
    white = np.eye(len(root)) + root[:, None] * curvature * root
    covariance, volume = root[:, None] * np.linalg.inv(white) * root, np.linalg.slogdet(white)[1]
    mean = covariance @ information
    penalty = (np.sum(mean**2 / spectrum) + volume) / 2
    return _Waves(spectrum, mean, covariance, penalty, (mean @ information - volume) / 2)


def _with_better_spectrum(
    lattice: Lattice, waves: _Waves, curvature: Floats, information: Floats
) -> _Waves:
    """The proposal treats the waves as independent, so it is checked, and shortened if need be."""
    proposed = lattice.learn_spectrum(waves.spectrum, waves.mean, np.diag(waves.covariance))
    if not np.allclose(proposed, waves.spectrum, 0.05, 0):
        for share in (1, 1 / 3):
            trial = _solve(waves.spectrum ** (1 - share) * proposed**share, curvature, information)
            if trial.evidence > waves.evidence:
                return trial
    return waves


def update_signature(
    series: Series, estimate: Estimate, beliefs: Beliefs, use: Floats | None = None
) -> Estimate:
    """A Newton step for each signature and its smoothness, from the series in ``use``."""
    waves, spectra, penalty = estimate.waves.copy(), estimate.spectra.copy(), 0.0
    covariances = np.empty((*waves.shape, estimate.lattice.size))
    for c, k in np.ndindex(waves.shape[:2]):
        weights = beliefs.posterior * ((1 if use is None else use) / estimate.noise[c])[:, None]
        second = weights * beliefs.loadings.second[..., k, k]
        curvature = _curvature(series, estimate, second, estimate.shrinkage(series)[c])
        slope = signature_slope(series, estimate, beliefs, weights, c, k)
        information = slope + curvature @ waves[c, k]
        best = _solve(spectra[c, k], curvature, information)
        if use is None and not estimate.rough:
            best = _with_better_spectrum(estimate.lattice, best, curvature, information)
        spectra[c, k], waves[c, k], covariances[c, k] = best.spectrum, best.mean, best.covariance
        penalty += best.penalty
    return estimate.updated(waves=waves, spectra=spectra, penalty=penalty, covariances=covariances)


def maximise(series: Series, estimate: Estimate, beliefs: Beliefs) -> Estimate:
    posterior, variance = beliefs.posterior, estimate.baseline_variance
    if not estimate.flat_baseline:
        # MacKay's update, which reaches zero quickly where there are no baselines.
        determined = np.sum(1 - estimate.shrinkage(series) * estimate.noise / variance)
        variance = max(np.einsum("csd,sd->", beliefs.baselines**2, posterior) / determined, 1e-6)
    others = estimate.updated(
        shares=estimate.warps.learn_shares(posterior, estimate.lattice.whole_cycle),
        loadings=estimate.loadings.learn(posterior, beliefs.loadings),
        noise=shrunk_noise(beliefs.squares, np.maximum(series.count - estimate.flat_baseline, 0)),
        baseline_variance=variance,
    )
    return update_signature(series, others, beliefs)


def shrunk_noise(squares: Floats, df: Floats) -> Floats:
    """Each series' variance, drawn towards the others' by as much as they seem alike."""
    variances, usable = np.maximum(squares / np.maximum(df, 1), _LEAST_NOISE), df > 1
    logs, bias = np.log(variances[:, usable]), np.mean(1 / df[usable])
    between = np.maximum(logs.var(axis=1, keepdims=True) - 2 * bias, 0.004 + 0.5 / usable.sum())
    prior_df, prior_variance = 2 / between, np.exp(logs.mean(axis=1, keepdims=True) + bias)
    return (df * variances + prior_df * prior_variance) / (df + prior_df)


def null_noise(series: Series) -> Floats:
    return shrunk_noise(np.sum(series.centred() ** 2, axis=2), np.maximum(series.count - 1, 0))


def null_evidence(series: Series, estimate: Estimate) -> float:
    """For white noise with no signature, with the noise learned again."""
    silent = estimate.updated(waves=0 * estimate.waves, noise=null_noise(series))
    return float(expect(series, silent).log_evidence.sum())


class Run(NamedTuple):
    estimate: Estimate
    beliefs: Beliefs
    evidence: float
    converged: bool


def iterate(series: Series, estimate: Estimate, most_steps: int, trial: bool = False) -> Run:
    """A ``trial`` also ends, unconverged, once the evidence stops rising.

    It can fall, for the E step takes the signature as known while the penalty charges for knowing
    it, and the noise and the shifts' distribution are smoothed by priors that it leaves out.
    """
    history, beliefs = list[float](), expect(series, estimate)
    tolerance = 0.02 + 3e-4 * len(series.seen)
    for step in range(most_steps):
        estimate = maximise(series, estimate, beliefs)
        beliefs = expect(series, estimate)
        history.append(float(beliefs.log_evidence.sum() - estimate.penalty))
        converged = has_settled(history, tolerance, steps=3)
        if converged or (trial and step >= 3 and history[-1] - history[-4] < tolerance):
            break
    return Run(estimate, beliefs, history[-1], converged)


def predict(estimate: Estimate, beliefs: Beliefs) -> tuple[Floats, Floats]:
    """(channel, series, column): each profile's mean and variance over shifts and loadings."""
    posterior, (_, mean, second) = beliefs.posterior, beliefs.loadings
    centres = estimate.copies.mean(axis=-1, keepdims=True)
    copies, rank = estimate.copies - centres, centres.shape[1]
    signal = sum((posterior * mean[..., k]) @ copies[:, k] for k in range(rank))
    squares = sum(
        (posterior * second[..., k, m]) @ (copies[:, k] * copies[:, m])
        for k, m in np.ndindex(rank, rank)
    )
    levels = beliefs.baselines + np.einsum("sdk,ckd->csd", mean, centres[..., 0])
    level = np.einsum("csd,sd->cs", levels, posterior)[..., None]
    return level + signal, np.maximum(squares - np.square(signal), 0)
