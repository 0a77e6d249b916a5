"""``bayes-lds align``."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import xarray as xr
from cyclopts import Parameter

from bayes_lds import verbs
from bayes_lds.cli.console import print_facts, print_table, progress_bars
from bayes_lds.cli.options import Reading, split
from bayes_lds.core.scale import ScaleOption
from bayes_lds.io.atomic import check_writable
from bayes_lds.io.results import save
from bayes_lds.io.tables import table_suffix, write_tables
from bayes_lds.mispca.model import MisPCA
from bayes_lds.report.facts import alignment_facts, delay_table
from bayes_lds.verbs.aligning import Method


def align(
    file: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    report: Path | None = None,
    select: str | None = None,
    method: Method = "bayes",
    over: Literal["subject", "gene"] | None = None,
    max_shift: float | None = None,
    max_stretch: float | None = None,
    boundary: Literal["open", "circular"] | None = None,
    rank: int | Literal["auto"] = 1,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: int | None = None,
    reading: Reading | None = None,
) -> None:
    """Find how much earlier or later each subject (or gene) responds.

    Parameters
    ----------
    file
        A table with one gene per row.
    output
        A table of delays (.tsv, .csv or .xlsx), or .nc for the whole result.
    report
        Also write a self-contained HTML page.
    select
        The subjects or conditions to keep, separated by commas.
    method
        bayes sums over the shifts; the others are the MisPCA poster's.
    over
        What has a delay. By default subjects if there are several, and otherwise genes.
    max_shift
        The most by which delays differ. By default 60% of the window.
    max_stretch
        The most by which a series is slower or faster. By default 2; with 1 there are only shifts.
    boundary
        open (the default for bayes), or circular if the window is one whole cycle.
    rank
        The number of signatures, or auto.
    ci_prob
        The probability of the intervals.
    scale
        The scale on which to model the values.
    seed
        Fixes the restarts of the alternating method.
    """
    reading, whole = reading or Reading(), output is not None and output.suffix.lower() == ".nc"
    check_writable(filter(None, [output, report]), [file, *reading.files()])
    if output and not whole:
        table_suffix(output)
    model = MisPCA(
        max_shift=max_shift,
        max_stretch=max_stretch,
        boundary=boundary or ("open" if method == "bayes" else "circular"),
        rank=rank,
        over=over,
    )
    data = _selected(reading.read(file), split(select))
    with progress_bars():
        result = verbs.align(
            data,
            model,
            method=method,
            ci_prob=ci_prob,
            scale=scale,
            seed=seed,
            **reading.observing(),
        )
        delays = delay_table(result)
        if report:
            from bayes_lds.report.page import write_report  # Matplotlib is slow to import

            write_report(result, report, data=data)
        if output and whole:
            save(result, output)
        elif output:
            write_tables({output: delays.reset_index()}, result.attrs)
    written = ", ".join(map(str, filter(None, [output, report])))
    print_facts(alignment_facts(result, data) | ({"Wrote": written} if written else {}))
    print_table(delays.head(25).round(3), "Delays" if len(delays) <= 25 else "The first 25 delays")


def _selected(data: xr.DataArray, names: list[str] | None) -> xr.DataArray:
    if names is None:
        return data
    known = pd.unique(np.append(data["subject"], data["condition"]))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"There is no subject or condition {unknown[0]!r}. There are: {', '.join(known)}."
        )
    return data.isel(array=np.isin(data["subject"], names) | np.isin(data["condition"], names))
