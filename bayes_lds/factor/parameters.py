"""What is learned of the genome-wide system. Each gene's parameters follow in closed form."""

from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.core.design import Design
from bayes_lds.factor.genes import GenePrior
from bayes_lds.factor.states import MOST_GRID_POINTS, Grid, Paths, Transition, smooth


class Parameters(NamedTuple):
    design: Design
    grid: Grid
    unit: float  # values are divided by this
    transition: Transition
    prior: GenePrior
    precision: Floats  # (array, state, state) the genes' evidence about each array's state
    information: Floats  # (array, state) that precision times the state that they point to

    def paths(
        self, design: Design, rng: np.random.Generator | None = None
    ) -> tuple[Paths, tuple[Ints, Ints]]:
        """The states on a grid that also covers ``design``, and where its arrays lie on that."""
        both, n, p = self.design.join(design), len(self.design), len(self.transition.drift)
        points = self.grid.points(both.times)
        points -= points.min()
        if points.max() > 5 * MOST_GRID_POINTS:
            raise ValueError("These times lie too far outside the ones that were fitted.")
        shape, at = (points.max() + 1, both.series.max() + 1), (points[:n], both.series[:n])
        precision, information = np.zeros((*shape, p, p)), np.zeros((*shape, p))
        np.add.at(precision, at, self.precision)
        np.add.at(information, at, self.information)
        return smooth(self.transition, precision, information, rng), (points[n:], both.series[n:])

    def to_dataset(self) -> xr.Dataset:
        square, (matrix, drift, noise) = ("factor", "other_factor"), self.transition
        variables: dict[str, Any] = {
            "transition": (square, matrix),
            "drift": ("factor", drift),
            "process": (square, noise),
            "loading_precision": (square, self.prior.precision),
            "precision": (("fitted_array", *square), self.precision),
            "information": (("fitted_array", "factor"), self.information),
        }
        attrs = {"unit": self.unit, "shape": self.prior.shape, "rate": self.prior.rate}
        return xr.Dataset(variables | self.design.stored(), attrs=attrs | self.grid._asdict())

    @classmethod
    def from_dataset(cls, fitted: xr.Dataset) -> Self:
        arrays, attrs = {str(name): each.values for name, each in fitted.items()}, fitted.attrs
        return cls(
            Design.from_stored(arrays),
            Grid(attrs["origin"], attrs["step"]),
            attrs["unit"],
            Transition(arrays["transition"], arrays["drift"], arrays["process"]),
            GenePrior(arrays["loading_precision"], attrs["shape"], attrs["rate"]),
            arrays["precision"],
            arrays["information"],
        )
