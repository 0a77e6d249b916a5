"""The built-in dynamics, in continuous time. They add with ``+``."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.state_space import LogNormal, Matrix


@dataclass(frozen=True, kw_only=True)
class LocalLevel(Dynamics):
    """Each gene follows a random walk from an unknown level, and is measured with noise.

    This is Phong and Singh's gene-profile model with C = 1.

    Parameters
    ----------
    q
        Variance of the walk per unit of the input's time. None learns it.
    r, pooling
        As in :class:`Dynamics`. ``r=0`` gives linear interpolation.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.impute([1, None, 3], bl.LocalLevel(q=1, r=0))["imputed/estimate"].values
    array([[1., 2., 3.]])
    """

    command_name: ClassVar[str] = "level"

    q: float | None = None

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        return [[1]], [[parameters["q"] * dt]]

    def start(self, **parameters: Any) -> Matrix:
        return [[0]]

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        return {"q": LogNormal(variance / (step * span) ** 0.5)}


@dataclass(frozen=True, kw_only=True)
class Autoregressive(Dynamics):
    """Each gene wanders about its own level, and is drawn back to it (Ornstein-Uhlenbeck).

    Parameters
    ----------
    q, r, pooling
        As in :class:`LocalLevel`.
    timescale
        Over a step ``dt``, Phong and Singh's transition C is ``exp(-dt / timescale)``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.simulate(bl.Autoregressive(q=1, timescale=3, r=0.1), 50, seed=0)["data"].shape
    (50, 12)
    """

    command_name: ClassVar[str] = "ar"

    q: float | None = None
    timescale: float | None = None

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        decay, gained = _damping(dt, parameters)
        return [[decay]], [[gained]]

    def start(self, **parameters: Any) -> Matrix:
        return [[parameters["q"] * parameters["timescale"] / 2]]

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        timescale = (step * span) ** 0.5
        return {"q": LogNormal(variance / timescale), "timescale": LogNormal(timescale, 1.0)}


@dataclass(frozen=True, kw_only=True)
class LocalTrend(Dynamics):
    """Each gene has a slope that wanders, which gives smooth profiles and straight forecasts.

    Add a :class:`LocalLevel` for the local linear trend of the time-series literature.

    Parameters
    ----------
    q, slope_variance
        The variance that the slope gains per unit of time, and that it starts with.
    r, pooling
        As in :class:`Dynamics`.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> fit = bl.impute([1, 2, 3, None], bl.LocalTrend(q=1e-6, slope_variance=1, r=1e-6))
    >>> fit["imputed/estimate"].values.round(2)
    array([[1., 2., 3., 4.]])
    """

    command_name: ClassVar[str] = "trend"

    q: float | None = None
    slope_variance: float | None = None

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        gained = parameters["q"] * dt
        cross = gained * dt / 2
        return [[1, dt], [0, 1]], [[gained * dt**2 / 3, cross], [cross, gained]]

    def start(self, **parameters: Any) -> Matrix:
        return [[0, 0], [0, parameters["slope_variance"]]]

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        reach = (step * span) ** 0.5
        return {
            "q": LogNormal(variance / reach**3, 3.0),
            "slope_variance": LogNormal(variance / reach**2),
        }


@dataclass(frozen=True, kw_only=True)
class Oscillator(Dynamics):
    """Each gene cycles about its level, with an amplitude and phase that drift.

    Parameters
    ----------
    period, timescale
        The length of a cycle and the time over which its phase is forgotten, in the input's unit.
    q, r, pooling
        As in :class:`LocalLevel`.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> truth = bl.Oscillator(q=0.05, period=6, timescale=30, r=0.1)
    >>> fit = bl.impute(bl.simulate(truth, 200, seed=0)["data"], bl.Oscillator())
    >>> round(float(fit["posterior/period"].mean()))
    6
    """

    command_name: ClassVar[str] = "oscillator"

    q: float | None = None
    period: float | None = None
    timescale: float | None = None

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        (decay, gained), angle = _damping(dt, parameters), 2 * np.pi * dt / parameters["period"]
        cos, sin = decay * np.cos(angle), decay * np.sin(angle)
        return [[cos, sin], [-sin, cos]], [[gained, 0], [0, gained]]

    def start(self, **parameters: Any) -> Matrix:
        variance = parameters["q"] * parameters["timescale"] / 2
        return [[variance, 0], [0, variance]]

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        # Periods from two steps to the whole span lie within two standard deviations.
        width = max(np.log(span / (2 * step)) / 4, 0.25)
        return {
            "q": LogNormal(variance / span),
            "period": LogNormal((2 * step * span) ** 0.5, width, many_modes=True),
            "timescale": LogNormal(span / 2, 1.0),
        }


def _damping(dt: Any, parameters: dict[str, Any]) -> tuple[Any, Any]:
    """How much of a state is left after ``dt``, and the variance that it has gained."""
    rate = dt / parameters["timescale"]
    return np.exp(-rate), -parameters["q"] * parameters["timescale"] / 2 * np.expm1(-2 * rate)
