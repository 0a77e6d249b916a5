"""A table with an array in each row and a gene in each column."""

import numpy as np

from bayes_lds.io import limits
from bayes_lds.io.grid.table import Grid
from bayes_lds.io.layout.cells import decimal_mark, parse_columns
from bayes_lds.io.layout.columns import has_fractions, text_columns
from bayes_lds.io.layout.source import (
    STATED_ROLES,
    Source,
    Stated,
    as_index,
    coordinate_names,
    label_columns,
)
from bayes_lds.io.template import Template, positions
from bayes_lds.io.words import COVARIATE, find_column, is_named, role_of


def read_transposed(grid: Grid, stated: Stated) -> Source:
    headers = grid.headers
    texts = text_columns(grid, range(len(headers)), stated.missing)

    def describes(k: int) -> bool:
        if stated.role_of(headers[k]) or is_named(headers[k], "time.*"):
            return True
        # A gene may be named like a role ("rep"), but its values are not labels.
        named = role_of(headers[k]) in STATED_ROLES or is_named(headers[k], COVARIATE)
        return k in texts or (named and not has_fractions(grid, k))

    named = [each for each in stated.roles.get("array", []) if stated.sheet is None]
    first = find_column(named[0], headers, "roles") if named else 0
    genes = [
        k
        for k in stated.values_at(headers) or range(len(headers))
        if k != first and (stated.values is not None or not describes(k))
    ]
    others = sorted(set(range(len(headers))) - set(genes))
    limits.check_shape(len(genes), len(grid))
    labels, decimal = as_index(grid.labels(first)), decimal_mark(grid, genes)
    values, undetected = parse_columns(grid, genes, labels, stated.missing, decimal, kind="array")
    safe = coordinate_names(headers)
    attrs = {"separator": grid.separator, "decimal": decimal, "orientation": "transposed"}
    places = positions(np.isin(range(len(headers)), genes)), np.arange(len(grid))
    return Source(
        values.T,
        as_index([headers[k] for k in genes]),
        labels,
        list(labels),
        {
            headers[k]: [each.strip() for each in grid.labels(k)]
            for k in others
            if k != first or role_of(headers[k])
        },
        annotations={safe[k]: ("array", grid.labels(k)) for k in others},
        attrs=attrs | label_columns(headers, {k: safe[k] for k in others}),
        undetected=None if undetected is None else undetected.T,
        template=Template(grid, *places, first, "transposed")
        if stated.sheet or undetected is not None
        else None,
    )
