"""``bayes-lds demo``."""

from pathlib import Path

import numpy as np
import xarray as xr

from bayes_lds import verbs
from bayes_lds.cli.console import console, print_facts, print_table
from bayes_lds.interop.frames import to_frame
from bayes_lds.io.reading import read
from bayes_lds.io.tables import write_tables
from bayes_lds.report.facts import alignment_facts, delay_table, imputation_facts
from bayes_lds.report.screening import screen_facts, top_table

_HOURS, _DELAYS = np.arange(0, 96, 8), np.array([-12, -7, -2, 3, 7, 11])
_GENES, _RESPONDING = 1500, 150


def demo(*, folder: Path = Path("demo")) -> None:
    """Simulate six subjects, fill their gaps, align them, and find the genes that respond.

    Parameters
    ----------
    folder
        Where to write the tables and reports.
    """
    from bayes_lds.report.page import write_report  # Matplotlib is slow to import

    data, truth = _simulated()
    console.print(f"Simulated {_GENES:,} genes, of which {_RESPONDING} respond, and hid 10%.")

    console.rule("A filled table")
    filled, hidden = verbs.impute(data, seed=1), np.isnan(data.values)
    imputed = filled["imputed"].to_dataset()
    inside = ((imputed["lower"] <= truth) & (truth <= imputed["upper"])).values[hidden].mean()
    guesses = imputed["estimate"].values, np.nanmean(data.values, axis=1, keepdims=True)
    ours, naive = (np.sqrt(np.mean((guess - truth)[hidden] ** 2)) for guess in guesses)
    scores = {
        "Error": f"RMSE {ours:.2f}, against {naive:.2f} for each gene's average",
        "Coverage": f"{inside:.1%} of the hidden values lie in their 90% intervals",
    }
    print_facts(imputation_facts(filled) | scores)

    console.rule("Delays")
    aligned = verbs.align(data, seed=1)
    print_facts(alignment_facts(aligned, None))
    delays = delay_table(aligned)
    true = _DELAYS + np.mean(delays["delay"] - _DELAYS)  # only differences mean anything
    print_table(delays.filter(like="delay").assign(truth=true), "Hours later, from a common origin")

    console.rule("A gene list")
    hits = verbs.screen(aligned, "change", seed=1)
    called = np.asarray(hits["screened/called"])
    checked = (
        f"{called[:_RESPONDING].sum()} of them do respond, and {called[_RESPONDING:].sum()} do not"
    )
    print_facts({"Called": screen_facts(hits)["Called"], "Truth": checked})
    print_table(top_table(hits, 5), "The most probable genes")

    folder.mkdir(parents=True, exist_ok=True)
    tables = {
        "gaps": data,
        "filled": imputed["estimate"],
        "delays": delays.reset_index(),
        "genes": to_frame(hits),
    }
    write_tables({folder / f"demo_{name}.tsv": each for name, each in tables.items()}, {})
    for name, result in {"report": filled, "delays": aligned, "genes": hits}.items():
        write_report(result, folder / f"demo_{name}.html")
    console.print(f"Wrote the tables and three reports to {folder}.")


def _simulated() -> tuple[xr.DataArray, np.ndarray]:
    rng, away = np.random.default_rng(1), (_HOURS - 44 - _DELAYS[:, None]).ravel()
    strengths = rng.normal(0, 1.5, (_GENES, 1)) * (np.arange(_GENES) < _RESPONDING)[:, None]
    truth = rng.normal(8, 1.5, (_GENES, 1)) + strengths * np.exp(-0.5 * (away / 10) ** 2)
    truth += rng.normal(0, 0.4, (_GENES, len(_DELAYS))).repeat(len(_HOURS), axis=1)
    truth += rng.normal(0, 0.25, truth.shape)
    labels = {
        "gene": [f"gene{n}" for n in range(_GENES)],
        "array": [f"{hour}h_r{k + 1}" for k in range(len(_DELAYS)) for hour in _HOURS],
    }
    shown = np.where(rng.random(truth.shape) < 0.1, np.nan, truth)
    return read(xr.DataArray(shown, labels).to_pandas()), truth
