"""The scale on which values are modelled, and the one rule that chooses it."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import evenly, row_moments, spread_sample

type ScaleOption = Literal["auto", "linear", "log2", "logit"]

_SAMPLE_GENES = 2000
SMALL_COUNT, _SMALL_SHARE = 20, 0.005  # counts have this share of such values, and intensities less
_FEWEST_COUNTS, _FEWEST_PROPORTIONS = 100, 20  # values; fewer could be so by chance


@dataclass(frozen=True)
class Scale:
    """``linear``, or ``log2``: log2(y) if ``offset`` is 0, and else log2(1 + y / offset).

    The second form holds zeros, and is mirrored below zero for background-subtracted values.
    ``counts`` is log2(1 + y), and ``logit`` is log2((y + offset) / (1 - y + offset)).
    """

    name: str = "linear"
    offset: float = 0.0
    floor: float = -np.inf  # results are never lower
    ceiling: float = np.inf

    def forward(self, values: Floats) -> Floats:
        if self.name == "linear":
            return values
        if self.name == "logit":
            if (np.minimum(values, 1 - values) <= -self.offset).any():
                raise ValueError("The fit is of proportions, so values must lie between 0 and 1.")
            return np.log2((values + self.offset) / (1 - values + self.offset))
        if self.name == "counts" and (values < 0).any():
            raise ValueError("The fit is of counts, so values cannot be negative.")
        if self.offset:
            return np.sign(values) * np.log1p(np.abs(values) / self.offset) / np.log(2)
        if (values <= 0).any():
            raise ValueError("The fit is on the log2 scale, so values must be above zero.")
        return np.log2(values)

    def log_jacobian(self, values: Floats) -> Floats:
        """Add this to a log density on the modelled scale, for one on the input's."""
        if self.name == "linear":
            return 0 * values
        if self.name == "logit":
            return np.log((1 / (values + self.offset) + 1 / (1 - values + self.offset)) / np.log(2))
        return -np.log((np.abs(values) + self.offset) * np.log(2))

    def inverse(self, modelled: Floats) -> Floats:
        if self.name != "linear":
            logs = np.clip(modelled, -700, 700)
            if self.name == "logit":
                modelled = (1 + 2 * self.offset) / (1 + np.exp2(-logs)) - self.offset
            elif self.offset:
                modelled = np.copysign(self.offset * np.expm1(np.abs(logs) * np.log(2)), logs)
            else:
                modelled = np.exp2(logs)
        if self.name == "counts":  # whole numbers come back whole
            whole = np.rint(modelled)
            modelled = np.where(np.abs(modelled - whole) < 1e-13 * whole, whole, modelled)
        bounded = self.floor > -np.inf
        return np.clip(modelled, self.floor, self.ceiling) if bounded else modelled

    def attrs(self) -> dict[str, Any]:
        numbers = {f"scale_{name}": getattr(self, name) for name in _NUMBERS}
        return {"scale": self.name} | numbers

    @classmethod
    def from_attrs(cls, attrs: dict[Any, Any]) -> Self:
        return cls(attrs["scale"], *(float(attrs[f"scale_{name}"]) for name in _NUMBERS))

    @property
    def phrase(self) -> str:
        return "on the table's own scale" if self.name == "linear" else f"on the {self} scale"

    def __str__(self) -> str:
        if self.name == "counts":
            return "log2(1 + count)"
        return (
            f"log2(1 + y / {self.offset:.3g})" if self.offset and self.name == "log2" else self.name
        )


_NUMBERS = ("offset", "floor", "ceiling")
COUNTS = Scale("counts", 1.0, 0.0)


def come_near_zero(positive: Floats) -> bool:
    return bool(np.count_nonzero(positive <= SMALL_COUNT) > _SMALL_SHARE * len(positive))


def look_like_counts(values: Floats) -> bool:
    """Whole numbers that come near zero, and vary about as much as counting must make them."""
    sample = values[evenly(len(values), _SAMPLE_GENES)]
    if (sample[:20] % 1 > 0).any() or np.count_nonzero(sample >= 0) < _FEWEST_COUNTS:
        return False
    if not come_near_zero(sample[sample > 0]) or (values % 1 > 0).any() or (values < 0).any():
        return False
    count, level, variance = row_moments(sample)
    usable = (count > 1) & (level > 0)
    return bool(usable.any() and np.median(variance[usable] / level[usable]) > 0.5)


def choose_scale(values: Floats, option: ScaleOption, as_they_are: bool = False) -> Scale:
    """The scale for these values. ``as_they_are`` is for models whose variances are given."""
    if option not in get_args(ScaleOption.__value__):
        raise ValueError(f"scale must be 'auto', 'linear', 'log2' or 'logit', not {option!r}.")
    if option == "linear" or (as_they_are and option == "auto"):
        return Scale()
    lowest = np.fmin.reduce(values, axis=None)
    highest = np.fmax.reduce(values, axis=None) if lowest >= 0 else np.inf
    if option == "logit" and highest > 1:
        raise ValueError("scale='logit' needs values from 0 to 1.")
    sample = values[spread_sample(values, _SAMPLE_GENES)]
    bounded = highest <= 1 and np.count_nonzero(sample >= 0) >= _FEWEST_PROPORTIONS
    linear = Scale(floor=0.0 if lowest >= 0 else -np.inf, ceiling=1.0 if bounded else np.inf)
    # Small proportions are as well served by logarithms, and rows stretched to 0..1 are none.
    if option == "logit" or (
        option == "auto" and bounded and highest > 0.5 and not _stretched(sample)
    ):
        margins = np.minimum(values, 1 - values)
        inside = margins[margins > 0]
        offset = (
            0.0 if lowest > 0 and highest < 1 else np.quantile(inside if inside.size else 0.5, 0.05)
        )
        return Scale("logit", float(offset), 0.0, 1.0)
    positive = sample[sample > 0] if (sample > 0).any() else values[values > 0]
    if not positive.size:
        if option == "log2":
            raise ValueError("scale='log2' needs positive values, and there are none.")
        return linear
    offset = 0.0 if lowest > 0 else float(np.quantile(positive, 0.05))
    logged = replace(linear, name="log2", offset=offset)
    return logged if option == "log2" or _looks_unlogged(sample, logged) else linear


def _stretched(rows: Floats) -> bool:
    return bool(np.mean(np.fmax.reduce(rows, axis=1) == 1) > 0.9)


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
