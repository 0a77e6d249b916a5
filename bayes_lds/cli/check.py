"""``bayes-lds check``."""

from pathlib import Path

from bayes_lds import verbs
from bayes_lds.cli.console import print_facts, print_table, progress_bars
from bayes_lds.cli.options import Modelling, Reading
from bayes_lds.core.scale import ScaleOption
from bayes_lds.evaluate.self_check import self_check
from bayes_lds.evaluate.suspect import suspects, worst_cells
from bayes_lds.report.facts import imputation_facts


def check(
    file: Path,
    /,
    *,
    ci_prob: float = 0.9,
    fdr: float = 0.05,
    scale: ScaleOption = "auto",
    seed: int = 0,
    modelling: Modelling | None = None,
    reading: Reading | None = None,
) -> None:
    """Score the methods on hidden values of your table, and flag suspect cells and arrays.

    Parameters
    ----------
    file
        A table with one gene per row.
    ci_prob
        The probability of the intervals whose coverage is measured.
    fdr
        The expected share of false alarms among the flags.
    scale
        The scale on which to model the values.
    seed
        Fixes which values are hidden.
    """
    reading, model = reading or Reading(), (modelling or Modelling()).build()
    data, options = reading.read(file), reading.observing() | {"scale": scale, "seed": seed}
    with progress_bars():
        result = verbs.impute(data, model, **options)
        flags = suspects(result, fdr=fdr)
        scores = self_check(data, model, ci_prob=ci_prob, **options)
    arrays, cells = flags["arrays"].to_dataset(), worst_cells(flags)
    odd = arrays["array"].values[arrays["suspect"].values]
    found = {
        "Suspect arrays": ", ".join(map(str, odd)) or "none",
        "Suspect cells": f"{len(cells):,}",
    }
    print_facts(imputation_facts(result) | found)
    print_table(scores, f"Hidden values, on the {scores.attrs['scale']} scale")
    if len(cells):
        print_table(cells.head(10), "The most suspect cells")
