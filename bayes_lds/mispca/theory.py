"""What PCA can recover from misaligned series, as they grow many and long (Tibau-Puig et al.)."""

import numpy as np
from numpy.typing import ArrayLike

from bayes_lds._numerics.compiled import Floats


def gamma(signature: ArrayLike, shifts: ArrayLike, corrections: ArrayLike = 0) -> float:
    """The share of the signal that misalignment leaves in the top component.

    Parameters
    ----------
    signature
        One value per time, on a circle.
    shifts, corrections
        Each series' delay in whole steps, and what an alignment has taken off it.

    Returns
    -------
    float
        1 for aligned series, and less for misaligned ones.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> round(bl.theory.gamma([1, 1, 0, 0], shifts=[0, 1]), 2)
    0.75
    """
    h, left = np.asarray(signature, float), np.subtract(shifts, corrections)
    if h.ndim != 1 or not h.any() or not left.size or (left % 1).any():
        raise ValueError("Give a one-dimensional signature, and shifts in whole steps.")
    offsets, counts = np.unique(left.astype(int) % len(h), return_counts=True)
    autocorrelation = np.fft.irfft(np.abs(np.fft.rfft(h)) ** 2, len(h)) / (h @ h)
    roots = np.sqrt(counts / counts.sum())
    overlaps = np.outer(roots, roots) * autocorrelation[offsets[:, None] - offsets]
    return float(np.linalg.eigvalsh(overlaps)[-1])


def critical_snr(aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The phase transition, below which the top component says nothing about the signal.

    Parameters
    ----------
    aspect, gamma
        The number of times over the number of series, and the result of :func:`gamma`.

    Returns
    -------
    ndarray
        The variance of the loadings over that of the noise, for a signature of unit length.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> float(bl.theory.critical_snr(aspect=0.25, gamma=0.5))
    1.0
    """
    return np.sqrt(_positive(aspect, "aspect")) / _positive(gamma, "gamma")


def top_eigenvalue(snr: ArrayLike, aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The limit of the sample covariance's largest eigenvalue.

    Parameters
    ----------
    snr, aspect, gamma
        As defined in :func:`critical_snr`.

    Returns
    -------
    ndarray
        In units of the noise's variance.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> float(bl.theory.top_eigenvalue(snr=4, aspect=1))
    6.25
    """
    spike = np.maximum(snr, critical_snr(aspect, gamma)) * np.asarray(gamma)
    return (spike + 1) * (1 + np.asarray(aspect) / spike)


def overlap(snr: ArrayLike, aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The limit of the squared cosine between the sample's and the expected top component.

    The second is the signature only if the series are aligned, and must be a simple eigenvector.

    Parameters
    ----------
    snr, aspect, gamma
        As defined in :func:`critical_snr`.

    Returns
    -------
    ndarray
        From 0, below the critical SNR, towards 1.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> float(bl.theory.overlap(snr=4, aspect=1))
    0.75
    """
    spike = np.maximum(snr, critical_snr(aspect, gamma)) * np.asarray(gamma)
    return np.maximum(spike**2 - np.asarray(aspect), 0) / (spike**2 + np.asarray(aspect) * spike)


def snr_needed(overlap: ArrayLike, aspect: ArrayLike, gamma: ArrayLike = 1.0) -> Floats:
    """The inverse of :func:`overlap` in the SNR.

    Parameters
    ----------
    overlap, aspect, gamma
        The squared cosine wanted, below 1; the others as in :func:`critical_snr`.

    Returns
    -------
    ndarray
        The SNR at which that overlap is reached.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> float(bl.theory.snr_needed(overlap=0.75, aspect=1))
    4.0
    """
    wanted, c = _share(overlap), _positive(aspect, "aspect")
    spike = (wanted * c + np.sqrt((wanted * c) ** 2 + 4 * (1 - wanted) * c)) / (2 * (1 - wanted))
    return spike / _positive(gamma, "gamma")


def series_needed(overlap: float, snr: float, n_times: int, gamma: float = 1.0) -> int:
    """The inverse of :func:`overlap` in the number of series.

    Parameters
    ----------
    overlap, n_times
        The squared cosine wanted, below 1, and the length of each series.
    snr, gamma
        As defined in :func:`critical_snr`.

    Returns
    -------
    int
        The fewest series with which that overlap is reached.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.theory.series_needed(overlap=0.75, snr=4, n_times=48)
    48
    """
    wanted, spike = _share(overlap), _positive(snr, "snr") * _positive(gamma, "gamma")
    needed = _positive(n_times, "n_times") * (1 + wanted * spike) / (spike**2 * (1 - wanted))
    return int(np.ceil(needed))


def _positive(value: ArrayLike, name: str) -> Floats:
    if not (np.asarray(value) > 0).all():
        raise ValueError(f"{name} must be above zero.")
    return np.asarray(value, float)


def _share(overlap: ArrayLike) -> Floats:
    if not ((np.asarray(overlap) >= 0) & (np.asarray(overlap) < 1)).all():
        raise ValueError("overlap must be at least 0 and below 1.")
    return np.asarray(overlap, float)
