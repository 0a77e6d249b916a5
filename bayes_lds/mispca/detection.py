"""Is there any signal? EM returns a signature even for pure noise, so this is tested apart.

Under the null, each series is its own stationary noise, white or smooth.
"""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.gaussian import complete
from bayes_lds._numerics.interpolation import fill_between
from bayes_lds._numerics.rows import evenly
from bayes_lds.core.design import Design
from bayes_lds.mispca import em
from bayes_lds.mispca.em import Run, Series

FALSE_ALARM_RATE = 0.01
_OVERWHELMING = 4.0  # log Bayes factor; in 400 tables of noise the largest was 1.3
_FLIPS, _FIRST_LOOK, _CLEAR_SCORE = 399, 20, 15.0
_MOST_SERIES, _MOST_TIMES, _MOST_WAVES = 400, 128, 48
_LEAST_WHITE = 0.01  # of the mean variance; whitening by less would magnify any misfit


class Coloured(NamedTuple):
    """Series by their slowest cosines, whitened by the stationary noise that fits them best."""

    white: Floats  # (series, wave) each of length 1
    kernels: Floats  # (kernel, wave, wave) the covariances of noises, whitened alike
    gain: float  # in log likelihood over white noise, for each series

    @classmethod
    def of(cls, series: Series, times: Floats) -> Coloured:
        rows = np.flatnonzero(series.count > 2)
        values, times = _binned(series.take(rows[evenly(len(rows), _MOST_SERIES)]), times)
        gaps, filled = np.isnan(values), fill_between(values, times)[1]
        waves, full = dct(np.eye(len(times)), norm="ortho", axis=0)[1:], _noises(times)
        waves = waves[:_MOST_WAVES]
        kernels, rng = waves @ full @ waves.T, np.random.default_rng(0)
        root = np.eye(len(waves))
        for _ in range(4):
            white = _unit(filled @ waves.T @ root)
            own = root.T @ kernels @ root
            weights = _nearest(own, white.T @ white * len(waves) / len(white))
            covariance = np.tensordot(weights, kernels, 1)
            floor = _LEAST_WHITE * np.trace(covariance) / len(waves)
            sizes, axes = np.linalg.eigh(covariance + floor * np.eye(len(waves)))
            root = axes / np.sqrt(sizes) @ axes.T
            if gaps.any():  # drawn as the null would have them, so that they raise no alarm
                scales = (
                    np.sqrt(np.mean((filled @ waves.T @ root) ** 2, axis=1, keepdims=True)) + 1e-150
                )
                prior = (
                    np.tensordot(weights, full, 1) + floor * np.eye(len(times)) + 1e3 * sizes.max()
                )
                filled, none = np.ascontiguousarray(values / scales), np.empty((0, 0))
                complete(
                    filled, np.linalg.inv(prior), rng.standard_normal(filled.shape), none, none
                )
                filled *= scales
        plain = _unit(filled @ waves.T)
        lengths = np.linalg.norm(plain @ root, axis=1) + 1e-150
        gain = -len(waves) * np.log(lengths).mean() - np.log(sizes).sum() / 2
        return cls(_unit(plain @ root), root @ kernels @ root, max(gain, 0) * (1 - gaps.mean()))

    def p_value(self) -> float:
        """Whether the series share a covariance that no such noise has, by a wild bootstrap."""
        (n, k), rng, scores = self.white.shape, np.random.default_rng(0), []
        flips = np.vstack([np.ones(n), rng.choice([-1.0, 1.0], (_FLIPS, n))])
        for size in np.unique(np.minimum([4, 8, 16, 32, k], k)):
            white, kernels = self.white[:, :size], self.kernels[:, :size, :size]
            used = _nearest(kernels, white.T @ white / n) > 0
            frame = np.linalg.qr(kernels[used].reshape(used.sum(), -1).T)[0].T.reshape(
                -1, size, size
            )
            along = np.vecdot(white @ frame, white)
            alike = (white @ white.T) ** 2 - along.T @ along
            np.fill_diagonal(alike, 0)
            scores.append(np.vecdot(flips @ alike, flips) / (np.linalg.norm(alike) + 1e-9))
        best = np.max(scores, axis=0)
        return float(np.mean(best >= best[0]))

    def is_overwhelmed(self, series: Series, run: Run) -> bool:
        """Few series, or a signature at all shifts alike, show only in the evidence for it."""
        values = (series.values / np.sqrt(run.estimate.noise[..., None]))[:, series.seen > 0]
        residuals = (series.values - em.predict(run.estimate, run.beliefs)[0]) / np.sqrt(
            run.estimate.noise[..., None]
        )
        if min(_kurtosis(values), _kurtosis(residuals[:, series.seen > 0])) > 4:
            return False  # the noise is not normal, and a signature would explain its spikes
        null = em.null_evidence(series, run.estimate) + self.gain * len(series.seen) * len(
            series.values
        )
        return run.evidence - null > _OVERWHELMING


def p_value_of_subjects(centred: Floats, design: Design) -> float:
    """Whether the same genes move together in different subjects, by flipping each one's sign."""
    values = centred[np.argsort(-np.sum(centred**2, axis=1), kind="stable")[:_MOST_SERIES]]
    many = len(values) >= 20
    values = values - many * values.mean(axis=0)  # an array's offset is no signal
    members = np.eye(design.series.max() + 1)[design.series]
    values = values / (np.sqrt(values**2 @ members) + 1e-150)[:, design.series]
    apart, rng = design.series[:, None] != design.series, np.random.default_rng(0)

    def score(table: Floats) -> float:
        return float(np.sum((table.T @ table) ** 2, where=apart))

    scores = [score(values) * (1 - many / len(values))]  # flipping undoes the centring
    for done in range(1, _FLIPS + 1):
        scores.append(
            score(
                values * rng.choice([-1.0, 1.0], (len(values), members.shape[1]))[:, design.series]
            )
        )
        if (
            done == _FIRST_LOOK
            and scores[0] > np.mean(scores[1:]) + _CLEAR_SCORE * np.std(scores[1:]) + 1e-9
        ):
            return 1 / (_FLIPS + 1)
    return float(np.mean(np.array(scores) >= scores[0] * (1 - 1e-12)))


def _binned(series: Series, times: Floats) -> tuple[Floats, Floats]:
    """Means over replicates, and over neighbouring times if there are very many."""
    at = np.unique(times, return_inverse=True)[1]
    at = at // -(-(at.max() + 1) // _MOST_TIMES)
    merge = np.eye(at.max() + 1)[at]
    counts = series.seen @ merge
    return series.centred()[0] @ merge / np.where(
        counts, counts, np.nan
    ), times @ merge / merge.sum(axis=0)


def _noises(times: Floats) -> Floats:
    """White noise, wandering noise, and noise up to a frequency: together, any falling spectrum."""
    lags = np.abs(times[:, None] - times) / np.median(np.diff(times))
    wandering = np.exp(-lags / np.geomspace(0.5, 10 * lags.max(), 8)[:, None, None])
    cutoffs = np.geomspace(0.5 / lags.max(), 1, 24)[:, None, None]
    return np.concatenate([np.eye(len(times))[None], wandering, np.sinc(cutoffs * lags)])


def _nearest(kernels: Floats, target: Floats) -> Floats:
    from scipy.optimize import nnls  # slow to import

    flat = kernels.reshape(len(kernels), -1)
    sizes = np.linalg.norm(flat, axis=1) + 1e-150
    frame, triangle = np.linalg.qr(flat.T / sizes)
    return nnls(triangle, target.ravel() @ frame, maxiter=1000)[0] / sizes


def _unit(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-150)


def _kurtosis(values: Floats) -> float:
    return float(np.mean(values**4) / (np.mean(values**2) ** 2 + 1e-300))
