"""Variational EM for the genome-wide system, and the choice of its size."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.hiding import hideable
from bayes_lds.factor.fit import FactorFit
from bayes_lds.factor.genes import GenePrior, Genes
from bayes_lds.factor.states import Grid, Transition, learn_transition
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import report
from bayes_lds.numerics.rows import row_moments, spread_sample, typical_variance

LEARNING_GENES = 20_000
MOST_STATES = 20
_CHOOSING_GENES, _CHOOSING_STEPS = 1500, 15
_MOST_STEPS, _TOLERANCE = 300, 2e-5  # of the log evidence per cell


def learn(course: TimeCourse, p: int, most_steps: int = _MOST_STEPS) -> FactorFit:
    design, grid = course.design, Grid.of(course.design)
    unit = typical_variance(row_moments(course.values)) ** 0.5
    values = course.values[spread_sample(course.values, LEARNING_GENES)] / unit
    if len(values) < 2:
        raise ValueError("FactorLDS needs at least two genes that vary.")
    per_array = max(design.step / grid.step, 1.0)
    states, doubt = _principal_states(values, p), np.zeros((len(design), p, p))
    prior, before = GenePrior(np.eye(p), 2.0, 0.5), -np.inf
    transition = Transition(
        np.eye(p) * np.exp(-0.3 / per_array), np.zeros(p), np.eye(p) * 0.5 / per_array
    )
    for step in range(most_steps):
        report("Learning the programmes", step, step + 10)
        genes = Genes.given(values, states, doubt, prior)
        evidence, prior = genes.log_evidence(prior).sum(), genes.learn_prior()
        fit = FactorFit(
            design, grid, unit, transition, prior, *genes.evidence(values), settled=False
        )
        if step > 10 and abs(evidence - before) < _TOLERANCE * np.isfinite(values).sum():
            return replace(fit, settled=True)
        # Between arrays the states are hidden, so there the dynamics need more steps than the
        # genes.
        for _ in range(1 if per_array < 1.5 else 3):
            paths, at = replace(fit, transition=transition).paths(design)
            transition = learn_transition(paths, per_array)
        states, doubt, before = paths.mean[at], paths.covariance[at], evidence
        # The states' origin and axes are arbitrary, and EM is quickest when they are standard.
        centre = states.mean(axis=0)
        root = np.linalg.cholesky(np.atleast_2d(np.cov(states.T, bias=True)) + doubt.mean(axis=0))
        whiten, (a, b, q) = np.linalg.inv(root), transition
        states, doubt = (states - centre) @ whiten.T, whiten @ doubt @ whiten.T
        transition = Transition(
            whiten @ a @ root, whiten @ (a @ centre + b - centre), whiten @ q @ whiten.T
        )
        prior = prior._replace(precision=whiten @ prior.precision @ whiten.T)
    return fit


def _principal_states(values: Floats, p: int) -> Floats:
    _, level, variance = row_moments(values)
    standard = np.nan_to_num(values - level[:, None]) / np.sqrt(variance + 1)[:, None]
    return np.linalg.eigh(standard.T @ standard)[1][:, ::-1][:, :p] * np.sqrt(values.shape[1])


def most_states(course: TimeCourse) -> int:
    live = int((~np.isnan(course.values).all(axis=0)).sum())
    return max(min(live - 2, len(course.values) - 1), 1)


def held_out_scores(course: TimeCourse) -> dict[int, float]:
    """The mean log density of a hidden tenth of the cells, as states are added while they help."""
    part = course.take(spread_sample(course.values, _CHOOSING_GENES))
    hidden = hideable(part.values, np.random.default_rng(0).random(part.values.shape) < 0.1)
    shown, scores = part.with_values(np.where(hidden, np.nan, part.values)), {1: 0.0}
    for p in range(1, min(most_states(part), MOST_STATES) + 1 if hidden.any() else 0):
        report("Choosing the number of states", p, p + 2)
        mean, sd = learn(shown, p, _CHOOSING_STEPS).predict(shown, 0.9).cells[:2, hidden]
        # Student's tails, so that one wild value does not decide.
        scores[p] = float(
            np.mean(-3 * np.log1p(((part.values[hidden] - mean) / sd) ** 2 / 3) - np.log(sd))
        )
        if p - best_size(scores) >= 2:
            break
    return scores


def best_size(scores: dict[int, float]) -> int:
    """The smallest that comes close to the best."""
    return min(p for p, score in scores.items() if score > max(scores.values()) - 0.003)


def describe(fit: FactorFit, course: TimeCourse, scores: dict[int, float]) -> xr.Dataset:
    """What is identified: programmes and loadings along principal axes, and the modes of A."""
    genes, states, doubt = fit.regress(course)
    loadings = genes.mean[:, :-1] * fit.unit
    root = np.linalg.cholesky(np.atleast_2d(np.cov(states.T, bias=True)) + doubt.mean(axis=0))
    axes = np.linalg.eigh(root.T @ loadings.T @ loadings @ root)[1][:, ::-1]
    axes *= np.sign(np.sum((loadings @ root @ axes) ** 3, axis=0) + 1e-300)
    turn = np.linalg.inv(root @ axes)
    periods, rates = fit.transition.modes(fit.grid.step)
    variables = {
        "programme": (("array", "factor"), (states - states.mean(axis=0)) @ turn.T),
        "programme_sd": (
            ("array", "factor"),
            np.sqrt(np.einsum("ij,ajk,ik->ai", turn, doubt, turn)),
        ),
        "loading": (
            ("gene", "factor"),
            np.where(np.isnan(genes.mean[:, -1:]), np.nan, loadings @ root @ axes),
        ),
        "period": ("mode", periods),
        "decay_rate": ("mode", rates),
        "held_out_score": ("n_states", list(scores.values())),
    }
    return xr.Dataset(
        variables,
        course.coords() | {"n_states": np.array(list(scores), int)},
        {"grid_step": fit.grid.step},
    )
