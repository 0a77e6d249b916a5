"""A learned period beside its rivals, and the reasons to doubt it."""

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.newton import maximise
from bayes_lds._numerics.parallel import map_threads
from bayes_lds._numerics.rows import evenly, row_moments
from bayes_lds.core.posterior import Findings
from bayes_lds.lds import kalman, system
from bayes_lds.lds.state_space import Prior, StateSpace

_GENES, _PERIODS, _MOST_CELLS, _MOST_LAGS = 1000, 40, 30_000, 30
_SHORTEST = 2.3  # steps; a cycle of about two is just what alternating arrays look like
_CLEAR = 5.0  # in the log evidence, of the best period over a middling one
MISFIT = 0.04  # in the residuals' correlation, beyond four standard errors


def check_periods(
    space: StateSpace, values: Floats, rows: Ints, prior: Prior, best: Floats
) -> Findings:
    """The group ``periods``, and notes. ``best`` is the point that was learned."""
    design, curves, notes = space.design, {}, []
    rows = rows[evenly(len(rows), int(np.clip(_MOST_CELLS // len(design), 20, _GENES)))]
    for at in np.flatnonzero(prior.many_modes).tolist() if len(rows) else ():
        name, period = space.free[at], float(np.exp(best[at]))
        grid = np.unique(
            [*np.geomspace(2 * design.step, 2 * design.span + design.step, _PERIODS), period]
        )
        evidence = _profile_likelihood(space, values, rows, prior, best, at, np.log(grid))
        curves[f"{name}_evidence"] = xr.DataArray(
            evidence - evidence.max(), {name: grid}, attrs={"learned": period}
        )
        if evidence.max() - np.median(evidence) < _CLEAR:
            notes.append("No period explains the table clearly better than the others do.")
        elif period < _SHORTEST * design.step:
            notes.append(
                f"The period, {period:.3g}, is about twice the sampling step. A difference "
                "between odd and even arrays looks just like that, so it is probably no rhythm."
            )
    if curves and _misfit(space, values, rows, best) > MISFIT:
        advice = " If genes also drift, use LocalLevel() + Oscillator() (--model level+oscillator)."
        notes.append(
            "The residuals are correlated in time, so the model misses something, and its period "
            "is less sure than its interval says." + advice * (not space.model.terms)
        )
    return Findings(
        {"periods": xr.Dataset(curves, attrs={"n_genes": len(rows)})} if curves else {}, notes=notes
    )


def _profile_likelihood(
    space: StateSpace, values: Floats, rows: Ints, prior: Prior, best: Floats, at: int, grid: Floats
) -> Floats:
    """At each log period, with the other parameters at their best for it."""
    others = np.arange(len(best)) != at

    def with_slope(which: Ints, points: Floats) -> tuple[Floats, Floats]:
        points = np.insert(points, at, grid[which], axis=1)
        found = map_threads(lambda point: space.gradient(values, rows, point[None]), list(points))
        away = ((points - prior.mean) / prior.sd)[:, others]
        heights, slopes = (
            np.array([each[0].sum() for each in found]),
            np.vstack([each[1] for each in found]),
        )
        return heights - np.sum(away**2, axis=1) / 2, slopes[:, others] - away / prior.sd[others]

    points = np.tile(best[others], (len(grid), 1))
    if others.any():
        points = maximise(with_slope, points, 0.5 / prior.sd.max() ** 2, tolerance=0.5).mode
    # A period can stop at a poorer mode than its neighbours found.
    starts = (np.roll(points, by, axis=0) for by in (0, 1, -1))
    return np.stack([with_slope(np.arange(len(grid)), each)[0] for each in starts]).max(axis=0)


def _misfit(space: StateSpace, values: Floats, rows: Ints, best: Floats) -> float:
    """How far the left-out errors' correlations lie from those of the model's own tables."""
    observed, n = values[rows], len(space.design)
    made = system.simulate(
        space.schedule, space.system(best[None], True), len(rows), np.random.default_rng(0)
    )[1]
    made = np.hstack([made + 0 * observed[:, :n], observed[:, n:]])
    order = np.concatenate(space.design.series_columns)
    series, found = space.design.series[order], []
    for table in (observed, made):
        errors, variances = kalman.leave_one_out(
            table, np.arange(len(rows)), space.schedule, space.system(best[None])
        )
        scores = (errors / np.sqrt(variances))[:, order]
        scores /= np.sqrt(row_moments(scores**2).mean)[:, None] + 1e-300
        lags = range(1, min(int(np.bincount(series).max()) // 2, _MOST_LAGS) + 1)
        products = ((scores[:, k:] * scores[:, :-k])[:, series[k:] == series[:-k]] for k in lags)
        found.append(
            row_moments(
                np.array([row_moments(each).mean for each in products]).reshape(
                    len(lags), len(rows)
                )
            )
        )
    error = np.sqrt(sum(each.variance / np.maximum(each.n, 1) for each in found))
    excess = np.abs(found[0].mean - found[1].mean) - 4 * error
    return float(np.fmax.reduce(excess, initial=0)) if len(rows) > 9 else 0.0
