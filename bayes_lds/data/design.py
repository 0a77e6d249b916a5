"""When, on whom and under which condition each array was measured."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayes_lds.numerics.compiled import Floats, Ints

SAME_TIME = 1e-12  # times closer than this share of the span differ only by rounding


@dataclass(frozen=True, eq=False)
class Design:
    """One time, subject and condition per array, in the table's column order."""

    times: Floats
    subjects: NDArray[np.str_]
    conditions: NDArray[np.str_]

    @classmethod
    def of(
        cls,
        times: ArrayLike,
        subjects: ArrayLike | None = None,
        conditions: ArrayLike | None = None,
        n_arrays: int | None = None,
    ) -> Self:
        """Check what a user gave. Left out, there is one subject under one condition."""
        checked = _as_times(times)
        n_arrays = len(checked) if n_arrays is None else n_arrays
        design = cls(
            checked,
            np.full(n_arrays, "1") if subjects is None else _as_labels(subjects, "subject"),
            np.full(n_arrays, "all") if conditions is None else _as_labels(conditions, "condition"),
        )
        for name in ("times", "subjects", "conditions"):
            if (given := len(getattr(design, name))) != n_arrays:
                raise ValueError(f"There are {n_arrays} arrays (columns) but {given} {name}.")
        return design

    def __len__(self) -> int:
        return len(self.times)

    def take(self, columns: Ints) -> "Design":
        return Design(self.times[columns], self.subjects[columns], self.conditions[columns])

    def find_in(self, other: "Design") -> Ints:
        """The position in ``other`` of each array, or -1. Replicates pair off in order."""

        def keys(design: Design) -> pd.MultiIndex:
            frame = pd.DataFrame({name: each for name, (_, each) in design.coords().items()})
            return pd.MultiIndex.from_frame(frame.assign(n=frame.groupby(list(frame)).cumcount()))

        return np.arange(len(self)) if other is self else keys(other).get_indexer(keys(self))

    def find_state_in(self, other: "Design") -> Ints:
        """For each array, one in ``other`` with the same subject and time, or -1."""
        states = self.join(other).states
        first = np.full(len(states), -1)
        first[states[len(self) :]] = np.arange(len(other))
        return first[states[: len(self)]]

    def join(self, other: "Design") -> "Design":
        names = ("times", "subjects", "conditions")
        return Design(*(np.append(getattr(self, name), getattr(other, name)) for name in names))

    @cached_property
    def condition_codes(self) -> Ints:
        return _codes(self.conditions)

    @cached_property
    def series(self) -> Ints:
        """A code for each subject within its condition: arrays that share one share a path."""
        return _codes(self.condition_codes * len(self) + _codes(self.subjects))

    @cached_property
    def states(self) -> Ints:
        """A code for each series and time: arrays that share one are replicate measurements."""
        return _codes(self.series * len(self) + _codes(self.times))

    @cached_property
    def step(self) -> float:
        """The median gap between distinct times; 1 if there is only one time."""
        gaps = np.diff(np.unique(self.times))
        return float(np.median(gaps)) if len(gaps) else 1.0

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.times)) or 1.0

    def stored(self) -> dict[str, tuple[str, NDArray[Any]]]:
        """As variables of a result's ``fitted`` group."""
        return {
            f"fitted_{name}": ("fitted_array", each) for name, (_, each) in self.coords().items()
        }

    @classmethod
    def from_stored(cls, arrays: dict[str, NDArray[Any]]) -> Self:
        return cls.of(arrays["fitted_time"], arrays["fitted_subject"], arrays["fitted_condition"])

    def coords(self) -> dict[str, tuple[str, NDArray[Any]]]:
        return {
            "time": ("array", self.times),
            "subject": ("array", self.subjects),
            "condition": ("array", self.conditions),
        }


def _codes(labels: NDArray[Any]) -> Ints:
    if (labels == labels[0]).all():
        return np.zeros(len(labels), np.intp)
    return np.unique(labels, return_inverse=True)[1]


def _as_times(times: ArrayLike) -> Floats:
    given = np.asarray(times)
    if given.ndim != 1 or given.size == 0:
        raise ValueError(f"Give one time per array, as a flat list; got shape {given.shape}.")
    if given.dtype.kind == "O" and pd.api.types.infer_dtype(given) in (
        "datetime",
        "date",
        "timedelta",
    ):
        given = pd.to_timedelta(
            given - (given.min() if hasattr(given[0], "year") else given[0] * 0)
        ).to_numpy()
    if given.dtype.kind == "M":
        given = given - np.nanmin(given)
    if given.dtype.kind == "m":
        given = given / np.timedelta64(1, "h")
    try:
        numbers = given.astype(np.float64)
    except (TypeError, ValueError):
        shown = ", ".join(map(str, given[:8]))
        raise ValueError(f"Times must be numbers, without units; got {shown}.") from None
    if not np.isfinite(numbers).all():
        position = int(np.argmin(np.isfinite(numbers)))
        raise ValueError(f"The time of array {position + 1} is {numbers[position]}.")
    distinct = np.unique(numbers)
    apart = distinct[np.diff(distinct, prepend=-np.inf) > SAME_TIME * np.ptp(numbers)]
    if len(apart) == len(distinct):
        return numbers
    return apart[np.searchsorted(apart, numbers, side="right") - 1]


def _as_labels(labels: ArrayLike, name: str) -> NDArray[np.str_]:
    given = np.asarray(labels)
    if given.ndim != 1:
        raise ValueError(f"Give one {name} per array, as a flat list; got shape {given.shape}.")
    if (absent := pd.isna(given)).any():
        raise ValueError(f"The {name} of array {int(np.argmax(absent)) + 1} is missing.")
    return given.astype(str)
