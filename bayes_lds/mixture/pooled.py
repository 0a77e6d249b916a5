"""Fit one covariance for all genes, under a prior centred on a sum of dynamics."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from bayes_lds.mixture import wishart
from bayes_lds.mixture.basis import Basis, Kind
from bayes_lds.mixture.classes import FLAT_VARIANCE, Classes, Expectation, Learned
from bayes_lds.mixture.frame import Frame
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.newton import normalise
from bayes_lds.numerics.parallel import map_chunks, report

USUAL_STRENGTH, USUAL_DF = 30.0, 5.0  # medians of log-normal priors
MOST_STEPS = 100
_STRENGTH_SD = 1.5
_DF_GRID = np.geomspace(2, 64, 21)
_SCALED_DF = 1.0  # next to nothing is then assumed about a row's spread
_WEIGHT_STEPS = 6
_TOLERANCE = 3e-3  # of the log evidence per cell


class Pooled(NamedTuple):
    learned: Learned
    families: Floats  # (family, array, array) the prior's centre, by kind of dynamics


def learn_pooled(rows: Floats, basis: Basis, frame: Frame) -> Pooled:
    (n_rows, size), levels = rows.shape, frame.free_levels
    matrices, usual = basis.matrices, basis.default_weights()[:, None]
    if len(levels):
        matrices = np.concatenate([matrices, [levels.T @ levels]])
        usual = np.vstack([usual, FLAT_VARIANCE])
    else:
        usual[basis.kinds == Kind.LEVEL] += np.mean(np.nanmean(rows, axis=1) ** 2)
    weights, strength, one = usual, USUAL_STRENGTH, np.ones(1)
    centre = wishart.combine(matrices, weights)
    classes = Classes(
        mean=np.zeros((size, 1)),
        covariance=centre,
        dof=one * (strength + size),
        mean_weight=one * 1e3,
        share=one,
        member=np.zeros(1, np.intp),
        df=_SCALED_DF if frame.scaled else USUAL_DF,
        free_levels=len(levels),
    )
    own, before, converged = np.zeros((n_rows, 2, 1)), -np.inf, not n_rows
    sums = np.zeros((size + 1, size + 1))
    counts = np.maximum(np.isfinite(rows).sum(axis=1) - len(levels), 0)
    for step in range(MOST_STEPS if n_rows else 0):
        report("Learning the shared structure", step, step + 3)
        expected = _expect_in_chunks(classes, rows, own)
        evidence = expected.log_evidence + _log_constant(np.array(classes.df), counts)
        prior_weight = _mean_prior_weight(expected, classes) if step else 1 + 30 / n_rows
        mean, mean_weight, scatter = expected.about_mean(np.zeros((size, 1)), prior_weight, levels)
        if step:
            strength = wishart.update_strength(
                strength, centre, scatter, USUAL_STRENGTH, _STRENGTH_SD
            )
        dof = strength + size - 1
        for _ in range(_WEIGHT_STEPS):
            weights = wishart.update_weights(
                matrices, weights, dof, scatter, usual, 0.01 + 1 / n_rows
            )
        centre, sums = wishart.combine(matrices, weights), expected.scatter[..., 0]
        own[:, 0] = expected.weights
        classes = replace(
            classes,
            mean=mean,
            covariance=(dof * centre + scatter.scatter) / (dof + n_rows),
            dof=one * (dof + n_rows),
            mean_weight=mean_weight,
            df=_learn_df(expected.distances, counts) if step and not frame.scaled else classes.df,
        )
        if converged := bool(step >= 3 and evidence - before < _TOLERANCE * counts.sum()):
            break
        before = float(evidence)
    by_family = (basis.kinds == np.unique(basis.kinds)[:, None]) * weights[: len(basis.kinds), 0]
    return Pooled(
        Learned(classes, own, sums, converged), np.tensordot(by_family, basis.matrices, 1)
    )


def _expect_in_chunks(classes: Classes, rows: Floats, own: Floats) -> Expectation:
    parts = map_chunks(
        lambda part: classes.expect(rows[part], own[part]), len(rows), 4 * rows.shape[1]
    )
    return Expectation(
        np.sum([part.scatter for part in parts], axis=0),
        np.sum([part.count for part in parts], axis=0),
        np.concatenate([part.weights for part in parts]),
        np.concatenate([part.distances for part in parts]),
        sum(part.log_evidence for part in parts),
    )


def _log_constant(df: Floats, counts: Ints) -> Floats:
    """The part of the rows' Student-t densities that depends only on ``df``."""
    sizes, times = np.unique(counts, return_counts=True)
    return (gammaln((df + sizes) / 2) - gammaln(df / 2) - sizes / 2 * np.log(df)) @ times


def _learn_df(distances: Floats, counts: Ints) -> float:
    """The posterior geometric mean of the degrees of freedom of genes' scales."""
    tails = np.log1p(distances / _DF_GRID[:, None])
    density = (
        _log_constant(_DF_GRID[:, None], counts)
        - (_DF_GRID * tails.sum(axis=1) + tails @ counts) / 2
    )
    belief = normalise(density - 0.5 * np.log(_DF_GRID / USUAL_DF) ** 2)
    return float(np.exp(belief @ np.log(_DF_GRID)))


def _mean_prior_weight(expected: Expectation, classes: Classes) -> float:
    """James and Stein's weight on zero for the arrays' means, which few genes estimate poorly."""
    weight, size = expected.scatter[-1, -1, 0], len(classes.mean)
    average = expected.scatter[-1, :-1, 0] / weight
    signal = average @ classes.block.form[:-1, :-1, 0] @ average - size / weight
    return float(np.clip(size / max(signal, 1e-9), 0.01 + 30 / expected.count[0] ** 2, 300))
