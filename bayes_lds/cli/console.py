"""Summaries, progress bars and errors in the terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pandas as pd
import xarray as xr
from rich.box import SIMPLE
from rich.console import Console
from rich.progress import Progress, TaskID
from rich.table import Table

from bayes_lds.model import Model
from bayes_lds.numerics.parallel import progress_listener

# Without markup, brackets in a gene's or file's name stay text.
console = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_QUIET_SECONDS = 0.5


@contextmanager
def progress_bars() -> Iterator[None]:
    """Show the library's progress on standard error, once the work has proved long."""
    bars, tasks, began = Progress(console=errors), dict[str, TaskID](), time.monotonic()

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
    for label, *cells in frame.itertuples():
        texts = (
            f"{cell:.0f}"
            if isinstance(cell, float) and abs(cell) >= 1000
            else f"{cell:.4g}"
            if isinstance(cell, float)
            else str(cell)
            for cell in cells
        )
        table.add_row(str(label), *texts)
    console.print(table)


def imputation_facts(result: xr.DataTree) -> dict[str, str]:
    """What was read and what was done, in a few lines."""
    imputed = result["imputed"].to_dataset()
    (n_genes, n_arrays), counts = imputed["estimate"].shape, imputed.attrs
    series = set(zip(imputed["subject"].values, imputed["condition"].values, strict=True))
    times = [f"{time:g}" for time in np.unique(imputed["time"])]
    shown = times if len(times) <= 40 else [*times[:20], "...", *times[-3:]]
    facts = {
        "Read": f"{n_genes:,} genes x {n_arrays:,} arrays, {len(series)} subject(s)",
        "Times": f"{', '.join(shown)} {result.attrs.get('time_unit', '')}",
        "Model": f"{Model.from_json(result.attrs['model'])} on the {counts['scale']} scale",
    }
    if len(conditions := dict.fromkeys(imputed["condition"].values)) > 1:
        facts["Conditions"] = ", ".join(conditions)
    if "posterior" in result.children:
        draws = result["posterior"].data_vars
        learned = [
            f"{name} = {np.median(each):.3g}" for name, each in draws.items() if each.ndim == 2
        ]
        facts |= {"Learned": ", ".join(learned)} if learned else {}
    if "factors" in result.children:
        periods = np.unique(result["factors/period"])
        cycles = ", ".join(f"{period:.3g}" for period in periods[np.isfinite(periods)])
        facts["States"] = f"{result['factors'].sizes['factor']}, with periods: {cycles or 'none'}"
    facts["Filled"] = (
        f"{counts['n_missing'] - counts['n_unfilled']:,} of {counts['n_missing']:,} missing cells "
        f"({counts['n_missing'] / (n_genes * n_arrays):.1%} of the table)"
    )
    if counts["n_empty_genes"]:
        facts["Left empty"] = f"{counts['n_empty_genes']:,} genes with no values"
    if result.attrs["notes"]:
        facts["Note"] = result.attrs["notes"]
    return facts
