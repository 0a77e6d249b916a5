"""Reduce each subject's genes to a few programmes. Loadings do not depend on the shifts."""

from typing import NamedTuple

import numpy as np

from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.rows import ordinary_rows, row_moments

_STEPS, _COMPONENTS = 4, 8


class Programmes(NamedTuple):
    scores: Floats  # (rank, array); NaN at an array with no values
    loadings: Floats  # (gene, rank)
    baselines: Floats  # (gene, array)
    noise: Floats  # (gene,)
    components: Floats  # (component, array) the principal ones, which the scores combine


def baselines(values: Floats, series: Ints) -> Floats:
    """(gene, array): the gene's mean in the array's subject or, failing that, overall."""
    means = np.column_stack(
        [row_moments(values[:, series == each])[1] for each in range(series.max() + 1)]
    )
    return np.where(np.isnan(means), row_moments(values)[1][:, None], means)[:, series]


def reduce(values: Floats, design: Design, rank: int) -> Programmes:
    """The directions among the leading components that vary most from time to time, not by chance.

    The largest component alone is often the arrays' quality, which has no course in time.
    """
    series = design.series
    size = max(min(_COMPONENTS, len(values) // 3, (len(design) - int(series.max()) - 1) // 4), rank)
    components, weighted, levels = _components(values, series, size)
    seen = ~np.isnan(values) * 1.0
    order = np.lexsort((design.times, series))
    order = order[seen.any(axis=0)[order]]
    before, after = (
        each[series[order[:-1]] == series[order[1:]]] for each in (order[:-1], order[1:])
    )
    sized = components @ np.linalg.cholesky(weighted.T @ weighted + 1e-12 * np.eye(size))
    lagged = sized[before].T @ sized[after]
    scores = sized @ np.linalg.eigh(lagged + lagged.T)[1][:, ::-1][:, :rank]
    scores /= scores.std(axis=0) + 1e-150
    centred = np.nan_to_num(values - levels)
    loadings = _regress(centred, seen, scores)
    signs = np.where(
        np.sum(np.clip(loadings, *np.quantile(loadings, [0.002, 0.998])) ** 3, axis=0) < 0, -1, 1
    )
    levels = baselines(values - loadings @ scores.T, series)
    squares = np.nansum((values - levels - loadings @ scores.T) ** 2, axis=1)
    noise = (squares + np.median(squares) / len(design) + 1e-300) / np.maximum(
        seen.sum(axis=1) - rank - series.max(), 1
    )
    scores[~seen.any(axis=0)] = np.nan
    return Programmes(
        (scores * signs).T, loadings * signs, levels, noise, np.linalg.svd(sized, False)[0].T
    )


def _components(values: Floats, series: Ints, rank: int) -> tuple[Floats, Floats, Floats]:
    """Orthonormal scores, loadings over the noise, and baselines: alternating least squares."""
    seen, levels = ~np.isnan(values) * 1.0, baselines(values, series)
    centred = np.nan_to_num(values - levels)
    variance = np.sum(centred**2, axis=1) / np.maximum(seen.sum(axis=1), 1)
    usable = np.isin(np.arange(len(values)), ordinary_rows(variance))
    floor, noise = np.median(variance[usable]), variance
    weighted = centred * (usable / np.sqrt(noise + floor))[:, None]
    scores = np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1][:, :rank]
    for _ in range(_STEPS):
        loadings = _regress(centred, seen, scores)
        fitted = loadings @ scores.T
        levels = baselines(values - fitted, series)
        centred = np.nan_to_num(values - levels)
        noise = np.sum(seen * (centred - fitted) ** 2, axis=1) / np.maximum(
            seen.sum(axis=1) - rank - series.max() - 1, 1
        )
        # Half the weight's variance is the typical gene's, so that no one gene takes over.
        roots = usable / np.sqrt(noise + np.median(noise[usable]) + 1e-6 * floor)
        scores = _regress(centred.T * roots, seen.T, loadings * roots[:, None])
        scores = np.linalg.qr(scores)[0]
    return scores, _regress(centred, seen, scores) * roots[:, None], levels


def _regress(values: Floats, seen: Floats, design: Floats) -> Floats:
    grams = np.tensordot(seen, design[:, None] * design[..., None], 1)
    ridge = 1e-3 * np.mean(design**2) * np.eye(design.shape[1])
    return np.linalg.solve(grams + ridge, (values @ design)[..., None])[..., 0]
