"""How each array stands against its prediction from the others, by the dynamics."""

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.design import Design
from bayes_lds.mixture.basis import NOISE, own_sds
from bayes_lds.mixture.new_arrays import Extrapolation
from bayes_lds.mixture.standard import contrasts

_FEWEST_ARRAYS = 5
_STEPS = 30


def array_statistics(dynamics: Extrapolation, design: Design) -> Floats:
    """(3, array); NaN for an array that was not learned from.

    They are the variance missed, over what is typical; the array's mean less the median array's, in
    a gene's sds; and the slope of the array on its prediction, which is about 1.
    """
    columns = dynamics.parameters.form.columns_in(design)
    statistics, n = np.full((3, len(design)), np.nan), len(columns)
    if n < _FEWEST_ARRAYS:
        return statistics
    centring = contrasts(np.ones((1, n)))
    moments, usual = centring @ dynamics.moments @ centring, dynamics.pooled[0, NOISE]
    noise = usual * own_sds(dynamics.parameters.form.design) ** 2
    smooth = np.linalg.inv(dynamics.precision) - np.diag(noise)
    # Each array gets its own noise, or a bad one would spoil its neighbours' predictions.
    for _ in range(_STEPS):
        precision = np.linalg.inv(smooth + np.diag(noise))
        noise *= (np.vecdot(precision @ moments, precision) / np.diag(precision)) ** 0.9
    errors = precision / np.diag(precision)[:, None]
    predictions, missed = np.eye(n) - errors, np.vecdot(errors @ moments, errors)
    excess = missed / (1 / np.diag(precision) - noise + np.median(noise))
    # Where little is predicted the slope means little, so it is drawn towards 1.
    steady, cross = 0.1 * np.median(missed), predictions @ moments
    slope = (np.diag(cross) + steady) / (np.vecdot(cross, predictions) + steady)
    shift = dynamics.parameters.mean - np.median(dynamics.parameters.mean)
    by_live = np.array([excess / np.median(excess), shift, slope])
    statistics[:, columns[columns >= 0]] = by_live[:, columns >= 0]
    return statistics
