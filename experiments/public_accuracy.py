"""The default beside its peers on tables that ``bl.datasets`` fetches for anyone."""

import warnings

import numpy as np
from sklearn.impute import IterativeImputer, KNNImputer
from timing import QUICK, public, publish

import bayes_lds as bl

SOURCES = [("spellman", "alpha"), ("spellman", "cdc15"), ("laub",), ("rangel",), ("quagliarini",)]
METHODS = {
    "default": bl.ProfileMixture(),
    "interpolation": bl.Interpolation(),
    "knn": KNNImputer(n_neighbors=10, weights="distance"),
    "iterative": IterativeImputer(),
    "bpca": bl.BPCA(),
}


def tables():
    for source in SOURCES[: 1 if QUICK else None]:
        if (table := public(*source)) is not None:
            if source[0] == "quagliarini":  # the peers take no counts
                table = np.log2(table[table.mean("array") >= 10] + 1)
            table = table.dropna("gene")
            yield " ".join(source), table[:: len(table) // (300 if QUICK else 3000) + 1]


def study(datasets):
    options = {"patterns": ["random", "runs"], "rates": 0.1, "repeats": 1 if QUICK else 2}
    with warnings.catch_warnings(action="ignore"):  # IterativeImputer seldom converges
        scores = bl.run_study(datasets, METHODS, **options)
    means = scores[["nrmse", "coverage"]].mean(["rate", "repeat"])
    ours, peers = means.isel(method=0, drop=True), means["nrmse"].isel(method=slice(1, None))
    ours = ours.assign(best_peer=peers.idxmin("method"), ratio=ours["nrmse"] / peers.min("method"))
    return bl.to_frame(ours)[["dataset", "pattern", "best_peer", "ratio", "coverage"]]


if __name__ == "__main__" and (datasets := dict(tables())):
    publish("public_accuracy", study(datasets))
