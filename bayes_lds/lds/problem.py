"""Dynamics on one design: from parameter values to the engine's matrices, and gradients back."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_lds.data.design import Design
from bayes_lds.numerics import kalman
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.statespace import System, make_schedule

type Matrix = Sequence[Sequence[Any]]

_COMPLEX_STEP = 1e-20


class LogNormal(NamedTuple):
    """A prior by its median, and the standard deviation of its natural logarithm."""

    median: float
    sd: float = 2.0


class Equations(Protocol):
    """The part of ``Dynamics`` that fitting needs."""

    @property
    def parameters(self) -> dict[str, float | None]: ...
    @property
    def pooling(self) -> str: ...
    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]: ...
    def start(self, **parameters: Any) -> Matrix: ...
    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]: ...


class Prior(NamedTuple):
    """Independent normal priors on the logarithms of the free parameters."""

    mean: Floats
    sd: Floats
    scales: Floats  # 1 for a variance, which grows with the square of the data's units; else 0


class Problem:
    """A *point* is the logarithms of the parameters that the model leaves free."""

    def __init__(self, model: Equations, design: Design) -> None:
        self.model, self.design = model, design
        self.schedule, self.steps = make_schedule(design.times, design.series)
        self.free = [name for name, value in model.parameters.items() if value is None]

    def prior(self, variance: float) -> Prior:
        def logs(variance: float) -> Floats:
            priors = self.model.priors(variance, self.design.step, self.design.span)
            priors["r"] = LogNormal(variance / 2)
            pairs = [(np.log(priors[name].median), priors[name].sd) for name in self.free]
            return np.reshape(pairs, (-1, 2)).T

        mean, sd = logs(variance)
        return Prior(mean, sd, np.round(logs(variance * np.e)[0] - mean, 6))

    def named(self, points: Floats) -> dict[str, Any]:
        """All parameters at each of (batch, free) points."""
        return self.model.parameters | dict(zip(self.free, np.exp(points).T, strict=True))

    def system(self, points: Floats, anchored: bool = False) -> System:
        """For a flat level or, if ``anchored``, for simulating from a stated one."""
        return self._system(self.named(points), len(points), np.float64, anchored)

    def log_likelihood(self, values: Floats, rows: Ints, points: Floats) -> Floats:
        """Of ``values[rows]``, with one point for all rows or one for each."""
        return kalman.log_likelihood(values, rows, self.schedule, self.system(points))

    def gradient(self, values: Floats, rows: Ints, points: Floats) -> tuple[Floats, Floats]:
        """The rows' log-likelihoods, and their total's derivative by each point."""
        named, n = self.named(points), len(points)
        system = self._system(named, n, np.float64)
        log_likelihood, adjoint = kalman.gradient(values, rows, self.schedule, system)
        slope = np.zeros(points.shape)
        for position, name in enumerate(self.free):
            nudged = named | {name: named[name] * (1 + 1j * _COMPLEX_STEP)}
            moved = self._system(nudged, n, np.complex128)
            for by_entry, entries in zip(adjoint.matrices(), moved.matrices(), strict=True):
                flat = by_entry.reshape(n, -1), entries.imag.reshape(n, -1)
                slope[:, position] += np.einsum("bi,bi->b", *flat)
        return log_likelihood, slope / _COMPLEX_STEP

    def _system(
        self, named: dict[str, Any], batch: int, dtype: type, anchored: bool = False
    ) -> System:
        own = {name: value for name, value in named.items() if name != "r"}
        transition, process = self.model.step(self.steps[:, None], **own)
        d = len(transition)

        def stack(matrix: Matrix, n_kinds: int) -> Any:
            stacked: Any = np.empty((batch, n_kinds, d, d), dtype)
            for i, j in np.ndindex(d, d):
                stacked[:, :, i, j].T[...] = matrix[i][j]
            return stacked

        initial = stack(self.model.start(**own), 1).reshape(batch, d, d)
        if not anchored and all(
            np.ndim(row[0]) == 0 and row[0] == (i == 0) for i, row in enumerate(transition)
        ):
            # The first state carries any constant for ever, so the flat level absorbs variance
            # added to it; with some, the filter is defined even when r is 0.
            shortest = self.steps[1] if len(self.steps) > 1 else 1.0
            initial[:, 0, 0] += self.model.step(shortest, **own)[1][0][0]
        return System(
            stack(transition, len(self.steps)),
            stack(process, len(self.steps)),
            initial,
            np.full(batch, named["r"], dtype),
            (1.0,) + (0.0,) * (d - 1),
        )
