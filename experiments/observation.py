"""Accuracy and speed where values are undetected or counted."""

import sys
import warnings

import numpy as np
import pandas as pd
from mixture_speed import against_iterative, scaling
from timing import DATA, QUICK, publish

import bayes_lds as bl

LOW = DATA.parent / "low"
WAYS = ("curve", "limit", "mixed", "level", "random")
UNSCORED = ("ramus2016_ups1", "tcell_cbl_apms")  # no peer was run on these


def scores(fit, truth):
    imputed, hidden = fit["imputed"], fit["imputed/missing"].values
    errors = (imputed["estimate"].values - truth)[hidden]
    inside = (imputed["lower"].values <= truth) & (truth <= imputed["upper"].values)
    return {
        "rmse": np.sqrt(np.mean(errors**2)),
        "bias": errors.mean(),
        "coverage": inside[hidden].mean(),
    }


def undetected_values():
    sys.path.insert(0, str(LOW))
    from detection import make_trial

    best = (
        pd.read_csv(LOW / "peers.tsv", sep="\t")
        .groupby(["dataset", "gaps"], sort=False)["rmse"]
        .min()
    )
    for name, way in [*best.index, *((name, way) for name in UNSCORED for way in WAYS)]:
        trial = make_trial(LOW / "data", name, way)
        sheet = trial.samples
        design = {"times": sheet.time, "conditions": sheet.condition}
        design["subjects"] = sheet.condition + sheet.replicate.astype(str)
        ours, plain = (
            scores(bl.impute(trial.shown, gaps=gaps, **design), trial.truth)
            for gaps in ("learn", "random")
        )
        row = {
            "dataset": name,
            "gaps": way,
            **ours,
            "over_best_peer": ours["rmse"] / best.get((name, way), np.nan),
        }
        yield row | {f"as_random_{key}": each for key, each in plain.items()}


def counts():
    data = bl.read(DATA / "leong2014_fission_wt.tsv.gz")
    truth, shown = data.values, data.where(np.random.default_rng(0).random(data.shape) > 0.1)
    means = shown.mean("array").values
    for counted in (True, False):
        fit = bl.impute(shown, counts=counted)
        for low, high in ((0, 1), (1, 5), (5, 20), (20, 200), (200, np.inf)):
            part = fit.isel(gene=(genes := (means >= low) & (means < high)))
            hidden = part["imputed/missing"].values
            total = part["imputed/estimate"].values[hidden].sum() / truth[genes][hidden].sum()
            coverage = scores(part, truth[genes])["coverage"]
            yield {
                "counts": counted,
                "least_mean": low,
                "sum_over_truth": total,
                "coverage": coverage,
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
    sys.path.insert(0, str(LOW))
    from detection import make_trial

    for name, way in (("silicosis_protein", "curve"), ("ecoli_arrest_precursor", "curve")):
        shown = make_trial(LOW / "data", name, way).shown
        yield against_iterative(name, shown.set_axis(range(shown.shape[1]), axis=1), 15)
    yield against_iterative("simulated 2,500 x 20", pd.DataFrame(proteome(2500, 20).values), 15)
    data = bl.read(DATA / "leong2014_fission_wt.tsv.gz").to_pandas()
    yield against_iterative(
        "fission counts", data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bl.ResultWarning)
    if not LOW.exists():
        print(f"{LOW} is absent, so the committed tables stand.")
    elif "speed" in sys.argv:
        publish("observation_speed", list(speed()))
        sizes = (10_000,) if QUICK else (25_000, 50_000, 100_000)
        publish("observation_scaling", [scaling("undetected", proteome(n, 50)) for n in sizes])
    else:
        publish("undetected_values", list(undetected_values()))
        publish("counts", list(counts()))
