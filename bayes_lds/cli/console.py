"""Summaries, progress bars and errors in the terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
from rich.box import SIMPLE
from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Table

from bayes_lds._numerics.parallel import progress_listener

# Without markup, brackets in a gene's or file's name stay text.
console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the library's progress on standard error, once the work has proved long."""
    bars = Progress(console=errors, transient=errors.is_terminal)
    tasks, began = dict[str, TaskID](), time.monotonic()

    def update(task: str, done: int, total: int) -> None:
        if task not in tasks:
            if time.monotonic() - began < _QUIET_SECONDS or done == total:
                return
            for earlier in tasks.values():
                bars.update(earlier, completed=1, total=1)
            bars.start()
            tasks[task] = bars.add_task(task)
        bars.update(tasks[task], completed=done, total=total)

    token = progress_listener.set(update)
    try:
        yield
    finally:
        progress_listener.reset(token)
        for task in tasks.values():
            bars.update(task, completed=1, total=1)
        if tasks:
            bars.stop()


def print_facts(facts: dict[str, str]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for label, text in facts.items():
        table.add_row(label, text)
    console.print(table)


def print_table(frame: pd.DataFrame, title: str) -> None:
    table = Table(*map(str, [frame.index.name or "", *frame.columns]), title=title, box=SIMPLE)
    table.columns[0].no_wrap = True
    for label, *cells in frame.itertuples():
        table.add_row(str(label), *map(_text, cells))
    console.print(table)


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:.0f}" if abs(cell) >= 1000 else f"{cell:.4g}"
