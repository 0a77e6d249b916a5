"""When, on whom and under which condition each array was measured."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayes_lds._numerics.compiled import Bools, Floats, Ints

SAME_TIME = 1e-12  # times closer than this share of the span differ only by rounding
PROFILE_SUBJECT = "(profile)"  # an empty array of this subject stands for its condition's profile
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z -]+)?")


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

    def take(self, columns: Ints | slice) -> Design:
        return Design(self.times[columns], self.subjects[columns], self.conditions[columns])

    def find_in(self, other: Design) -> Ints:
        """The position in ``other`` of each array, or -1. Replicates pair off in order."""

        def keys(design: Design) -> pd.MultiIndex:
            frame = design.to_frame()
            return pd.MultiIndex.from_frame(frame.assign(n=frame.groupby(list(frame)).cumcount()))

        return np.arange(len(self)) if other is self else keys(other).get_indexer(keys(self))

    def find_state_in(self, other: Design) -> Ints:
        """For each array, one in ``other`` with the same subject and time, or -1."""
        states = self.join(other).states
        first = np.full(len(states), -1)
        first[states[len(self) :]] = np.arange(len(other))
        return first[states[: len(self)]]

    def join(self, other: Design) -> Design:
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
    def series_columns(self) -> list[Ints]:
        """Each series' columns, in time order."""
        columns = np.lexsort((self.times, self.series))
        return np.split(columns, np.flatnonzero(np.diff(self.series[columns])) + 1)

    @cached_property
    def states(self) -> Ints:
        """A code for each series and time: arrays that share one are replicate measurements."""
        return _codes(self.series * len(self) + _codes(self.times))

    @cached_property
    def points(self) -> Ints:
        """A code for each condition and time: arrays that share one share a point of a profile."""
        return _codes(self.condition_codes * len(self) + _codes(self.times))

    @cached_property
    def has_subjects(self) -> bool:
        """Whether some condition has several."""
        return len(set(self.series[~self.is_profile])) > len(set(self.conditions))

    @cached_property
    def is_profile(self) -> Bools:
        return self.subjects == PROFILE_SUBJECT

    @cached_property
    def step(self) -> float:
        """The median gap between distinct times; 1 if there is only one time."""
        gaps = np.diff(np.unique(self.times))
        return float(np.median(gaps)) if len(gaps) else 1.0

    @cached_property
    def span(self) -> float:
        return float(np.ptp(self.times)) or 1.0

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({name: each for name, (_, each) in self.coords().items()})

    def stored(self) -> dict[str, tuple[str, NDArray[Any]]]:
        """As variables of a result's ``fitted`` group."""
        return {f"fitted_{n}": ("fitted_array", each) for n, (_, each) in self.coords().items()}

    @classmethod
    def from_stored(cls, fitted: Any) -> Self:
        return cls.of(fitted["fitted_time"], fitted["fitted_subject"], fitted["fitted_condition"])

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


def as_moments(times: Any) -> pd.DatetimeIndex | pd.TimedeltaIndex | None:
    """Dates (in UTC, if they have a zone) or durations; None for anything else."""
    kind = pd.api.types.infer_dtype(given := np.ravel(times))
    if kind.startswith("date") or (kind == "string" and all(map(_ISO_DATE.fullmatch, given))):
        return pd.to_datetime(given, format="ISO8601", utc=True).tz_localize(None)
    return pd.to_timedelta(given) if kind.startswith("timedelta") else None


def in_hours(moments: pd.Index, origin: Any = None) -> Floats:
    """Dates count from ``origin``, which by default is the first of them."""
    if moments.dtype.kind == "M":
        moments = moments - (moments.min() if origin is None else pd.Timestamp(origin))
    return np.asarray(moments / pd.Timedelta(hours=1))


def _as_times(times: ArrayLike) -> Floats:
    given = np.asarray(times)
    if given.ndim != 1 or given.size == 0:
        raise ValueError(f"Give one time per array, as a flat list; got shape {given.shape}.")
    if (moments := as_moments(given)) is not None:
        given = in_hours(moments)
    try:
        numbers = given.astype(np.float64)
    except TypeError, ValueError:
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
