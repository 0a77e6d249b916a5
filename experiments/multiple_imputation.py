"""Do downstream estimates stay honest after imputation?

Six or three subjects a group are measured at six times, and 30% of the values are hidden. A tenth
of the genes respond to the treatment. The estimand is a gene's treated-against-control contrast at
the last time. A second study estimates the correlation between two arrays.
"""

import numpy as np
from scipy import stats
from timing import QUICK, publish

import bayes_lds as bl

TIMES, EFFECT = np.array([0, 2, 4, 8, 12, 24.0]), 1.5


def experiment(n_genes, n_subjects, rng):
    shape = (n_genes, 2, n_subjects, len(TIMES))
    shared = rng.normal(0, 0.4, (n_genes, 1, 1, len(TIMES))).cumsum(axis=-1)
    own = rng.normal(0, 0.15, shape).cumsum(axis=-1) + rng.normal(0, 0.3, (*shape[:3], 1))
    values = shared + rng.lognormal(0, 0.3, (n_genes, 1, 1, 1)) * (own + rng.normal(0, 0.3, shape))
    signs = rng.choice([-1, 0, 1], n_genes, p=[0.05, 0.9, 0.05])
    effects = EFFECT * signs * rng.uniform(0.5, 1.5, n_genes)
    values[:, 1] += effects[:, None, None] * (1 - np.exp(-TIMES / 6)) / (1 - np.exp(-4))
    return values.reshape(n_genes, -1), effects


def estimands(tables):
    """Estimate, variance and degrees of freedom of the contrast."""
    last = np.ma.masked_invalid(tables.reshape(*tables.shape[:-1], 2, -1, len(TIMES))[..., -1])
    means, n = last.mean(axis=-1).filled(np.nan), last.count(axis=-1)
    variances = (last.var(axis=-1, ddof=1) / n).filled(np.nan)
    df = n.sum(axis=-1) - 2
    return means[..., 1] - means[..., 0], variances.sum(axis=-1), df.max() if df.ndim > 1 else df


def pooled(estimates, variances, df):
    result = bl.pool(estimates, variances, df=df)
    return result["estimate"].values, result["se"].values ** 2, result["df"].values


def p_values(estimate, variance, df, truth):
    return 2 * stats.t.sf(np.abs(estimate - truth) / np.sqrt(variance), df)


def study(n_genes, n_subjects, seed=0):
    rng = np.random.default_rng(seed)
    complete, effects = experiment(n_genes, n_subjects, rng)
    data = bl.read(
        np.where(rng.random(complete.shape) < 0.3, np.nan, complete),
        times=np.tile(TIMES, 2 * n_subjects),
        subjects=np.arange(2 * n_subjects).repeat(len(TIMES)),
        conditions=np.repeat(["control", "treated"], n_subjects * len(TIMES)),
    )
    fit = bl.impute(data)
    draws = bl.draw(fit, 20, seed=seed).values
    analyses = {
        "no gaps": estimands(complete),
        "gaps dropped": estimands(data.values),
        "single imputation": estimands(fit["imputed"]["estimate"].values),
        "20 imputations, pooled": pooled(*estimands(draws)),
    }
    for name, contrast in analyses.items():
        about_truth = p_values(*contrast, effects)
        known = ~np.isnan(about_truth)  # a gene with too few values left gets no answer
        yield {
            "subjects": n_subjects,
            "analysis": name,
            "coverage_90": np.mean(about_truth[known] > 0.1),
            "false_positives_5": np.mean(about_truth[known & (effects == 0)] < 0.05),
            "power_5": np.mean(p_values(*contrast, 0)[effects != 0] < 0.05),
            "share_of_effect_kept": contrast[0][known]
            @ effects[known]
            / np.sum(effects[known] ** 2),
        }
    below = bl.screen(data, "difference")["screened/p_value"].values < 0.05
    rates = {"false_positives_5": below[effects == 0].mean(), "power_5": below[effects != 0].mean()}
    yield {"subjects": n_subjects, "analysis": "screen, over all times"} | rates


def correlation_study(n_tables=400, n_genes=200, seed=0):
    """Fisher's z between two arrays of a random walk seen with noise."""
    model, rng, inside = bl.LocalLevel(q=0.1, r=0.5), np.random.default_rng(seed), []
    walk = model.q * TIMES[[3, 4]]
    truth = np.arctanh(walk[0] / np.sqrt(np.prod(walk + model.r)))

    def fisher(tables):
        pairs = stats.zscore(tables[..., [3, 4]], axis=-2)
        z = np.arctanh(pairs.prod(axis=-1).mean(axis=-1))
        return z, np.full_like(z, 1 / (n_genes - 3)), np.inf

    for _ in range(n_tables):
        simulated = bl.simulate(model, n_genes, times=TIMES, missing_rate=0.25, seed=rng)
        seen = simulated["data"].notnull().any("array").values
        fit = bl.impute(simulated["data"][seen])
        analyses = (
            fisher(simulated["truth/measurement"].values),
            fisher(fit["imputed"]["estimate"].values),
            pooled(*fisher(bl.draw(fit, 20, seed=rng).values)),
        )
        inside.append([p_values(*each, truth) > 0.1 for each in analyses])
    return np.mean(inside, axis=0)


if __name__ == "__main__":
    publish(
        "multiple_imputation", [row for n in (6, 3) for row in study(2000 if QUICK else 20_000, n)]
    )
    names = ("no gaps", "single imputation", "20 imputations, pooled")
    coverage = correlation_study(20 if QUICK else 400)
    publish("multiple_imputation_correlation", {"analysis": names, "coverage_90": coverage})
