"""Variational EM for the genome-wide system, and the choice of its size."""

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.convergence import has_settled
from bayes_lds._numerics.parallel import report
from bayes_lds._numerics.rows import row_moments, spread_sample, typical_variance
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.holdout import Holdout
from bayes_lds.core.predictive import Predictive, StudentT
from bayes_lds.factor.fit import FactorFit
from bayes_lds.factor.genes import GenePrior, Genes, sites_of
from bayes_lds.factor.parameters import Parameters
from bayes_lds.factor.states import Grid, States, Transition, learn_transition

LEARNING_GENES = 20_000
MOST_STATES = 20
_CHOOSING_GENES, _CHOOSING_STEPS = 1500, 15
_MOST_STEPS, _TOLERANCE = 300, 2e-5  # of the log evidence per cell


def learn(course: TimeCourse, p: int, most_steps: int = _MOST_STEPS) -> FactorFit:
    design, grid = course.design, Grid.of(course.design)
    unit = typical_variance(row_moments(course.values)) ** 0.5
    rows = spread_sample(course.values, LEARNING_GENES)
    values, sites, noise = course.values[rows] / unit, sites_of(course, unit, rows), None
    if len(values) < 2:
        raise ValueError("FactorLDS needs at least two genes that vary.")
    per_array = grid.steps_per_array(design)
    eye = np.eye(p)
    tolerance = _TOLERANCE * np.isfinite(values).sum()
    states = States(_principal_states(values, p), np.zeros((len(design), p, p)))
    transition = Transition(eye * np.exp(-0.3 / per_array), np.zeros(p), eye * 0.5 / per_array)
    prior, evidence = GenePrior(eye, 2.0, 0.5), []
    for step in range(most_steps):
        report("Learning the programmes", step, step + 10)
        genes = Genes.given(sites, states, prior, noise)
        noise = genes.rate / genes.shape
        evidence.append(genes.log_evidence(prior).sum())
        prior = genes.learn_prior()
        parameters = Parameters(design, grid, unit, transition, prior, *genes.evidence(sites.value))
        if converged := step > 10 and has_settled(evidence, tolerance):
            break
        # Between arrays the states are hidden, so there the dynamics need more steps.
        for _ in range(1 if per_array < 1.5 else 3):
            paths, at = parameters._replace(transition=transition).paths(design)
            transition = learn_transition(paths, per_array)
        # The states' origin and axes are arbitrary, and EM is quickest when they are standard.
        states, (a, b, q) = paths.at(at), transition
        centre, root = states.mean.mean(axis=0), states.spread_root()
        whiten = np.linalg.inv(root)
        states, drift = states.standardised(whiten), whiten @ (a @ centre + b - centre)
        transition = Transition(whiten @ a @ root, drift, whiten @ q @ whiten.T)
        prior = prior._replace(precision=whiten @ prior.precision @ whiten.T)
    return FactorFit(course, parameters, converged=converged)


def _principal_states(values: Floats, p: int) -> Floats:
    _, level, variance = row_moments(values)
    standard = np.nan_to_num(values - level[:, None]) / np.sqrt(variance + 1)[:, None]
    return np.linalg.eigh(standard.T @ standard)[1][:, ::-1][:, :p] * np.sqrt(values.shape[1])


def most_states(course: TimeCourse) -> int:
    live = int((~course.gaps.all(axis=0)).sum())
    return max(min(live - 2, len(course.values) - 1), 1)


def held_out_scores(course: TimeCourse) -> dict[int, float]:
    """The mean log density of a hidden tenth of the cells, as states are added while they help."""

    def robust(belief: Predictive, truth: Floats) -> dict[str, Floats]:
        # Heavier tails than the model's, so that one wild value does not decide.
        return {"score": StudentT(belief.mean, belief.sd, 5).log_density(truth)}

    part = course.take(spread_sample(course.values, _CHOOSING_GENES))
    holdout, scores = Holdout.of_a_tenth(part), {1: 0.0}
    for p in range(1, min(most_states(part), MOST_STATES) + 1 if holdout.hidden.any() else 0):
        report("Choosing the number of states", p, p + 2)
        fit = learn(holdout.shown, p, _CHOOSING_STEPS)
        scores[p] = float(holdout.score(fit, robust)["score"].mean())
        if p - best_size(scores) >= 2:
            break
    return scores


def best_size(scores: dict[int, float]) -> int:
    """The smallest that comes close to the best."""
    return min(p for p, score in scores.items() if score > max(scores.values()) - 0.003)
