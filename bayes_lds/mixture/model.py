"""The default model. ``docs/profile-mixture.md`` gives its equations."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model, Simulated
from bayes_lds.core.normalisation import Normalisation
from bayes_lds.mixture import hyper
from bayes_lds.mixture.basis import NOISE, Basis
from bayes_lds.mixture.fit import MixtureFit
from bayes_lds.mixture.panes import PANE_ARRAYS, PanedFit
from bayes_lds.mixture.parameters import Parameters

_SIMULATED_CLASSES = 8


@dataclass(frozen=True, kw_only=True)
class ProfileMixture(Model):
    """Genes fall into classes that share structure over the arrays, under a dynamical prior.

    It learns from the other genes as far as there are any, and otherwise leans on the dynamics.
    There is nothing to tune.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 200, missing_rate=0.1, seed=0)["data"]
    >>> bl.impute(data, bl.ProfileMixture())["imputed"].attrs["n_unfilled"]
    0
    """

    description: ClassVar[str] = (
        "a mixture of Student-t profile classes whose covariances over the arrays are shrunk "
        "towards a linear dynamical system in time"
    )
    command_name: ClassVar[str] = "mixture"
    has_leave_one_out: ClassVar[bool] = True
    has_profiles: ClassVar[bool] = True
    takes: ClassVar = "sites"

    def fit(self, course: TimeCourse) -> Fit:
        return (MixtureFit if len(course.design) <= PANE_ARRAYS else PanedFit).learn(course)

    def restore(self, fitted: xr.Dataset, course: TimeCourse) -> Fit:
        if "pane" in fitted.dims:
            return PanedFit.restore(fitted, course)
        return MixtureFit.restore(Parameters.from_dataset(fitted), course)

    def shares_profiles(self, fitted: xr.Dataset) -> bool:
        return Design.from_stored(fitted).has_subjects

    def is_blind_to(self, normalisation: Normalisation) -> bool:
        return not normalisation.scaled  # it finds centred rows itself, and frees their levels

    def simulate(self, design: Design, n_genes: int, rng: np.random.Generator) -> Simulated:
        components, usual, *_ = Basis.of(design, design)
        weights = usual * rng.exponential(size=len(usual))
        weights[NOISE] = noise = usual[NOISE]
        centre = np.tensordot(weights, components, 1)
        pooled = _inverse_wishart(centre, hyper.POOLED_STRENGTH.median, rng)
        shares = rng.dirichlet(np.full(_SIMULATED_CLASSES, 5.0))
        classes = rng.choice(len(shares), n_genes, p=shares)
        df = hyper.POOLED_DF.median * hyper.CLASS_DF_FACTOR
        scales, measured = df / rng.chisquare(df, n_genes), np.empty((n_genes, len(design)))
        for label in range(len(shares)):
            sized = rng.lognormal(0, 0.7) * pooled
            root = np.linalg.cholesky(_inverse_wishart(sized, hyper.CLASS_STRENGTH.median, rng))
            mean = root @ rng.standard_normal(len(root)) / np.sqrt(hyper.CLASS_MEAN_WEIGHT)
            shocks = rng.standard_normal((np.sum(classes == label), len(root)))
            shocks *= np.sqrt(scales[classes == label, None])
            measured[classes == label] = mean + shocks @ root.T
        # The noise is the part of a measurement that the dynamics assign to it.
        profiles = measured - noise * np.linalg.solve(centre, measured.T).T
        truth = {"profile_class": ("gene", classes), "scale": ("gene", scales)}
        return Simulated(profiles, measured, truth)


def _inverse_wishart(centre: Floats, strength: float, rng: np.random.Generator) -> Floats:
    """A covariance whose inverse has mean ``inv(centre)``."""
    dof, root = round(strength) + len(centre) - 1, np.linalg.cholesky(centre)
    shocks = rng.standard_normal((dof, len(centre)))
    return root @ np.linalg.solve(shocks.T @ shocks / dof, root.T)
