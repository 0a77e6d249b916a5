"""What PCA can recover from misaligned series, as they grow many and long (Tibau-Puig et al.).

``snr`` is the variance of the loadings over that of the noise, for a signature of unit length.
``aspect`` is c = times / series. ``gamma`` is 1 for aligned series, and less for misaligned ones.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayes_lds.numerics.compiled import Floats


def gamma(signature: ArrayLike, shifts: ArrayLike, corrections: ArrayLike = 0) -> float:
    """The share of the signal left in the top component, for circular ``shifts - corrections``."""
    h, left = np.asarray(signature, float), np.subtract(shifts, corrections)
    if h.ndim != 1 or not h.any() or not left.size or (left % 1).any():
        raise ValueError("Give a one-dimensional signature, and shifts in whole steps.")
    offsets, counts = np.unique(left.astype(int) % len(h), return_counts=True)
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(h)) ** 2, len(h)) / (h @ h)
    roots = np.sqrt(counts / counts.sum())
    return float(
        np.linalg.eigvalsh(np.outer(roots, roots) * autocorrelation[offsets[:, None] - offsets])[-1]
    )


def critical_snr(aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The phase transition: below it, the top component says nothing about the signal."""
    return np.sqrt(_positive(aspect, "aspect")) / _positive(gamma, "gamma")


def top_eigenvalue(snr: ArrayLike, aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The limit of the sample covariance's largest eigenvalue, for noise of unit variance."""
    spike = np.maximum(snr, critical_snr(aspect, gamma)) * np.asarray(gamma)
    return (spike + 1) * (1 + np.asarray(aspect) / spike)


def overlap(snr: ArrayLike, aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The limit of the squared cosine between the sample's and the expected top component.

    The second is the signature only if the series are aligned, and must be a simple eigenvector.
    """
    spike = np.maximum(snr, critical_snr(aspect, gamma)) * np.asarray(gamma)
    return np.maximum(spike**2 - np.asarray(aspect), 0) / (spike**2 + np.asarray(aspect) * spike)


def snr_needed(overlap: ArrayLike, aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The SNR at which that squared overlap is reached."""
    wanted, c = _share(overlap), _positive(aspect, "aspect")
    spike = (wanted * c + np.sqrt((wanted * c) ** 2 + 4 * (1 - wanted) * c)) / (2 * (1 - wanted))
    return spike / _positive(gamma, "gamma")


def series_needed(overlap: float, snr: float, n_times: int, gamma: float = 1.0) -> int:
    """The number of series of this length at which that squared overlap is reached."""
    wanted, spike = _share(overlap), _positive(snr, "snr") * _positive(gamma, "gamma")
    return int(
        np.ceil(_positive(n_times, "n_times") * (1 + wanted * spike) / (spike**2 * (1 - wanted)))
    )


def _positive(value: ArrayLike, name: str) -> Floats:
    if not (np.asarray(value) > 0).all():
        raise ValueError(f"{name} must be above zero.")
    return np.asarray(value, float)


def _share(overlap: ArrayLike) -> Floats:
    if not ((np.asarray(overlap) >= 0) & (np.asarray(overlap) < 1)).all():
        raise ValueError("overlap must be at least 0 and below 1.")
    return np.asarray(overlap, float)
