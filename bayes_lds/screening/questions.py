"""The three questions, as terms of a regression, and the designs that cannot answer them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.design import Design
from bayes_lds.screening.terms import (
    Grid,
    Terms,
    by_group,
    indicators,
    modes,
    spanned,
    subject_terms,
    times_followed,
)

MOST_EFFECTS = 30  # time grows with their cube; past this, the finest wiggles count as noise
_DRIFT_MODES = 6
_AMPLE_DF = 8
_LEAST_CYCLES = 0.75


class Question(ABC):
    name: ClassVar[str]

    @abstractmethod
    def terms(self, design: Design, grid: Grid) -> Terms:
        """Without covariates."""

    def checked_terms(self, design: Design, grid: Grid, covariates: dict[str, Floats]) -> Terms:
        terms = self.terms(design, grid)
        asked = _beyond(terms.fixed, terms.asked)
        for name, columns in covariates.items():
            terms = replace(terms, covariates=np.hstack([terms.covariates, columns]))
            if _beyond(terms.fixed, terms.asked) < asked:
                what = "the conditions" if self.name == "difference" else "time"
                raise ValueError(
                    f"{name!r} is confounded with {what}, so a {self.name} cannot be told from its "
                    "effect. If it has none, leave it out of covariates= (--covariates)."
                )
        if terms.residual_df < 1:
            raise ValueError(
                f"{len(design)} arrays are too few to tell a {self.name} from noise"
                f"{' beside the covariates' * bool(covariates)}. It takes replicates, or more "
                "times."
            )
        return terms


@dataclass(frozen=True)
class Change(Question):
    name: ClassVar[str] = "change"

    def terms(self, design: Design, grid: Grid) -> Terms:
        (n_conditions, n_times), bases = grid.shape, []
        if (grid.arrays > 0).sum(axis=1).max() < 2:
            raise ValueError("A change takes at least two times under one condition.")
        for arrays in grid.arrays:
            own, most = np.flatnonzero(arrays), max(MOST_EFFECTS // n_conditions, 2)
            # Without replicates, the rougher half of the ways to move must stand for the noise.
            if not is_replicated(design):
                most = min(most, max((arrays.sum() - 1) // 2, 1))
            if design.has_subjects and (followed := times_followed(design)) > 3:
                most = min(most, followed - 1)  # finer, only one or two subjects would show it
            bases.append(np.zeros((n_times, min(most, len(own) - 1))))
            bases[-1][own] = spanned(modes(np.arange(len(own)), most))
        effect = block_diag(*bases)
        ties = [np.eye(n_conditions)] + [np.eye(n_conditions) + 9] * (n_conditions > 1)
        shapes = [np.kron(tie, path) for tie in ties for path in _paths(n_times)]
        levels = np.eye(n_conditions).repeat(n_times, axis=0)
        return _terms(design, grid, levels, effect, effect.T @ np.array(shapes) @ effect)


@dataclass(frozen=True)
class Difference(Question):
    name: ClassVar[str] = "difference"

    def terms(self, design: Design, grid: Grid) -> Terms:
        (n_conditions, n_times), ranks = grid.shape, np.arange(grid.shape[1])
        if n_conditions < 2:
            raise ValueError(
                "A difference takes two or more conditions, and this table has one. Name them in "
                "the headers (WT_0h_r1), in a sample sheet, or with conditions= (--conditions)."
            )
        spans = np.array([ranks[each > 0][[0, -1]] for each in grid.arrays])
        if spans[:, 0].max() > spans[:, 1].min():
            raise ValueError(
                "The conditions were not measured over a common stretch of time, so a difference "
                "cannot be told from a change. Check the times, which count the columns if none "
                "are given." + " Or choose two with pair= (--pair)." * (n_conditions > 2)
            )
        sampled = (grid.arrays > 0).sum(axis=1)
        most = max(MOST_EFFECTS // (n_conditions - 1), 2) - 1
        if not is_replicated(design):
            most = min(most, (int(sampled.min()) - 1) // 2)
        level = np.full((n_times, 1), n_times**-0.5)
        # What the conditions have in common is free at one's times, and straight between them.
        knots = grid.times[grid.arrays[sampled.argmax()] > 0]
        if sampled.min() < n_times and not is_replicated(design):
            knots = knots[
                np.unique(np.linspace(0, len(knots) - 1, MOST_EFFECTS // 2).round()).astype(int)
            ]
        common = np.column_stack(
            [np.interp(grid.times, knots, each) for each in np.eye(len(knots))]
        )
        ways = np.hstack([level, spanned(modes(ranks, min(most, int(sampled.max()) - 1)))])
        contrasts = spanned(np.eye(n_conditions) - 1 / n_conditions)
        ties = [np.eye(n_conditions - 1)]
        if 2 < n_conditions <= 6:  # one condition stands apart
            ties += [np.outer(each, each) + 0.01 * ties[0] for each in contrasts]
        smooth, _, rough = _paths(n_times)
        paths = ways.T @ np.array([level @ level.T, smooth, rough]) @ ways
        shapes = [np.kron(ties[0], path) for path in paths] + [
            np.kron(tie, paths[1]) for tie in ties[1:]
        ]
        baseline = np.tile(common, (n_conditions, 1))
        terms = _terms(design, grid, baseline, np.kron(contrasts, ways), np.array(shapes))
        is_level = np.arange(terms.effect.shape[1]) % ways.shape[1] == 0
        parts = {"level": np.flatnonzero(is_level), "shape": np.flatnonzero(~is_level)}
        return replace(terms, parts={} if is_level.all() else parts)


@dataclass(frozen=True)
class Rhythm(Question):
    """The effects are the first condition's cosine and sine, and how each other one's differ."""

    name: ClassVar[str] = "rhythm"
    period: float
    harmonic: bool = True

    def terms(self, design: Design, grid: Grid) -> Terms:
        n_conditions, n_times = grid.shape
        if design.span + design.step < _LEAST_CYCLES * self.period:
            raise ValueError(
                f"The times span {design.span:g}, too little of a period of {self.period:g} to "
                "tell a rhythm from drift. Give the period in the table's unit, or ask for a "
                "change."
            )
        angles = 2 * np.pi * grid.times / self.period
        waves = np.column_stack([np.cos(angles), np.sin(angles)])
        phases = np.linalg.svd(np.column_stack([waves, np.ones(n_times)]))[1][2:].sum()
        if phases < 0.1 or self.period < 2 * np.diff(grid.times).min():
            raise ValueError(
                f"The times fall on fewer than three phases of each period of {self.period:g}, so "
                "its "
                "phase cannot be found. Give the period in the table's unit."
            )
        coding = np.eye(n_conditions)
        coding[:, 0] = 1
        undo = np.linalg.inv(coding)
        ties = [undo @ each @ undo.T for each in rhythm_patterns(n_conditions)]
        levels = np.eye(n_conditions).repeat(n_times, axis=0)
        terms = _terms(design, grid, levels, np.kron(coding, waves), np.kron(ties, np.eye(2)))
        # A rhythm is seldom a pure cosine, and its second harmonic would pass for drift or noise.
        harmonic = np.kron(
            np.eye(n_conditions), np.column_stack([np.cos(2 * angles), np.sin(2 * angles)])
        )
        shaped = replace(terms, baseline=spanned(np.hstack([levels, harmonic])))
        if (
            self.harmonic
            and self.period > 4 * design.step
            and shaped.residual_df >= _AMPLE_DF
            and _beyond(shaped.fixed, shaped.asked) == 2 * n_conditions
        ):
            terms = shaped
        # Within one cycle little shows how large drift is, so it starts smaller than other terms.
        drift = 0.3 * modes(grid.times, _DRIFT_MODES)[grid.places % n_times]
        return replace(
            terms,
            random=terms.random | {"drift": by_group(indicators(design.conditions), drift)},
            parts={name: 2 * k + np.arange(2) for k, name in enumerate(grid.conditions) if k},
            learns_shapes=n_conditions == 1,
        )


def is_replicated(design: Design) -> bool:
    """Whether replicates alone leave enough to show the noise."""
    return bool(len(design) - len(set(design.points)) >= 2)


def rhythm_patterns(n: int) -> Floats:
    """(pattern, condition, condition) the same in all, one or all but one; alike; unlike."""
    present = np.unique(np.vstack([np.ones(n), np.eye(n), 1 - np.eye(n)]), axis=0)
    same = [np.outer(each, each) for each in present if each.any()]
    return np.array(same + [np.eye(n) + 5, np.eye(n)] * (n > 1))


def _paths(n_times: int) -> Floats:
    """Smooth, wandering and of any shape, by the order of the times, which people space to suit."""
    ranks = np.arange(n_times)
    smooth = np.exp(-0.5 * ((ranks[:, None] - ranks) / (n_times / 3)) ** 2) + 1e-3 * np.eye(n_times)
    return np.array([smooth, modes(ranks, n_times) @ modes(ranks, n_times).T, np.eye(n_times)])


def _terms(design: Design, grid: Grid, baseline: Floats, effect: Floats, shapes: Floats) -> Terms:
    return Terms(grid, baseline, effect, shapes, np.empty((len(design), 0)), subject_terms(design))


def _beyond(fixed: Floats, asked: Floats) -> int:
    return int(np.linalg.matrix_rank(np.hstack([fixed, asked])) - np.linalg.matrix_rank(fixed))
