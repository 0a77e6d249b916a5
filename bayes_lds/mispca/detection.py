"""Is there any signal? EM returns a signature even for pure noise, so this is tested apart."""

import numpy as np

from bayes_lds.mispca.em import Series
from bayes_lds.numerics.compiled import Floats

FALSE_ALARM_RATE = 0.01
OVERWHELMING = 10.0  # log Bayes factor
_PERMUTATIONS, _FIRST_LOOK, _BEYOND_DOUBT = 399, 30, 15.0
_MOST_CELLS = 40_000


def p_value(series: Series, times: Floats) -> float:
    """A permutation test of whether each series' values are exchangeable over time.

    The statistics are of the pooled autocorrelation, which no shift changes.
    """
    rows = np.flatnonzero(series.count > 2)
    rows = rows[:: int(series.count[rows].sum()) // _MOST_CELLS + 1]
    if not len(rows):
        return 1.0
    # Each row's values move to its front, in time order.
    order = np.argsort(times, kind="stable")
    packed = np.argsort(1 - series.seen[rows][:, order], axis=1, kind="stable")[
        :, : int(series.count[rows].max())
    ]
    values = np.take_along_axis(series.values[:, rows][..., order], packed[None], axis=2)
    count = series.count[rows, None]
    seen = np.arange(values.shape[2]) < count
    values = (values - values.sum(axis=2, keepdims=True) / count) * seen
    values /= np.sqrt(np.sum(values**2, axis=2, keepdims=True) / count) + 1e-150
    rng, correlations = np.random.default_rng(0), [_autocorrelation(values)]
    for done in range(1, _PERMUTATIONS + 1):
        shuffle = np.argsort(rng.random(seen.shape) + ~seen, axis=1)
        correlations.append(_autocorrelation(np.take_along_axis(values, shuffle[None], axis=2)))
        if (
            done == _FIRST_LOOK
            and _scores(np.array(correlations), slice(1, None))[0] > _BEYOND_DOUBT
        ):
            return 1 / (_PERMUTATIONS + 1)
    scores = _scores(np.array(correlations), slice(None))
    return float(np.mean(scores >= scores[0]))


def _autocorrelation(values: Floats) -> Floats:
    size = values.shape[2]
    spectra = np.fft.rfft(values, 2 * size)
    return np.fft.irfft(np.sum(spectra.real**2 + spectra.imag**2, axis=1))[:, 1:size]


def _scores(correlations: Floats, reference: slice) -> Floats:
    """The largest standard score of smooth and rough departures, by reach and channel."""

    def standard(each: Floats) -> Floats:
        return (each - each[reference].mean(axis=0)) / (each[reference].std(axis=0) + 1e-9)

    lags = standard(correlations)
    weights = np.exp(-np.arange(lags.shape[2])[:, None] / np.geomspace(1, lags.shape[2], 4))
    return standard(np.dstack([lags @ weights, np.cbrt(lags**2 @ weights)])).max(axis=(1, 2))
