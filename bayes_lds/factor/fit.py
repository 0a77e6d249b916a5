"""A fitted genome-wide system, applied to a table."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.gaussian import without
from bayes_lds._numerics.parallel import single_threaded_blas
from bayes_lds.core.course import Cells, Sites
from bayes_lds.core.fit import Fit
from bayes_lds.core.predictive import StudentT
from bayes_lds.factor.genes import Genes, sites_of
from bayes_lds.factor.parameters import Parameters
from bayes_lds.factor.states import States


@dataclass(frozen=True, eq=False)
class FactorFit(Fit):
    parameters: Parameters
    scores: dict[int, float] = field(default_factory=dict)  # held out, by the number of states

    def predict(self, cells: Cells) -> StudentT:
        return self._predict(cells, noisy=True)

    def denoise(self, cells: Cells) -> StudentT:
        return self._predict(cells, noisy=False)

    @single_threaded_blas
    def leave_one_out(self, cells: Cells) -> StudentT:
        genes, unit, rows = self._regression[0], self.parameters.unit, cells.rows
        mean, leverage, from_states = (each[cells] for each in self._cells)
        values, shape, rate = self._sites.value[cells], genes.shape[rows], genes.rate[rows]
        weight = 1.0 if genes.weights is None else np.maximum(genes.weights[cells], 1e-12)
        # A value has a say in its gene's regression, and in its array's state.
        left = np.maximum(1 - weight * leverage, 1e-6)
        left *= np.maximum(1 - weight * from_states * shape / rate, 0.05)
        has_others = (~self.course.gaps).sum(axis=1)[rows] > 1
        error = np.where(has_others, (values - mean) / left, np.nan)
        shape = np.maximum(shape - 0.5 * weight, self.parameters.prior.shape)
        rate = np.maximum(rate - (weight * error) ** 2 * left / 2, self.parameters.prior.rate)
        variance = rate / (shape - 1) * (1 + (1 / left - 1) / weight)
        return StudentT(unit * (values - error), unit * np.sqrt(variance), 2 * shape)

    @single_threaded_blas
    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        draws = np.repeat(self.course.values[None], n_draws, axis=0)
        for completed in draws:
            genes, states = self._regress(rng)
            measured = self.parameters.unit * genes.draw(rng).measure(states, rng)
            np.copyto(completed, measured, where=self.course.gaps)
        return draws

    def gene_parameters(self) -> dict[str, Floats]:
        return {"r": self._regression[0].noise * self.parameters.unit**2}

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        return {"fitted": self.parameters.to_dataset(), "factors": self._identified()}

    @cached_property
    def _sites(self) -> Sites:
        return sites_of(self.course, self.parameters.unit)

    @cached_property
    def _regression(self) -> tuple[Genes, States]:
        return self._regress(None)

    @single_threaded_blas
    def _regress(self, rng: np.random.Generator | None) -> tuple[Genes, States]:
        paths, at = self.parameters.paths(self.course.design, rng)
        return Genes.given(self._sites, paths.at(at), self.parameters.prior), paths.at(at)

    @cached_property
    @single_threaded_blas
    def _cells(self) -> tuple[Floats, Floats, Floats]:
        genes, states = self._regression
        return genes.predict(states)

    def _predict(self, cells: Cells, noisy: bool) -> StudentT:
        genes, unit = self._regression[0], self.parameters.unit
        (mean, leverage, from_states), noise = (
            (each[cells] for each in self._cells),
            genes.noise[cells.rows],
        )
        variance = noise * leverage + from_states
        if noisy and self.course.limits is not None:  # a gap's own site is not among the others
            site, extra = (each[cells] for each in self._sites)
            mean, variance = without(mean, variance, site, noise + extra)
        variance += noise * noisy
        variance[np.isnan(mean)] = np.nan
        return StudentT(unit * mean, unit * np.sqrt(variance), 2 * genes.shape[cells.rows])

    def _identified(self) -> xr.Dataset:
        """Programmes and loadings along principal axes, and the modes of A."""
        (genes, states), grid = self._regression, self.parameters.grid
        root = states.spread_root()
        loadings = genes.mean[:, :-1] * self.parameters.unit @ root
        axes = np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
        axes *= np.sign(np.sum((loadings @ axes) ** 3, axis=0) + 1e-300)
        programmes = states.standardised(np.linalg.inv(root @ axes))
        periods, rates = self.parameters.transition.modes(grid.step)
        sds = np.sqrt(np.einsum("aii->ai", programmes.covariance))
        variables = {
            "programme": (("array", "factor"), programmes.mean),
            "programme_sd": (("array", "factor"), sds),
            "loading": (("gene", "factor"), loadings @ axes + 0 * genes.mean[:, -1:]),
            "period": ("mode", periods),
            "decay_rate": ("mode", rates),
            "held_out_score": ("n_states", list(self.scores.values())),
        }
        coords = self.course.coords() | {"n_states": np.array(list(self.scores), int)}
        return xr.Dataset(variables, coords, {"grid_step": grid.step})
