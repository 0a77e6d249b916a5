"""Phong and Singh's Tables 1 and 2 and Figures 1-4, by their protocol and without its leak."""

import numpy as np
import pandas as pd
from sources import public
from timing import QUICK, Unavailable, publish

import bayes_lds as bl

METHODS = {
    "gene average": bl.GeneAverage(),
    "Kalman": bl.LocalLevel(),
    "BPCA": bl.BPCA(),
    "default": bl.ProfileMixture(),
}
PAPER_TABLE_1 = {"cdc15": (6178, 23.7, 4712), "caulobacter": (2966, 48.1, 1538)}
PAPER_TABLE_2 = {
    "cdc15": (3.9627, 3.4150, 3.5617, np.nan),
    "caulobacter": (6.8209, 6.3475, 4.2167, np.nan),
    "caulobacter, log2": (6.8209, 6.3475, 4.2167, np.nan),
}


def complete(data):
    return data[data.notnull().all("array").values]


def table_1(published):
    for name, data in published.items():
        ours = len(data), 100 * (1 - len(complete(data)) / len(data)), len(complete(data))
        for label, here, paper in zip(
            ["genes", "percent incomplete", "complete genes"],
            ours,
            PAPER_TABLE_1[name],
            strict=True,
        ):
            yield {"dataset": name, "quantity": label, "ours": here, "paper": paper}


def figure_1(published, all_arrays):
    """The paper does not centre rows again after hiding, which matters only if they sum to 0."""
    rates, repeats = ([0.05, 0.2], 2) if QUICK else ([0.01, 0.05, 0.1, 0.15, 0.2], 10)
    options = {"rates": rates, "repeats": repeats, "n_jobs": 2, "scale": "linear"}
    tests = {name: complete(data) for name, data in published.items()}
    tests["caulobacter, log2"] = np.log2(tests["caulobacter"])
    centred = {"cdc15, all 24 arrays": complete(all_arrays)}
    runs = {
        "paper": bl.run_study(tests | centred, METHODS, renormalise=False, **options),
        "no leak": bl.run_study(centred, METHODS, **options),
    }
    frames = [run.to_dataframe().assign(protocol=name) for name, run in runs.items()]
    grouped = pd.concat(frames).groupby(["protocol", "dataset", "rate", "method"], sort=False)
    return grouped.agg(
        nrmse=("nrmse", "mean"), nrmse_sd=("nrmse", "std"), max_error=("max_error", "max")
    ).reset_index()


def table_2(errors):
    chosen = errors.query("protocol == 'paper' and rate == 0.05").set_index(["dataset", "method"])[
        "max_error"
    ]
    for name, values in PAPER_TABLE_2.items():
        for method, paper in zip(METHODS, values, strict=True):
            yield {"dataset": name, "method": method, "ours": chosen[name, method], "paper": paper}


def profiles(published):
    """Figures 2 and 3: ever more points hidden in one lively gene. Figure 4: real gaps."""
    for figure, (name, data) in enumerate(published.items(), start=2):
        tests = complete(data)
        fit, roughness = (
            bl.impute(tests, bl.LocalLevel(), scale="linear"),
            np.diff(tests).var(axis=1) / tests.values.var(axis=1),
        )
        gene = tests[
            [
                np.argmin(
                    np.where(
                        tests.var("array") > tests.var("array").quantile(0.95), roughness, np.inf
                    )
                )
            ]
        ]
        for n_hidden in (2, 4, 6):
            hidden = np.random.default_rng(0).permutation(np.arange(1, gene.shape[1] - 1))[
                :n_hidden
            ]
            shown = gene.where(~np.isin(np.arange(gene.shape[1]), hidden))
            yield bl.to_frame(bl.predict(fit, shown)).assign(
                figure=figure, panel=f"{n_hidden} hidden", truth=gene.values[0], dataset=name
            )
    data = published["cdc15"]
    gappy = np.flatnonzero(data.isnull().sum("array").isin([2, 3, 4]))
    lively = data[gappy[np.argsort(-data[gappy].var("array").values)[:3]]]
    frame = bl.to_frame(bl.predict(bl.impute(data, bl.LocalLevel()), lively))
    yield frame.assign(figure=4, panel="real gaps", truth=np.nan, dataset="cdc15")


def main():
    try:
        cdc15, caulobacter = public("spellman", "cdc15"), public("laub")
    except Unavailable as reason:
        print(f"Skipping the paper's tables, whose committed results stand. {reason}")
        return
    published = {
        "cdc15": cdc15.isel(array=cdc15["time"].values % 20 == 10),
        "caulobacter": caulobacter,
    }
    publish("phong_singh_table_1", table_1(published))
    publish("phong_singh_figure_1", errors := figure_1(published, cdc15))
    publish("phong_singh_table_2", table_2(errors))
    columns = ["figure", "panel", "gene", "time", "estimate", "lower", "upper", "missing", "truth"]
    publish("phong_singh_profiles", pd.concat(profiles(published))[columns])


if __name__ == "__main__":
    main()
