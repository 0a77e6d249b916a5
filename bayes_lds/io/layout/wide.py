"""A table with a gene in each row and an array in each column."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayes_lds.io import limits
from bayes_lds.io.grid.table import Grid
from bayes_lds.io.layout import known
from bayes_lds.io.layout.cells import decimal_mark, parse_columns
from bayes_lds.io.layout.columns import has_fractions, is_label, statistics, text_columns
from bayes_lds.io.layout.known import Layout
from bayes_lds.io.layout.source import Source, Stated, as_index, coordinate_names, label_columns
from bayes_lds.io.template import Template, positions
from bayes_lds.io.tokens import has_time, tokens_of
from bayes_lds.io.words import GENE, is_named, option, show


def read_wide(first: Grid, layouts: list[Layout], stated: Stated) -> Source:
    headers = first.headers
    missing = stated.missing.with_texts(each for one in layouts for each in one.missing)
    layout, names_at, titles, notes = _columns(first, layouts, stated._replace(missing=missing))
    arrays = list(titles)
    whole = first.loaded({names_at, *notes, *known.flag_columns(headers, layouts)}, arrays)
    aside, rows_named = known.rows_aside(whole, None, names_at, layouts)
    grid, chosen = whole.rows(~aside), [headers[k] for k in arrays]
    genes, decimal = as_index(grid.labels(names_at)), decimal_mark(grid, arrays)
    limits.check_shape(len(genes), len(arrays))
    _refuse_misplaced_labels(headers[names_at], genes, chosen)
    values, undetected = parse_columns(
        grid, arrays, genes, missing, decimal, np.flatnonzero(~aside)
    )

    safe, used = coordinate_names(headers), {names_at, *arrays, *notes}
    unused = [h for k, h in enumerate(headers) if k not in used]
    attrs = {"separator": grid.separator, "decimal": decimal, "layout": layout.name}
    attrs |= {"unused_rows": rows_named, "unused_columns": show(unused, 6)}
    attrs |= label_columns(headers, {names_at: "gene"} | {k: safe[k] for k in notes})
    places = positions(~aside), positions(np.isin(range(len(headers)), arrays))
    counted = any(re.search(r"(?i)count|peptides", each) for each in chosen)
    return Source(
        values,
        genes,
        as_index(chosen),
        list(titles.values()),
        {name: [each[k] for k in arrays] for name, each in grid.described.items()},
        annotations={safe[k]: ("gene", grid.labels(k)) for k in notes},
        attrs={name: each for name, each in attrs.items() if each},
        undetected=undetected,
        zero_is_missing=any(0 in each.missing for each in layouts) and not counted,
        template=Template(first, *places, names_at)
        if unused or aside.any() or undetected is not None
        else None,
    )


def _columns(
    grid: Grid, layouts: list[Layout], stated: Stated
) -> tuple[Layout, int, dict[int, str], list[int]]:
    """The layout, the column of names, the arrays with their titles, and the annotations."""
    headers = grid.headers
    layout, family = _family(grid, layouts, stated)
    asked = (
        [0]
        if family and layout.notes and known.best(layout.names, headers)
        else range(len(headers))
    )
    texts = text_columns(grid, (k for k in asked if k not in family), stated.missing)
    names_at = _names_column(grid, [layout] if 0 in texts else layouts, stated, texts, family)
    titles = family or _numeric_columns(grid, layouts, names_at, texts)
    titles.pop(names_at, None)
    if not (titles := _listed(grid, titles, names_at, stated)):
        raise ValueError(f"found no column of numbers among {show(headers)}.")
    notes = set(known.matching(layout.notes, headers))
    if not layout.notes:
        notes = texts | {k for k, header in enumerate(headers) if is_label(header)}
    return layout, names_at, titles, sorted(notes - {names_at, *titles})


def _family(grid: Grid, layouts: list[Layout], stated: Stated) -> tuple[Layout, dict[int, str]]:
    """The columns that the user, the layout or the format says are measurements, with titles."""
    allowed = set(grid.measured or range(len(grid.headers)))
    layout, family = next((each for each in layouts if not each.values), Layout()), dict[int, str]()
    for each in layouts:
        headers = [h if k in allowed else "" for k, h in enumerate(grid.headers)]
        if not family and (family := known.best(each.values, headers)):
            layout = each
    # Perseus says which columns are measured, and the user may have renamed some of them.
    if grid.measured and len(family) < len(allowed) / 3:
        family = {k: grid.headers[k] for k in grid.measured}
    if chosen := stated.values_at(grid.headers):
        # Words such as iBAQ mean the layout's own family, without its totals and counts.
        own = [
            known.matching(each, grid.headers)
            for each in layout.values
            if isinstance(stated.values, str)
        ]
        within = [each for each in own if each and each.keys() <= chosen.keys()]
        family = max(within, key=len, default={k: family.get(k, t) for k, t in chosen.items()})
    numbers = {
        int(m[1]) if (m := re.match(r"(\d+)( |$)", each)) else -2 for each in family.values()
    }
    if layout.name and len(numbers) > 2 and max(numbers) - min(numbers) == len(numbers) - 1:
        family = {
            k: f"channel {title}" for k, title in family.items()
        }  # they count, and are no times
    return layout, {
        k: grid.titles[k] or title if grid.titles else title for k, title in family.items()
    }


def _names_column(
    grid: Grid, layouts: list[Layout], stated: Stated, texts: set[int], family: dict[int, str]
) -> int:
    headers = grid.headers
    for given in (stated.names_at(headers), grid.names_at):
        if given is not None:
            return given
    for layout in layouts:
        if found := known.best(layout.names, headers):
            return min(found)
    first = headers[0]
    named = sorted(k for k in texts if is_named(headers[k], f"(.* )?{GENE}|accession"))
    if named and is_named(first, "checked|chr(om(osome)?)?|master|.*confidence.*"):
        return named[0]
    if 0 in texts or (0 not in family and (not first or is_label(first))):
        return 0
    like_next = len(headers) > 1 and re.sub(r"\d+", "", first) == re.sub(r"\d+", "", headers[1])
    listed = stated.sheet and any(first in each for each in stated.sheet.columns.values())
    if not (
        0 in family or has_time(first) or like_next or listed or (texts and has_fractions(grid, 0))
    ):
        return 0
    if not texts:
        raise ValueError(
            f"the first column, headed {first!r}, holds values, not gene names. Add a column of "
            f"names, or say which it is with {option('names')}."
        )
    return min(named or texts)


def _numeric_columns(
    grid: Grid, layouts: list[Layout], names_at: int, texts: set[int]
) -> dict[int, str]:
    headers = grid.headers
    skipped = statistics(headers).union(*(known.matching(each.skip, headers) for each in layouts))
    # A lone column of text that is headed like an array is a faulty array, and so is to be refused.
    timed = {k for k in texts - {names_at} - skipped if has_time(headers[k])}
    skipped |= texts - timed if len(timed) == 1 else texts
    skipped |= known.flag_columns(headers, layouts)
    return {k: h for k, h in enumerate(headers) if k not in skipped and not is_label(h)}


def _listed(grid: Grid, titles: dict[int, str], names_at: int, stated: Stated) -> dict[int, str]:
    """A sample sheet chooses among the measurements, or names other columns in full."""
    if stated.sheet is None:
        return titles
    everything = {k: titles.get(k, h) for k, h in enumerate(grid.headers) if k != names_at}
    found = []
    for pool in [titles] + [everything] * (stated.values is None):
        if matched := stated.sheet.match([grid.headers[k] for k in pool], list(pool.values())):
            found.append((matched, [*map(list(pool).__getitem__, matched.rows)]))
    if not found:
        return titles  # it may list subjects
    matched, chosen = max(found, key=lambda each: len(each[1]))
    if set(chosen) <= set(titles):
        stated.sheet.refuse_misspelt(matched, [grid.headers[k] for k in titles if k not in chosen])
    return {k: everything[k] for k in chosen}


def refuse_times_as_rows(corner: object, rows: Sequence[object], headers: Sequence[object]) -> None:
    def is_time(label: object) -> bool:
        return any(
            each.kind == "time" and (each.unit or not re.fullmatch(r"(?i)[xt]p?\d+", each.text))
            for each in tokens_of(str(label))[:2]
        )

    timed = is_named(corner, r"(times?|time ?points?|hours?|minutes?|days?|samples?|t)( .*)?")
    if timed or (
        len(rows) > 2
        and all(map(is_time, rows[:50]))
        and not any(has_time(str(each)) and not str(each).isdigit() for each in headers[:50])
    ):
        raise ValueError(
            f"The rows ({corner}: {show(rows, 3)}) seem to be times, where genes are expected. If "
            f"genes are the columns, pass {option('transpose', 'True')}."
        )


def _refuse_misplaced_labels(corner: str, genes: pd.Index, headers: list[str]) -> None:
    """Without a header line, or on its side, a table would be misread."""
    refuse_times_as_rows(corner, genes, headers)
    if "\n" in (names := "".join(genes.tolist())) or "\r" in names:
        broken = next(name for name in genes if re.search("[\r\n]", name))
        raise ValueError(f"the gene name {broken[:40]!r} spans lines. Check for a stray quote.")
    numbers = pd.to_numeric(pd.Series(headers, dtype=object), errors="coerce").dropna()
    # Times may come in any order, but not as a jumble of odd fractions.
    ordered = numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing
    jumbled = (
        not ordered and numbers.nunique() > len(numbers) / 2 and (numbers * 4 % 1 != 0).mean() > 0.5
    )
    like_a_gene = (
        len(numbers) == len(headers)
        and re.search(r"\d", corner)
        and re.sub(r"\d", "", corner) == re.sub(r"\d", "", genes[0])
    )
    if like_a_gene or (
        jumbled and not re.search("gene|id|name|probe|symbol|orf|^$", corner.lower())
    ):
        raise ValueError(f"the first line, {corner!r}, seems to be a gene. Add a header line.")
