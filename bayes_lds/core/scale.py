"""The scale on which values are modelled, and the one rule that chooses it."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments, spread_sample

type ScaleOption = Literal["auto", "linear", "log2"]

_SAMPLE_GENES = 2000


@dataclass(frozen=True)
class Scale:
    """``linear``, or ``log2``: log2(y) if ``offset`` is 0, and else log2(1 + y / offset).

    The second form holds zeros, and is mirrored below zero for background-subtracted values.
    """

    name: str = "linear"
    offset: float = 0.0
    floor: float = -np.inf  # results are never lower

    def forward(self, values: Floats) -> Floats:
        if self.name == "linear":
            return values
        if self.offset:
            return np.sign(values) * np.log1p(np.abs(values) / self.offset) / np.log(2)
        if (values <= 0).any():
            raise ValueError("The fit is on the log2 scale, so values must be above zero.")
        return np.log2(values)

    def log_jacobian(self, values: Floats) -> Floats:
        """Add this to a log density on the modelled scale, for one on the input's."""
        if self.name == "linear":
            return 0 * values
        return -np.log((np.abs(values) + self.offset) * np.log(2))

    def inverse(self, modelled: Floats) -> Floats:
        if self.name == "log2":
            logs = np.clip(modelled, -700, 700)
            if self.offset:
                modelled = np.copysign(self.offset * np.expm1(np.abs(logs) * np.log(2)), logs)
            else:
                modelled = np.exp2(logs)
        return modelled if self.floor == -np.inf else np.maximum(modelled, self.floor)

    def attrs(self) -> dict[str, Any]:
        return {"scale": self.name, "scale_offset": self.offset, "scale_floor": self.floor}

    @classmethod
    def from_attrs(cls, attrs: dict[Any, Any]) -> Self:
        return cls(attrs["scale"], float(attrs["scale_offset"]), float(attrs["scale_floor"]))

    def __str__(self) -> str:
        return f"log2(1 + y / {self.offset:.3g})" if self.offset else self.name


def choose_scale(values: Floats, option: ScaleOption, as_they_are: bool = False) -> Scale:
    """The scale for these values. ``as_they_are`` is for models whose variances are given."""
    if option not in ("auto", "linear", "log2"):
        raise ValueError(f"scale must be 'auto', 'linear' or 'log2', not {option!r}.")
    if option == "linear" or (as_they_are and option == "auto"):
        return Scale()
    lowest = np.fmin.reduce(values, axis=None)
    linear = Scale(floor=0.0 if lowest >= 0 else -np.inf)
    sample = values[spread_sample(values, _SAMPLE_GENES)]
    positive = sample[sample > 0] if (sample > 0).any() else values[values > 0]
    if not positive.size:
        if option == "log2":
            raise ValueError("scale='log2' needs positive values, and there are none.")
        return linear
    offset = 0.0 if lowest > 0 else float(np.quantile(positive, 0.05))
    logged = Scale("log2", offset, linear.floor)
    return logged if option == "log2" or _looks_unlogged(sample, logged) else linear


def _looks_unlogged(values: Floats, logged: Scale) -> bool:
    """Whether noise grows in proportion to the value, as it does before logs are taken."""
    if not len(values):
        return False
    low, middle, high = np.nanquantile(values, [0.005, 0.5, 0.995])
    bounded = np.clip(values, low, high)  # so that a wild cell decides nothing
    if np.nansum(np.minimum(bounded, 0)) < -0.02 * np.nansum(np.maximum(bounded, 0)):
        return False
    count, level, variance = row_moments(values)
    # log(1 + y) is linear near zero, so weak genes look unlogged even in logged tables.
    strong = level > (0.5 * np.quantile(level, 0.75) if len(values) >= 50 else 0)
    if not strong.any():
        return False
    # The slope is 0 for logged values, 1/2 for pure counts and 1 for proportional noise. Logged
    # values seldom span a wide range, so a narrower one needs a steeper slope.
    slope = _least_slope(np.log(level[strong]), np.log(variance[strong]) / 2)
    if (high > 8 * middle and slope > 0.25) or (high > 3 * middle and slope > 0.6):
        return True
    rows = values[strong & (count >= 3)]
    if not len(rows):
        return False
    before, after = _skew(rows), _skew(logged.forward(rows))
    error = np.sqrt(6 / np.isfinite(rows).sum())
    return bool(before > max(0.25, 2.5 * error) and abs(after) < 0.4 * before)


def _least_slope(log_level: Floats, log_spread: Floats) -> float:
    """A lower confidence limit for the slope of spread on level."""
    if len(log_level) < 4:
        return 0.0
    keep = log_level <= np.quantile(log_level, 0.995, method="higher")
    x, y = log_level[keep] - log_level[keep].mean(), log_spread[keep] - log_spread[keep].mean()
    if not x.any():
        return 0.0
    slope = x @ y / (x @ x)
    error = np.sqrt(np.sum((y - slope * x) ** 2) / (len(x) - 2) / (x @ x))
    return float(slope - 2 * error)


def _skew(rows: Floats) -> float:
    _, mean, variance = row_moments(rows)
    standard = (rows - mean[:, None]) / np.sqrt(np.maximum(variance, 1e-300))[:, None]
    return float(np.nanmean(standard * standard * standard))
