"""Reduce each subject's genes to a few programmes. Loadings do not depend on the shifts."""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import ordinary_rows, row_moments
from bayes_lds.core.design import Design
from bayes_lds.mispca.loadings import signs

_STEPS, _COMPONENTS = 4, 8


class Programmes(NamedTuple):
    scores: Floats  # (rank, array); NaN at an array with no values
    loadings: Floats  # (gene, rank)
    baselines: Floats  # (gene, array)
    noise: Floats  # (gene,)


def baselines(values: Floats, design: Design) -> Floats:
    """(gene, array): the gene's mean in the array's subject or, failing that, overall."""
    means = np.column_stack([row_moments(values[:, each]).mean for each in design.series_columns])
    return np.where(np.isnan(means), row_moments(values).mean[:, None], means)[:, design.series]


def reduce(values: Floats, design: Design, rank: int) -> Programmes:
    """The directions among the leading components that vary most from time to time, not by chance.

    The largest component alone is often the arrays' quality, which has no course in time.
    """
    seen, n_series = ~np.isnan(values) * 1.0, len(design.series_columns)
    size = max(min(_COMPONENTS, len(values) // 3, (len(design) - n_series) // 4), rank)
    components, weighted, levels = _components(values, seen, design, size)
    runs = [columns[seen.any(axis=0)[columns]] for columns in design.series_columns]
    before, after = np.hstack([[run[:-1], run[1:]] for run in runs])
    sized = components @ np.linalg.cholesky(weighted.T @ weighted + 1e-12 * np.eye(size))
    lagged = sized[before].T @ sized[after]
    scores = sized @ np.linalg.eigh(lagged + lagged.T)[1][:, ::-1][:, :rank]
    scores /= scores.std(axis=0) + 1e-150
    loadings = _regress(np.nan_to_num(values - levels), seen, scores)
    flips = signs(np.clip(loadings, *np.quantile(loadings, [0.002, 0.998])))
    levels = baselines(values - loadings @ scores.T, design)
    squares = np.nansum((values - levels - loadings @ scores.T) ** 2, axis=1)
    df = np.maximum(seen.sum(axis=1) - rank - n_series + 1, 1)
    noise = (squares + np.median(squares) / len(design) + 1e-300) / df
    scores[~seen.any(axis=0)] = np.nan
    return Programmes((scores * flips).T, loadings * flips, levels, noise)


def _components(values: Floats, seen: Floats, design: Design, rank: int) -> tuple[Floats, ...]:
    """Orthonormal scores, loadings over the noise, and baselines: alternating least squares."""
    centred = np.nan_to_num(values - baselines(values, design))
    df = np.maximum(seen.sum(axis=1) - rank - len(design.series_columns), 1)
    variance = np.sum(centred**2, axis=1) / np.maximum(seen.sum(axis=1), 1)
    usable = np.isin(np.arange(len(values)), ordinary_rows(variance))
    floor = np.median(variance[usable])
    weighted = centred * (usable / np.sqrt(variance + floor))[:, None]
    scores = np.linalg.eigh(weighted.T @ weighted)[1][:, ::-1][:, :rank]
    for _ in range(_STEPS):
        loadings = _regress(centred, seen, scores)
        fitted = loadings @ scores.T
        levels = baselines(values - fitted, design)
        centred = np.nan_to_num(values - levels)
        noise = np.sum(seen * (centred - fitted) ** 2, axis=1) / df
        # Half the weight's variance is the typical gene's, so that no one gene takes over.
        roots = usable / np.sqrt(noise + np.median(noise[usable]) + 1e-6 * floor)
        scores = np.linalg.qr(_regress(centred.T * roots, seen.T, loadings * roots[:, None]))[0]
    return scores, _regress(centred, seen, scores) * roots[:, None], levels


def _regress(values: Floats, seen: Floats, design: Floats) -> Floats:
    grams = np.tensordot(seen, design[:, None] * design[..., None], 1)
    ridge = 1e-3 * np.mean(design**2) * np.eye(design.shape[1])
    return np.linalg.solve(grams + ridge, (values @ design)[..., None])[..., 0]
