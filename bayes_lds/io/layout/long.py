"""A table with one value in each row."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.parallel import map_threads
from bayes_lds.io import limits
from bayes_lds.io.grid.table import Grid, codes_of, first_rows, is_text
from bayes_lds.io.layout import known
from bayes_lds.io.layout.cells import decimal_mark, parse_columns
from bayes_lds.io.layout.known import Layout
from bayes_lds.io.layout.source import Source, Stated, as_index, coordinate_names, label_columns
from bayes_lds.io.template import Template, positions
from bayes_lds.io.tokens import has_time
from bayes_lds.io.words import is_named, option, plain, role_of, show

KEY_ROLES = ("array", "time", "subject", "condition")
_ROW_NUMBER = "id|unnamed 0|"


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
    if (chosen or "value" in roles) and "time" in roles:
        return Layout()
    if (chosen or "value" in roles) and "array" in roles:
        names = grid.loaded([at := roles.index("array")]).columns[at]
        return Layout() if len(names.unique()) < len(names) else None
    if "time" in roles[1:]:
        raise ValueError(
            f"the columns {show(headers)} look like a long table's. Say which holds the values "
            f"with {option('values')}. If genes are the columns, pass "
            f"{option('transpose', 'True')}."
        )
    return None


def read_long(first: Grid, layout: Layout, stated: Stated) -> Source:
    headers = first.headers
    names_at, value_at, keys = _columns(headers, layout, stated)
    notes = known.matching(layout.notes, headers) if layout.name else range(len(headers))
    others = [k for k in notes if k not in (names_at, value_at, *keys)]
    grid = first.loaded(
        {names_at, *keys, *others, *known.flag_columns(headers, [layout])}, [value_at]
    )
    coded = [[grid.columns[k] for k in each] for each in ([names_at], keys)]
    if not layout.name:  # people type stray spaces
        coded[1] = [pc.utf8_trim_whitespace(c) if is_text(c) else c for c in coded[1]]
    gene_of, array_of = map_threads(lambda columns: codes_of(*columns), coded)
    aside, rows_named = known.rows_aside(grid, gene_of, names_at, [layout])
    if aside.any():
        grid = grid.rows(~aside)
        gene_of, array_of = (pd.factorize(each[~aside])[0] for each in (gene_of, array_of))
    gene_rows = first_rows(gene_of)
    genes, decimal = as_index(grid.labels(names_at, gene_rows)), decimal_mark(grid, [value_at])
    missing, rows = stated.missing.with_texts(layout.missing), np.flatnonzero(~aside)
    numbers, low = parse_columns(grid, [value_at], grid.columns[names_at], missing, decimal, rows)
    values, array_of = _spread(grid, layout, genes, (gene_of, array_of), numbers[:, 0], others)
    array_rows, undetected = first_rows(array_of), None
    if low is not None:
        undetected = np.full(values.shape, np.nan)
        np.fmin.at(undetected, (gene_of, array_of), low[:, 0])

    safe, firsts = coordinate_names(headers), {"gene": gene_rows, "array": array_rows}
    dims = dict.fromkeys(keys, "array")
    for k in others:
        if layout.name or _follows(codes := codes_of(grid.columns[k]), gene_of, gene_rows):
            dims[k] = "gene"
        elif _follows(codes, array_of, array_rows):
            dims[k] = "array"
    texts = {k: grid.labels(k, firsts[dim]) for k, dim in sorted(dims.items())}
    named = [k for k in keys if (stated.role_of(headers[k]) or role_of(headers[k])) == "array"]
    named = (
        list(known.best(layout.array, headers))
        if not stated.roles.get("array") and layout.array
        else named
    )
    names = list(map("_".join, zip(*(texts[k] for k in named[:1] or keys), strict=True)))
    labels = {names_at: "gene", value_at: "value"} | {k: safe[k] for k in dims}
    unused = [h for k, h in enumerate(headers) if k not in labels]
    attrs = {"separator": grid.separator, "decimal": decimal, "layout": layout.name}
    attrs |= {"orientation": "long", "unused_rows": rows_named, "unused_columns": show(unused, 6)}
    places = [gene_of, array_of]
    if aside.any():
        places = [np.append(each, -1)[positions(~aside)] for each in places]
    return Source(
        values,
        genes,
        as_index(names),
        names if named else None,
        {
            headers[k].removeprefix("R."): [each.strip() for each in texts[k]]
            for k in texts
            if dims[k] == "array"
        },
        annotations={safe[k]: (dims[k], each) for k, each in texts.items()},
        attrs={name: each for name, each in attrs.items() if each} | label_columns(headers, labels),
        undetected=undetected,
        zero_is_missing=0 in layout.missing,
        template=Template(first, places[0], places[1], names_at, "long", value_at),
    )


def _follows(codes: Ints, groups: Ints, firsts: Ints) -> bool:
    return bool((codes[firsts][groups] == codes).all())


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
            is_named(headers[k], _ROW_NUMBER),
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


def _spread(
    grid: Grid, layout: Layout, genes: pd.Index, places: Any, numbers: Floats, others: list[int]
) -> tuple[Floats, Ints]:
    """The matrix, and each row's array. Rows for one cell are copies, or else replicates."""
    gene_of, array_of = places
    limits.check_shape(len(genes), n_arrays := array_of.max() + 1)
    cells, values = gene_of * n_arrays + array_of, np.full(len(genes) * n_arrays, np.nan)
    np.fmax.at(values, cells, numbers)
    differing = np.flatnonzero(values[cells] > numbers)
    if 0 in layout.missing:
        differing = differing[numbers[differing] != 0]
    if not len(differing):
        return values.reshape(len(genes), -1), array_of
    rows = np.flatnonzero(cells == cells[differing[0]])
    where = f"{genes[gene_of[rows[0]]]!r} has different values for one array, as in rows "
    where += f"{rows[0] + 1} and {rows[np.argmax(numbers[rows] != numbers[rows[0]])] + 1}."
    for k in others:
        groups = codes_of(grid.columns[k]).max() <= len(grid) / 2
        if (
            groups
            and len(set(grid.labels(k, rows))) > 1
            and not is_named(grid.headers[k], _ROW_NUMBER)
        ):
            raise ValueError(
                f"{where} If {grid.headers[k]!r} tells them apart, make it the subject or the "
                f"condition with {option('roles')}, or the genes' names with {option('names')}."
            )
    repeat = pd.Series(cells).groupby(cells).cumcount().to_numpy()
    if layout.name or 2 * len(np.unique(gene_of[repeat > 0])) <= len(genes):  # no whole replicate
        raise ValueError(f"{where} Remove one, or choose the genes' names with {option('names')}.")
    array_of = pd.factorize(array_of * (repeat.max() + 1) + repeat)[0]
    return _spread(grid, layout, genes, (gene_of, array_of), numbers, others)
