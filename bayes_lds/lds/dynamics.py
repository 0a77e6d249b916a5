"""The base of all gene-profile models: a level, a path that follows dynamics, and noise."""

from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.lds.fit import KalmanFit, fit_dynamics, restore_fit
from bayes_lds.lds.per_gene import draw_from_prior
from bayes_lds.lds.problem import LogNormal, Matrix, Problem, variance_names
from bayes_lds.model import Generative
from bayes_lds.numerics import statespace
from bayes_lds.numerics.compiled import Floats

POOLINGS = ("shared", "partial", "separate")


@dataclass(frozen=True, kw_only=True)
class Dynamics(Generative):
    """A gene's measurement is its level, plus the first state of a linear system, plus noise.

    A subclass adds its parameters as fields, which are positive or None (to be learned), and
    writes ``step``, ``start`` and ``priors``. Filter, smoother, gradient and simulator follow.
    """

    r: float | None = None
    pooling: Literal["shared", "partial", "separate"] = "shared"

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
            if hasattr(self, name):  # a sum's parts hold their own
                object.__setattr__(self, name, float(number))
            if value == 0 and name not in variance_names(self):
                raise ValueError(f"{name} must be above zero.")
        if all(self.parameters[name] == 0 for name in variance_names(self)):
            raise ValueError(f"{' and '.join(variance_names(self))} cannot all be zero.")

    def __add__(self, other: "Dynamics") -> "Sum":
        if not isinstance(other, Dynamics):
            return NotImplemented
        shared: dict[str, Any] = {}
        for name, default in (("r", None), ("pooling", "shared")):
            if len(given := {getattr(self, name), getattr(other, name)} - {default}) > 1:
                raise ValueError(f"A model has one {name}, but its parts give {sorted(given)}.")
            shared[name] = given.pop() if given else default
        parts = [part for each in (self, other) for part in getattr(each, "parts", [each])]
        return Sum(parts=tuple(replace(part, r=None, pooling="shared") for part in parts), **shared)

    @cached_property
    def observe(self) -> tuple[float, ...]:
        """How the states add up to the profile."""
        ones = {name: 1.0 for name in self.parameters if name != "r"}
        return (1.0,) + (0.0,) * (len(self.start(**ones)) - 1)

    @property
    def parameters(self) -> dict[str, float | None]:
        """Every parameter by name, with None for those to be learned."""
        own = [each.name for each in fields(self) if each.name not in ("r", "pooling")]
        return {name: getattr(self, name) for name in [*own, "r"]}

    @property
    def fixes_scale(self) -> bool:
        return any(self.parameters[name] is not None for name in variance_names(self))

    def fit(self, course: TimeCourse) -> KalmanFit:
        return fit_dynamics(self, course)

    def restore(self, result: xr.DataTree) -> KalmanFit:
        return restore_fit(self, result)

    def simulate(
        self, design: Design, n_genes: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        problem = Problem(self, design)
        points, population = draw_from_prior(problem, n_genes, rng)
        profiles, measured = statespace.simulate(
            problem.schedule, problem.system(points, anchored=True), n_genes, rng
        )
        truth = {
            name: ("gene", value) if np.size(value) > 1 else np.squeeze(value)
            for name, value in problem.named(points).items()
        }
        return (
            profiles,
            measured,
            truth | {f"population_{name}": value for name, value in population.items()},
        )


@dataclass(frozen=True, kw_only=True)
class Sum(Dynamics):
    """Independent dynamics about one level, seen through one noise. Make one with ``+``.

    A part's parameters are prefixed with its name: ``level_q``, ``oscillator_period``.
    """

    parts: tuple[Dynamics, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", tuple(self.parts))
        super().__post_init__()

    def __str__(self) -> str:
        return " + ".join(
            map(str, [replace(self.parts[0], r=self.r, pooling=self.pooling), *self.parts[1:]])
        )

    @cached_property
    def prefixes(self) -> dict[str, Dynamics]:
        names = [type(part).__name__.removeprefix("Local").lower() for part in self.parts]
        return {
            f"{name}{names[: at + 1].count(name) if names.count(name) > 1 else ''}_": part
            for at, (name, part) in enumerate(zip(names, self.parts, strict=True))
        }

    @property
    def parameters(self) -> dict[str, float | None]:
        named = {
            p + name: value
            for p, part in self.prefixes.items()
            for name, value in part.parameters.items()
            if name != "r"
        }
        return named | {"r": self.r}

    @cached_property
    def observe(self) -> tuple[float, ...]:
        return sum((part.observe for part in self.parts), ())

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        steps = [part.step(dt, **own) for part, own in self._split(parameters)]
        return _block_diagonal([each[0] for each in steps]), _block_diagonal(
            [each[1] for each in steps]
        )

    def start(self, **parameters: Any) -> Matrix:
        return _block_diagonal([part.start(**own) for part, own in self._split(parameters)])

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        return {
            prefix + name: prior
            for prefix, part in self.prefixes.items()
            for name, prior in part.priors(variance / len(self.parts), step, span).items()
        }

    def _split(self, parameters: dict[str, Any]) -> list[tuple[Dynamics, dict[str, Any]]]:
        return [
            (part, {name: parameters[prefix + name] for name in part.parameters if name != "r"})
            for prefix, part in self.prefixes.items()
        ]


def _block_diagonal(blocks: list[Matrix]) -> Matrix:
    size, rows = sum(map(len, blocks)), list[list[Any]]()
    for block in blocks:
        before = len(rows)
        rows += [[0] * before + list(row) + [0] * (size - before - len(row)) for row in block]
    return rows
