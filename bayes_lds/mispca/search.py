"""Find the best mode of the shift model, and each series' posterior under it."""

from dataclasses import replace

import numpy as np

from bayes_lds.mispca import em, hard
from bayes_lds.mispca.em import Beliefs, Estimate, Series
from bayes_lds.mispca.loadings import Gaussian, Responders
from bayes_lds.mispca.signature import Lattice
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import map_threads, report

_SEARCH_SERIES, _SEARCH_STEPS, _MOST_STEPS = 600, 20, 200
_FEW_SERIES = 30
_DECISIVE = 8.0  # log Bayes factor


def search(
    series: Series, lattice: Lattice, rank: int, subjects: bool
) -> tuple[Estimate, Beliefs, bool]:
    """The estimate, the beliefs under it, and whether EM settled."""
    energy = np.sum(_centred(series) ** 2, axis=(0, 2))
    ranked = np.argsort(-energy, kind="stable")[: np.count_nonzero(series.count > 1)]
    some = series.take(ranked[:: len(ranked) // _SEARCH_SERIES + 1])
    starts = [_start(some, lattice, shape, subjects) for shape in _first_shapes(some, lattice)]
    # One late array can make the range far wider than the delays, which blurs any start.
    spacing = np.median(np.diff(np.unique(lattice.times))) / lattice.step
    near = np.exp(-0.5 * (starts[0].shifts / (2 * spacing)) ** 2) + 1e-9
    starts += [replace(start, shares=near / near.sum()) for start in starts[:2]] * bool(
        lattice.width > 12 * spacing and not lattice.circular
    )
    starts += [] if subjects else _rough_start(some, starts[0])
    runs = map_threads(lambda start: em.iterate(some, start, _SEARCH_STEPS), starts, "Searching")
    estimate, beliefs, evidence, _ = max(runs, key=lambda run: run[2])
    if evidence - null_evidence(some, estimate) < _DECISIVE and starts[-1].rough:
        estimate, beliefs, _, _ = runs[-1]  # a smooth signature would have shown itself
    estimate = _narrowed(estimate, beliefs)
    for _ in range(1, rank):
        estimate = em.iterate(some, _one_more(some, estimate), _SEARCH_STEPS)[0]
    report("Aligning", 0, 1)
    estimate = replace(
        estimate, noise=np.median(estimate.noise, axis=1, keepdims=True) * np.ones(len(series.seen))
    )
    estimate, beliefs, _, settled = em.iterate(series, estimate, _MOST_STEPS)
    return estimate, _honest(series, estimate, beliefs), settled


def null_evidence(series: Series, estimate: Estimate) -> float:
    """With no signature, and the noise and baselines learned again."""
    spare = np.maximum(series.count - 1, 0)
    noise = em.shrunk_noise(np.sum(_centred(series) ** 2, axis=2), spare)
    silent = replace(estimate, waves=0 * estimate.waves, noise=noise)
    return float(em.expect(series, silent).log_evidence.sum())


def _rough_start(series: Series, start: Estimate) -> list[Estimate]:
    """Hard shifts are the surest way into the narrow mode of a rough circular signature."""
    lattice, order = start.lattice, np.argsort(start.lattice.times)
    if not (lattice.circular and len(np.unique(lattice.times)) == len(order) == lattice.size):
        return []
    values = series.values[0][:, order]
    found = hard.alternating(values, lattice.width, 8, np.random.default_rng(0))
    size = max(
        found.objective[-1] - np.mean(start.noise) * (2 * np.log(lattice.width + 1)),
        found.objective[-1] / 3,
    )
    waves = np.sqrt(size) * np.roll(found.signature, lattice.width // 2) @ lattice.basis
    return [
        replace(
            start,
            waves=waves[None, None],
            spectra=np.full_like(start.spectra, size / lattice.size),
            rough=True,
        )
    ]


def _centred(series: Series) -> Floats:
    return (
        series.values
        - series.seen * (series.values.sum(axis=2) / np.maximum(series.count, 1))[..., None]
    )


def _first_shapes(series: Series, lattice: Lattice) -> list[Series]:
    """Single series to start from: the first principal component, a pulse, and the strongest."""
    _, at = np.unique(lattice.times, return_inverse=True)
    merge = np.eye(at.max() + 1)[at]
    values = _centred(series) @ merge
    scores = np.linalg.svd(np.hstack(list(values)), full_matrices=False)[0][:, 0]
    scores *= np.sign(scores.sum() + 1e-12) / np.abs(scores).sum()
    average = (scores @ values / np.maximum(np.abs(scores) @ series.seen @ merge, 1e-9))[:, at]
    everywhere = np.ones((1, len(at)))
    shapes = [
        Series(average[:, None], everywhere),
        *(series.take([row]) for row in range(min(2, len(series.seen)))),
    ]
    if len(values) == 1:
        # The spectrum survives any shift, so its peak suggests a shape with the right width.
        power = np.mean(np.abs(np.fft.rfft(values[0])) ** 2, axis=0)
        power[0] = power[1]
        pulse = np.fft.fftshift(
            np.fft.irfft(
                np.sqrt(np.maximum(power - np.median(power), 0) / values.shape[2] * len(power) * 2),
                values.shape[2],
            )
        )
        shapes.append(Series(pulse[None, None, at], everywhere))
    return shapes


def _start(series: Series, lattice: Lattice, shape: Series, subjects: bool) -> Estimate:
    shifts, flat = lattice.search_shifts(), not lattice.circular or subjects
    spare = np.maximum(series.count - 1, 0)
    noise = em.shrunk_noise(np.sum(_centred(series) ** 2, axis=2), spare) * (
        0.5 if subjects else 0.9
    )
    means = series.values.sum(axis=2) / series.count
    return Estimate(
        lattice,
        shifts,
        np.full(len(shifts), 1 / len(shifts)),
        *_smoothed(shape, lattice),
        Responders() if subjects else Gaussian(np.zeros(1), np.eye(1)),
        noise,
        np.inf if flat else float(np.mean(means**2)) / 2 + 1e-6,
    )


def _smoothed(shape: Series, lattice: Lattice) -> tuple[Floats, Floats]:
    """Waves and spectra, each (channel, 1, wave), that pass near one series."""
    seen = shape.seen[0] > 0
    design, values = (
        lattice.reader(np.zeros(1, np.intp))[seen] @ lattice.basis,
        shape.values[:, 0, seen],
    )
    spectra = lattice.first_spectrum() * (np.mean(values**2, axis=1, keepdims=True) + 1e-3)
    rough = lattice.first_spectrum() + 0.3 * (len(design) >= lattice.size)
    covariance = (design * rough) @ design.T + 0.3 * np.eye(len(design))
    waves = np.linalg.solve(covariance, values.T).T @ design * rough
    return waves[:, None], (
        spectra + 0.3 * spectra.mean(axis=1, keepdims=True) * (len(design) >= lattice.size)
    )[:, None]


def _narrowed(estimate: Estimate, beliefs: Beliefs) -> Estimate:
    """Keep the window of ``width`` that holds the series best."""
    count = estimate.lattice.width + 1
    sums = np.cumsum(np.pad(beliefs.posterior / estimate.shares, ((0, 0), (1, 0))), axis=1)
    first = int(np.argmax(np.log(sums[:, count:] - sums[:, :-count] + 1e-12).sum(axis=0)))
    shares = estimate.shares[first : first + count]
    return replace(
        estimate, shifts=estimate.shifts[first : first + count], shares=shares / shares.sum()
    )


def _one_more(series: Series, estimate: Estimate) -> Estimate:
    """Add a signature, starting from the top component of the aligned residuals."""
    beliefs, lattice = em.expect(series, estimate), estimate.lattice
    residuals = (series.values[0] - predict(estimate, beliefs)[0][0]) * series.seen
    reader, columns = estimate.reader, np.arange(len(lattice.times))
    best = np.argmax(beliefs.posterior, axis=1)
    aligned = np.array(
        [
            row @ reader[shift * len(columns) + columns]
            for row, shift in zip(residuals, best, strict=True)
        ]
    )
    spectrum = estimate.spectra[:, :1] / 4
    top = np.linalg.svd(aligned @ lattice.basis * np.sqrt(spectrum[0, 0]), full_matrices=False)[2][
        0
    ]
    wave = top * np.sqrt(spectrum)
    wave *= np.sqrt(np.sum(estimate.waves[:, 0] ** 2) / 4 / np.sum(wave**2))
    rank = estimate.waves.shape[1] + 1
    waves, spectra = np.hstack([estimate.waves, wave]), np.hstack([estimate.spectra, spectrum])
    return replace(
        estimate, waves=waves, spectra=spectra, loadings=Gaussian(np.zeros(rank), np.eye(rank))
    )


def predict(estimate: Estimate, beliefs: Beliefs) -> tuple[Floats, Floats]:
    """(channel, series, column): each profile's mean and variance over shifts and loadings."""
    posterior, (_, loadings, second), copies = beliefs.posterior, beliefs.loadings, estimate.copies
    centres = copies.mean(axis=-1, keepdims=True)
    copies, rank = copies - centres, copies.shape[1]
    signal = sum((posterior * loadings[..., k]) @ copies[:, k] for k in range(rank))
    squares = sum(
        (posterior * second[..., k, m]) @ (copies[:, k] * copies[:, m])
        for k, m in np.ndindex(rank, rank)
    )
    levels = beliefs.baselines + np.einsum("sdk,ckd->csd", loadings, centres[..., 0])
    return signal + np.einsum("csd,sd->cs", levels, posterior)[..., None], np.maximum(
        squares - np.square(signal), 0
    )


def _honest(series: Series, estimate: Estimate, beliefs: Beliefs) -> Beliefs:
    """Allow for residuals that run in streaks and, with few series, for each one's own say."""
    order = np.argsort(estimate.lattice.times, kind="stable")
    residuals = (
        (series.values - predict(estimate, beliefs)[0]) / np.sqrt(estimate.noise[..., None])
    )[..., order]
    rows, columns = np.nonzero(series.seen[:, order])
    run, pairs = residuals[:, rows, columns], rows[1:] == rows[:-1]
    streak = np.sum(run[:, 1:] * run[:, :-1] * pairs, axis=1) / (np.sum(run**2, axis=1) + 1e-300)
    streak = np.clip(streak + 1.5 / np.mean(series.count), 0, 0.8)[
        :, None
    ]  # fitting biases it down
    tempered = replace(estimate, noise=estimate.noise * (1 + streak) / (1 - streak))
    final, n = em.expect(series, tempered), len(series.seen)
    for row in range(n if 2 < n <= _FEW_SERIES else 0):
        without = em.update_signature(series, tempered, beliefs, use=np.arange(n) != row)
        own = em.expect(series.take([row]), replace(without, noise=tempered.noise[:, [row]]))
        # The signature's error adds to the noise, as far as this series shows.
        noise = np.maximum(tempered.noise[:, [row]], own.squares / max(series.count[row] - 1, 1))
        own = em.expect(series.take([row]), replace(without, noise=noise))
        final.posterior[row], final.baselines[:, row] = own.posterior[0], own.baselines[:, 0]
        for whole, part in zip(final.loadings, own.loadings, strict=True):
            whole[row] = part[0]
    return final
