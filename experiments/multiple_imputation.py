"""Do downstream estimates stay honest after imputation?

Six subjects a group are measured at six times, and 30% of the values are hidden. A tenth of the
genes respond to the treatment. The estimands are a gene's control mean and its treated-against-
control contrast at the last time. A second study estimates the correlation between two arrays.
"""

import numpy as np
from scipy import stats
from timing import QUICK, publish

import bayes_lds as bl

TIMES, SUBJECTS, EFFECT = np.array([0, 2, 4, 8, 12, 24.0]), 6, 1.5


def experiment(n_genes, rng):
    shape = (n_genes, 2, SUBJECTS, len(TIMES))
    shared = rng.normal(0, 0.4, (n_genes, 1, 1, len(TIMES))).cumsum(axis=-1)
    own = rng.normal(0, 0.15, shape).cumsum(axis=-1) + rng.normal(0, 0.3, (*shape[:3], 1))
    values = shared + rng.lognormal(0, 0.3, (n_genes, 1, 1, 1)) * (own + rng.normal(0, 0.3, shape))
    signs = rng.choice([-1, 0, 1], n_genes, p=[0.05, 0.9, 0.05])
    effects = EFFECT * signs * rng.uniform(0.5, 1.5, n_genes)
    values[:, 1] += effects[:, None, None] * (1 - np.exp(-TIMES / 6)) / (1 - np.exp(-4))
    return values.reshape(n_genes, -1), shared[:, 0, 0, -1], effects


def estimands(tables):
    """Estimate, variance and degrees of freedom of each estimand."""
    last = tables.reshape(*tables.shape[:-1], 2, SUBJECTS, -1)[..., -1]
    means, variances = last.mean(axis=-1), last.var(axis=-1, ddof=1) / SUBJECTS
    return [
        (means[..., 0], variances[..., 0], SUBJECTS - 1),
        (means[..., 1] - means[..., 0], variances.sum(axis=-1), 2 * SUBJECTS - 2),
    ]


def pooled(estimates, variances, df):
    result = bl.pool(estimates, variances, df=df)
    return result["estimate"].values, result["se"].values ** 2, result["df"].values


def p_values(estimate, variance, df, truth):
    return 2 * stats.t.sf(np.abs(estimate - truth) / np.sqrt(variance), df)


def study(n_genes=20_000, seed=0):
    rng = np.random.default_rng(seed)
    complete, control_means, effects = experiment(n_genes, rng)
    fit = bl.impute(
        np.where(rng.random(complete.shape) < 0.3, np.nan, complete),
        times=np.tile(TIMES, 2 * SUBJECTS),
        subjects=np.arange(2 * SUBJECTS).repeat(len(TIMES)),
        conditions=np.repeat(["control", "treated"], SUBJECTS * len(TIMES)),
    )
    draws = bl.draw(fit, 20, seed=seed).values
    analyses = {
        "no gaps": estimands(complete),
        "single imputation": estimands(fit["imputed"]["estimate"].values),
        "20 imputations, pooled": [pooled(*each) for each in estimands(draws)],
    }
    for name, (mean, contrast) in analyses.items():
        about_truth = p_values(*contrast, effects)
        yield {
            "analysis": name,
            "group_mean_coverage_90": np.mean(p_values(*mean, control_means) > 0.1),
            "coverage_90": np.mean(about_truth > 0.1),
            "coverage_90_responders": np.mean(about_truth[effects != 0] > 0.1),
            "false_positives_5": np.mean(about_truth[effects == 0] < 0.05),
            "share_of_effect_kept": contrast[0] @ effects / (effects @ effects),
        }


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
    pairs = zip(
        study(2000 if QUICK else 20_000), correlation_study(20 if QUICK else 400), strict=True
    )
    publish("multiple_imputation", [row | {"correlation_coverage_90": c} for row, c in pairs])
