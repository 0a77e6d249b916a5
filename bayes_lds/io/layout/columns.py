"""What a column's header and first cells say it is."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from bayes_lds.io.grid.table import Grid, is_text
from bayes_lds.io.layout.cells import NUMBER, Missing, is_undetected
from bayes_lds.io.tokens import has_time
from bayes_lds.io.words import GENE, is_named, plain

_NUMERIC_ANNOTATION = (
    r"gweight|gorder|gid|(gene ?|effective |transcript )?length|chr(om(osome)?)?|start|end|entrez.*"
    r"|(.* |gene)id|name|description|identifier"
)
_TEST = r"(.* )?(p ?val(ue)?s?|q ?val(ue)?s?|p ?adj(usted)?|adj p|fdr|lfcse|significan(t|ce))( .*)?"
_SPREAD = r"(.+) (sd|se|sem|stdev|std|cv|stat|p|n)"
_SUMMARY = (
    r"(row )?(total|sum|mean|average|median|min|max|sd|se|sem|stdev|cv|var(iance)?)"
    r"|basemean|aveexpr|logcpm|log2? ?(fc|fold ?change)|fold ?change|stat|score|cluster"
)
_SAMPLE = 60


def is_label(header: str) -> bool:
    """Whether it heads names or annotations, even if they are numbers."""
    return is_named(header, f"{GENE}|{_NUMERIC_ANNOTATION}") and not has_time(header)


def statistics(headers: Sequence[str]) -> set[int]:
    """The columns that were computed from the measurements."""
    words = list(map(plain, headers))
    found = {k for k, each in enumerate(words) if re.fullmatch(_TEST, each)}
    # SD is also a medium, so it needs the column whose spread it would be.
    centres = {re.sub(r" (mean|avg|average|median|lfc|log2?fc)$", "", each) for each in words}
    found |= {
        k for k, each in enumerate(words) if (m := re.fullmatch(_SPREAD, each)) and m[1] in centres
    }
    summaries = {k for k, each in enumerate(words) if re.fullmatch(_SUMMARY, each)}
    found |= summaries if summaries and any(map(has_time, headers)) else set()
    return found if len(found) < len(headers) else set()


def first_cells(grid: Grid, column: int) -> list[str]:
    cells = grid.columns[column]
    return [str(cell).strip() for cell in cells[:_SAMPLE].drop_null().to_pylist()]


def text_columns(grid: Grid, columns: Iterable[int], missing: Missing) -> set[int]:
    """Those in which most cells are neither numbers nor marks."""

    def given(cells: Any) -> list[str]:
        texts = (cell.strip() for cell in cells[grid.preamble :][:_SAMPLE].to_pylist())
        return [each for each in texts if each.lower() not in marks]

    marks = set(missing.texts)
    found = {k: given(grid.columns[k]) for k in columns if is_text(grid.columns[k])}
    if empty := [k for k, cells in found.items() if not cells]:  # as for a flag that few rows have
        whole = grid.loaded(empty)
        found |= {k: given(whole.columns[k].unique()) for k in empty}
    return {
        k
        for k, cells in found.items()
        if 2 * sum(bool(NUMBER.fullmatch(each)) or is_undetected(each) for each in cells)
        < len(cells)
    }


def has_fractions(grid: Grid, column: int) -> bool:
    """Whether it looks measured, with many different numbers that are not whole."""
    cells = set(first_cells(grid, column))
    return (
        sum(bool(re.fullmatch(r"-?\d+[.,]\d*[1-9]\d*", each)) for each in cells)
        > min(len(grid), _SAMPLE) / 2
    )
