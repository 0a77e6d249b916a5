"""Which columns of a sample sheet, a long table or other metadata give the design."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from bayes_lds.io.design.factors import Factors, Labels, determines
from bayes_lds.io.design.headers import Reading, factors_beside, read_labels
from bayes_lds.io.grid.table import Described
from bayes_lds.io.layout.source import Stated
from bayes_lds.io.tokens import has_time
from bayes_lds.io.units import UNITS, Unclear
from bayes_lds.io.words import TIME, is_named, option, plain, role_of, show

_REPLICATE = r"(bio(logical)? ?)?(replicate|rep).*"


class Columns(NamedTuple):
    """Columns that describe the arrays, and what a message calls their source."""

    cells: Described
    source: str
    stated: Stated
    strict: bool  # whether the user wrote them for this purpose, so that a fault is an error

    def named(self, role: str) -> list[str]:
        """Those that the user gave the role, or else those that are headed like it."""
        if given := [h for h in self.cells if self.stated.role_of(h) == role]:
            return given
        unstated = [
            h for h in self.cells if not self.stated.role_of(h) and role not in self.stated.roles
        ]
        return [h for h in unstated if role_of(h) == role and any(self.cells[h])]

    def time_column(self) -> str | None:
        found = self._varying(self.named("time"))
        found = (
            [h for h in found if plain(h) == "time"]
            or [h for h in found if "date" not in plain(h)]
            or found
        )
        if not all(self._agree(found[0], other) for other in found[1:]):
            raise ValueError(
                f"In {self.source}, the columns {show(found)} could each give the time. Join them "
                f"into one, or choose one with {option('roles', repr({'time': found[0]}))}."
            )
        if not found:  # a group such as WT_0h holds it too
            found = [
                h
                for h in self.named("condition")
                if all(has_time(c) and not c.isdigit() for c in self.cells[h])
            ]
        return next(iter(found), None)

    def read_times(self, header: str, arrays: Sequence[object]) -> Reading:
        texts = self.cells[header]
        if "" in texts:
            raise Unclear(f"it is empty for {show([arrays[texts.index('')]])}")
        match = re.fullmatch(TIME, plain(header))
        unit = UNITS.get(match["unit"] or match["alone"] or "") if match else None
        if all(
            re.fullmatch(r"[+-]?(\d+([.,]\d*)?|\.\d+)(e[+-]?\d+)?", each) for each in texts
        ) and not any(re.fullmatch(r"0\d\d\d|20\d{6}", each) for each in texts):
            return Reading(
                [float(each.replace(",", ".")) for each in texts], unit, Factors(None, None)
            )
        bare = re.compile(r"[+-]?[\d.,]+")
        reading = read_labels(
            [each + (unit or "") * bool(bare.fullmatch(each)) for each in texts], False, False
        )
        return reading._replace(unit=reading.unit or unit)

    def subjects(self) -> tuple[Labels, list[str]]:
        """The labels, and the columns that gave them. A donor outranks a replicate's number."""
        found = self.named("subject")
        if "subject" not in self.stated.roles:
            found = self._varying([h for h in found if self.strict or all(self.cells[h])])
            found = [h for h in found if not is_named(h, _REPLICATE)] or found
        return self._joined(self._distinct(found), "subject"), found

    def conditions(self, times: Sequence[Any], time_column: str | None) -> tuple[Labels, list[str]]:
        """Several factors are joined, as in ``WT_fed``. The time is taken out of each."""
        found, cells = (
            self._varying([h for h in self.named("condition") if h != time_column]),
            dict(self.cells),
        )
        for header in (
            found[:] if len(set(times)) > 1 and "condition" not in self.stated.roles else ()
        ):
            if not determines(cells[header], times):
                continue
            if rest := factors_beside(cells[header], times).conditions:
                cells[header] = rest
            elif determines(times, cells[header]):
                found.remove(header)
        parts = self._replace(cells=cells)
        return parts._joined(parts._distinct(found), "condition"), found

    def _varying(self, headers: list[str]) -> list[str]:
        return [h for h in headers if len(set(self.cells[h])) > 1] or headers[:1]

    def _agree(self, one: str, other: str) -> bool:
        return determines(self.cells[one], self.cells[other]) and determines(
            self.cells[other], self.cells[one]
        )

    def _distinct(self, headers: list[str]) -> list[str]:
        return [
            h
            for at, h in enumerate(headers)
            if not any(self._agree(h, other) for other in headers[:at])
        ]

    def _joined(self, headers: list[str], role: str) -> Labels:
        labels = [
            "_".join(filter(None, each))
            for each in zip(*(self.cells[h] for h in headers), strict=True)
        ]
        if "" in labels and self.strict:
            raise ValueError(
                f"In {self.source}, the {role} ({show(headers)}) is empty for array "
                f"{labels.index('') + 1}."
            )
        return [each or "unnamed" for each in labels] or None
