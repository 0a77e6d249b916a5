"""Which columns of a sample sheet, a long table or other metadata give the design."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from bayes_lds.io.design.factors import Factors, Labels, agree, determines
from bayes_lds.io.design.headers import Reading, factors_beside, read_labels
from bayes_lds.io.grid.table import Described
from bayes_lds.io.layout.source import Stated
from bayes_lds.io.tokens import has_time
from bayes_lds.io.units import UNITS, Unclear
from bayes_lds.io.words import TIME, is_named, option, plain, role_of, show

_REPLICATE = r"(bio(logical)? ?)?(replicate|rep).*"


class Offer(NamedTuple):
    """What one source says the subjects, or the conditions, are."""

    labels: Any  # None if it does not say
    source: str
    headers: list[str]
    final: bool  # whether the user meant it as the whole of that role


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
        if not any(":" in self.cells[h][0] for h in found):  # a date beside a clock is needed
            found = [h for h in found if not self.is_doubtful_time(h)] or found
        if not all(agree(self.cells[found[0]], self.cells[other]) for other in found[1:]):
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

    def is_doubtful_time(self, header: str) -> bool:
        """Whether it may as well be the day of the run, a PCR cycle, or a fixed setting."""
        named = (
            is_named(header, "(.* )?date") or header == "Ct" or len(set(self.cells[header])) == 1
        )
        return named and not self.stated.role_of(header)

    def offer(self, role: str, times: Sequence[Any], time_column: str | None) -> Offer:
        labels, headers = (
            self._subjects() if role == "subject" else self._conditions(times, time_column)
        )
        meant = any(self.stated.role_of(h) or (self.strict and h.lower() == role) for h in headers)
        varies = len(set(labels or ())) > 1
        return Offer(labels, self.source, headers, meant and (varies or self.source != "the table"))

    def read_times(self, header: str, arrays: Sequence[object]) -> Reading:
        texts = self.cells[header]
        if "" in texts:
            raise Unclear(f"it is empty for {show([arrays[texts.index('')]])}")
        if grouped := [each for each in texts if re.fullmatch(r"[1-9]\d*,\d{3}", each)]:
            raise Unclear(f"the comma in {grouped[0]!r} may mark thousands or decimals")
        for units in (self.cells[h] for h in self.cells if is_named(h, "(time )?units?")):
            if all(each.lower() in UNITS for each in units):
                texts = [t + u * t[-1].isdigit() for t, u in zip(texts, units, strict=True)]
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

    def _subjects(self) -> tuple[Labels, list[str]]:
        """The labels, and the columns that gave them. A donor outranks a replicate's number."""
        found = self.named("subject")
        if "subject" not in self.stated.roles:
            found = self._varying([h for h in found if self.strict or all(self.cells[h])])
            found = [h for h in found if not is_named(h, _REPLICATE)] or found
        return self._joined(self._distinct(found), "subject"), found

    def _conditions(
        self, times: Sequence[Any], time_column: str | None
    ) -> tuple[Labels, list[str]]:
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

    def _distinct(self, headers: list[str]) -> list[str]:
        return [
            h
            for at, h in enumerate(headers)
            if not any(agree(self.cells[h], self.cells[other]) for other in headers[:at])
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
