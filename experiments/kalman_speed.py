"""Time and memory of Kalman imputation beside simdkalman and statsmodels, in one run."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import simdkalman
from statsmodels.tsa.statespace.structural import UnobservedComponents
from timing import extra_memory, median_seconds, publish

import bayes_lds as bl

Q, R = 0.05, 0.2


def table(n_genes, n_arrays, spread=0.0):
    model = bl.LocalLevel(q=Q, r=R)
    values = bl.simulate(model, n_genes, times=range(n_arrays), missing_rate=0.1, seed=1)["data"]
    return values.values * np.random.default_rng(2).lognormal(0, spread, (n_genes, 1))


def row(task, peer, ours, theirs, target):
    return {"task": task, "peer": peer, "seconds": ours, "peer_seconds": theirs,
            "speedup": theirs / ours, "target": target}  # fmt: skip


def smoothing(n_genes, n_arrays, target):
    values, model = table(n_genes, n_arrays), bl.LocalLevel(q=Q, r=R)
    peer = simdkalman.KalmanFilter(1.0, Q, 1.0, R)
    ours = median_seconds(
        lambda: bl.impute(values, model), 3
    )  # the first warm calls, as users make
    theirs = median_seconds(lambda: peer.smooth(values), 5)
    return row(f"smooth {n_genes} x {n_arrays}", "simdkalman smooth", ours, theirs, target)


def learning(n_genes, n_arrays, target, n_timed=60):
    values = table(n_genes, n_arrays, spread=0.5)

    def loop():
        with warnings.catch_warnings(action="ignore"):
            for gene in values[:n_timed]:
                UnobservedComponents(gene, "llevel", use_exact_diffuse=True).fit(disp=False)

    ours = median_seconds(lambda: bl.impute(values, bl.LocalLevel(pooling="partial")))
    theirs = median_seconds(loop, 3) * n_genes / n_timed
    peer = f"statsmodels fit, scaled from {n_timed} genes"
    return row(f"per-gene q, r {n_genes} x {n_arrays}", peer, ours, theirs, target)


def command(values):
    def seconds(*words):
        return median_seconds(lambda: subprocess.run(words, check=True, capture_output=True), 5)

    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(values).add_prefix("g", axis=0).to_csv(
            path := f"{folder}/table.tsv", sep="\t", float_format="%.3f"
        )
        program = Path(sys.executable).with_name("bayes-lds")
        ours = seconds(program, "impute", path, "-o", f"{folder}/filled.tsv")
    theirs = seconds(sys.executable, "-c", "import xarray, numba")
    return row(
        "command on {} x {}".format(*values.shape), "import xarray, numba", ours, theirs, 1 / 3
    )


def memory(settings):
    values = table(1_000_000, 48)
    extra = extra_memory(values, f"bl.impute(data, bl.LocalLevel({settings}))") / values.nbytes
    return {"model": f"LocalLevel({settings})", "extra_memory_per_input": extra, "limit": 6}


if __name__ == "__main__":
    rows = [smoothing(6000, 24, 10), smoothing(60_000, 48, 20), smoothing(100, 5000, 100)]
    rows += [smoothing(7000, 21, 20), smoothing(55_000, 52, 20), smoothing(90, 6000, 100)]
    rows += [learning(6000, 24, 300), learning(60_000, 48, 300)]
    rows.append(command(table(6000, 24)))
    publish("kalman_speed", rows)
    publish("kalman_memory", map(memory, [f"q={Q}, r={R}", "", "pooling='partial'"]))
