"""The default model. ``docs/profile-mixture.md`` gives its equations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.mixture.basis import Kind, make_basis
from bayes_lds.mixture.fit import MixtureFit
from bayes_lds.mixture.learn import CLASS_DF_FACTOR, CLASS_MEAN_WEIGHT, CLASS_STRENGTH
from bayes_lds.mixture.pooled import USUAL_DF, USUAL_STRENGTH
from bayes_lds.mixture.state import State
from bayes_lds.model import Generative
from bayes_lds.numerics.compiled import Floats

MOST_ARRAYS = 600
_SIMULATED_CLASSES = 8


@dataclass(frozen=True, kw_only=True)
class ProfileMixture(Generative):
    """Genes fall into classes that share structure over the arrays, under a dynamical prior.

    It learns from the other genes as far as there are any, and otherwise leans on the dynamics.
    There is nothing to tune. It takes up to 600 arrays.
    """

    def fit(self, course: TimeCourse) -> MixtureFit:
        _check_size(course.design)
        return MixtureFit.of(course)

    def restore(self, result: xr.DataTree) -> MixtureFit:
        converged = bool(result.attrs["converged"])
        return MixtureFit(State.from_dataset(result["fitted"].to_dataset(), converged))

    def simulate(
        self, design: Design, n_genes: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        _check_size(design)
        basis = make_basis(design, design)
        is_noise = basis.kinds == Kind.NOISE
        weights = basis.default_weights() * rng.exponential(size=len(is_noise))
        weights[is_noise] = basis.default_weights()[is_noise]
        noise, centre = float(weights[is_noise][0]), np.tensordot(weights, basis.matrices, 1)
        pooled = _inverse_wishart(centre, USUAL_STRENGTH, rng)
        shares = rng.dirichlet(np.full(_SIMULATED_CLASSES, 5.0))
        classes, df = rng.choice(len(shares), n_genes, p=shares), USUAL_DF * CLASS_DF_FACTOR
        scales, measured = df / rng.chisquare(df, n_genes), np.empty((n_genes, len(design)))
        for label in range(len(shares)):
            own = rng.lognormal(0, 0.7) * pooled
            root = np.linalg.cholesky(_inverse_wishart(own, CLASS_STRENGTH, rng))
            mean = root @ rng.standard_normal(len(root)) / np.sqrt(CLASS_MEAN_WEIGHT)
            shocks = rng.standard_normal((np.sum(classes == label), len(root)))
            measured[classes == label] = (
                mean + np.sqrt(scales[classes == label, None]) * shocks @ root.T
            )
        # The noise is the part of a measurement that the dynamics assign to it.
        profiles = measured - noise * np.linalg.solve(centre, measured.T).T
        return profiles, measured, {"profile_class": ("gene", classes), "scale": ("gene", scales)}


def _inverse_wishart(centre: Floats, strength: float, rng: np.random.Generator) -> Floats:
    """A covariance whose inverse has mean ``inv(centre)``."""
    dof, root = round(strength) + len(centre) - 1, np.linalg.cholesky(centre)
    shocks = rng.standard_normal((dof, len(centre)))
    return root @ np.linalg.solve(shocks.T @ shocks / dof, root.T)


def _check_size(design: Design) -> None:
    if len(design) > MOST_ARRAYS:
        raise ValueError(
            f"ProfileMixture takes up to {MOST_ARRAYS} arrays, and there are {len(design):,}. "
            "LocalLevel has no limit."
        )
