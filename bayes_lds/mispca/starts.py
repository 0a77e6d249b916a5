"""Signatures for EM to start from."""

from dataclasses import replace

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.mispca import em, poster
from bayes_lds.mispca.em import Estimate, Series
from bayes_lds.mispca.loadings import Gaussian, Responders
from bayes_lds.mispca.signature import Lattice
from bayes_lds.mispca.warps import Warps


def starts(series: Series, lattice: Lattice, loadings: Gaussian | Responders) -> list[Estimate]:
    """From the first principal component, the two strongest series, and the spectrum."""
    warps, variance, signed = Warps(lattice.search_shifts()), np.inf, isinstance(loadings, Gaussian)
    shares, noise = warps.shares(np.ones(len(warps.shifts))), em.null_noise(series)
    noise *= 0.9 if signed else 0.5
    if lattice.circular and signed:  # the baselines' variance is learned
        variance = float(np.mean((series.totals / series.count) ** 2)) / 2 + 1e-6
    _, at = np.unique(lattice.times, return_inverse=True)
    merge = np.eye(at.max() + 1)[at]
    shapes = [
        _first_component(series, merge),
        *(series.take([row]) for row in range(2)[: len(series.seen)]),
    ]
    signatures = [smoothed(shape, lattice) for shape in shapes]
    if len(series.values) == 1:
        signatures += _from_spectrum(series, lattice, merge)
    found = [
        Estimate(lattice, warps, shares, *each, loadings, noise, variance) for each in signatures
    ]
    # One late array can make the range far wider than the delays, which blurs any start.
    if lattice.width > 12 * lattice.spacing and not lattice.circular:
        near = np.exp(-0.5 * (warps.shifts / (2 * lattice.spacing)) ** 2) + 1e-9
        found += [replace(start, shares=near / near.sum()) for start in found[:2]]
    if lattice.circular and signed and merge.shape == (lattice.size, lattice.size):
        found.append(_rough_start(series, found[0]))
    return found


def smoothed(shape: Series, lattice: Lattice, prior: Floats | None = None) -> tuple[Floats, Floats]:
    """Waves and spectra, each (channel, 1, wave), that pass near one series."""
    seen = shape.seen[0] > 0
    design = Warps(np.zeros(1, np.intp)).reader(lattice)[seen] @ lattice.basis
    if prior is None:
        prior = lattice.first_spectrum() + 0.3 * (len(design) >= lattice.size)
    values = shape.values[:, 0, seen]
    covariance = (design * prior) @ design.T + 0.3 * np.eye(len(design))
    waves = np.linalg.solve(covariance, values.T).T @ design * prior
    return waves[:, None], (prior * (np.mean(values**2, axis=1, keepdims=True) + 1e-3))[:, None]


def _first_component(series: Series, merge: Floats) -> Series:
    values = series.centred() @ merge
    scores = np.linalg.svd(np.hstack(list(values)), full_matrices=False)[0][:, 0]
    scores *= np.sign(scores.sum() + 1e-12) / np.abs(scores).sum()
    average = scores @ values / np.maximum(np.abs(scores) @ series.seen @ merge, 1e-9)
    return Series(average[:, None] @ merge.T, np.ones((1, len(merge))))


def _from_spectrum(series: Series, lattice: Lattice, merge: Floats) -> list[tuple[Floats, Floats]]:
    """It survives any shift, so it suggests a pulse of the right width, or a burst of waves."""
    values, n_times = series.centred()[0] @ merge / merge.sum(axis=0), merge.shape[1]
    power = np.mean(np.abs(np.fft.rfft(values)) ** 2, axis=0)
    power[0] = power[1]
    excess = np.maximum(power - np.median(power), 0) / n_times * len(power) * 2

    def pulse(power: Floats, turn: complex = 1) -> Series:
        shape = np.fft.fftshift(np.fft.irfft(turn * np.sqrt(power), n_times))
        return Series((merge @ shape)[None, None], np.ones((1, len(merge))))

    found, at = [smoothed(pulse(excess), lattice)], np.arange(len(power))
    bumps = np.exp(-0.5 * ((at[:, None] - at) / np.array([1, 2, 4])[:, None, None]) ** 2)
    scores = bumps @ (power - np.median(power)) / np.linalg.norm(bumps, axis=2)
    width, peak = np.unravel_index(np.argmax(scores), scores.shape)
    if peak > 2 * 2**width:
        bump = bumps[width, peak]
        prior = np.interp(lattice.frequencies * lattice.spacing * n_times, at, bump) + 1e-3
        sized = bump * (bump @ excess) / (bump @ bump) / 2
        for turn in (1, 1j):
            shape = pulse(sized, turn)
            energy = np.sum(shape.centred() ** 2)
            # The burst goes where that frequency is strongest.
            local = np.abs(np.fft.ifft(np.fft.rfft(values) * np.sqrt(bump), n_times)) ** 2
            local = np.fft.irfft(
                np.fft.rfft(local.mean(axis=0)) * np.exp(-0.5 * (at / 2) ** 2), n_times
            )
            moved = np.roll(
                shape.values[0, 0] @ merge / merge.sum(axis=0), local.argmax() - n_times // 2
            )
            if energy:
                found.append(
                    smoothed(
                        replace(shape, values=(merge @ moved)[None, None]),
                        lattice,
                        prior / prior.mean(),
                    )
                )
    return found


def _rough_start(series: Series, start: Estimate) -> Estimate:
    """Hard shifts are the surest way into the narrow mode of a rough circular signature."""
    lattice, order = start.lattice, np.argsort(start.lattice.times)
    values, rng = series.values[0][:, order], np.random.default_rng(0)
    found = poster.alternating(values, lattice.width, 8, rng)
    by_chance = np.mean(start.noise) * 2 * np.log(lattice.width + 1)
    size = max(found.objective[-1] - by_chance, found.objective[-1] / 3)
    waves = np.sqrt(size) * np.roll(found.signature, lattice.width // 2) @ lattice.basis
    spectra = np.full_like(start.spectra, size / lattice.size)
    return replace(start, waves=waves[None, None], spectra=spectra, rough=True)


def one_more(series: Series, estimate: Estimate) -> Estimate:
    """Add a signature, starting from the top component of the aligned residuals."""
    beliefs, n_columns = em.expect(series, estimate), series.seen.shape[1]
    residuals = (series.values - em.predict(estimate, beliefs)[0])[0] * series.seen
    places = np.argmax(beliefs.posterior, axis=1)[:, None] * n_columns + np.arange(n_columns)
    aligned = [row @ estimate.reader[at] for row, at in zip(residuals, places, strict=True)]
    spectrum, rank = estimate.spectra[:, :1] / 4, estimate.waves.shape[1] + 1
    whitened = np.array(aligned) @ estimate.lattice.basis * np.sqrt(spectrum[0, 0])
    wave = np.linalg.svd(whitened, full_matrices=False)[2][0] * np.sqrt(spectrum)
    wave *= np.sqrt(np.sum(estimate.waves[:, 0] ** 2) / 4 / np.sum(wave**2))
    waves, spectra = np.hstack([estimate.waves, wave]), np.hstack([estimate.spectra, spectrum])
    loadings = Gaussian(np.zeros(rank), np.eye(rank))
    return estimate.updated(waves=waves, spectra=spectra, loadings=loadings)
