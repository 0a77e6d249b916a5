"""Power and error rate of ``screen`` beside its peers. With ``speed``, their times in one run."""

import sys
import warnings

import numpy as np
import pandas as pd
from peers import in_r, need_r
from planting import planted, profiles_and_noise
from sources import HOLD_OUT, complete_logs
from timing import QUICK, extra_memory, median_seconds, publish

import bayes_lds as bl

PACKAGES = ("limma", "sva", "edgeR", "DESeq2")
PLANTED = [
    ("fission yeast", "change"),
    ("fission yeast", "difference"),
    ("liver", "change"),
    ("liver", "difference"),
    ("liver", "rhythm"),
    ("LPS proteome", "change"),
]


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
    need_r(*PACKAGES)
    for name, question in PLANTED[: 1 if QUICK else None]:
        parts = profiles_and_noise(complete_logs(HOLD_OUT[name], 3000))
        for form in ["log", "gaps", "none"] + ["counts"] * (name != "LPS proteome"):
            rng = np.random.default_rng(0)
            trials = [planted(*parts, question, form, rng) for _ in range(1 if QUICK else 5)]
            scores, answers = [], in_r(question, [data for data, _ in trials])
            for (data, responds), answer in zip(trials, answers, strict=True):
                calls = {"ours": ask(data, question)["screened/called"].values}
                calls |= {peer: each.values <= 0.05 for peer, each in answer[:-1].items()}
                scores += [{"peer": peer} | tally(each, responds) for peer, each in calls.items()]
            means = pd.DataFrame(scores).groupby("peer", sort=False, as_index=False).mean()
            task = {"dataset": name, "question": question, "form": form}
            yield from (task | row for row in means.to_dict("records"))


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


def speed():
    need_r(*PACKAGES)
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
            for peer, seconds in in_r(question, [data])[0].iloc[-1].items():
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
        publish("screening", on_planted_tasks())
