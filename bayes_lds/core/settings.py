"""Checks of the numbers that users pass as settings. NumPy's scalars count as Python's."""

from numbers import Integral, Real
from typing import Any

import numpy as np

type Seed = int | np.random.Generator | None


def whole_number(value: Any, name: str) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {value!r}.")
    return int(value)


def store_whole_number(model: object, name: str) -> None:
    """Check a frozen model's setting, unless it is None, and keep it as a plain ``int``."""
    if (value := getattr(model, name)) is not None:
        object.__setattr__(model, name, whole_number(value, name))


def probability(value: Any, name: str = "ci_prob", usual: float = 0.9) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as {usual}; got {value!r}.")
    return float(value)


def fix_seed(seed: Seed) -> int:
    """A seed that can be stored, so that even an unseeded run can be repeated."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**31))
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    return int(seed)
