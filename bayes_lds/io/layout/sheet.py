"""Match a sample sheet's rows to a table's arrays, or to its subjects."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from bayes_lds.io.grid.files import READ_ERRORS, frame_grid, open_grid
from bayes_lds.io.grid.table import Described
from bayes_lds.io.words import EXTENSIONS, ROLES, is_named, plain, role_of, show


class Matched(NamedTuple):
    key: str  # the sheet's column
    rows: dict[int, int]  # its row for each of the table's arrays that it lists


class Sheet(NamedTuple):
    columns: Described
    keys: list[str]  # those that may name the arrays

    @classmethod
    def of(cls, sheet: Any, stated_keys: Sequence[str]) -> Self:
        try:
            in_memory = isinstance(sheet, pd.DataFrame)
            grid = (
                frame_grid(sheet)
                if in_memory
                else open_grid(Path(sheet).expanduser(), one_header=True)
            )
            grid = grid.loaded()
        except READ_ERRORS as error:
            raise ValueError(f"The sample sheet {sheet}: {error}") from None
        if twice := [h for h in grid.headers if h and grid.headers.count(h) > 1]:
            raise ValueError(f"The sample sheet has several columns headed {twice[0]!r}.")
        columns = {h: [cell.strip() for cell in grid.labels(k)] for k, h in enumerate(grid.headers)}
        stated = [h for h in columns if plain(h) in map(plain, stated_keys)]
        return cls(
            columns, stated or sorted(columns, key=lambda h: not is_named(h, ROLES["array"]))
        )

    def match(self, headers: Sequence[str], titles: Sequence[str]) -> Matched | None:
        """By the strictest comparison that finds the most arrays. None if no column names any."""
        found = [
            (self._match(key, labels, keys_of, key_of), key)
            for keys_of, key_of in _COMPARISONS
            for labels in (headers, titles)
            for key in self.keys
        ]
        rows, key = max(found, key=lambda each: len(each[0]))
        names, role = self.columns[key], role_of(key)
        if not rows or (
            role in ("time", "subject") and len(rows) < min(len(set(names)), len(headers))
        ):
            return None
        if twice := [
            name for name in (names[row] for row in rows.values()) if names.count(name) > 1
        ]:
            if role in ("time", "subject", "condition"):
                return None
            raise ValueError(
                f"The sample sheet must list each array once, but repeats {twice[0]!r}."
            )
        return Matched(key, rows)

    def _match(
        self, key: str, labels: Sequence[str], keys_of: _Keys, key_of: Callable[[str], str]
    ) -> dict[int, int]:
        wanted, places = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
        for row, name in enumerate(self.columns[key]):
            wanted[key_of(name)].append(row)
        wanted.pop("", None)
        for at, label in enumerate(labels):
            for each in wanted.keys() & keys_of(label):
                places[each].append(at)
        pairs = [
            (at, wanted[each][0])
            for each, ats in places.items()
            if len({labels[at] for at in ats})
            == len({self.columns[key][r] for r in wanted[each]})
            == 1
            for at in ats
        ]
        return dict(sorted(pairs)) if len(dict(pairs)) == len(pairs) else {}

    def refuse_misspelt(self, matched: Matched, unlisted: Sequence[str]) -> None:
        """A sheet may list fewer arrays than the table has, or more, but both is likely a slip."""
        used = set(matched.rows.values())
        absent = [
            name for row, name in enumerate(self.columns[matched.key]) if name and row not in used
        ]
        if absent and unlisted:
            raise ValueError(
                f"The sample sheet lists {show(absent)}, which the table does not have, and does "
                f"not list the table's {show(unlisted)}. Correct those names, or remove them from "
                "the sheet."
            )

    def match_subjects(self, subjects: Sequence[str]) -> Matched | None:
        for key_of in (str, _without_file, _number):
            for key in sorted(self.keys, key=lambda h: role_of(h) != "subject"):
                rows = {key_of(name): row for row, name in enumerate(self.columns[key])}
                if (
                    len(rows) == len(self.columns[key])
                    and role_of(key) != "time"
                    and all(key_of(s) in rows for s in subjects)
                ):
                    return Matched(
                        key, {at: rows[key_of(each)] for at, each in enumerate(subjects)}
                    )
        return None

    def describe(self, matched: Matched) -> Described:
        return {
            h: [cells[row] for row in matched.rows.values()] for h, cells in self.columns.items()
        }


def _as_r_writes(label: str) -> str:
    return re.sub(r"^x ?(?=\d)", "", plain(label))


def _without_file(label: str) -> str:
    return _as_r_writes(re.sub(EXTENSIONS + "$", "", re.split(r"[/\\]", label)[-1], flags=re.I))


def _runs_of_words(label: str) -> set[str]:
    words = _as_r_writes(label).split()[-24:]
    return {" ".join(words[a:b]) for b in range(len(words) + 1) for a in range(b)}


def _distinctive(name: str) -> str:
    return key if re.search(r"[^\W\d]|\d{3}", key := _without_file(name)) else ""


def _number(subject: str) -> str:
    return re.sub(r"^\D*0*(?=\d+$)", "", subject)


type _Keys = Callable[[str], Iterable[str]]

# What a table's label may be called, and what a sheet's name is then compared as.
_COMPARISONS: list[tuple[_Keys, Callable[[str], str]]] = [
    (lambda label: [label], str),
    (lambda label: [_as_r_writes(label)], _as_r_writes),
    (lambda label: [_without_file(label)], _without_file),
    (_runs_of_words, _distinctive),
]
