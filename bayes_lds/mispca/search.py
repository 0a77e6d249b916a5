"""Find the best mode of the shift model, and each series' posterior under it."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_threads, report
from bayes_lds.mispca import em, poster
from bayes_lds.mispca.em import Beliefs, Estimate, Run, Series
from bayes_lds.mispca.loadings import Gaussian, Responders
from bayes_lds.mispca.signature import Lattice

_SEARCH_SERIES, _SEARCH_STEPS, _MOST_STEPS = 600, 20, 200
_FEW_SERIES = 30
_DECISIVE = 8.0  # log Bayes factor


def search(series: Series, lattice: Lattice, rank: int, subjects: bool) -> Run:
    """Try several starts on some of the series, and carry the best on with all of them."""
    energy = np.sum(series.centred() ** 2, axis=(0, 2))
    ranked = np.argsort(-energy, kind="stable")[: np.count_nonzero(series.count > 1)]
    some = series.take(ranked[:: len(ranked) // _SEARCH_SERIES + 1])
    starts = _starts(some, lattice, subjects)
    trial = partial(em.iterate, some, most_steps=_SEARCH_STEPS, trial=True)
    runs = map_threads(trial, starts, "Searching")
    best = max(runs, key=lambda run: run.evidence)
    if starts[-1].rough and best.evidence - null_evidence(some, best.estimate) < _DECISIVE:
        best = runs[-1]  # a smooth signature would have shown itself
    estimate = _narrowed(best.estimate, best.beliefs)
    for _ in range(1, rank):
        estimate = trial(_one_more(some, estimate)).estimate
    report("Aligning", 0, 1)
    noise = np.median(estimate.noise, axis=1, keepdims=True) * np.ones(len(series.seen))
    run = em.iterate(series, estimate.updated(noise=noise), _MOST_STEPS)
    return run._replace(beliefs=_tempered(series, run.estimate, run.beliefs))


def null_evidence(series: Series, estimate: Estimate) -> float:
    """With no signature, and the noise and baselines learned again."""
    silent = estimate.updated(waves=0 * estimate.waves, noise=_null_noise(series))
    return float(em.expect(series, silent).log_evidence.sum())


def _null_noise(series: Series) -> Floats:
    return em.shrunk_noise(np.sum(series.centred() ** 2, axis=2), np.maximum(series.count - 1, 0))


def _starts(series: Series, lattice: Lattice, subjects: bool) -> list[Estimate]:
    shifts, variance = lattice.search_shifts(), np.inf
    shares = np.full(len(shifts), 1 / len(shifts))
    noise = _null_noise(series) * (0.5 if subjects else 0.9)
    loadings = Responders() if subjects else Gaussian(np.zeros(1), np.eye(1))
    if lattice.circular and not subjects:  # the baselines' variance is learned
        variance = float(np.mean((series.totals / series.count) ** 2)) / 2 + 1e-6
    starts = [
        Estimate(lattice, shifts, shares, *_smoothed(shape, lattice), loadings, noise, variance)
        for shape in _first_shapes(series, lattice)
    ]
    # One late array can make the range far wider than the delays, which blurs any start.
    if lattice.width > 12 * lattice.spacing and not lattice.circular:
        near = np.exp(-0.5 * (shifts / (2 * lattice.spacing)) ** 2) + 1e-9
        starts += [replace(start, shares=near / near.sum()) for start in starts[:2]]
    one_per_point = len(np.unique(lattice.times)) == len(lattice.times) == lattice.size
    if lattice.circular and one_per_point and not subjects:
        starts.append(_rough_start(series, starts[0]))
    return starts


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


def _first_shapes(series: Series, lattice: Lattice) -> list[Series]:
    """Single series to start from: the first principal component, the strongest, and a pulse."""
    _, at = np.unique(lattice.times, return_inverse=True)
    merge, everywhere = np.eye(at.max() + 1)[at], np.ones((1, len(at)))
    values = series.centred() @ merge
    scores = np.linalg.svd(np.hstack(list(values)), full_matrices=False)[0][:, 0]
    scores *= np.sign(scores.sum() + 1e-12) / np.abs(scores).sum()
    average = scores @ values / np.maximum(np.abs(scores) @ series.seen @ merge, 1e-9)
    shapes = [Series(average[:, None, at], everywhere)]
    shapes += [series.take([row]) for row in range(min(2, len(series.seen)))]
    if len(values) == 1:
        # The spectrum survives any shift, so its peak suggests a shape with the right width.
        power, n_times = np.mean(np.abs(np.fft.rfft(values[0])) ** 2, axis=0), values.shape[2]
        power[0] = power[1]
        peak = np.maximum(power - np.median(power), 0) / n_times * len(power) * 2
        pulse = np.fft.fftshift(np.fft.irfft(np.sqrt(peak), n_times))
        shapes.append(Series(pulse[None, None, at], everywhere))
    return shapes


def _smoothed(shape: Series, lattice: Lattice) -> tuple[Floats, Floats]:
    """Waves and spectra, each (channel, 1, wave), that pass near one series."""
    seen = shape.seen[0] > 0
    design = lattice.reader(np.zeros(1, np.intp))[seen] @ lattice.basis
    values, white = shape.values[:, 0, seen], 0.3 * (len(design) >= lattice.size)
    spectra = lattice.first_spectrum() * (np.mean(values**2, axis=1, keepdims=True) + 1e-3)
    spectra += white * spectra.mean(axis=1, keepdims=True)
    prior = lattice.first_spectrum() + white
    covariance = (design * prior) @ design.T + 0.3 * np.eye(len(design))
    waves = np.linalg.solve(covariance, values.T).T @ design * prior
    return waves[:, None], spectra[:, None]


def _narrowed(estimate: Estimate, beliefs: Beliefs) -> Estimate:
    """Keep the window of ``width`` that holds the series best."""
    count = estimate.lattice.width + 1
    sums = np.cumsum(np.pad(beliefs.posterior / estimate.shares, ((0, 0), (1, 0))), axis=1)
    first = int(np.argmax(np.log(sums[:, count:] - sums[:, :-count] + 1e-12).sum(axis=0)))
    shifts, shares = estimate.shifts[first : first + count], estimate.shares[first : first + count]
    return replace(estimate, shifts=shifts, shares=shares / shares.sum())


def _one_more(series: Series, estimate: Estimate) -> Estimate:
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


def _tempered(series: Series, estimate: Estimate, beliefs: Beliefs) -> Beliefs:
    """Allow for autocorrelated residuals and, with few series, for each one's hand in the fit."""
    order = np.argsort(estimate.lattice.times, kind="stable")
    rows, columns = np.nonzero(series.seen[:, order])
    residuals = series.values - em.predict(estimate, beliefs)[0]
    standard = residuals[:, rows, order[columns]] / np.sqrt(estimate.noise[:, rows])
    lagged = np.sum(standard[:, 1:] * standard[:, :-1] * (rows[1:] == rows[:-1]), axis=1)
    correlation = lagged / (np.sum(standard**2, axis=1) + 1e-300)
    correlation = np.clip(correlation + 1.5 / np.mean(series.count), 0, 0.8)  # fitting biases it
    noise = estimate.noise * ((1 + correlation) / (1 - correlation))[:, None]
    tempered, n = estimate.updated(noise=noise), len(series.seen)
    final = em.expect(series, tempered)
    for row in range(n if 2 < n <= _FEW_SERIES else 0):
        one = series.take([row])
        without = em.update_signature(series, tempered, beliefs, use=np.arange(n) != row)
        # The signature's error adds to the noise, as far as this series shows.
        squares = em.expect(one, without.updated(noise=noise[:, [row]])).squares
        wider = np.maximum(noise[:, [row]], squares / max(series.count[row] - 1, 1))
        left_out = em.expect(one, without.updated(noise=wider))
        final.posterior[row] = left_out.posterior[0]
        final.baselines[:, row] = left_out.baselines[:, 0]
        for whole, part in zip(final.loadings, left_out.loadings, strict=True):
            whole[row] = part[0]
    return final
