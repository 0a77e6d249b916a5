"""Phong and Singh's genome-wide model (their eqs. 1-4)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.factor import em
from bayes_lds.factor.fit import FactorFit
from bayes_lds.factor.states import Grid
from bayes_lds.model import Generative
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import single_threaded_blas


@dataclass(frozen=True, kw_only=True)
class FactorLDS(Generative):
    """A few hidden states follow x' = A x + b + N(0, Q), and each gene is level + C x + N(0, r).

    Each subject has its own path. A, Q, C and each gene's r are learned by EM.

    Parameters
    ----------
    p
        The number of states. None chooses it by the fit to held-out values.
    """

    p: int | None = None

    def __post_init__(self) -> None:
        if self.p is not None:
            if not isinstance(self.p, int | np.integer) or self.p < 1:
                raise ValueError(f"p must be a whole number, 1 or more; got {self.p!r}.")
            object.__setattr__(self, "p", int(self.p))

    @single_threaded_blas()
    def fit(self, course: TimeCourse) -> FactorFit:
        if self.p and self.p > em.most_states(course):
            raise ValueError(f"This table can support at most p={em.most_states(course)} states.")
        scores = {} if self.p else em.held_out_scores(course)
        fit = em.learn(course, self.p or em.best_size(scores))
        return replace(fit, summary=em.describe(fit, course, scores))

    def restore(self, result: xr.DataTree) -> FactorFit:
        return FactorFit.restore(result["fitted"].to_dataset(), bool(result.attrs["converged"]))

    def simulate(
        self, design: Design, n_genes: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        """Pairs of states are damped cycles, and an odd one decays. By default there are three."""
        p, grid = self.p or 3, Grid.of(design)
        periods = np.exp(
            rng.uniform(np.log(4 * design.step), np.log(4 * design.step + design.span), -(-p // 2))
        )
        periods[p // 2 :] = np.inf
        roots = np.exp(grid.step * (2j * np.pi / periods - 1 / design.span))
        points = grid.points(design.times)
        shocks = rng.standard_normal((points.max() + 1, design.series.max() + 1, len(roots), 2)) @ [
            1,
            1j,
        ]
        for k in range(1, len(shocks)):
            shocks[k] = roots * shocks[k - 1] + np.sqrt(1 - np.abs(roots) ** 2) * shocks[k]
        states = shocks[points, design.series].view(float)[:, :p]
        noise = 0.4 / rng.gamma(5.0, size=n_genes)
        loadings = rng.standard_normal((n_genes, p)) * np.sqrt(10 * noise / p)[:, None]
        profiles = loadings @ states.T
        truth = {
            "programme": (("array", "factor"), states),
            "loading": (("gene", "factor"), loadings),
            "r": ("gene", noise),
            "period": ("mode", periods.repeat(2)[:p]),
        }
        return (
            profiles,
            profiles + np.sqrt(noise)[:, None] * rng.standard_normal(profiles.shape),
            truth,
        )
