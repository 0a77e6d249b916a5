"""Power and error rate of ``screen`` beside its peers. With ``speed``, their times in one run."""

import io
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from timing import DATA, QUICK, extra_memory, median_seconds, publish

import bayes_lds as bl

PLANTED = DATA.parent / "screen"


def simulated(question, form, n_genes, rng, n_times=6, n_replicates=3, responding=0.15):
    """A table, and its true responses. Noise is heavy-tailed and shared, unlike the model's."""
    groups, t = 1 + (question == "difference"), np.linspace(0, 1, n_times)
    n, hours = groups * n_times * n_replicates, 48 * t * (1 - 1 / n_times)
    peaks, sizes = rng.uniform(0.15, 1, (n_genes, 1)), rng.gamma(4, 0.25, (n_genes, 1))
    shape = rng.choice([-1, 1], (n_genes, 1)) * (t / peaks) ** 2 * np.exp(2 - 2 * t / peaks)
    if question == "rhythm":
        shape = 0.5 * np.cos(2 * np.pi * (hours / 24 - rng.random((n_genes, 1))))
    responses = sizes * shape * (rng.random((n_genes, 1)) < responding)
    profiles = np.hstack([0 * responses] * (groups - 1) + [responses])
    if question != "change":  # every gene moves, but not in the way that is asked about
        profiles += np.tile(rng.normal(0, 0.3, (n_genes, 1)) * t, groups)
    own = rng.standard_t(6, (n_genes, n)) * rng.lognormal(0, 0.2, n)
    shared = rng.laplace(0, 0.4, (n_genes, 3)) @ rng.normal(size=(3, n))
    values = rng.normal(7, 2, (n_genes, 1)) + profiles.repeat(n_replicates, axis=1)
    values += 0.2 * rng.lognormal(0, 0.3, (n_genes, 1)) * (own + shared) + rng.normal(0, 0.1, n)
    if form == "counts":
        values = rng.poisson(2**values * rng.uniform(0.3, 1, n)).astype(float)
    if form == "gaps":
        values[values + rng.logistic(0, 0.5, values.shape) < 5] = np.nan
    design = {
        "times": np.tile(hours.repeat(n_replicates), groups),
        "subjects": np.arange(n),
        "conditions": np.repeat(["a", "b"][:groups], n // groups),
    }
    return bl.read(values, **design), responses


def ask(data, question, **options):
    return bl.screen(data, question, period=24 if question == "rhythm" else None, **options)


def tally(called, responds):
    return {
        "found": np.sum(called & responds),
        "false_share": np.sum(called & ~responds) / max(called.sum(), 1),
    }


def on_planted_tasks():
    """Real noise and real profiles, beside the peers' recorded figures for the same tables."""
    sys.path.insert(0, str(PLANTED))
    from planted import make_task

    peers = pd.read_csv(PLANTED / "peers.tsv", sep="\t").drop(columns="seconds")
    for task, rows in peers.groupby(keys := list(peers)[:4], sort=False):
        scores = []
        for trial in make_task(PLANTED / "data", *task)[: 1 if QUICK else None]:
            sheet = trial.samples.assign(
                replicate=trial.samples.condition + trial.samples.replicate.astype(str)
            )
            called = ask(trial.shown, task[2], samples=sheet)["screened/called"].values
            scores.append(tally(called, trial.responds))
        yield (
            dict(zip(keys, task, strict=True))
            | {"peer": "ours"}
            | dict(pd.DataFrame(scores).mean())
        )
        yield from rows.to_dict("records")


def on_simulations():
    designs = {
        "change": [(6, 3), (4, 2), (12, 1)],
        "difference": [(6, 3), (4, 2)],
        "rhythm": [(12, 1), (8, 2)],
    }
    for question, shapes in designs.items():
        for (n_times, n_replicates), form in (
            (s, f) for s in shapes for f in ("log", "counts", "gaps")
        ):
            rng, scores = np.random.default_rng(0), []
            for _ in range(1 if QUICK else 5):
                data, responses = simulated(question, form, 3000, rng, n_times, n_replicates)
                scores.append(
                    tally(ask(data, question)["screened/called"].values, responses.any(axis=1))
                )
            case = {
                "question": question,
                "times": n_times,
                "replicates": n_replicates,
                "form": form,
            }
            yield case | dict(pd.DataFrame(scores).mean())


def peer_seconds(data, question, form):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/values.txt", data.values)
        data["array"].to_dataframe().to_csv(f"{folder}/design.csv")
        script = Path(__file__).with_name("screening_peers.R")
        printed = subprocess.check_output(["Rscript", script, folder, question, form], text=True)
    return dict(pd.read_csv(io.StringIO(printed), sep=" ", header=None).values)


def speed():
    rng = np.random.default_rng(1)
    for question, n_genes, n_times in [
        ("change", 3000, 6),
        ("change", 20_000, 6),
        ("difference", 3000, 6),
        ("difference", 20_000, 8),
        ("rhythm", 20_000, 8),
    ]:
        for form in ("log", "counts"):
            data = simulated(question, form, n_genes, rng, n_times)[0]
            ours = median_seconds(lambda: ask(data, question), 3)  # noqa: B023
            case = {"question": question, "form": form, "shape": "{} x {}".format(*data.shape)}
            for peer, seconds in peer_seconds(data, question, form).items():
                yield case | {
                    "seconds": ours,
                    "peer": peer,
                    "peer_seconds": seconds,
                    "speedup": seconds / ours,
                }


def growth():
    for n_genes in (15_000, 30_000, 60_000):
        data = simulated("difference", "counts", n_genes, np.random.default_rng(2), 12)[0]
        seconds = median_seconds(lambda: ask(data, "difference"), 1)  # noqa: B023
        megabytes = extra_memory(data, "bl.screen(data, 'difference')") / 1e6
        yield {"shape": f"{n_genes} x 72", "seconds": seconds, "extra_megabytes": megabytes}


if __name__ == "__main__":
    warnings.simplefilter("ignore", bl.ResultWarning)
    if "speed" in sys.argv:
        publish("screening_growth", growth())
        publish("screening_speed", speed())
    else:
        publish("screening_simulated", on_simulations())
        if PLANTED.exists():
            publish("screening", on_planted_tasks())
