"""A table with one value in each row."""

from typing import Any

import numpy as np
import pandas as pd

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.io import limits
from bayes_lds.io.grid.table import Grid, codes_of, first_rows
from bayes_lds.io.layout import known
from bayes_lds.io.layout.cells import decimal_mark, parse_columns
from bayes_lds.io.layout.known import Layout
from bayes_lds.io.layout.source import Source, Stated, as_index, coordinate_names, label_columns
from bayes_lds.io.template import Template
from bayes_lds.io.tokens import has_time
from bayes_lds.io.words import is_named, option, plain, role_of, show

KEY_ROLES = ("array", "time", "subject", "condition")


def long_layout(grid: Grid, layouts: list[Layout], stated: Stated) -> Layout | None:
    """The known layout of a long table, an empty one for any other long table, or else None."""
    headers, chosen = grid.headers, stated.values_at(grid.headers)
    if reports := [each for each in layouts if each.array]:
        given = [*chosen, *([] if stated.names is None else [stated.names_at(headers)])]

        def fit(layout: Layout) -> tuple[int, bool]:
            own = [
                known.matching("|".join(each), headers) for each in (layout.values, layout.names)
            ]
            return sum(k in own[0] | own[1] for k in given), all(own)

        return max(reports, key=fit)
    roles = [stated.role_of(h) or role_of(h) for h in headers]
    timed = sum(has_time(h) for h, role in zip(headers, roles, strict=True) if not role) > 1
    if timed or len(chosen) > 1 or any(known.best(each.values, headers) for each in layouts):
        return None
    if (chosen or "value" in roles) and {"time", "array"} & set(roles):
        return (
            Layout()
            if "time" in roles
            or not codes_of(grid.columns[roles.index("array")])[-1] == len(grid) - 1
            else None
        )
    if "time" in roles[1:]:
        raise ValueError(
            f"the columns {show(headers)} look like a long table's. Say which holds the values with "
            f"{option('values')}. If genes are the columns, pass {option('transpose', 'True')}."
        )
    return None


def read_long(whole: Grid, layout: Layout, stated: Stated) -> Source:
    headers = whole.headers
    names_at, value_at, keys = _columns(headers, layout, stated)
    aside, rows_named = known.rows_aside(whole, names_at, [layout])
    used = sorted(
        {
            names_at,
            value_at,
            *keys,
            *(known.matching(layout.notes, headers) if layout.name else range(len(headers))),
        }
    )
    grid = whole.rows(~aside, used)
    gene_of, array_of = (codes_of(*(grid.columns[k] for k in each)) for each in ([names_at], keys))
    gene_rows = first_rows(gene_of)
    genes, decimal = as_index(grid.labels(names_at, gene_rows)), decimal_mark(grid, [value_at])
    limits.check_shape(len(genes), array_of.max() + 1)
    missing = stated.missing.with_texts(layout.missing)
    numbers, low = parse_columns(
        grid, [value_at], genes[gene_of], missing, decimal, np.flatnonzero(~aside)
    )
    array_of = _with_repeats(
        grid,
        layout,
        genes,
        (gene_of, array_of),
        numbers[:, 0],
        [k for k in used if k not in (value_at, names_at, *keys)],
    )
    array_rows = first_rows(array_of)
    limits.check_shape(len(genes), len(array_rows))
    values, undetected = np.full((len(genes), len(array_rows)), np.nan), None
    for given in (
        numbers[:, 0] == 0,
        np.abs(numbers[:, 0]) > 0,
    ):  # a value outranks a repeat's zero
        values[gene_of[given], array_of[given]] = numbers[given, 0]
    if low is not None:
        undetected = np.zeros(values.shape, bool)
        undetected[gene_of[low[:, 0]], array_of[low[:, 0]]] = True

    safe, annotations, described, labels = (
        coordinate_names(headers),
        {},
        {},
        {names_at: "gene", value_at: "value"},
    )
    for k in (k for k in used if k not in labels):
        codes = codes_of(grid.columns[k])
        if k not in keys and (codes[gene_rows][gene_of] == codes).all():
            annotations[safe[k]], labels[k] = ("gene", grid.labels(k, gene_rows)), safe[k]
        elif (codes[array_rows][array_of] == codes).all():
            annotations[safe[k]], labels[k] = ("array", grid.labels(k, array_rows)), safe[k]
            described[headers[k].removeprefix("R.")] = list(annotations[safe[k]][1])
    named = [
        k
        for k in keys
        if k in known.best(layout.array, headers)
        or (stated.role_of(headers[k]) or role_of(headers[k])) == "array"
    ]
    names = [
        "_".join(each)
        for each in zip(*(grid.labels(k, array_rows) for k in named[:1] or keys), strict=True)
    ]
    attrs = {
        "separator": grid.separator,
        "decimal": decimal,
        "orientation": "long",
        "layout": layout.name,
    }
    attrs |= {
        "unused_rows": rows_named,
        "unused_columns": show([h for k, h in enumerate(headers) if k not in labels], 6),
    }
    places = np.full((2, len(whole)), -1)
    places[:, ~aside] = gene_of, array_of
    return Source(
        values,
        genes,
        as_index(names),
        names if named else None,
        described,
        annotations=annotations,
        attrs={name: each for name, each in attrs.items() if each} | label_columns(headers, labels),
        undetected=undetected,
        zero_is_missing=0 in layout.missing,
        template=Template(headers, whole.columns, places[0], places[1], names_at, "long", value_at),
    )


def _columns(headers: list[str], layout: Layout, stated: Stated) -> tuple[int, int, list[int]]:
    """That of the names, that of the values, and those that tell the arrays apart."""
    roles = [stated.role_of(h) or (None if layout.name else role_of(h)) for h in headers]
    named = [k for k, role in enumerate(roles) if role == "value"]
    values = (
        list(stated.values_at(headers) or known.best(layout.values, headers))
        or [k for k in named if plain(headers[k]) == "value"]
        or named
    )
    if len(values) != 1:
        raise ValueError(
            f"a long table has one column of values. Choose it with {option('values')} from "
            f"{show([headers[k] for k in values] or headers)}."
        )
    keys = {*known.best(layout.array, headers), *known.matching(layout.describe, headers)}
    keys |= {k for k, role in enumerate(roles) if role in KEY_ROLES}
    free = [
        k for k, role in enumerate(roles) if k not in (*keys, *values) and role in (None, "gene")
    ]
    free.sort(
        key=lambda k: (
            plain(headers[k]) != "gene",
            is_named(headers[k], "id|unnamed 0|"),
            not roles[k],
        )
    )
    if (names_at := stated.names_at(headers)) is None:
        if not (found := list(known.best(layout.names, headers)) or free):
            raise ValueError(
                "a long table needs a column of gene names beside its times and values."
            )
        names_at = found[0]
    order = {role: rank for rank, role in enumerate(KEY_ROLES)}
    return (
        names_at,
        values[0],
        sorted(keys - {names_at, values[0]}, key=lambda k: (order.get(roles[k] or "", 0), k)),
    )


def _with_repeats(
    grid: Grid, layout: Layout, genes: pd.Index, places: Any, numbers: Floats, others: list[int]
) -> Ints:
    """Each row's array. Rows of one gene and array are copies, or else replicate measurements."""
    gene_of, array_of = places
    cells = gene_of * (array_of.max() + 1) + array_of
    given = ~np.isnan(numbers) & ((numbers != 0) | (0 not in layout.missing))
    last = np.empty(cells.max() + 1)
    last[cells[given]] = numbers[given]
    if not len(differing := np.flatnonzero(given & (last[cells] != numbers))):
        return array_of
    repeat = pd.Series(cells).groupby(cells).cumcount().to_numpy()
    rows = np.flatnonzero(cells == cells[differing[0]])
    where = f"{genes[gene_of[rows[0]]]!r} has different values for one array, in rows {rows[0] + 1} and {rows[1] + 1}."
    for k in others:
        if (
            not is_named(grid.headers[k], "id|unnamed 0|")
            and len(set(grid.labels(k, rows))) > 1
            and codes_of(grid.columns[k]).max() <= len(grid) / 2
        ):
            raise ValueError(
                f"{where} If {grid.headers[k]!r} tells them apart, make it the subject or the "
                f"condition with {option('roles')}, or the genes' names with {option('names')}."
            )
    # A replicate measures most genes again.
    if layout.name or 2 * len(np.unique(gene_of[repeat > 0])) <= len(genes):
        raise ValueError(
            f"{where} Remove one of them, or say which column names the genes with {option('names')}."
        )
    return pd.factorize(array_of * (repeat.max() + 1) + repeat)[0]
