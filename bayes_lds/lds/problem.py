"""Dynamics on one design: from parameter values to the engine's matrices, and gradients back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from bayes_lds.data.design import Design
from bayes_lds.numerics import kalman
from bayes_lds.numerics.compiled import Bools, Floats, Ints
from bayes_lds.numerics.parallel import map_chunks
from bayes_lds.numerics.statespace import System, make_schedule

type Matrix = Sequence[Sequence[Any]]

_COMPLEX_STEP = 1e-20


class LogNormal(NamedTuple):
    """A prior by its median, and the standard deviation of its natural logarithm."""

    median: float
    sd: float = 2.0
    many_modes: bool = False  # whether fits should scan its range for a starting point


class Equations(Protocol):
    """The part of ``Dynamics`` that fitting needs."""

    @property
    def parameters(self) -> dict[str, float | None]: ...
    @property
    def pooling(self) -> str: ...
    @property
    def observe(self) -> tuple[float, ...]: ...
    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]: ...
    def start(self, **parameters: Any) -> Matrix: ...
    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]: ...


class Prior(NamedTuple):
    """Independent normal priors on the logarithms of the free parameters."""

    mean: Floats
    sd: Floats
    scales: Floats  # 1 for a variance, which grows with the square of the data's units; else 0
    many_modes: Bools

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant."""
        return -0.5 * np.sum(((points - self.mean) / self.sd) ** 2, axis=-1)


def usual_priors(model: Equations, variance: float, design: Design) -> dict[str, LogNormal]:
    return model.priors(variance, design.step, design.span) | {"r": LogNormal(variance / 2)}


def variance_names(model: Equations) -> list[str]:
    """The parameters that depend on the data's units."""
    small, large = model.priors(1.0, 1.0, 10.0), model.priors(2.0, 1.0, 10.0)
    return [name for name in small if small[name] != large[name]] + ["r"]


class Problem:
    """A *point* is the logarithms of the parameters that the model leaves free."""

    def __init__(self, model: Equations, design: Design) -> None:
        self.model, self.design = model, design
        self.schedule, self.steps = make_schedule(design.times, design.series)
        self.free = [name for name, value in model.parameters.items() if value is None]

    def prior(self, variance: float, given: Mapping[str, LogNormal] | None = None) -> Prior:
        """For genes of this typical variance, except where priors are ``given``."""
        usual = usual_priors(self.model, variance, self.design)
        priors = [(usual | dict(given or {}))[name] for name in self.free]
        return Prior(
            np.log([prior.median for prior in priors]),
            np.array([prior.sd for prior in priors], float),
            np.isin(self.free, variance_names(self.model)).astype(float),
            np.array([usual[name].many_modes for name in self.free], bool),
        )

    def named(self, points: Floats) -> dict[str, Any]:
        """All parameters at each of (batch, free) points."""
        return self.model.parameters | dict(zip(self.free, np.exp(points).T, strict=True))

    def system(self, points: Floats, anchored: bool = False) -> System:
        """For a flat level or, if ``anchored``, for simulating from a stated one."""
        return self._system(self.named(points), len(points), np.float64, anchored)

    def log_likelihood(self, values: Floats, rows: Ints, points: Floats) -> Floats:
        """Of ``values[rows]``, with one point for all rows or one for each."""
        return kalman.log_likelihood(values, rows, self.schedule, self.system(points))

    def at_points(self, values: Floats, rows: Ints, points: Floats, task: str = "") -> Floats:
        """(draw, row) log-likelihoods at (draw, row or 1, free) points, on all cores."""
        terms = np.empty((len(points), len(rows)))

        def fill(chunk: slice) -> None:
            if len(rows) > 500:
                terms[chunk] = [self.log_likelihood(values, rows, each) for each in points[chunk]]
                return
            n = len(points[chunk])
            each = np.broadcast_to(points[chunk], (n, len(rows), len(self.free))).reshape(
                -1, len(self.free)
            )
            terms[chunk] = self.log_likelihood(values, np.tile(rows, n), each).reshape(n, -1)

        if len(rows):
            map_chunks(fill, len(points), len(rows) * values.shape[1], task)
        return terms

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

    def matrices(
        self, named: dict[str, Any], anchored: bool = False
    ) -> tuple[Matrix, Matrix, Matrix]:
        """Transition, process and initial, with entries of shape (kind, batch) or fewer axes."""
        own = {name: value for name, value in named.items() if name != "r"}
        transition, process = self.model.step(self.steps[:, None], **own)
        initial = [list(row) for row in self.model.start(**own)]
        for j in np.flatnonzero(self.model.observe).tolist() if not anchored else []:
            if all(
                isinstance(row[j], int | float) and row[j] == (i == j)
                for i, row in enumerate(transition)
            ):
                # This state carries any constant for ever, so the flat level absorbs variance
                # added to it; with some, the filter is defined even when r is 0.
                shortest = self.steps[1] if len(self.steps) > 1 else 1.0
                initial[j][j] = initial[j][j] + self.model.step(shortest, **own)[1][j][j]
        return transition, process, initial

    def _system(
        self, named: dict[str, Any], batch: int, dtype: type, anchored: bool = False
    ) -> System:
        (transition, process, initial), d = self.matrices(named, anchored), len(self.model.observe)

        def stack(matrix: Matrix, n_kinds: int) -> Any:
            stacked: Any = np.empty((batch, n_kinds, d, d), dtype)
            for i, j in np.ndindex(d, d):
                stacked[:, :, i, j].T[...] = matrix[i][j]
            return stacked

        return System(
            stack(transition, len(self.steps)),
            stack(process, len(self.steps)),
            stack(initial, 1).reshape(batch, d, d),
            np.full(batch, named["r"], dtype),
            self.model.observe,
        )
