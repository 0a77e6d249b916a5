"""Do denoised intervals cover the truth, on shapes and noise that no model here generates?"""

import itertools
import warnings

import numpy as np
from scipy.interpolate import make_smoothing_spline
from sources import complete_logs, first_condition, public
from timing import QUICK, publish

import bayes_lds as bl

SUMMARIES = ("estimate", "lower", "upper")


def sines(t, n, rng):
    return np.sin(2 * np.pi * (rng.uniform(0.3, 1.5, (n, 1)) * t + rng.random((n, 1))))


def switches(t, n, rng):
    return np.tanh((t - rng.uniform(0.2, 0.8, (n, 1))) * rng.uniform(3, 10, (n, 1)))


def pulses(t, n, rng):
    peak = rng.uniform(0.1, 0.7, (n, 1))
    return 2 * (t / peak) ** 2 * np.exp(2 - 2 * t / peak)


def programmes(t, n, rng):
    """Mixtures of three shapes that all genes share."""
    return rng.normal(size=(n, 3)) @ [t - 0.5, np.exp(-5 * t), np.sin(5 * t) / 2]


def few_respond(t, n, rng):
    return 2 * pulses(t, n, rng) * (rng.random((n, 1)) < 0.15)


def jagged(t, n, rng):
    """Straight lines between five random points."""
    knots = np.sort(rng.random((n, 5)))
    return np.array([np.interp(t, each, rng.normal(0, 0.7, 5)) for each in knots])


SHAPES = [sines, switches, pulses, programmes, few_respond, jagged]
NOISES = {
    "normal": lambda shape, rng: rng.normal(0, 0.3, shape),
    "heavy, by gene": lambda shape, rng: (
        0.2 * rng.standard_t(4, shape) * rng.lognormal(0, 0.4, (shape[0], 1))
    ),
}
DESIGNS = ["single", "animals", "followed"]


def simulated(shape, noise, design, n_times, n_genes, rng):
    """The data, their design, the true profile, and each subject's true curve."""
    t, n_subjects = np.linspace(0, 1, n_times), 1 if design == "single" else 3
    profile = rng.normal(8, 2, (n_genes, 1)) + rng.normal(size=(n_genes, 1)) * shape(
        t, n_genes, rng
    )
    curves = np.tile(profile, n_subjects)
    if design == "followed":
        own = (
            rng.normal(0, 0.3, (n_genes, 1)) + 0.3 * sines(t / 2, n_genes, rng) for _ in range(3)
        )
        curves += np.hstack(list(own))
    values = curves + noise(curves.shape, rng)
    if design != "single":  # offsets, and a factor that many genes feel
        values += rng.normal(0, 0.1, curves.shape[1]) + np.outer(
            rng.normal(0, 0.15, n_genes), rng.normal(size=curves.shape[1])
        )
    values[rng.random(values.shape) < 0.05] = np.nan
    labels = {"times": np.tile(t, n_subjects), "subjects": np.arange(n_subjects).repeat(n_times)}
    return values, labels, profile, curves


def scores(group, truth):
    """Coverage and RMSE."""
    estimate, lower, upper = (np.reshape(np.asarray(group[n]), truth.shape) for n in SUMMARIES)
    covered = (lower <= truth) & (truth <= upper)
    return covered.mean(), np.sqrt(np.nanmean((estimate - truth) ** 2))


def coverage():
    """A table's array effects are few draws that all its genes share, so tables are pooled."""
    lengths, n_tables = ((4, 9), 1) if QUICK else ((4, 6, 9, 20, 50), 3)
    for design, shape, n_times in itertools.product(DESIGNS, SHAPES, lengths):
        found = []
        for seed, noise in enumerate([*NOISES.values()] * (1 if n_times > 9 else n_tables)):
            rng = np.random.default_rng([seed, n_times, 1])
            values, labels, profile, curves = simulated(shape, noise, design, n_times, 1500, rng)
            fit = bl.impute(values, denoise=True, **labels)
            found.append([*scores(fit["denoised"], curves), *scores(fit["profiles"], profile)])
        names = ("denoised_coverage", "denoised_rmse", "profile_coverage", "profile_rmse")
        case = {"design": design, "shape": shape.__name__, "times": n_times}
        yield case | dict(zip(names, np.mean(found, axis=0), strict=True))


def rare_peak(n_subjects, n_times, rng, model=None):
    """What becomes of a peak of +3 at one time, in 20 of 2,000 genes."""
    t, at = np.linspace(0, 1, n_times), n_times // 2
    profile = rng.normal(8, 2, (2000, 1)) + rng.normal(0, 0.5, (2000, 1)) * sines(t, 2000, rng)
    profile[:20, at] += 3
    values = np.tile(profile, n_subjects) + rng.normal(0, 0.3, (2000, n_subjects * n_times))
    design = {"times": np.tile(t, n_subjects), "subjects": np.arange(n_subjects).repeat(n_times)}
    peak = bl.impute(values, model, denoise=True, **design)["profiles"].isel(
        gene=slice(20), time=at
    )
    kept = 1 + np.mean(peak["estimate"].values[:, 0] - profile[:20, at]) / 3
    covered = scores(peak, profile[:20, at])[0]
    return {"subjects": n_subjects, "times": n_times, "kept": kept, "coverage": covered}


def spline(times, means):
    """Each gene's smoothing spline, with its penalty by generalised cross-validation."""
    return np.array([make_smoothing_spline(times, each)(times) for each in means])


def left_out_replicates():
    """Each array's mean error is taken out, since no method can know its offset."""
    for name, table in replicated_tables():
        table = table[np.random.default_rng(0).permutation(len(table))[:4000]]
        errors = {"ours": [], "kalman": [], "mean": [], "spline": []}
        for subject in np.unique(table["subject"])[:3]:
            rest, own = (table[:, (table["subject"] == subject) == k] for k in (False, True))
            means = rest.groupby("time").mean().transpose("gene", "time")
            models = {"ours": None, "kalman": bl.LocalLevel(pooling="partial")}
            guesses = {
                key: bl.impute(rest, model, denoise=True)["profiles/estimate"].values[:300, 0]
                for key, model in models.items()
            }
            guesses["mean"] = means.values[:300]
            # On ranks of time, which suits the spline better than the uneven clock does.
            guesses["spline"] = spline(np.arange(means.shape[1]), guesses["mean"])
            for key, guess in guesses.items():
                error = guess[:, np.searchsorted(means["time"], own["time"])] - own.values[:300]
                errors[key].append((error - error.mean(axis=0)).ravel())
        rmse = {key: np.sqrt(np.mean(np.concatenate(each) ** 2)) for key, each in errors.items()}
        yield {"table": name} | rmse


def replicated_tables():
    yield "fission yeast", first_condition(complete_logs(["leong"]))
    yield "LPS proteome", complete_logs(["mulvey"])
    yield "T cells", complete_logs(["rangel"])
    table = public("huang")
    yield "influenza", table[:, table["condition"] == "sx"]


if __name__ == "__main__":
    warnings.simplefilter("ignore", bl.ResultWarning)
    rng = np.random.default_rng(0)
    publish("denoising_peak", [rare_peak(s, t, rng) for s in (3, 1) for t in (6, 12, 24)])
    publish("denoising_replicates", left_out_replicates())
    publish("denoising", coverage())
