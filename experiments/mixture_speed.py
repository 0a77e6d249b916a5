"""Time and memory of the default imputer, beside scikit-learn's IterativeImputer in one run."""

import warnings

import numpy as np
from sklearn.impute import IterativeImputer
from timing import DATA, extra_memory, holdout_tasks, median_seconds, publish

import bayes_lds as bl


def against_iterative(name, table, repeats=3):
    with warnings.catch_warnings(action="ignore"):
        theirs = median_seconds(lambda: IterativeImputer().fit_transform(table.to_numpy()), repeats)
    ours = median_seconds(lambda: bl.impute(table), repeats)
    return {"table": name, "seconds": ours, "iterative_seconds": theirs, "speedup": theirs / ours}


def scaling(name, data):
    seconds = median_seconds(lambda: bl.impute(data), 2)
    megabytes = extra_memory(data, "bl.impute(data)") / 1e6
    shape = " x ".join(map(str, data.shape))
    return {"table": name, "shape": shape, "seconds": seconds, "extra_megabytes": megabytes}


def tables():
    for n_genes in (6000, 60_000, 600_000):
        simulated = bl.simulate(
            bl.ProfileMixture(), n_genes, times=range(24), missing_rate=0.1, seed=2
        )
        yield "simulated", simulated["data"]
    if DATA.exists():
        yield "cdc15", bl.read(DATA / "spellman1998_cdc15.tsv.gz")
        influenza = bl.read(DATA / "huang2011_h3n2.tsv.gz")
        yield "influenza", influenza
        yield (
            "influenza, 5% hidden",
            influenza.where(np.random.default_rng(0).random(influenza.shape) > 0.05),
        )


if __name__ == "__main__":
    publish("mixture_scaling", [scaling(*each) for each in tables()])
    tasks = holdout_tasks()
    rows = [
        against_iterative(name, trials[0].shown)
        for name, gaps, trials, _ in tasks
        if gaps == "random5"
    ]
    if rows:
        means = {
            key: np.exp(np.mean([np.log(row[key]) for row in rows])) for key in list(rows[0])[1:]
        }
        publish("mixture_speed", [*rows, {"table": "geometric mean", **means}])
