"""Tell titles, header rows and data apart among a table's first rows."""

import re
from collections import Counter
from typing import NamedTuple

from bayes_lds.io.grid.table import Described
from bayes_lds.io.tokens import has_time
from bayes_lds.io.words import GENE, ROLES, is_named

_ROW_LABEL = "|".join(ROLES[role] for role in ("array", "time", "subject", "condition"))
_LABEL_CELL = re.compile(r"(?i)(?!n\W?[ad]\W?$|nan$|null$|none$)[^\W\d]|[+-]?[\d.]+ ?[^\W\de]")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")
_MOST_ROWS, _FIRST_ROWS = 6, 40


class Heading(NamedTuple):
    headers: list[str]  # where there are several rows, joined as in WT_0h
    n_lines: int  # up to and including the last of them
    described: Described  # from the rows whose first cell says what they hold


def find_heading(rows: list[list[str]], one_header: bool) -> Heading:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width = max(widths, key=lambda each: (widths[each], each))
    # Titles and comments end well before the table's first rows do.
    last = [at for at, row in enumerate(rows) if len(row) == width and any(row)][:_FIRST_ROWS]
    rows = [[cell.strip() for cell in row] for row in rows[: max(last, default=-1) + 1]]
    wide = [at for at, row in enumerate(rows) if len(row) >= width - 1 and any(row)]
    while wide and _is_title(rows[wide[0]], rows[wide[1]] if wide[1:] else [""], width):
        wide.pop(0)
    if not wide:
        raise ValueError("found no header line.")
    body = [rows[at] for at in wide[1:] if len(rows[at]) == width]
    block = [_fitted(rows[wide[0]], body, width)]
    numeric = [
        k for k in range(1, width) if _is_numeric([row[k] for row in body[len(body) // 2 :]])
    ]
    while len(block) < min(1 if one_header else _MOST_ROWS, len(body)) and _continues(
        block, body, numeric
    ):
        block.append(body[len(block) - 1])
    n_lines = 1 + [wide[0], *(at for at in wide[1:] if len(rows[at]) == width)][len(block) - 1]
    if len(block) == 1:
        return Heading(block[0], n_lines, {})
    # A label over several columns, as a merged cell was, leaves blanks after it.
    first = numeric[0]
    for row in block[:-1]:
        for k in range(first + 1, len(row)):
            row[k] = row[k] or row[k - 1]
    headers = []
    for k, cells in enumerate(zip(*block, strict=True)):
        named = list(filter(None, cells))
        if k < first:
            headers.append(max(named[::-1], key=lambda each: is_named(each, GENE), default=""))
        elif cells[-1] and (k in numeric or not any(row[k] for row in body[len(block) - 1 :])):
            headers.append("_".join(named))
        else:
            headers.append(cells[-1])
    described = {row[0]: row for row in block if is_named(row[0], _ROW_LABEL)}
    return Heading(
        ["gene" if headers[0] in described else headers[0], *headers[1:]], n_lines, described
    )


def _is_title(cells: list[str], following: list[str], width: int) -> bool:
    """Whether a line that is wide enough for a header is only a title or comment above it."""
    labels = [cell for cell in cells[1:] if cell]
    if not labels or (len(set(filter(None, cells))) == 1 and cells[0] in labels and width > 2):
        return True
    numbered = sum(bool(re.search(r"\d", cell)) for cell in labels) / len(labels)
    if cells[0].startswith("#"):
        return numbered < 0.5 or (is_named(following[0], GENE) and not is_named(cells[0], GENE))
    # A row of conditions repeats its labels or leaves blanks, and a sentence with commas does not.
    sentence = cells[0] and len(set(labels)) == len(labels) and numbered < 1 and "" not in cells
    labelled = is_named(cells[0], f"{GENE}|{_ROW_LABEL}")
    return bool(sentence or len(labels) == 1) and is_named(following[0], GENE) and not labelled


def _fitted(cells: list[str], body: list[list[str]], width: int) -> list[str]:
    """R leaves out the names' header, and rows or the header may end in a separator."""
    while len(cells) > width and not cells[-1]:
        cells = cells[:-1]
    trailing = not any(row[-1] for row in body) and not re.search(r"\d", cells[0])
    short = [""] * (width - len(cells))
    return cells + short if trailing else short + cells


def _is_numeric(cells: list[str]) -> bool:
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    return numbers > sum(bool(_LABEL_CELL.match(cell)) for cell in cells)


def _continues(block: list[list[str]], body: list[list[str]], numeric: list[int]) -> bool:
    """Whether the next row is a header row too."""
    row, below = body[len(block) - 1], body[len(block) :]
    if len(numeric) < 2 or len(block[0]) != len(row) or row[0].startswith("#!{") or row[0] == "AID":
        return False
    cells = [row[k] for k in numeric]
    if sum(bool(_LABEL_CELL.match(cell)) for cell in cells) > 0.75 * len(cells):
        labelled = is_named(row[0], f"{GENE}|{_ROW_LABEL}|") and len(set(cells)) > 1
        return labelled or all(map(has_time, cells))
    if not any(cells) or not all(re.fullmatch(r"-?\d+([.,]\d{1,2})?|", cell) for cell in cells):
        return False
    # Numbers may be times or replicates, but only under a first cell that names no gene.
    if not row[0] and len(set(cells)) <= len(cells) / 2 and all(each[0] for each in below[-3:]):
        return True
    if not block[-1][0] and "" in (block[-1][k] for k in numeric):
        return True
    timed = any(has_time(each[k]) for each in block for k in numeric)
    return is_named(
        row[0],
        "replicates?" + rf"|times?( ?points?)?( [a-z]+)?|hours|minutes|days|{GENE}" * (not timed),
    )
