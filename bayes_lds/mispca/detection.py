"""Is there any signal? EM returns a signature even for pure noise, so this is tested apart."""

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.mispca import em
from bayes_lds.mispca.em import Estimate, Series
from bayes_lds.mispca.fit import MisPCAFit
from bayes_lds.mispca.search import null_evidence

_FALSE_ALARM_RATE = 0.01
_OVERWHELMING = 10.0  # log Bayes factor
_PERMUTATIONS, _FIRST_LOOK, _CLEAR_SCORE = 399, 30, 15.0
_MOST_CELLS = 40_000


def detect(fit: MisPCAFit) -> tuple[bool, float]:
    """Whether there is a signal, and the p-value against pure noise."""
    series = fit.series
    if fit.programmes is not None:  # they were chosen for structure, so their sources are tested
        series = Series(fit.programmes.components[:, None] * series.seen, series.seen)
    if (p_value := _p_value(series, fit.course.design.times)) <= _FALSE_ALARM_RATE:
        return True, p_value
    # A rough signature leaves little autocorrelation, but overwhelming evidence for it counts too.
    rough = fit.programmes is None and _log_bayes_factor(series, fit.estimate) > _OVERWHELMING
    return rough, p_value


def _log_bayes_factor(series: Series, estimate: Estimate) -> float:
    """For a signature against none, by Laplace's approximation."""
    values = (series.values / np.sqrt(estimate.noise[..., None]))[0, series.seen > 0]
    if np.mean(values**4) > 4 * np.mean(values**2) ** 2:
        return -np.inf  # the noise is not normal, and a signature would explain its spikes
    evidence = em.expect(series, estimate).log_evidence.sum() - estimate.penalty
    return float(evidence - null_evidence(series, estimate))


def _p_value(series: Series, times: Floats) -> float:
    """A permutation test of whether each series' values are exchangeable over time.

    The statistics are of the pooled autocorrelation, which no shift changes.
    """
    rows = np.flatnonzero(series.count > 2)
    rows = rows[:: int(series.count[rows].sum()) // _MOST_CELLS + 1]
    if not len(rows):
        return 1.0
    # Each row's values move to its front, in time order.
    some, order = series.take(rows), np.argsort(times, kind="stable")
    packed = np.argsort(1 - some.seen[:, order], axis=1, kind="stable")[:, : int(some.count.max())]
    values = np.take_along_axis(some.centred(), order[packed][None], axis=2)
    values /= np.sqrt(np.sum(values**2, axis=2) / some.count)[..., None] + 1e-150
    gaps = np.arange(values.shape[2]) >= some.count[:, None]
    rng, correlations = np.random.default_rng(0), [_autocorrelation(values)]
    for done in range(1, _PERMUTATIONS + 1):
        shuffle = np.argsort(rng.random(gaps.shape) + gaps, axis=1)
        correlations.append(_autocorrelation(np.take_along_axis(values, shuffle[None], axis=2)))
        if done == _FIRST_LOOK and _scores(correlations, slice(1, None))[0] > _CLEAR_SCORE:
            return 1 / (_PERMUTATIONS + 1)
    scores = _scores(correlations, slice(None))
    return float(np.mean(scores >= scores[0]))


def _autocorrelation(values: Floats) -> Floats:
    size = values.shape[2]
    spectra = np.fft.rfft(values, 2 * size)
    return np.fft.irfft(np.sum(spectra.real**2 + spectra.imag**2, axis=1))[:, 1:size]


def _scores(correlations: list[Floats], reference: slice) -> Floats:
    """The largest standard score of smooth and rough departures, by reach and channel."""

    def standard(each: Floats) -> Floats:
        return (each - each[reference].mean(axis=0)) / (each[reference].std(axis=0) + 1e-9)

    lags = standard(np.array(correlations))
    weights = np.exp(-np.arange(lags.shape[2])[:, None] / np.geomspace(1, lags.shape[2], 4))
    return standard(np.dstack([lags @ weights, np.cbrt(lags**2 @ weights)])).max(axis=(1, 2))
