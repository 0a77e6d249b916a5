"""Error and coverage on the hidden values of nine public tables, with the peers in the same run."""

import warnings

import joblib
import numpy as np
import pandas as pd
from peers import local_least_squares, subject_plus_time, uncentred
from sklearn.impute import IterativeImputer, KNNImputer
from sources import HOLD_OUT, complete_logs
from timing import QUICK, publish

import bayes_lds as bl

GAPS = {  # pattern, rate, and the number of trials, which is higher where one trial is luck
    "5% at random": ("random", 0.05, 1),
    "20% at random": ("random", 0.2, 1),
    "runs": ("runs", 0.05, 1),
    "a whole array": ("arrays", 0.001, 6),
    "only 40 genes": ("random", 0.15, 6),
}
WITHIN_GENES = {
    "gene mean": bl.GeneAverage(),
    "interpolation": bl.Interpolation(),
    "subject + time": subject_plus_time,
}
ACROSS_GENES = {
    "KNN": KNNImputer(n_neighbors=10, weights="distance"),
    "LLS": local_least_squares,
    "iterative": IterativeImputer(),
    "BPCA": bl.BPCA(),
}
FOR_CENTRED_ROWS = {
    "iterative, uncentred": uncentred(lambda table: IterativeImputer().fit_transform(table.values)),
    "BPCA, uncentred": uncentred(lambda table: bl.impute(table, bl.BPCA())["imputed/estimate"]),
}


def tasks():
    for name, source in HOLD_OUT.items():
        table = complete_logs(source, 200 if QUICK else 6000)
        yield from ((name, gaps, table) for gaps in list(GAPS)[: 1 if QUICK else None])


def score(name, gaps, table, methods):
    """Each method's NRMSE and coverage over a task's trials."""
    (pattern, rate, repeats), tables = GAPS[gaps], {name: table}
    if gaps == "only 40 genes":
        rng = np.random.default_rng(0)
        tables = {f"{name} {k}": table[rng.permutation(len(table))[:40]] for k in range(repeats)}
    options = {"patterns": pattern, "rates": rate, "repeats": repeats // len(tables)}
    with warnings.catch_warnings(action="ignore"):  # IterativeImputer seldom converges
        trials = bl.to_frame(bl.run_study(tables, methods, **options))
    if failures := set(trials["failure"]) - {""}:
        raise RuntimeError(failures)
    means = (
        trials.assign(nrmse=trials["nrmse"] ** 2).groupby("method")[["nrmse", "coverage"]].mean()
    )
    return means.assign(nrmse=np.sqrt(means["nrmse"]))


def beside_the_best_peer(name, gaps, table):
    peers = WITHIN_GENES.copy()
    if gaps != "a whole array":
        peers |= ACROSS_GENES | (FOR_CENTRED_ROWS if name in ("alpha", "cdc15") else {})
    scores = score(name, gaps, table, {"ours": bl.ProfileMixture()} | peers)
    errors = scores["nrmse"].drop("ours")
    return {
        "dataset": name,
        "gaps": gaps,
        "best_peer": errors.idxmin(),
        "rmse_ratio": scores["nrmse"]["ours"] / errors.min(),
        "coverage": scores["coverage"]["ours"],
    }


def study():
    rows = joblib.Parallel(2)(joblib.delayed(beside_the_best_peer)(*each) for each in list(tasks()))
    yield from rows
    print(f"geometric mean ratio {np.exp(np.log(pd.DataFrame(rows)['rmse_ratio']).mean()):.3f}")


if __name__ == "__main__":
    publish("accuracy", study())
