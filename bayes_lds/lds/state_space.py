"""Dynamics on one design: from parameter values to the engine's matrices, and gradients back."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.core.design import Design
from bayes_lds.lds import kalman
from bayes_lds.lds.system import System, make_schedule

if TYPE_CHECKING:
    from bayes_lds.lds.dynamics import Dynamics

type Matrix = Sequence[Sequence[Any]]

_COMPLEX_STEP = 1e-20
_SCANNED_SDS = 2.2  # of the prior, on each side


class LogNormal(NamedTuple):
    """A prior on a positive parameter.

    Parameters
    ----------
    median
        In the parameter's own units.
    sd
        The standard deviation of its natural logarithm.
    many_modes
        Whether fits should scan its range for a starting point, as a period needs.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.LogNormal(0.1, 0.5)  # about 0.04 to 0.27, for bl.sample(priors={"r": ...})
    LogNormal(median=0.1, sd=0.5, many_modes=False)
    """

    median: float
    sd: float = 2.0
    many_modes: bool = False


class Prior(NamedTuple):
    """Independent normal priors on the logarithms of the free parameters."""

    mean: Floats
    sd: Floats
    is_variance: Bools
    many_modes: Bools

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant."""
        return -0.5 * np.sum(((points - self.mean) / self.sd) ** 2, axis=-1)


class StateSpace:
    """A *point* is the logarithms of the parameters that the model leaves free."""

    def __init__(self, model: Dynamics, design: Design, nested: bool | None = None) -> None:
        """``nested`` overrides the model's choice of whether subjects share a profile."""
        self.model, self.design = model, design
        self.nested = model.nests(design) if nested is None else nested
        self.parameters = model.parameters | (model.subject_parameters if self.nested else {})
        self.free = [name for name, value in self.parameters.items() if value is None]
        if not self.nested:
            self.schedule, self.steps = make_schedule(design.times, design.series)
            return
        codes, subjects = design.condition_codes, np.full(len(design), -1)
        for code in np.unique(codes):
            own = (codes == code) & ~design.is_profile
            subjects[own] = np.unique(design.series[own], return_inverse=True)[1]
        self.schedule, steps = make_schedule(design.times, codes, subjects)
        self.steps = np.append(steps, 0.0)

    def prior(self, variance: float, given: Mapping[str, LogNormal] | None = None) -> Prior:
        """For genes of this typical variance, except where priors are ``given``."""
        usual = self.model.priors(variance, self.design.step, self.design.span)
        usual |= {"r": LogNormal(variance / 2), "subject_ratio": LogNormal(0.2)}
        usual |= {"subject_variance": LogNormal(variance / 5)}
        priors = [(usual | dict(given or {}))[name] for name in self.free]
        return Prior(
            np.log([prior.median for prior in priors]),
            np.array([prior.sd for prior in priors], float),
            np.isin(self.free, [*self.model.variances, "subject_variance"]),
            np.array([usual[name].many_modes for name in self.free], bool),
        )

    def named(self, points: Floats) -> dict[str, Any]:
        """All parameters at each of (batch, free) points."""
        return self.parameters | dict(zip(self.free, np.exp(points).T, strict=True))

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
            n, free = len(points[chunk]), len(self.free)
            each = np.broadcast_to(points[chunk], (n, len(rows), free)).reshape(n * len(rows), free)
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

    def scan(self, values: Floats, rows: Ints, prior: Prior, together: bool) -> Floats:
        """The prior's centre, with each parameter of many modes at the best of a grid.

        One point (1, free) for the rows ``together``, or else one for each row.
        """
        best = np.tile(prior.mean, (1 if together else len(rows), 1))
        for at in np.flatnonzero(prior.many_modes):
            # Modes of a period lie about one cycle per span apart.
            n = int(np.clip(4 * prior.sd[at] * self.design.span / self.design.step, 5, 400))
            grid, scores = np.linspace(-_SCANNED_SDS, _SCANNED_SDS, n), []
            for white in grid:
                best[:, at] = prior.mean[at] + white * prior.sd[at]
                each = self.log_likelihood(values, rows, best)
                scores.append((each.sum(keepdims=True) if together else each) - white**2 / 2)
            best[:, at] = prior.mean[at] + grid[np.argmax(scores, axis=0)] * prior.sd[at]
        return best

    def matrices(
        self, named: dict[str, Any], anchored: bool = False
    ) -> tuple[Matrix, Matrix, Matrix]:
        """Transition, process and initial, with entries of shape (kind, batch) or fewer axes."""
        of_state = {name: named[name] for name in self.model.parameters if name != "r"}
        transition, process = self.model.step(self.steps[:, None], **of_state)
        initial = [list(row) for row in self.model.start(**of_state)]
        if self.nested:
            last = np.arange(len(self.steps))[:, None] == len(self.steps) - 1
            transition, process = ([list(row) for row in each] for each in (transition, process))
            for matrix, name in ((transition, "subject_ratio"), (process, "subject_variance")):
                matrix[0][0] = matrix[0][0] * (1.0 - last) + named[name] * (1.0 * last)
            return transition, process, initial
        for j in np.flatnonzero(self.model.observe).tolist() if not anchored else []:
            column = [row[j] for row in transition]
            if all(isinstance(a, int | float) and a == (i == j) for i, a in enumerate(column)):
                # This state carries any constant for ever, so the flat level absorbs variance
                # added to it; with some, the filter is defined even when r is 0.
                shortest = self.steps[1] if len(self.steps) > 1 else 1.0
                initial[j][j] = initial[j][j] + self.model.step(shortest, **of_state)[1][j][j]
        return transition, process, initial

    def _system(
        self, named: dict[str, Any], batch: int, dtype: type, anchored: bool = False
    ) -> System:
        transition, process, initial = self.matrices(named, anchored)
        d = len(transition)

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
