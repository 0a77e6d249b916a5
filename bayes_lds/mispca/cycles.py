"""A signature that repeats, so that loadings are positive and delays are phases."""

from dataclasses import replace

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.mispca.em import Estimate, Run, Series
from bayes_lds.mispca.loadings import Responders
from bayes_lds.mispca.warps import Warps

_FEWEST_CYCLES, _REPEATING = 0.8, 1.8  # in the window
_SHORTEST = 3.0  # sampling steps
_PER_CYCLE, _MOST_PERIODS = 12, 400


def cyclic_start(series: Series, like: Estimate) -> Estimate | None:
    """A cosine of the period that explains most, or None if no period stands out."""
    lattice, times = like.lattice, like.lattice.times
    if lattice.circular:
        period = lattice.size * lattice.step
    else:
        step = lattice.spacing * lattice.step
        window = np.ptp(times) + step
        if (most := window / (_SHORTEST * step)) <= _FEWEST_CYCLES:
            return None
        cycles = np.linspace(_FEWEST_CYCLES, most, min(int(_PER_CYCLE * most), _MOST_PERIODS))
        at = int(np.argmax(_explained(series, times, window / cycles)))
        if at in (0, len(cycles) - 1):
            return None
        fine = window / np.linspace(cycles[at - 1], cycles[at + 1], 21)
        period = float(fine[np.argmax(_explained(series, times, fine))])
        lattice = lattice.one_cycle(period)
    amplitude = np.sqrt(2 * _explained(series, times, np.array([period]))[0] * np.mean(like.noise))
    waves, warps = np.zeros((1, 1, lattice.size)), Warps(lattice.search_shifts())
    waves[..., 1] = amplitude * np.sqrt(lattice.size / 2)
    spectra = waves[..., 1:2] ** 2 / np.maximum(lattice.frequencies * lattice.size, 1) ** 4
    return replace(
        like,
        lattice=lattice,
        warps=warps,
        shares=warps.shares(np.ones(lattice.size)),
        waves=waves,
        spectra=spectra,
        loadings=Responders(),
        baseline_variance=np.inf,
        rough=False,
    )


def is_cycle(run: Run, share: float) -> bool:
    """Given its ``share`` of the best open signature's evidence, which can mimic it and fit more.

    In a short window a single response fits most of a cycle too, but is met at few phases.
    """
    lattice, waves = run.estimate.lattice, run.estimate.waves[0, 0]
    # Doubled angles as well, because responses of either sign would lie half a cycle apart.
    turns = np.exp(2j * np.pi * np.outer(run.estimate.warps.shifts, [1, 2]) / lattice.size)
    spread = np.abs(run.beliefs.posterior.mean(axis=0) @ turns).max() < 0.6
    if lattice.span + lattice.spacing >= _REPEATING * lattice.size:
        return bool(share > (0.5 if spread else 0.9))
    return bool(share > 0.9 and spread and np.sum(waves[1:3] ** 2) > 0.8 * np.sum(waves[1:] ** 2))


def _explained(series: Series, times: Floats, periods: Floats) -> Floats:
    """The mean share of a series' variance that a cosine explains, with gaps taken as its mean."""
    values = series.centred()[0]
    values = values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-300)
    angles = 2 * np.pi * times / periods[:, None]
    waves = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    frames = np.linalg.qr(waves - waves.mean(axis=1, keepdims=True))[0]
    return np.sum(np.tensordot(frames, values, (1, 1)) ** 2, axis=(1, 2)) / len(values)
