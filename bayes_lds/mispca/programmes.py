"""Reduce each subject's genes to a few programmes. Loadings do not depend on the shifts."""

from typing import NamedTuple

import numpy as np

from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.rows import ordinary_rows, row_moments

_STEPS = 12


class Programmes(NamedTuple):
    scores: Floats  # (rank, array); NaN at an array with no values
    loadings: Floats  # (gene, rank)
    baselines: Floats  # (gene, array)
    noise: Floats  # (gene,)


def baselines(values: Floats, series: Ints) -> Floats:
    """(gene, array): the gene's mean in the array's subject or, failing that, overall."""
    means = np.column_stack(
        [row_moments(values[:, series == each])[1] for each in range(series.max() + 1)]
    )
    return np.where(np.isnan(means), row_moments(values)[1][:, None], means)[:, series]


def reduce(values: Floats, series: Ints, rank: int) -> Programmes:
    """Alternating least squares from the principal components, weighing genes by their noise."""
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
    scores *= np.sqrt(len(scores))
    loadings = _regress(centred, seen, scores)
    turn = np.linalg.eigh((loadings.T * roots**2) @ loadings)[1][:, ::-1]
    turn *= np.sign(np.sum((loadings[usable] @ turn) ** 3, axis=0) + 1e-300)
    scores[~seen.any(axis=0)] = np.nan
    return Programmes((scores @ turn).T, loadings @ turn, levels, np.maximum(noise, 1e-6 * floor))


def _regress(values: Floats, seen: Floats, design: Floats) -> Floats:
    grams = np.tensordot(seen, design[:, None] * design[..., None], 1)
    ridge = 1e-3 * np.mean(design**2) * np.eye(design.shape[1])
    return np.linalg.solve(grams + ridge, (values @ design)[..., None])[..., 0]
