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
_MEAN = r"mean|avg|average|median"
_EFFECT = r"lfc|log2? ?(fc|fold ?change)|fold ?change"
_DERIVED = r"base ?mean|aveexpr|logcpm|stdev|conf (lo|hi)"
_SPREAD = r"sd|se|sem|std|cv|var(iance)?"  # SD is also a medium, so these need a column to be of
_OF_A_TEST = r"stat|[tbfpn]"
_OF_A_ROW = r"(row )?(total|sum|min|max)|score|cluster"
_SAMPLE = 60


def is_label(header: str) -> bool:
    """Whether it heads names or annotations, even if they are numbers."""
    return is_named(header, f"{GENE}|{_NUMERIC_ANNOTATION}") and not has_time(header)


def statistics(headers: Sequence[str]) -> set[int]:
    """The columns that were computed from the measurements."""
    words = list(map(plain, headers))

    def having(pattern: str) -> dict[int, str]:
        """With the rest of each header."""
        cut = (re.subn(rf"(^| )({pattern})(?= |$)", "", each) for each in words)
        return {k: rest.strip() for k, (rest, n) in enumerate(cut) if n}

    found = {k for k, each in enumerate(words) if re.fullmatch(_TEST, each)}
    means, effects = having(_MEAN), having(_EFFECT)
    centres = {*words, *means.values(), *effects.values(), ""}
    others = having(_DERIVED).keys() | {
        k for k, each in enumerate(words) if re.fullmatch(_OF_A_ROW, each)
    }
    others |= {k for k, rest in having(_SPREAD).items() if rest in centres}
    others |= {
        k for k, rest in having(_OF_A_TEST).items() if found and rest in {*effects.values(), ""}
    }
    if others or means or effects:
        timed = {k for k, each in enumerate(headers) if has_time(each)} - found - others
        # Means and fold changes are the values, unless what they came from is there too.
        summaries = means.keys() | effects.keys()
        found |= (
            others | (summaries if timed - summaries else summaries - timed) if timed else set()
        )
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
