"""Hide values as the instrument would have, had the best-measured genes been weaker."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.holdout import Holdout
from bayes_lds.observation.learning import learn

_FEWEST_GENES = 100  # from which a model could learn the curve again
_BISECTIONS = 30


def trials_by_curve(
    course: TimeCourse, enough_cells: int, most: int, rng: np.random.Generator
) -> Iterator[Holdout]:
    """None unless the table's own gaps are low values.

    The genes with the fewest gaps stand for the truth, and the curve is raised until it takes as
    large a share of their values as the table has lost. Models are not told which gaps are new.
    """
    if (detection := learn(course)) is None or not detection.curve.within or detection.assumed:
        return
    curve, seen = detection.curve, detection.seen(course, slice(None))
    n_lost, varied = seen.lost.sum(axis=0), seen.detected.sum(axis=0) > 2
    if varied.sum() < _FEWEST_GENES:
        return
    rows = np.flatnonzero(varied & (n_lost <= np.sort(n_lost[varied])[_FEWEST_GENES - 1]))
    values, share = seen.values.T[rows], n_lost.sum() / (n_lost.sum() + seen.detected.sum())
    level, part = np.nanmean(values, axis=1, keepdims=True), course.take(rows)
    probits = curve.intercept + curve.within * (values - level) + curve.between * level
    n_hidden = 0
    for _ in range(most):
        own, low, high = probits + rng.normal(0, curve.gene_sd, level.shape), -50.0, 200.0
        for _ in range(_BISECTIONS):
            chance = 1 - (1 - curve.loss) * ndtr(own - (middle := (low + high) / 2))
            low, high = (middle, high) if np.nanmean(chance) < share else (low, middle)
        hidden = rng.random(values.shape) < chance
        kept = np.flatnonzero(~(hidden | part.gaps).all(axis=1))  # as in a real table
        shown = part.take(kept)
        truth, hidden = shown.values, hidden[kept]
        yield Holdout(replace(shown.hide(hidden), hidden=None), hidden, truth, np.ones(truth.shape))
        if (n_hidden := n_hidden + hidden.sum()) >= enough_cells:
            break
