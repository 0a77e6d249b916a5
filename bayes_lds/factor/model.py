"""Phong and Singh's genome-wide model (their eqs. 1-4)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import xarray as xr

from bayes_lds._numerics.parallel import single_threaded_blas
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.model import Model, Simulated
from bayes_lds.core.normalisation import Normalisation
from bayes_lds.core.posterior import Posterior, Sampling
from bayes_lds.core.settings import store_whole_number
from bayes_lds.factor import em, sample
from bayes_lds.factor.fit import FactorFit
from bayes_lds.factor.parameters import Parameters
from bayes_lds.factor.states import Grid


@dataclass(frozen=True, kw_only=True)
class FactorLDS(Model):
    """A few hidden states follow x' = A x + b + N(0, Q), and each gene is level + C x + N(0, r).

    Each subject has its own path. A, Q, C and each gene's r are learned by EM.

    Parameters
    ----------
    p
        The number of states. None chooses it by the fit to held-out values.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.FactorLDS(p=2), 300, times=range(20), seed=0)["data"]
    >>> bl.impute(data, bl.FactorLDS())["factors/programme"].shape
    (20, 2)
    """

    description: ClassVar[str] = "a linear dynamical system whose hidden states drive all genes"
    command_name: ClassVar[str] = "factor"
    has_leave_one_out: ClassVar[bool] = True
    has_profiles: ClassVar[bool] = True
    takes: ClassVar = "sites"

    p: int | None = None

    def __post_init__(self) -> None:
        store_whole_number(self, "p")

    @single_threaded_blas
    def fit(self, course: TimeCourse) -> FactorFit:
        if self.p and self.p > em.most_states(course):
            raise ValueError(f"This table can support at most p={em.most_states(course)} states.")
        scores = {} if self.p else em.held_out_scores(course)
        return replace(em.learn(course, self.p or em.best_size(scores)), scores=scores)

    def restore(self, fitted: xr.Dataset, course: TimeCourse) -> FactorFit:
        return FactorFit(course, Parameters.from_dataset(fitted))

    def sample(self, course: TimeCourse, sampling: Sampling) -> Posterior:
        sampling.refuse_priors(self)
        return sample.sample(self.fit(course), sampling)

    def is_blind_to(self, normalisation: Normalisation) -> bool:
        return not normalisation.scaled and not normalisation.groups.any()  # one flat level a gene

    def facts(self, result: xr.DataTree) -> dict[str, str]:
        if "factors" not in result.children:
            return {}
        periods = np.unique(result["factors/period"])
        cycles = ", ".join(f"{period:.3g}" for period in periods[np.isfinite(periods)])
        return {"States": f"{result['factors'].sizes['factor']}, with periods: {cycles or 'none'}"}

    def simulate(self, design: Design, n_genes: int, rng: np.random.Generator) -> Simulated:
        """Pairs of states are damped cycles, and an odd one decays. By default there are three."""
        p, grid = self.p or 3, Grid.of(design)
        shortest, longest = np.log(4 * design.step), np.log(4 * design.step + design.span)
        periods = np.exp(rng.uniform(shortest, longest, -(-p // 2)))
        periods[p // 2 :] = np.inf
        roots = np.exp(grid.step * (2j * np.pi / periods - 1 / design.span))
        points = grid.points(design.times)
        shape = (points.max() + 1, design.series.max() + 1, len(roots), 2)
        shocks = rng.standard_normal(shape) @ [1, 1j]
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
        errors = np.sqrt(noise)[:, None] * rng.standard_normal(profiles.shape)
        return Simulated(profiles, profiles + errors, truth)
