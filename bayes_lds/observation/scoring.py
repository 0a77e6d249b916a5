"""Steps that improve a detection curve, with the beliefs about the values held still."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.probit import tilt
from bayes_lds.observation.curve import DAMPING, USUAL_LOSS, Curve, Outcomes, Propagation
from bayes_lds.observation.sketch import Sketch

STEEPEST = 4.0  # per sd of noise; a hard limit has no finite slope, and this is as good as hard
_RATIO_SD = 0.5  # of within over between, about 1
_MOST_RATIO = 2.0  # about the largest seen in real tables; beyond it the steps can run away


def slope_ratio(sites: Propagation, sketch: Sketch, curve: Curve, found: Outcomes) -> float:
    """Within over between, from whether cells are lost where they are predicted to be low.

    The cell's own value is left out. The shape of the detected values would say more, but only if
    the noise were just as modelled, and with few arrays it misleads.
    """
    beliefs, b, c = found.beliefs, curve.within, curve.between
    own = beliefs.residual * beliefs.weight / (beliefs.curvature + 1e-300)
    level = beliefs.state[0] - sketch.loadings @ beliefs.covariance[0] * own
    away = beliefs.mean - level
    probit = found.probit + b * (away - found.away) + c * (level - beliefs.state[0])
    variance = b * b * beliefs.variance + 2 * b * (c - b) * beliefs.covariance[0, 0]
    sign = sites.detected * 1.0 - sites.lost
    variance = np.maximum(variance, 0) + found.gene_variance
    slope = sign * tilt(sign * probit, variance, curve.floor(probit) * sites.lost).slope
    # What the arrays explain is no evidence.
    weights = slope**2
    away, level = (
        x - (np.vecdot(weights, x) / (weights.sum(axis=1) + 1e-9))[:, None] for x in (away, level)
    )
    terms = np.array([away, level]).reshape(2, -1)
    covariance = np.linalg.inv((terms * weights.ravel()) @ terms.T + 1e-9 * np.eye(2))
    # Both slopes are fitted, so that a misjudged variance scales them alike.
    within, between = np.array([b, c]) + covariance @ (terms @ slope.ravel())
    between = np.clip(between, c / 2, 2 * c)
    trust = 1 / (1 + covariance[0, 0] / (_RATIO_SD * between) ** 2)
    return float(np.clip(1 + (within / between - 1) * trust, 0, _MOST_RATIO))


def better(sites: Propagation, curve: Curve, found: Outcomes, ratio: float) -> Curve:
    """A scoring step in the intercepts, the steepness, the loss and the genes' spread."""
    chance, slope, bend = found.tilt
    by_within = slope * found.away + (slope**2 - bend) * curve.within * found.value_variance
    # A gap's value and its gene's level are uncertain together.
    together = bend * curve.within * ~sites.known * found.beliefs.covariance[0, 0]
    by_steepness = slope * found.level + ratio * by_within + (ratio - 1) * together
    by_loss = curve.loss * (sites.lost * (1 / chance - 1) - sites.detected)  # by its logit
    scores = np.array([by_steepness, by_loss])
    # The intercepts are eliminated first, so that the cost is linear in the arrays.
    own, own_score = np.vecdot(slope, slope) + 1, slope.sum(axis=1)
    cross, flat = np.vecdot(scores, slope), scores.reshape(2, -1)
    information = flat @ flat.T - (cross / own) @ cross.T + np.diag([found.level.var(), 1])
    score = flat.sum(axis=1) - cross @ (own_score / own)
    score[1] += 0.5 - curve.loss / USUAL_LOSS  # a weak prior that loss is rare
    step = np.linalg.solve(information, score)
    step /= max(1, abs(step[1]), abs(step[0]) / (0.5 * curve.between))
    # An array's own level must not move its limit when the ratio changes.
    moved = (ratio * curve.between - curve.within) * np.vecdot(slope**2, found.away) / own
    intercept = curve.intercept - moved + ((own_score - step @ cross) / own).clip(-1, 1)

    (shift, tilted), gene_sd = _detectabilities(sites, curve, found)
    between = max(curve.between + step[0] + tilted, curve.between / 3)
    steepest = STEEPEST / np.sqrt(np.median(found.beliefs.noise[:, ::8]))
    flatten = min(1, steepest / (between * max(ratio, 1)))
    return replace(
        curve,
        intercept=flatten * (intercept + shift),
        within=flatten * between * ratio,
        between=flatten * between,
        loss=float(expit(logit(curve.loss) + step[1])),
        gene_sd=gene_sd,
    )


def _detectabilities(sites: Propagation, curve: Curve, found: Outcomes) -> tuple[Floats, float]:
    """The line in the level that they have in common, which is taken out of them; and their sd."""
    precision, pull = (each.sum(axis=0) for each in sites.on_gene)
    doubt = (curve.between - curve.within) ** 2 * found.beliefs.covariance[0, 0]
    kept = 1 / (1 + precision * (variance := curve.gene_sd**2 + doubt))
    terms = np.array([np.ones(len(kept)), found.level])
    weighted = terms * (1 - kept)
    line = np.linalg.solve(weighted @ terms.T + np.eye(2), weighted @ (pull * kept * variance))
    sites.on_gene[1] -= sites.on_gene[0] * (line @ terms)
    pull -= precision * (line @ terms)
    excess = np.sum((pull * kept) ** 2 - precision * kept) / (np.sum((precision * kept) ** 2) + 1)
    return line, max(curve.gene_sd**2 + DAMPING * excess, curve.gene_sd**2 / 3) ** 0.5
