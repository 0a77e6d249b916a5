"""Starting points for parameters whose posterior has several modes, such as a period."""

import numpy as np

from bayes_lds.lds.problem import Prior, Problem
from bayes_lds.numerics.compiled import Floats, Ints

_REACH = 2.2  # prior standard deviations


def scan(problem: Problem, values: Floats, rows: Ints, prior: Prior, together: bool) -> Floats:
    """The prior's centre, with each such parameter at the best of a grid.

    One point (1, free) for the rows ``together``, or else one for each row.
    """
    best = np.tile(prior.mean, (1 if together else len(rows), 1))
    for at in np.flatnonzero(prior.many_modes):
        # Modes of a period lie about one cycle per span apart.
        n = int(np.clip(4 * prior.sd[at] * problem.design.span / problem.design.step, 5, 400))
        grid, scores = np.linspace(-_REACH, _REACH, n), []
        for white in grid:
            best[:, at] = prior.mean[at] + white * prior.sd[at]
            each = problem.log_likelihood(values, rows, best)
            scores.append((each.sum(keepdims=True) if together else each) - white**2 / 2)
        best[:, at] = prior.mean[at] + grid[np.argmax(scores, axis=0)] * prior.sd[at]
    return best
