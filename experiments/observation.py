"""Accuracy and speed where values are undetected or counted."""

import sys
import warnings

import numpy as np
import peers
from accuracy import ACROSS_GENES, WITHIN_GENES
from mixture_speed import against_iterative, scaling
from sources import LABEL_FREE, complete_logs, first_condition, public
from timing import QUICK, publish

import bayes_lds as bl

PEERS = WITHIN_GENES | ACROSS_GENES
PEERS |= {name: peers.filled_in_r(name) for name in ("limpa", "limpa_cn", "pcamethods_bpca")}
PEERS |= {"MinDet": peers.lowest_percentile, "Perseus": peers.shifted_down}


def undetected_values():
    peers.need_r("limpa", "pcaMethods")
    tables = {
        name: complete_logs(each, 200 if QUICK else 2500) for name, each in LABEL_FREE.items()
    }
    patterns = ["low", "limit", "mixed", "weak"][: 1 if QUICK else None]
    options = {"patterns": patterns, "rates": 0.2, "repeats": 1, "n_jobs": 2}
    methods = {"ours": bl.ProfileMixture()}
    scores, as_random = (
        bl.to_frame(bl.run_study(tables, each, gaps=gaps, **options))
        .set_index(["dataset", "pattern", "method"])
        .unstack()
        for each, gaps in [(methods | PEERS, "learn"), (methods, "random")]
    )
    for (name, pattern), row in scores.iterrows():
        errors = row["nrmse"].astype(float)
        yield {
            "dataset": name,
            "gaps": pattern,
            "best_peer": errors.drop("ours").idxmin(),
            "failed_peers": " ".join(errors.index[errors.isna()]),
            "rmse_ratio": errors["ours"] / errors.drop("ours").min(),
            "over_limpa": errors["ours"] / errors[["limpa", "limpa_cn"]].min(),
            "our_bpca_over_pcamethods": errors["BPCA"] / errors["pcamethods_bpca"],
            **{key: row[key, "ours"] for key in ("bias", "coverage")},
            **{
                f"as_random_{key}": as_random.loc[(name, pattern), (key, "ours")]
                for key in ("bias", "coverage")
            },
        }


def counts():
    data = first_condition(public("leong"))
    truth, shown = data.values, data.where(np.random.default_rng(0).random(data.shape) > 0.1)
    means = shown.mean("array").values
    for counted in (True, False):
        fit = bl.impute(shown, counts=counted)
        for low, high in ((0, 1), (1, 5), (5, 20), (20, 200), (200, np.inf)):
            part = fit.isel(gene=(genes := (means >= low) & (means < high)))
            hidden = part["imputed/missing"].values
            total = part["imputed/estimate"].values[hidden].sum() / truth[genes][hidden].sum()
            inside = (part["imputed/lower"] <= truth[genes]) & (
                truth[genes] <= part["imputed/upper"]
            )
            yield {
                "counts": counted,
                "least_mean": low,
                "sum_over_truth": total,
                "coverage": inside.values[hidden].mean(),
            }


def proteome(n_genes, n_arrays):
    """A quarter of it is undetected, by the curve that is usual in label-free data."""
    rng, times = np.random.default_rng(0), np.arange(n_arrays) // 2
    data = bl.simulate(
        bl.ProfileMixture(), n_genes, times=times, subjects=np.arange(n_arrays) % 2, seed=0
    )["data"]
    data = 0.4 * (data - data.mean("array")) + rng.normal(22, 2, (n_genes, 1))
    blurred = data + rng.logistic(0, 1.25, data.shape)
    return data.where(blurred > blurred.quantile(0.25).item()).dropna("gene", how="all")


def speed():
    for name, source in LABEL_FREE.items():
        yield against_iterative(name, public(*source), 5)
    yield against_iterative("simulated 2,500 x 20", proteome(2500, 20), 15)
    data = first_condition(public("leong"))
    yield against_iterative(
        "fission counts", data.where(np.random.default_rng(0).random(data.shape) > 0.1)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bl.ResultWarning)
    if "speed" in sys.argv:
        publish("observation_speed", speed())
        sizes = (10_000,) if QUICK else (25_000, 50_000, 100_000)
        publish("observation_scaling", [scaling("undetected", proteome(n, 50)) for n in sizes])
    else:
        publish("undetected_values", undetected_values())
        publish("counts", counts())
