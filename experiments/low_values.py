"""How far the default's intervals fail when values go missing because they are low."""

from timing import QUICK, public, publish

import bayes_lds as bl


def main():
    tables = {
        "alpha": public("spellman", "alpha"),
        "caulobacter": public("laub"),
        "influenza": public("huang"),
    }
    if any(table is None for table in tables.values()):
        return
    tables["influenza"] = tables["influenza"].isel(
        array=tables["influenza"]["subject"].values == "flu001"
    )
    scores = bl.run_study(
        tables,
        {"default": bl.ProfileMixture(), "BPCA": bl.BPCA()},
        patterns=["random", "runs", "arrays", "low"],
        rates=[0.05] if QUICK else [0.02, 0.05, 0.1, 0.2],
        repeats=1 if QUICK else 3,
        n_jobs=2,
    )
    publish(
        "gap_patterns",
        scores[["nrmse", "crps", "coverage"]].mean("repeat").to_dataframe().reset_index(),
    )


if __name__ == "__main__":
    main()
