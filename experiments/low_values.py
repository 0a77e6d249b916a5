"""How far the default's intervals fail when values go missing because they are low."""

from sources import public
from timing import QUICK, publish

import bayes_lds as bl


def study():
    influenza = public("huang")
    tables = {
        "alpha": public("spellman", "alpha"),
        "caulobacter": public("laub"),
        "influenza": influenza[:, influenza["subject"] == "flu001"],
    }
    scores = bl.run_study(
        tables,
        {"default": bl.ProfileMixture(), "BPCA": bl.BPCA()},
        patterns=["random", "runs", "arrays", "low"],
        rates=[0.05] if QUICK else [0.02, 0.05, 0.1, 0.2],
        repeats=1 if QUICK else 3,
        n_jobs=2,
    )
    yield from bl.to_frame(scores[["nrmse", "crps", "coverage"]].mean("repeat")).to_dict("records")


if __name__ == "__main__":
    publish("gap_patterns", study())
