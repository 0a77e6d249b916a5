"""Recognise the layouts that ``known.toml`` describes."""

import functools
import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from bayes_lds._numerics.compiled import Bools, Ints
from bayes_lds.io.grid.table import Grid, first_rows


class Layout(NamedTuple):
    name: str = ""
    signature: Sequence[str] = ()
    values: Sequence[str] = ()
    names: Sequence[str] = ()
    notes: str = ""
    skip: str = ""
    array: Sequence[str] = ()
    describe: str = ""
    missing: Sequence[float | str] = ()
    rows: Sequence[tuple[str, str, str]] = ()


@functools.cache
def _layouts() -> list[Layout]:
    text = files(__package__).joinpath("known.toml").read_text("utf-8")
    return [Layout(**each) for each in tomllib.loads(text)["layout"]]


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # Beside the sample's name only one character goes, so that a minus sign stays.
    pattern = re.sub(r" (?=(\(\?[=!].*\))?\{\})", "[ ._]", pattern)
    pattern = re.sub(r" (?!\.[_\]])", r"[\\W_]+", pattern).replace("{}", "(?P<sample>.+?)")
    return re.compile(rf"(?:[TCNM][:.][ .])?(?:{pattern})[ .)\]]*", re.I)  # as Perseus marks types


def matching(pattern: str, headers: Sequence[str]) -> dict[int, str]:
    """The columns that match, each with its sample's name or else its header."""
    found = map(_compiled(pattern).fullmatch, headers) if pattern else ()
    return {k: m.groupdict().get("sample", m.string) for k, m in enumerate(found) if m}


def best(patterns: Sequence[str], headers: Sequence[str]) -> dict[int, str]:
    return next(filter(None, (matching(each, headers) for each in patterns)), {})


def recognised(headers: Sequence[str]) -> list[Layout]:
    """Several may be, as for a MaxQuant table that went through Perseus."""
    sample = [*headers[:2000], *headers[2000:][-200:]]
    return [
        each
        for each in _layouts()
        if each.signature and all(matching(pattern, sample) for pattern in each.signature)
    ]


def flag_columns(headers: Sequence[str], layouts: Sequence[Layout]) -> set[int]:
    return {k for each in layouts for _, column, _ in each.rows for k in matching(column, headers)}


def rows_aside(
    grid: Grid, codes: Ints | None, names_at: int, layouts: Sequence[Layout]
) -> tuple[Bools, str]:
    """Which rows are no genes, and how many there are of each kind. ``codes`` number the names."""
    aside, counts = np.arange(len(grid)) < grid.preamble, dict[str, int]()
    names = grid.texts(names_at, None if codes is None else first_rows(codes))
    anywhere = [each for each in _layouts() if not each.signature]
    for why, column, start in (rule for each in [*layouts, *anywhere] for rule in each.rows):
        for at in matching(column, grid.headers) if column else [names_at]:
            cells = names if at == names_at else grid.texts(at)
            if not pc.any(found := pc.match_substring_regex(cells, f"^ *(?:{start})")).as_py():
                continue
            found = found.to_numpy(zero_copy_only=False)
            found = found[codes] if codes is not None and at == names_at else found
            if n := int(np.count_nonzero(found & ~aside)):
                counts[why], aside = counts.get(why, 0) + n, aside | found
    if aside.all():
        raise ValueError("there is a header but no genes under it.")
    return aside, ", ".join(f"{n:,} {why}" for why, n in counts.items())
