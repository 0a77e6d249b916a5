"""From beliefs about coefficients to what people read: sizes, peaks and phases."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_lds._numerics.compiled import Floats
from bayes_lds.screening.learning import Verdict
from bayes_lds.screening.questions import Question, Rhythm, rhythm_patterns
from bayes_lds.screening.terms import Terms

type Columns = dict[str, Any]


class Size(NamedTuple):
    """A number that is zero for a quiet gene, and normal for one that responds."""

    probability: Floats
    mean: Floats
    sd: Floats

    def columns(self, name: str, ci_prob: float) -> Columns:
        lower, upper = (self._quantile((1 + side * ci_prob) / 2) for side in (-1, 1))
        return {name: self.probability * self.mean, f"{name}_lower": lower, f"{name}_upper": upper}

    def beyond(self, least: float) -> Floats:
        return self.probability * ndtr((np.array([self.mean, -self.mean]) - least) / self.sd).sum(
            axis=0
        )

    def _quantile(self, share: float) -> Floats:
        chance = np.maximum(self.probability, 1e-300)
        below, above = (
            self.mean + self.sd * ndtri(np.clip(each / chance, 0, 1))
            for each in (share, share - 1 + chance)
        )
        return np.where(below < 0, below, np.maximum(above, 0))


class Describer(NamedTuple):
    question: Question
    terms: Terms
    unit: float
    ci_prob: float
    min_effect: float

    def describe(self, verdict: Verdict) -> tuple[Columns, Columns]:
        """Columns by gene, and by gene and condition."""
        belief, by_condition = verdict.belief, dict[str, Any]()
        if isinstance(self.question, Rhythm):
            size, columns, by_condition = self._rhythm(verdict, self.question.period)
        else:
            size, columns = self._departure(verdict)
        chance = size.beyond(self.min_effect) if self.min_effect else belief.probability
        head = {"probability": chance, "log_bayes_factor": belief.log_bayes_factor}
        head |= size.columns("effect", self.ci_prob)
        if by_condition:
            head["effect_lower"] = np.maximum(head["effect_lower"], 0)
        return head | columns | {"p_value": verdict.p_value}, by_condition

    def _largest(self, verdict: Verdict, contrasts: Floats) -> tuple[Size, np.ndarray]:
        """Of (contrast, effect), the one that is largest in each gene."""
        at = np.argmax(np.abs(verdict.belief.mean @ contrasts.T), axis=1)
        return self._along(verdict, contrasts[at]), at

    def _along(self, verdict: Verdict, directions: Floats) -> Size:
        belief = verdict.belief
        variance = np.vecdot(np.matvec(belief.covariance, directions), directions)
        sd = np.sqrt(np.maximum(variance, 1e-200))
        return Size(
            belief.probability, self.unit * np.vecdot(belief.mean, directions), self.unit * sd
        )

    def _departure(self, verdict: Verdict) -> tuple[Size, Columns]:
        """From the first time for a change, and from the first condition for a difference."""
        grid, differs = self.terms.grid, self.question.name == "difference"
        effect, sampled = self.terms.effect.reshape(*grid.shape, -1), grid.arrays > 0
        if differs:
            contrasts, sampled[0] = effect - effect[0], False
        else:
            contrasts = effect - effect[range(len(effect)), sampled.argmax(axis=1), None]
        size, at = self._largest(verdict, contrasts[sampled])
        conditions, times = (each[at] for each in np.nonzero(sampled))
        columns: Columns = {
            "direction": np.where(size.mean < 0, "down", "up"),
            "peak_time": grid.times[times],
        }
        if len(grid.conditions) > 1 + differs:
            columns["peak_condition"] = np.array(grid.conditions)[conditions]
        levels = contrasts.mean(axis=1, keepdims=True)
        for name, part in verdict.parts.items():
            own = levels[1:, 0] if name == "level" else (contrasts - levels)[sampled]
            columns |= {
                f"{name}_probability": part.probability,
                f"{name}_log_bayes_factor": part.log_bayes_factor,
            }
            columns |= self._largest(verdict, own)[0].columns(f"{name}_effect", self.ci_prob)
        return size, columns

    def _rhythm(self, verdict: Verdict, period: float) -> tuple[Size, Columns, Columns]:
        n_genes, n = len(verdict.p_value), len(self.terms.grid.conditions)
        first, found, sizes, waves = np.eye(2, 2 * n), [], [], []
        for k in range(n):
            own = first + np.eye(2, 2 * n, 2 * k) * bool(k)
            waves.append(wave := verdict.belief.mean @ own.T @ [1, 1j])
            along = np.column_stack([np.cos(angle := np.angle(wave)), np.sin(angle)])
            sizes.append(size := self._along(verdict, along @ own))
            across = self._along(verdict, along @ [[0, 1], [-1, 0]] @ own).sd
            # Fieller's interval: the directions that the doubt across the wave allows.
            sine = ndtri((1 + self.ci_prob) / 2) * across / (size.mean + 1e-300)
            reach = np.where(sine < 1, np.arcsin(np.minimum(sine, 1)), np.pi) * period / (2 * np.pi)
            phase = angle * period / (2 * np.pi) % period
            columns = size.columns("amplitude", self.ci_prob)
            columns["amplitude_lower"] = np.maximum(columns["amplitude_lower"], 0)
            found.append(
                columns
                | {"phase": phase, "phase_lower": phase - reach, "phase_upper": phase + reach}
            )
        by_condition = {name: np.column_stack([each[name] for each in found]) for name in found[0]}
        strongest = np.arange(n_genes), by_condition["amplitude"].argmax(axis=1)
        size = Size(*np.transpose(sizes, (1, 2, 0))[:, *strongest])
        columns = {name: each[strongest] for name, each in by_condition.items()}
        if n > 1:
            columns["peak_condition"] = np.array(self.terms.grid.conditions)[strongest[1]]
            by_condition |= _rhythm_changes(verdict, np.transpose(waves))
        return size, columns, by_condition


def _rhythm_changes(verdict: Verdict, waves: np.ndarray) -> Columns:
    """Of each condition beside the first: whether its rhythm differs and, if it does, how."""
    present = np.diagonal(rhythm_patterns(waves.shape[1]), axis1=1, axis2=2) > 0
    gained, lost = (
        verdict.belief.shapes @ (each & (present != present[:, :1])) for each in (present, ~present)
    )
    ratio = np.log((waves + 1e-300) / (waves[:, :1] + 1e-300))
    altered = np.where(
        np.abs(ratio.imag) > np.abs(ratio.real),
        "shifted",
        np.where(ratio.real > 0, "larger", "smaller"),
    )
    columns = {"change": np.select([gained > 0.5, lost > 0.5], ["gained", "lost"], altered)}
    for name in ("probability", "log_bayes_factor"):
        parts = [getattr(each, name) for each in verdict.parts.values()]
        columns[f"change_{name}"] = np.column_stack([np.zeros(len(waves)), *parts])
    return columns
