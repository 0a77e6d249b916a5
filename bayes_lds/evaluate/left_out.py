"""Predict values that a fit has not seen: each cell from all others, or each time from the past."""

import contextlib
from collections import defaultdict
from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import report
from bayes_lds.core.course import DIMS
from bayes_lds.core.fit import Scorer
from bayes_lds.core.holdout import Holdout
from bayes_lds.core.model import Model
from bayes_lds.core.notes import warn
from bayes_lds.core.predictive import Predictive
from bayes_lds.io.results import Result
from bayes_lds.observation.observer import Observer
from bayes_lds.verbs.adopting import adopted
from bayes_lds.verbs.tables import Reopened

_FOLDS = 10
_FEWEST_PAST_TIMES, _MOST_FORECASTS = 4, 12


def leave_one_out(fit: Result) -> xr.Dataset:
    """Predict each observed cell from all the others, as :func:`impute` would have.

    Parameters
    ----------
    fit
        A result of :func:`impute`, :func:`sample` or :func:`align`, or its file.

    Returns
    -------
    Dataset
        ``expected``, ``log_density`` (both on the input's scale) and ``pit``, the predicted chance
        of a lower value, which is uniform when the model is calibrated. They are NaN at gaps, and
        where nothing is left to predict a value from.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> fit = bl.impute([1.0, 5.0, 3.0], bl.LocalLevel(q=1, r=0))
    >>> bl.leave_one_out(fit)["expected"].values
    array([[5., 2., 5.]])
    """

    reopened = Reopened.of(adopted(fit))
    course, scale, _, observer = reopened.table

    def scorer(belief: Predictive, truth: Floats) -> dict[str, Floats]:
        scores = _density(belief, truth) | {"pit": belief.cdf(truth)}
        if observer.counts:
            return scores | {
                "expected": belief.estimate(scale),
                "below": 1 - belief.survival(truth),
            }
        return scores | {"error": belief.mean - truth}

    scores = _by_cell(reopened, scorer)
    if observer.counts:  # a count's chance is a step, and a random place on it is uniform
        uniform = np.random.default_rng(0).random(course.values.shape)
        scores["pit"] += uniform * (scores["below"] - scores["pit"])
    else:
        scores["expected"] = scale.inverse(reopened.table.modelled.values + scores["error"])
    scores["log_density"] += scale.log_jacobian(course.values)
    warn(reopened.notes)
    cells = {name: (DIMS, scores[name]) for name in ("expected", "log_density", "pit")}
    return xr.Dataset(cells, course.coords())


def log_densities(reopened: Reopened, leave_out: str, whole: bool) -> Floats:
    """(gene, array) on the input's scale; NaN where a cell is not predicted.

    For ``whole`` numbers they are log probabilities, which can be set beside a count model's.
    """
    course, scale, _, observer = reopened.table

    def rounded(belief: Predictive, truth: Floats) -> dict[str, Floats]:
        counts = scale.inverse(truth)
        low, high = (scale.forward(np.maximum(counts + half, 1e-9)) for half in (-0.5, 0.5))
        chance = belief.cdf(high) - belief.cdf(low) * (counts > 0.5)
        logs = np.log(np.maximum(chance, 1e-300)) - scale.log_jacobian(counts)
        # Far out in a tail the difference has no digits left, and the density is as good.
        return {"log_density": np.where(chance > 1e-9, logs, belief.log_density(truth))}

    scorer = rounded if whole and not observer.counts else _density
    scores = (_by_cell if leave_out == "cell" else _by_time)(reopened, scorer)
    return scores["log_density"] + scale.log_jacobian(course.values)


def _density(belief: Predictive, truth: Floats) -> dict[str, Floats]:
    return {"log_density": belief.log_density(truth)}


def _by_cell(reopened: Reopened, scorer: Scorer) -> dict[str, Floats]:
    model, course = reopened.model, reopened.table.modelled
    tables = defaultdict[str, Floats](lambda: np.full(course.values.shape, np.nan))
    if model.has_leave_one_out and model.is_blind_to(course.normalisation):
        fit, seen = reopened.restore(), ~course.gaps
        for name, each in fit.score(fit.leave_one_out, seen, course.values, scorer).items():
            tables[name][seen] = each
        return tables
    places = np.arange(course.values.size).reshape(course.values.shape)
    folds = np.random.default_rng(0).permuted(places, axis=1) % _FOLDS
    for fold in range(_FOLDS):
        report("Cross-fitting", fold, _FOLDS)
        holdout = Holdout.of(course, folds == fold)
        for name, each in _refit(reopened.table.observer, model, holdout, scorer).items():
            tables[name][holdout.hidden] = each
    return tables


def _by_time(reopened: Reopened, scorer: Scorer) -> dict[str, Floats]:
    course = reopened.table.modelled
    times, densities = course.design.times, np.full(course.values.shape, np.nan)
    cuts = np.unique(times[~course.gaps.all(axis=0)])[_FEWEST_PAST_TIMES:][-_MOST_FORECASTS:]
    for done, cut in enumerate(cuts):
        report("Forecasting", done, len(cuts))
        future = Holdout.of(course, times >= cut)
        # A gene with too short a past to be scored must not show its future either.
        future = replace(future, shown=future.shown.hide(times >= cut))
        with contextlib.suppress(ValueError):  # too few arrays so far for this model
            columns = np.flatnonzero(times <= cut)
            observer, holdout = reopened.table.observer.take(columns), future.take_arrays(columns)
            scores = _refit(observer, reopened.model, holdout, scorer)
            densities[future.hidden & (times == cut)] = scores["log_density"]
    return {"log_density": densities}


def _refit(observer: Observer, model: Model, holdout: Holdout, scorer: Scorer) -> dict[str, Floats]:
    """Scores in the table's own units, which normalising its rows again may have changed."""
    scores = holdout.score(observer.fit(model, holdout.shown), scorer)
    stretch = holdout.stretch[holdout.hidden]
    scores["log_density"] += np.log(stretch)
    return scores | ({"error": scores["error"] / stretch} if "error" in scores else {})
