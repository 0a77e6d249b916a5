"""What a layout gives, and what the user may say of it."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.io.grid.table import Described
from bayes_lds.io.layout.cells import Missing
from bayes_lds.io.layout.sheet import Sheet
from bayes_lds.io.template import Template
from bayes_lds.io.words import find_column, option, plain, show

type RolesOption = Mapping[str, str | Sequence[str]] | None
type ValuesOption = str | re.Pattern[str] | Sequence[Any] | None

STATED_ROLES = ("array", "time", "subject", "condition", "ignore")
_RESERVED = {
    *("gene", "array", "time", "subject", "condition", "draw", "chain", "sample", "period"),
    *("estimate", "sd", "lower", "upper", "missing", "absent", "below", "value", "expected"),
    *("loading", "size_factor"),
}


class Stated(NamedTuple):
    missing: Missing
    values: ValuesOption = None
    names: str | None = None
    roles: Mapping[str, list[str]] = {}
    sheet: Sheet | None = None
    transpose: bool = False

    def names_at(self, headers: Sequence[str]) -> int | None:
        return None if self.names is None else find_column(self.names, headers, "names")

    def values_at(self, headers: Sequence[str]) -> dict[int, str]:
        """The chosen columns, each with what is left of its header beside a fixed text."""
        if self.values is None:
            return {}
        if not isinstance(self.values, str | re.Pattern):
            listed = {headers[find_column(each, headers, "values")] for each in self.values}
            return {k: h for k, h in enumerate(headers) if h in listed}
        for pattern, cut in _patterns(self.values):
            if found := {k: h for k, h in enumerate(headers) if pattern.search(h)}:
                rest = {k: pattern.sub(" ", h).strip(" ._") for k, h in found.items()}
                # The header that is the text alone is a total, unless it is the only one.
                return {k: h for k, h in rest.items() if h} or found if cut else found
        raise ValueError(f"values={self.values!r} matches none of the columns {show(headers)}.")

    def role_of(self, header: str) -> str | None:
        named = (role for role, each in self.roles.items() if plain(header) in map(plain, each))
        return next(named, None)


def _patterns(given: str | re.Pattern[str]) -> Iterable[tuple[re.Pattern[str], bool]]:
    """Words that start or end the headers, then anywhere in them, then a regular expression."""
    if isinstance(given, re.Pattern):
        yield given, False
        return
    if not re.search(r"[\\^$*+?|{]", given) and plain(given):
        words = r"[\W_]+".join(plain(given).split())
        # A word with digits may be a time or a condition, which must stay in the label.
        measure = not re.search(r"(?<![gs])\d", given, re.I)
        for pattern in (rf"^\W*{words}(?![^\W_])", rf"(?<![^\W_]){words}\W*$", words):
            yield re.compile(pattern, re.I), measure and pattern != words
    try:
        yield re.compile(given), False
    except re.error as error:
        raise ValueError(f"values={given!r} is not a regular expression: {error}.") from None


def checked_roles(roles: RolesOption) -> dict[str, list[str]]:
    if not isinstance(roles := roles or {}, Mapping) or set(roles) - set(STATED_ROLES):
        raise ValueError(
            f"{option('roles')} takes some of {', '.join(STATED_ROLES)}, each with the header of "
            f"a column, as in {{'time': 'hpi'}}; got {roles!r}."
        )
    return {role: list(map(str, np.ravel(each))) for role, each in roles.items()}


@dataclass(frozen=True)
class Source:
    """Numbers, with whatever labels their source brings."""

    values: Floats
    genes: pd.Index | None = None
    arrays: pd.Index | None = None
    titles: list[str] | None = None  # texts that the design may be read from
    described: Described = field(default_factory=dict)  # columns that may give it instead
    known: dict[str, Any] = field(default_factory=dict)  # parts of it that need no reading
    annotations: dict[str, Any] = field(default_factory=dict)
    attrs: dict[Any, Any] = field(default_factory=dict)
    undetected: Floats | None = None  # as TimeCourse.below
    zero_is_missing: bool = False
    template: Template | None = None

    def only(self, kept: Ints) -> Self:
        """With the other arrays set aside."""
        assert self.arrays is not None
        if len(kept) == len(self.arrays):
            return self
        left_out = show(np.delete(self.arrays.to_numpy(), kept).tolist())
        return replace(
            self,
            values=self.values[:, kept],
            arrays=self.arrays[kept],
            titles=self.titles and [self.titles[k] for k in kept],
            described={name: [each[k] for k in kept] for name, each in self.described.items()},
            known={name: np.asarray(each)[kept] for name, each in self.known.items()},
            annotations={
                name: (dim, each[kept] if dim == "array" else each)
                for name, (dim, each) in self.annotations.items()
            },
            attrs=self.attrs | {"unused_arrays": left_out},
            undetected=None if self.undetected is None else self.undetected[:, kept],
            template=self.template and self.template.only(kept),
        )


def coordinate_names(headers: Sequence[str], stem: str = "column") -> list[str]:
    """Each header itself, where that can name a coordinate of a result."""
    counts = Counter(headers)
    return [
        h
        if re.fullmatch(r"[^\W\d][\w .-]*", h) and h not in _RESERVED and counts[h] == 1
        else f"{stem}_{k + 1}"
        for k, h in enumerate(headers)
    ]


def label_columns(headers: Sequence[str], names: Mapping[int, str]) -> dict[str, str]:
    """The attribute that says where each coordinate stood in the table."""
    return {"label_columns": json.dumps([(k, headers[k], names[k]) for k in sorted(names)])}


def as_index(labels: Any) -> pd.Index:
    return pd.Index(labels, dtype=object)
