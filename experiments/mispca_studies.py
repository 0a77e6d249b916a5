"""The MisPCA poster's experiments, with the Bayesian method beside its estimators."""

import itertools
import warnings

import alignment as shared
import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.cluster.vq import kmeans2
from timing import QUICK, Unavailable, publish

import bayes_lds as bl
from bayes_lds import theory

REPEATS = 2 if QUICK else 8
METHODS = ("pca", "sequential", "alternating", "bayes")


def phase_transition(p=200, n=400):
    h = shared.signatures(p)["pulse"]
    for max_shift in (0, 30, 80):
        gamma = theory.gamma(h, np.arange(max_shift + 1))
        target = np.linalg.svd([np.roll(h, shift) for shift in range(max_shift + 1)])[2][0]
        for step, snr in enumerate(np.geomspace(0.25, 32, 15)):
            tables = (
                shared.circular_series(h, snr, n, max_shift, seed)[1]["data"]
                for seed in range(step * REPEATS, (step + 1) * REPEATS)
            )
            fits = [bl.align(table, method="pca")["aligned"] for table in tables]
            yield {
                "max_shift": max_shift, "gamma": gamma, "snr": snr,
                "eigenvalue": np.mean([fit["objective"][0] for fit in fits]),
                "eigenvalue_theory": theory.top_eigenvalue(snr, p / n, gamma),
                "overlap": np.mean([(fit["signature"].values @ target) ** 2 for fit in fits]),
                "overlap_theory": theory.overlap(snr, p / n, gamma),
            }  # fmt: skip


def loss(p=100):
    for name, h in shared.signatures(p).items():
        for max_shift in range(0, p, 3):
            yield {
                "signature": name,
                "max_shift": max_shift,
                "gamma": theory.gamma(h, np.arange(max_shift + 1)),
            }


def overlaps(shape, snr, n, max_shift, seed):
    h = shared.signatures(100)[shape]
    model, simulated = shared.circular_series(h, snr, n, max_shift, seed)
    data, delays = simulated["data"].values, simulated["truth/delay"].values
    fits = {method: bl.align(data, model, method=method, seed=0)["aligned"] for method in METHODS}
    known = [np.roll(row, -int(delay)) for row, delay in zip(data, delays, strict=True)]
    fits["oracle"] = bl.align(known, method="pca")["aligned"]
    scores = {method: shared.overlap(fit["signature"].values, h) for method, fit in fits.items()}
    return scores | {"delay_coverage": shared.delay_coverage(fits["bayes"], delays)}


def estimators():
    usual = {"shape": "pulse", "snr": 4, "n": 100, "max_shift": 40}
    sweeps = {
        "snr": [1, 2, 3, 4, 8, 12, 16, 32],
        "n": [25, 50, 100, 200, 400],
        "max_shift": [0, 10, 20, 40, 60, 80],
    }
    cases = [(name, usual | {name: value}) for name, values in sweeps.items() for value in values]
    cases += [
        ("shape", usual | {"shape": shape, "snr": snr})
        for shape in shared.signatures(100)
        for snr in (4, 12)
    ]
    with Parallel(2) as parallel:
        for varied, case in cases:
            scores = parallel(
                delayed(overlaps)(**case, seed=seed) for seed in range(100, 100 + REPEATS)
            )
            yield {"varied": varied, **case, **pd.DataFrame(scores).mean()}


def false_alarms():
    def alarm(kind, over, seed):
        table = shared.table_of_noise(kind, over, np.random.default_rng(seed))
        with warnings.catch_warnings(action="ignore", category=bl.ResultWarning):
            return bl.align(table).attrs["signal"]

    for over, kind in itertools.product(
        ("gene", "subject"), ("white", "AR 0.3", "AR 0.8", "smooth")
    ):
        alarms = Parallel(2)(
            delayed(alarm)(kind, over, seed) for seed in range(3 if QUICK else 100)
        )
        yield {"over": over, "noise": kind, "tables": len(alarms), "alarms": sum(alarms)}


def influenza(data, onsets):
    aligned = bl.align(data)["aligned"].to_dataset()
    delays = (
        aligned[["delay", "delay_lower", "delay_upper"]]
        .to_dataframe()[["delay", "delay_lower", "delay_upper"]]
        .assign(onset=onsets)
    )
    publish("influenza_delays", delays.reset_index())
    print(
        "Spearman correlation with interferon onset: "
        f"{delays['delay'].corr(onsets, 'spearman'):.3f}"
    )
    # Only the stretch that every subject covers.
    curves = (
        aligned["data"]
        .dropna("aligned_time", thresh=int(0.99 * aligned["data"][..., 0].size))
        .isel(aligned_time=slice(None, None, 2))
    )
    curves = curves - curves.mean("aligned_time")
    mean = curves.mean("subject").fillna(0)
    responding = mean[np.argsort(-mean.std("aligned_time").values)[:600]]
    shapes = responding / responding.std("aligned_time")
    labels = kmeans2(shapes.values, 4, minit="++", rng=0)[1]
    clusters = [
        pd.DataFrame(
            {
                "cluster": k + 1,
                "genes": np.sum(labels == k),
                "time": shapes["aligned_time"],
                "mean": shapes[labels == k].mean("gene"),
                "sd": shapes[labels == k].std("gene"),
                "strongest": " ".join(shapes["gene"].values[labels == k][:3]),
            }
        )
        for k in range(4)
    ]
    publish("influenza_clusters", pd.concat(clusters))
    weights = aligned["loading"] / (aligned["loading"] ** 2).sum()
    programmes = (aligned["data"] * weights).sum("gene", min_count=1)
    programmes = programmes - (programmes - aligned["signature"]).mean("aligned_time")
    pivot = aligned.attrs["pivot"]
    measured = pivot + aligned["delay"] + (aligned["aligned_time"] - pivot) * aligned["stretch"]
    frame = (
        programmes.to_dataset(name="programme")
        .assign(signature=aligned["signature"], time=measured)
        .to_dataframe()
    )
    publish(
        "influenza_signatures", frame[["programme", "signature", "time"]].dropna().reset_index()
    )


def cell_cycle(data, peaks):
    delays = bl.align(data)["aligned/delay"].values
    publish("cell_cycle_delays", pd.DataFrame({"peak": peaks, "delay": delays}))
    scores = ((data - data.mean("array")) / data.std("array")).values[np.argsort(delays)]
    wave = [np.nanmean(each, axis=0) for each in np.array_split(scores, 80)]
    publish("cell_cycle_wave", pd.DataFrame(wave, columns=data["time"].values))
    stretches = bl.align(shared.two_clocks())["aligned/stretch"]
    print(f"cdc15 is {float(stretches[1] / stretches[0]):.2f} times as slow as alpha")
    print(f"Agreement of delays with peaks: {shared.phase_agreement(delays, peaks):.2f}")


def main():
    publish("mispca_phase_transition", phase_transition())
    publish("mispca_loss", loss())
    publish("mispca_estimators", estimators())
    publish("mispca_false_alarms", false_alarms())
    try:
        influenza(*shared.influenza())
        cell_cycle(*shared.cell_cycle())
    except Unavailable as reason:
        print(f"Skipping the real tables, whose committed results stand. {reason}")


if __name__ == "__main__":
    main()
