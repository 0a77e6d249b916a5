"""``bayes-lds screen``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from bayes_lds import verbs
from bayes_lds.cli.console import print_facts, print_table, progress_bars
from bayes_lds.cli.options import Reading, split
from bayes_lds.core.scale import ScaleOption
from bayes_lds.interop.frames import to_frame
from bayes_lds.io.atomic import check_writable
from bayes_lds.io.results import save
from bayes_lds.io.tables import table_suffix, write_tables
from bayes_lds.report.screening import screen_facts, top_table


def screen(
    file: Path,
    /,
    *,
    question: Literal["change", "difference", "rhythm"] = "change",
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    report: Path | None = None,
    period: float | None = None,
    pair: str | None = None,
    covariates: str | None = None,
    min_effect: float = 0.0,
    fdr: float = 0.05,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    reading: Reading | None = None,
) -> None:
    """Find the genes that change over time, differ between conditions, or cycle.

    Parameters
    ----------
    file
        A table with one gene per row. Leave its gaps empty and its counts as they are.
    question
        What to look for.
    output
        The ranked table (.tsv, .csv, .xlsx or .parquet), or .nc for the whole result.
    report
        Also write a self-contained HTML page.
    period
        Of a rhythm, in the unit of the times. By default it is learned.
    pair
        Two conditions to keep, with a comma between and the reference first.
    covariates
        Columns of the sample sheet to allow for, with commas between, or none. By default, those
        headed like a batch, sex, age or RIN.
    min_effect
        Count only responses larger than this: 1 is twofold on the log2 scale.
    fdr
        The share of false calls that you accept.
    ci_prob
        The probability of the intervals.
    scale
        The scale on which to model the values.
    """
    reading, whole = reading or Reading(), output is not None and output.suffix.lower() == ".nc"
    check_writable(filter(None, [output, report]), [file, *reading.files()])
    if output and not whole:
        table_suffix(output)
    with progress_bars():
        result = verbs.screen(
            file,
            question,
            period=period,
            pair=split(pair),
            covariates=[] if covariates in ("", "none") else split(covariates),
            min_effect=min_effect,
            fdr=fdr,
            ci_prob=ci_prob,
            scale=scale,
            **reading.options(),
        )
        if output and whole:
            save(result, output)
        elif output:
            write_tables({output: to_frame(result)}, result.attrs)
        if report:
            from bayes_lds.report.page import write_report  # Matplotlib is slow to import

            write_report(result, report)
    written = ", ".join(map(str, filter(None, [output, report])))
    print_facts(screen_facts(result) | ({"Wrote": written} if written else {}))
    print_table(top_table(result, 10), "The most probable genes")
