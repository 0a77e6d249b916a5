"""``bayes-lds demo``."""

import numpy as np
from rich.table import Table

from bayes_lds import verbs
from bayes_lds.cli.console import console, imputation_facts, print_facts
from bayes_lds.mixture.profile_mixture import ProfileMixture


def demo() -> None:
    """Simulate a time course with gaps, fill them, and compare with the hidden truth."""
    model, times = ProfileMixture(), [0, 10, 20, 30, 45, 60, 90, 120, 150, 180]
    simulated = verbs.simulate(model, 2000, times=times, missing_rate=0.15, seed=1)
    console.print(f"Simulated {model} and hid 15% of the values.\n")
    result = verbs.impute(simulated["data"], seed=1)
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
    print_facts(imputation_facts(result) | scores)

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
