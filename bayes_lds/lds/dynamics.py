"""The base of all gene-profile models: a level, a path that follows dynamics, and noise."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Literal

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.lds.fit import KalmanFit, fit_dynamics, restore_fit
from bayes_lds.lds.per_gene import draw_from_prior
from bayes_lds.lds.problem import LogNormal, Matrix, Problem
from bayes_lds.model import Generative
from bayes_lds.numerics import statespace
from bayes_lds.numerics.compiled import Floats

POOLINGS = ("shared", "partial")


@dataclass(frozen=True, kw_only=True)
class Dynamics(Generative):
    """A gene's measurement is its level, plus the first state of a linear system, plus noise.

    A subclass adds its parameters as fields, which are positive or None (to be learned), and
    writes ``step``, ``start`` and ``priors``. Filter, smoother, gradient and simulator follow.
    """

    r: float | None = None
    pooling: Literal["shared", "partial"] = "shared"

    @abstractmethod
    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        """The transition and noise covariance over a time ``dt``, as nested lists.

        Arguments are arrays that broadcast, and may be complex, which gives their derivatives.
        """

    @abstractmethod
    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        """Weak priors, given a typical gene's variance, the usual time step and the whole span."""

    @abstractmethod
    def start(self, **parameters: Any) -> Matrix:
        """The covariance of the state at a subject's first array."""

    def __post_init__(self) -> None:
        if self.pooling not in POOLINGS:
            raise ValueError(f"pooling must be one of {POOLINGS}, not {self.pooling!r}.")
        for name, value in self.parameters.items():
            if value is None:
                continue
            number = np.asarray(value)[()]
            if not isinstance(number, Real) or not 0 <= float(number) < np.inf:
                raise ValueError(f"{name} must be one finite number, zero or more, not {value!r}.")
            object.__setattr__(self, name, float(number))
        if all(value == 0 for value in self.parameters.values()):
            raise ValueError(f"{' and '.join(self.parameters)} cannot all be zero.")

    @property
    def parameters(self) -> dict[str, float | None]:
        """Every parameter by name, with None for those to be learned."""
        own = [each.name for each in fields(self) if each.name not in ("r", "pooling")]
        return {name: getattr(self, name) for name in [*own, "r"]}

    @property
    def fixes_scale(self) -> bool:
        return any(value is not None for value in self.parameters.values())

    def fit(self, course: TimeCourse) -> KalmanFit:
        return fit_dynamics(self, course)

    def restore(self, result: xr.DataTree) -> KalmanFit:
        return restore_fit(self, result)

    def simulate(
        self, design: Design, n_genes: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        problem = Problem(self, design)
        points = draw_from_prior(problem, n_genes, rng)
        profiles, measured = statespace.simulate(
            problem.schedule, problem.system(points, anchored=True), n_genes, rng
        )
        truth = {
            name: ("gene", value) if np.size(value) > 1 else np.squeeze(value)
            for name, value in problem.named(points).items()
        }
        return profiles, measured, truth
