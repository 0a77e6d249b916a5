"""Time and memory of the default imputer, beside scikit-learn's IterativeImputer in one run."""

import resource
import tempfile
import time
import warnings

import numpy as np
from denoising import SUMMARIES, scores, sines
from sklearn.impute import IterativeImputer
from sources import HOLD_OUT, complete_logs, public
from timing import extra_memory, median_seconds, publish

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


def cohort(n_genes, n_subjects):
    """Subjects with levels of their own at 20 times, array offsets, and noise of sd 0.3."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 20)
    profile = rng.normal(8, 2, (n_genes, 1)) + rng.normal(size=(n_genes, 1)) * sines(
        t, n_genes, rng
    )
    values = np.tile(profile, n_subjects) + rng.normal(0, 0.5, 20 * n_subjects)
    values += rng.normal(0, 0.4, (n_genes, n_subjects)).repeat(20, axis=1)
    values += rng.normal(0, 0.3, values.shape)
    truth = values[hidden := rng.random(values.shape, np.float32) < 0.1]
    values[hidden] = np.nan
    design = {"times": np.tile(t, n_subjects), "subjects": np.arange(n_subjects).repeat(20)}
    start = time.perf_counter()
    imputed = bl.impute(values, **design)["imputed"]
    seconds = time.perf_counter() - start
    coverage, rmse = scores({name: imputed[name].values[hidden] for name in SUMMARIES}, truth)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    found = {"seconds": seconds, "rmse": rmse, "coverage": coverage, "peak_megabytes": peak}
    return {"shape": f"{n_genes} x {20 * n_subjects}"} | found


def tables():
    for n_genes in (6000, 60_000, 600_000):
        simulated = bl.simulate(
            bl.ProfileMixture(), n_genes, times=range(24), missing_rate=0.1, seed=2
        )
        yield "simulated", simulated["data"]
    yield "cdc15", public("spellman", "cdc15")
    yield "influenza", (influenza := public("huang"))
    yield "influenza, 5% hidden", with_gaps(influenza)


def with_gaps(table):
    return table.where(np.random.default_rng(0).random(table.shape) > 0.05)


def report():
    fit = bl.impute(public("huang"))
    with tempfile.TemporaryDirectory() as folder:
        seconds = median_seconds(lambda: bl.write_report(fit, f"{folder}/report.html"), 1)
    yield {"table": "influenza", "seconds": seconds}


def beside_iterative():
    rows = [against_iterative(n, with_gaps(complete_logs(each))) for n, each in HOLD_OUT.items()]
    means = {key: np.exp(np.mean([np.log(row[key]) for row in rows])) for key in list(rows[0])[1:]}
    yield from [*rows, {"table": "geometric mean", **means}]


if __name__ == "__main__":
    cohort(150, 5)
    sizes = [(150, n) for n in (15, 16, 30, 31, 60, 120)] + [(20_000, 100)]
    publish("mixture_arrays", [cohort(*each) for each in sizes])  # first, for the peak memory
    publish("mixture_scaling", (scaling(*each) for each in tables()))
    publish("report_speed", report())
    publish("mixture_speed", beside_iterative())
