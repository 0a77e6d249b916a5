"""``bayes-lds demo``."""

from pathlib import Path

import numpy as np
from rich.table import Table

from bayes_lds import verbs
from bayes_lds.cli.console import console, print_facts
from bayes_lds.io.tables import write_tables
from bayes_lds.mixture.model import ProfileMixture
from bayes_lds.report.facts import imputation_facts


def demo(*, folder: Path = Path("demo")) -> None:
    """Simulate a time course with gaps, fill them, and compare with the hidden truth.

    Parameters
    ----------
    folder
        Where to write demo_gaps.tsv, demo_filled.tsv and demo_report.html.
    """
    from bayes_lds.report.page import write_report  # Matplotlib is slow to import

    model, times = ProfileMixture(), [0, 10, 20, 30, 45, 60, 90, 120, 150, 180]
    simulated = verbs.simulate(model, 2000, times=times, missing_rate=0.15, seed=1)
    console.print(f"Simulated {model} and hid 15% of the values.\n")
    data = simulated.to_dataset()["data"].assign_coords(
        gene=[f"gene{n}" for n in range(2000)], array=[f"{time}min" for time in times]
    )
    result = verbs.impute(data.assign_attrs(time_unit="min"), seed=1)
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"demo_{name}" for name in ("gaps.tsv", "filled.tsv", "report.html")]
    write_tables({paths[0]: data, paths[1]: result["imputed"].to_dataset()["estimate"]}, {})
    write_report(result, paths[2])
    imputed, truth = result["imputed"].to_dataset(), np.asarray(simulated["truth/measurement"])
    estimate, lower, upper, hidden = (
        imputed[name].values for name in ("estimate", "lower", "upper", "missing")
    )
    inside = ((lower <= truth) & (truth <= upper))[hidden].mean()
    average = np.nanmean(np.asarray(simulated["data"]), axis=1, keepdims=True)
    ours, naive = (np.sqrt(np.mean((guess - truth)[hidden] ** 2)) for guess in (estimate, average))
    scores = {
        "Error": f"RMSE {ours:.2f}, against {naive:.2f} for each gene's average",
        "Coverage": f"{inside:.1%} of the hidden values lie in their 90% intervals",
    }
    print_facts(imputation_facts(result) | scores | {"Wrote": ", ".join(map(str, paths))})

    gene = int(np.argmax(hidden.sum(axis=1) == 3))
    table = Table(
        "time", "observed", "filled", "90% interval", "hidden truth", title=f"\nGene {gene}"
    )
    for time, is_hidden, *cell in zip(
        times, hidden[gene], estimate[gene], lower[gene], upper[gene], truth[gene], strict=True
    ):
        value, low, high, true = (f"{number:+.2f}" for number in cell)
        table.add_row(str(time), *(["", value, f"{low} to {high}", true] if is_hidden else [value]))
    console.print(table)
