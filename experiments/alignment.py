"""What the alignment studies share: signatures, scores, and the two real checks."""

import numpy as np
import pandas as pd
from sources import cycling_genes, public

import bayes_lds as bl

INTERFERON = ["IFI44L", "RSAD2", "IFIT1", "ISG15", "IFI44", "MX1"]


def signatures(p):
    t = np.arange(p) / p
    return {
        "pulse": np.exp(-0.5 * ((t - 0.3) / 0.05) ** 2),
        "wave": np.sin(2 * np.pi * (t - 0.3) / 0.3) * np.exp(-0.5 * ((t - 0.3) / 0.1) ** 2),
        "rise and decay": np.maximum(t - 0.1, 0) * np.exp(-np.maximum(t - 0.1, 0) / 0.05),
        "two bumps": sum(
            a * np.exp(-0.5 * ((t - at) / 0.04) ** 2) for a, at in [(1, 0.2), (0.6, 0.4)]
        ),
        "burst": np.sin(2 * np.pi * t / 0.08) * np.exp(-0.5 * ((t - 0.3) / 0.08) ** 2),
        "rough": np.random.default_rng(0).normal(size=p),
    }


def circular_series(signature, snr, n, max_shift, seed):
    model = bl.MisPCA(max_shift=max_shift, boundary="circular")
    times = range(len(signature))
    return model, bl.simulate(model, n, times=times, snr=snr, signature=signature, seed=seed)


def overlap(estimate, signature):
    """The squared cosine at the best common shift."""
    products = np.fft.irfft(np.fft.rfft(estimate) * np.fft.rfft(signature).conj(), len(signature))
    return float(np.max(products**2) / (np.sum(np.square(estimate)) * np.sum(signature**2)))


def delay_coverage(aligned, delays):
    """Of the intervals, once the common shift is taken off."""
    grid, posterior = aligned["shift"].values, aligned["delay_probability"].values
    if len(grid) == 1:
        return 1.0
    offsets = np.arange(-len(grid), len(grid)) * (grid[1] - grid[0]) + grid[0] - delays.min()
    places = np.rint((delays[:, None] + offsets - grid[0]) / (grid[1] - grid[0])).astype(int)
    chances = np.take_along_axis(posterior, places.clip(0, len(grid) - 1), axis=1)
    scores = np.log(np.where((places >= 0) & (places < len(grid)), chances, 0) + 1e-4).sum(axis=0)
    moved = delays + offsets[np.argmax(scores)]
    return np.mean(
        (aligned["delay_lower"].values - 1e-9 <= moved)
        & (moved <= aligned["delay_upper"].values + 1e-9)
    )


def influenza():
    """The symptomatic subjects, and when their interferon genes pass half their rise."""
    data = public("huang")
    data = data.isel(array=data["condition"].values == "sx")
    onsets = {}
    for subject, curve in data.sel(gene=INTERFERON).mean("gene").sortby("time").groupby("subject"):
        rise, times = curve.values - curve.values[0], curve["time"].values
        at = np.argmax(rise >= rise.max() / 2)
        onsets[subject] = np.interp(rise.max() / 2, rise[at - 1 : at + 1], times[at - 1 : at + 1])
    return data, pd.Series(onsets)


def cell_cycle(period=66.0):
    """Spellman's 800 genes under alpha factor, and each one's peak time by a cosine fit."""
    data = cycling_genes("alpha")
    wave = np.nan_to_num(data.values) @ np.exp(2j * np.pi * data["time"].values / period)
    return data, np.angle(wave) / (2 * np.pi) * period


def phase_agreement(delays, peaks, period=66.0):
    """1 if delays equal peaks up to a common shift; 0 if they are unrelated."""
    return float(np.abs(np.mean(np.exp(2j * np.pi * (delays - peaks) / period))))


def noise(kind, shape, rng):
    """Along the last axis: white, heavy-tailed, AR(1), a mixture of those, or smooth."""
    shocks = rng.standard_t(4, shape) if kind == "heavy" else rng.normal(size=shape)
    if kind == "smooth":
        lags = np.subtract.outer(*[np.arange(shape[-1])] * 2)
        return shocks @ np.linalg.cholesky(np.exp(-(lags**2) / 12) + 1e-3 * (lags == 0)).T
    memory = {"AR 0.3": 0.3, "AR 0.8": 0.8, "mixed": rng.uniform(0, 0.9, shape[:-1])}.get(kind, 0)
    for t in range(1, shape[-1]):
        shocks[..., t] = memory * shocks[..., t - 1] + np.sqrt(1 - memory**2) * shocks[..., t]
    return shocks


def table_of_noise(kind, over, rng):
    if over == "gene":
        return bl.read(noise(kind, (100, 24), rng))
    values = noise(kind, (200, 6, 12), rng).reshape(200, -1)
    return bl.read(values, times=np.tile(range(12), 6), subjects=np.arange(6).repeat(12))


def stretched_series(n, p, noise_sd, rng):
    """Two bumps, at delays within a tenth of the window and stretches from 0.7 to 1.4."""
    delays, stretches = (
        rng.uniform(-0.1, 0.1, (n, 1)),
        np.exp(rng.uniform(*np.log([0.7, 1.4]), (n, 1))),
    )
    clock = (np.arange(p) / p - 0.5 - delays) / stretches
    curves = sum(
        a * np.exp(-0.5 * ((clock - at) / 0.05) ** 2) for a, at in [(1, -0.12), (0.7, 0.12)]
    )
    curves *= rng.uniform(0.8, 1.25, (n, 1))
    return curves + rng.normal(0, noise_sd, curves.shape), curves, stretches[:, 0]


def stretch_error(found, true):
    """The root mean square of the log ratios, once their common factor is taken off."""
    return float(np.std(np.log(found / true)))


def two_clocks():
    """Spellman's cycling genes, with the alpha and the cdc15 experiment as two subjects."""
    tables = {name: cycling_genes(name) for name in ("alpha", "cdc15")}
    return bl.read(
        np.hstack(list(tables.values())),
        times=np.hstack([each["time"] for each in tables.values()]),
        subjects=np.repeat(list(tables), [each.sizes["array"] for each in tables.values()]),
    )
