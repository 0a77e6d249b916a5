"""What each choice in the default model is worth: switch it off, and score the hold-out tasks.

A guard against a kind of table that those tasks lack is scored on a simulated one of that kind.
"""

import warnings
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pandas as pd
from accuracy import score, tasks
from timing import publish

import bayes_lds as bl
from bayes_lds.mixture import basis, em, fit, hyper, new_arrays, standard
from bayes_lds.mixture.fit import MixtureFit
from bayes_lds.mixture.wishart import WishartPrior

_STANDARD, _CLOCKS, _VIEWS = MixtureFit._standard, basis.clocks, em._views
_OFFSETS = new_arrays.Extrapolation._offsets


def as_strangers(routes):
    def standard_rows(*arguments):
        *standard, contributions = _STANDARD(*arguments)
        return *standard, [each * np.reshape(routes, (2, 1)) for each in contributions]

    return [(MixtureFit, "_standard", standard_rows)]


def sure_offsets(*arguments):
    means, covariance = _OFFSETS(*arguments)
    return means, 1e-9 * covariance


WITHOUT = {
    "nothing": [],
    "classes": [(em, "class_count", lambda *_: 1)],
    "a class count that grows (always 4)": [(em, "class_count", lambda n, _: 4 if n >= 4 else 1)],
    "averaging over starts": [(em, "MIXTURES", 1)],
    "two views to start from": [(em, "_views", lambda *given: _VIEWS(*given)[:1])],
    "lighter tails within classes": [(hyper, "CLASS_DF_FACTOR", 1.0)],
    "a prior on class means": [(hyper, "CLASS_MEAN_WEIGHT", 0.1)],
    "a firm prior on class strength": [(hyper, "CLASS_STRENGTH", bl.LogNormal(20, 1.5))],
    "learned strengths": [(WishartPrior, "with_better_strength", lambda prior, *_: prior)],
    "learned tails": [(hyper, "pooled_df", lambda expected, df, counts: df)],
    "a learned prior on array means": [(hyper, "pooled_mean_weight", lambda *_: 1.0)],
    "genes' levels": [(standard, "FEWEST_GENES_FOR_LEVELS", np.inf)],
    "cycles": [(basis, "cycle_periods", lambda n: np.empty(0))],
    "the clock of samples taken": [(basis, "clocks", lambda *given: _CLOCKS(*given)[:1])],
    "batches of subjects": [(basis, "BATCH_REACHES", ())],
    "taking a gene out of its classes": as_strangers([0, 0]),
    "each class's own dynamics at a new array": [(new_arrays, "CLASS_STEPS", 0)],
    "widening at a new array": [(new_arrays.Extrapolation, "_widening", lambda *_: 1.0)],
    "a new array's uncertain offset": [(new_arrays.Extrapolation, "_offsets", sure_offsets)],
}


def patched(changes):
    stack = ExitStack()
    for change in changes:
        stack.enter_context(mock.patch.object(*change))
    return stack


def on_the_tasks():
    each, default = list(tasks()), {"ours": bl.ProfileMixture()}
    for name, changes in WITHOUT.items():
        with patched(changes):
            scores = pd.concat([score(*task, default).assign(gaps=task[1]) for task in each])
        error = np.exp(np.log(scores["nrmse"]).mean())
        coverage = 100 * scores.groupby("gaps")["coverage"].mean()
        if not changes:
            usual_error, usual_coverage = error, coverage
        kind = (coverage - usual_coverage).abs().idxmax()
        yield {
            "without": name,
            "percent_worse": 100 * (error / usual_error - 1),
            "most_moved": kind,
            "coverage_points": (coverage - usual_coverage)[kind],
            "least_coverage": scores["coverage"].min(),
        }


def guards():
    rng, times = np.random.default_rng(0), np.arange(48)

    def table(n_genes):
        return bl.simulate(bl.FactorLDS(p=4), n_genes, times=times, seed=rng)["data"].values

    def gaps(values):
        return rng.random(values.shape) < 0.2

    wide = bl.simulate(bl.FactorLDS(p=9), 400, times=range(100), seed=rng)["data"].values
    square = bl.simulate(bl.FactorLDS(p=4), 150, times=range(100), seed=1)["data"].values
    few, many, short = table(20), table(2000), table(2000)[:, :12]
    seen = np.where(hidden := gaps(short), np.nan, short)
    scaled = (short - np.nanmean(seen, 1, keepdims=True)) / np.nanstd(seen, 1, keepdims=True)
    cases = {
        "one of each gene's copies": (
            (np.tile(few, (3, 1)), np.tile(gaps(few), (3, 1))),
            (fit, "representatives", lambda values: np.arange(len(values))),
        ),
        "taking a gene out of its classes' prior": ((wide, gaps(wide)), *as_strangers([1, 0])),
        "fewer classes for many arrays": ((square, gaps(square)), (em, "FEWEST_PER_ARRAY", 0)),
        "drawing in huge levels": (
            (many + rng.normal(0, 1e6, (2000, 1)), gaps(many)),
            (standard, "LEVEL_REACH", 1e12),
        ),
        "one mean for the classes of scaled rows": (
            (scaled, hidden),
            (hyper, "SCALED_MEAN_WEIGHT", hyper.CLASS_MEAN_WEIGHT),
        ),
        "heavy tails for scaled rows": ((scaled, hidden), (hyper, "SCALED_DF", 20.0)),
    }
    for name, ((truth, hidden), change) in cases.items():
        row = {"guard": name}
        for label, changes in {"with": [], "without": [change]}.items():
            with patched(changes):
                cells = bl.impute(np.where(hidden, np.nan, truth), scale="linear")["imputed"]
            estimate, lower, upper = (
                cells[n].values[hidden] for n in ("estimate", "lower", "upper")
            )
            row[f"rmse_{label}"] = np.sqrt(np.mean((estimate - truth[hidden]) ** 2))
            row[f"coverage_{label}"] = np.mean((lower <= truth[hidden]) & (truth[hidden] <= upper))
        yield row


def fairness():
    """On random walks: the log density of new genes' cells, and how far compare overstates it."""
    truth = bl.LocalLevel(q=0.2, r=0.2)
    old, new = (
        bl.simulate(truth, 1500, level=np.linspace(-50, 50, 1500), seed=n)["data"] for n in (0, 1)
    )
    for name in ("nothing", "learned tails", "a prior on class means", "learned strengths"):
        with patched(WITHOUT[name]):
            fitted = bl.impute(old)
        scored = (bl.leave_one_out(each) for each in (fitted, bl.predict(fitted, new)))
        own, others = (float(each["log_density"].mean()) for each in scored)
        # The true model's scores take out the luck of the two samples.
        truths = (bl.impute(each, truth) for each in (old, new))
        own_best, best = (float(bl.leave_one_out(each)["log_density"].mean()) for each in truths)
        yield {
            "without": name,
            "beside_the_truth": others - best,
            "overstated": own - own_best - others + best,
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", bl.ResultWarning)
    publish("ablation_guards", guards())
    publish("ablation_fairness", fairness())
    publish("ablation", on_the_tasks())
