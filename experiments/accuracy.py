"""Error and coverage on hidden values of nine real data sets, beside the peers' recorded errors."""

import numpy as np
from timing import QUICK, holdout_tasks, publish

import bayes_lds as bl


def score(trials, model):
    errors, covered = [], []
    for trial in trials:
        imputed = bl.impute(trial.shown, model, seed=0)["imputed"]
        errors.append(trial.errors(imputed["estimate"].values))
        covered.append(trial.coverage(imputed["lower"].values, imputed["upper"].values))
    return np.sqrt(np.mean(np.concatenate(errors) ** 2)), np.concatenate(covered).mean()


def study():
    for name, gaps, trials, peers in holdout_tasks():
        if QUICK and gaps != "random5":
            continue
        rmse, coverage = score(trials, bl.ProfileMixture())
        comparable = "bpca" in peers and "spellman" not in name  # its centred rows were offset
        yield {
            "dataset": name,
            "gaps": gaps,
            "best_peer": peers.idxmin(),
            "rmse_ratio": rmse / peers.min(),
            "coverage": coverage,
            "our_bpca_over_pcamethods": score(trials, bl.BPCA())[0] / peers["bpca"]
            if comparable
            else np.nan,
        }


if __name__ == "__main__":
    if rows := list(study()):
        publish("accuracy", rows)
        print(
            f"geometric mean ratio {np.exp(np.mean(np.log([r['rmse_ratio'] for r in rows]))):.3f}"
        )
