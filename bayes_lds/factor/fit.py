"""A fitted genome-wide system, applied to any genes and times."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.special import gammaln, stdtr, stdtrit

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.factor.genes import GenePrior, Genes, with_ones
from bayes_lds.factor.states import MOST_GRID_POINTS, Grid, Paths, Transition, smooth
from bayes_lds.model import GenerativeFit, Prediction
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.parallel import single_threaded_blas


@dataclass(frozen=True, eq=False)
class FactorFit(GenerativeFit):
    """Everything but the genes' own parameters, which follow in closed form for any gene."""

    design: Design
    grid: Grid
    unit: float  # values are divided by this
    transition: Transition
    prior: GenePrior
    precisions: Floats  # (array, state, state) the genes' evidence about each array's state
    pulls: Floats  # (array, state)
    settled: bool = True
    summary: xr.Dataset | None = None

    @property
    def converged(self) -> bool:
        return self.settled

    def paths(
        self, design: Design, rng: np.random.Generator | None = None
    ) -> tuple[Paths, tuple[Ints, Ints]]:
        """The states on a grid that also covers ``design``, and where its arrays lie on that."""
        both, n = self.design.join(design), len(self.design)
        points = self.grid.points(both.times)
        points -= points.min()
        if points.max() > 5 * MOST_GRID_POINTS:
            raise ValueError("These times lie too far outside the ones that were fitted.")
        shape, at = (points.max() + 1, both.series.max() + 1), (points[:n], both.series[:n])
        precisions, pulls = (
            np.zeros(shape + self.precisions.shape[1:]),
            np.zeros(shape + self.pulls.shape[1:]),
        )
        np.add.at(precisions, at, self.precisions)
        np.add.at(pulls, at, self.pulls)
        return smooth(self.transition, precisions, pulls, rng), (points[n:], both.series[n:])

    def regress(
        self, course: TimeCourse, rng: np.random.Generator | None = None
    ) -> tuple[Genes, Floats, Floats]:
        """The genes' parameters, and the states' means and covariances at the arrays."""
        paths, at = self.paths(course.design, rng)
        states, doubt = paths.mean[at], paths.covariance[at]
        return Genes.given(course.values / self.unit, states, doubt, self.prior), states, doubt

    @single_threaded_blas()
    def predict(self, course: TimeCourse, ci_prob: float, denoise: bool = False) -> Prediction:
        genes, states, doubt = self.regress(course)
        mean, leverage, from_states = genes.predict(states, doubt)
        sd = self.unit * np.sqrt(genes.noise[:, None] * (leverage + (not denoise)) + from_states)
        df, mean = 2 * genes.shape[:, None], self.unit * mean
        if not denoise:
            seen = ~np.isnan(course.values)
            mean[seen], sd[seen] = course.values[seen], 0
        reach = stdtrit(df, 0.5 + ci_prob / 2) * np.sqrt(1 - 2 / df) * sd
        return Prediction(
            np.array([mean, sd, mean - reach, mean + reach]), {"r": genes.noise * self.unit**2}
        )

    @single_threaded_blas()
    def draw(self, course: TimeCourse, n_draws: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((n_draws, *course.values.shape))
        for completed in draws:
            genes, states, _ = self.regress(course, rng)
            completed[:] = np.where(
                np.isnan(course.values),
                self.unit * measure(genes.draw(rng), states, rng),
                course.values,
            )
        return draws

    @single_threaded_blas()
    def leave_cells_out(self, course: TimeCourse) -> Floats:
        genes, states, doubt = self.regress(course)
        mean, leverage, from_states = genes.predict(states, doubt)
        shape, values = genes.shape[:, None] - 0.5, course.values / self.unit
        # A value pulls on its gene's regression, and on its array's state.
        left = np.maximum(1 - leverage, 1e-6) * np.maximum(
            1 - from_states * (genes.shape / genes.rate)[:, None], 0.05
        )
        error = np.where(
            np.isfinite(values).sum(axis=1, keepdims=True) > 1, (values - mean) / left, np.nan
        )
        rate = np.maximum(genes.rate[:, None] - error**2 * left / 2, self.prior.rate)
        width = np.sqrt(rate / shape / left)
        tails = (shape + 0.5) * np.log1p((error / width) ** 2 / (2 * shape))
        density = (
            gammaln(shape + 0.5)
            - gammaln(shape)
            - np.log(np.sqrt(2 * np.pi * shape) * width * self.unit)
            - tails
        )
        sd = width * np.sqrt(shape / np.maximum(shape - 1, 0.05))
        return np.array(
            [(values - error) * self.unit, sd * self.unit, density, stdtr(2 * shape, error / width)]
        )

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        square, (matrix, drift, noise) = ("factor", "other_factor"), self.transition
        variables: dict[str, Any] = {
            "transition": (square, matrix),
            "drift": ("factor", drift),
            "process": (square, noise),
            "loading_precision": (square, self.prior.precision),
            "precision": (("fitted_array", *square), self.precisions),
            "pull": (("fitted_array", "factor"), self.pulls),
        }
        attrs = self.grid._asdict() | {
            "unit": self.unit,
            "shape": self.prior.shape,
            "rate": self.prior.rate,
        }
        fitted = {"fitted": xr.Dataset(variables | self.design.stored(), attrs=attrs)}
        return fitted if self.summary is None else fitted | {"factors": self.summary}

    @classmethod
    def restore(cls, fitted: xr.Dataset, converged: bool) -> Self:
        arrays, attrs = {str(name): each.values for name, each in fitted.items()}, fitted.attrs
        return cls(
            Design.from_stored(arrays),
            Grid(attrs["origin"], attrs["step"]),
            attrs["unit"],
            Transition(arrays["transition"], arrays["drift"], arrays["process"]),
            GenePrior(arrays["loading_precision"], attrs["shape"], attrs["rate"]),
            arrays["precision"],
            arrays["pull"],
            converged,
        )


def measure(drawn: Genes, states: Floats, rng: np.random.Generator) -> Floats:
    """New measurements, from drawn gene parameters and states."""
    profiles = drawn.mean @ with_ones(states).T
    return profiles + np.sqrt(drawn.rate)[:, None] * rng.standard_normal(profiles.shape)
