"""The chance that a value is detected, and what it says of a gene, by expectation propagation.

    P(seen) = (1 - loss) Phi(intercept[array] + within (y - level) + between level + u[gene])

A gene's detectability u is normal. Now and then a value falls below its profile by an exponential
amount: a dip of a few sds, or a drop about as deep as genes' levels are spread. That, and not loss,
is how a strong gene can come to be undetected.

Tables here are (array, gene), and levels count from the typical gene's.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.probit import Tilt, tilt
from bayes_lds.observation.sketch import Beliefs, Sketch

DIP = 3.0  # the mean depth of a dip, in the sketch's sds
DAMPING = 0.7  # all of a gene's sites move at once, so whole steps would overshoot
_FARTHEST_SITE = 4.0  # in sds: a site that pulls must also narrow, or a vaguer model would run away
_LEAST_PRECISION = 1e-6  # of a site, beside its cell's
USUAL_LOSS, _STARTING_STEPS = 0.02, 8


@dataclass(frozen=True, eq=False)
class Curve:
    intercept: Floats  # (array,)
    within: float
    between: float
    gene_sd: float
    loss: float
    drop_depth: float  # its mean
    drop_chance: float = 0.0
    dip_chance: float = 0.0

    @classmethod
    def start(cls, level: Floats, detected: Bools, lost: Bools) -> Self:
        """From a probit regression of genes' shares of detected values on their levels."""
        terms, n_seen, n_lost = (
            np.array([0 * level + 1, level]),
            detected.sum(axis=0),
            lost.sum(axis=0),
        )
        outcomes, counts, line = np.array([[1.0], [-1.0]]), np.array([n_seen, n_lost]), np.zeros(2)
        for _ in range(_STARTING_STEPS):
            _, slope, bend = tilt(outcomes * (line @ terms), 0.0, np.array([[0], [USUAL_LOSS]]))
            information = (terms * np.sum(counts * np.abs(bend), axis=0)) @ terms.T
            information += np.diag([1, level.var()])
            line += np.linalg.solve(information, terms @ np.sum(counts * outcomes * slope, axis=0))
        steepness, seen = max(line[1], 0.01 / level.std()), detected.sum(axis=1)
        by_array = ndtri((seen + 0.5) / (seen + lost.sum(axis=1) + 1))
        by_array = (by_array - np.median(by_array)) * np.hypot(1, steepness * level.std())
        return cls(line[0] + by_array, steepness, steepness, 0.3, USUAL_LOSS, level.std())

    def floor(self, probit: Floats) -> Floats:
        """The chance of missing a value whose profile is detectable: by loss, or by a drop."""
        reach = max(self.within * self.drop_depth, 1e-9)
        return self.loss + (1 - self.loss) * self.drop_chance * np.exp(probit.clip(min=0) / -reach)


class Outcomes(NamedTuple):
    """Each cell's detection, against what all the other cells predict of it."""

    beliefs: Beliefs
    level: Floats  # (gene,)
    away: Floats  # the value, or its expectation, less the level
    value_variance: Floats
    probit: Floats  # its mean
    gene_variance: Floats  # the part of its variance that is the gene's detectability
    floor: Floats
    tilt: Tilt  # with slopes by the probit, and zeros where a cell says nothing


class Propagation:
    """Gaussian sites that stand for detection: on each gap's value, and on each detectability."""

    def __init__(self, values: Floats, detected: Bools, lost: Bools) -> None:
        self.known, self.values = ~np.isnan(values), np.nan_to_num(values)
        self.detected, self.lost, self.scale = detected, lost, np.ones(values.shape[1])
        self.precision, self.information, *self.on_gene = np.zeros((4, *values.shape))

    @property
    def sites(self) -> tuple[Floats, Floats]:
        """Values, and extra variances that are infinite where nothing is known."""
        with np.errstate(divide="ignore", invalid="ignore"):
            extra = np.where(self.known, 0.0, 1 / self.precision)
            return np.where(self.precision > 0, self.information * extra, self.values), extra

    def heed(self, lost: Bools) -> None:
        """Take only these gaps to be undetected."""
        for table in (self.precision, self.information, *self.on_gene):
            table[self.lost & ~lost] = 0
        self.lost = lost

    def step(self, sketch: Sketch, curve: Curve) -> Outcomes:
        beliefs, b, gap = sketch.believe(*self.sites, self.scale), curve.within, ~self.known
        self.scale, level = beliefs.scale, beliefs.state[0] - sketch.levels[0]
        precision, information = self.on_gene
        prior = curve.gene_sd**2 + (curve.between - b) ** 2 * beliefs.covariance[0, 0] + 1e-9
        gene_variance = 1 / (1 / prior + precision.sum(axis=0) - precision)
        detectability = (information.sum(axis=0) - information) * gene_variance
        away = np.where(gap, beliefs.mean, self.values) - beliefs.state[0]
        probit = curve.intercept[:, None] + b * away + curve.between * level + detectability
        variance, floor = beliefs.variance * gap, curve.floor(probit) * self.lost
        sign = self.detected * 1.0 - self.lost
        chance, slope, bend = tilt(sign * probit, b * b * variance + gene_variance, floor)
        slope, bend = sign * slope, bend * np.abs(sign)

        firm = np.maximum(bend, 0)  # a site cannot widen a belief
        _move(precision, information, detectability, gene_variance, slope, firm)
        pull, spread = b * slope * gap, beliefs.variance
        least = np.minimum(np.abs(pull) * np.sqrt(spread) / _FARTHEST_SITE, 0.5) + _LEAST_PRECISION
        firm = np.maximum(b * b * firm, least / spread) * (gap & (sign != 0))
        _move(self.precision, self.information, beliefs.mean, spread, pull, firm)
        tilted = Tilt(chance, slope, bend)
        return Outcomes(beliefs, level, away, variance, probit, gene_variance, floor, tilted)


def _move(
    precision: Floats,
    information: Floats,
    mean: Floats,
    variance: Floats,
    slope: Floats,
    bend: Floats,
) -> None:
    """Sites, in place, towards those that give a belief the moments that its outcome does."""
    wanted = bend / (1 - bend * variance)
    information += DAMPING * (wanted * mean + slope * (1 + wanted * variance) - information)
    precision += DAMPING * (wanted - precision)
