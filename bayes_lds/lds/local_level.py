"""Phong and Singh's gene-profile model with C = 1, in continuous time."""

from dataclasses import dataclass
from typing import Any

from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.problem import LogNormal, Matrix


@dataclass(frozen=True, kw_only=True)
class LocalLevel(Dynamics):
    """Each gene follows a random walk from an unknown level, and is measured with noise.

    Parameters
    ----------
    q
        Variance of the walk per unit of the input's time. None learns it.
    r
        Variance of a measurement. None learns it; 0 gives linear interpolation.
    pooling
        ``"shared"`` learns one value for all genes. ``"partial"`` learns one per gene, shrunk
        towards the others' by as much as the data say that genes are alike.
    """

    q: float | None = None

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        return [[1]], [[parameters["q"] * dt]]

    def start(self, **parameters: Any) -> Matrix:
        return [[0]]

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        return {"q": LogNormal(variance / (step * span) ** 0.5)}
