"""Sample sheets: a row per array, with its time and perhaps its subject and condition."""

from pathlib import Path
from typing import Any

import pandas as pd

from bayes_lds.io.formats import as_text, from_frame, open_columns
from bayes_lds.io.headers import show
from bayes_lds.io.layouts import ARRAY_ROLES
from bayes_lds.io.roles import find_roles, time_texts


def describe_arrays(sheet: Any, headers: list[str]) -> dict[str, list[str]]:
    """Texts by role (``time``, ``subject``, ``condition``), in the order of ``headers``."""
    columns = (
        from_frame(sheet)
        if isinstance(sheet, pd.DataFrame)
        else open_columns(Path(sheet).expanduser())
    )
    texts = [[cell.strip() for cell in as_text(cells).to_pylist()] for cells in columns.cells]
    names = max(texts, key=lambda column: len(set(column) & set(headers)))
    if absent := [header for header in headers if names.count(header) != 1]:
        raise ValueError(
            f"The sample sheet must list each array once, and does not for {show(absent)}."
        )
    roles = find_roles(columns.headers, ARRAY_ROLES)
    if not roles:
        raise ValueError(
            "The sample sheet has no column 'time', 'subject' or 'condition', only "
            f"{show(columns.headers)}."
        )
    if "time" in roles:
        texts[roles["time"]] = time_texts(
            columns.headers[roles["time"]], columns.cells[roles["time"]]
        )
    # A column that splits would-be replicates into a few groups is probably a condition.
    states = list(zip(*(texts[at] for at in roles.values()), strict=True))
    for at in (
        set(range(len(texts))) - set(roles.values()) if "time" in roles and len(roles) == 1 else []
    ):
        if len(set(texts[at])) <= len(names) / 2 and len(
            set(zip(states, texts[at], strict=True))
        ) > len(set(states)):
            raise ValueError(
                f"In the sample sheet, {columns.headers[at]!r} tells apart arrays of one time. "
                "Head it 'subject' or 'condition', or drop it."
            )
    rows = {name: row for row, name in enumerate(names)}
    return {role: [texts[at][rows[header]] for header in headers] for role, at in roles.items()}
