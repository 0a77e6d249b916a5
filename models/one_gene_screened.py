"""One gene's Bayes factor for a change, by sampling, under the priors that ``bl.screen`` learned.

y = offset + fixed a + random u + asked b + noise,    all variances times the gene's own, s
b ~ N(0, s effect_covariance[class, component]), where component 0 is the null
"""

import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000

rng, times = np.random.default_rng(1), np.repeat([0, 1, 2, 4, 8], 3)
slopes = rng.normal(0, 0.1, (N_GENES, 1)) * (rng.random((N_GENES, 1)) < 0.3)
data = slopes * times + rng.normal(8, 1, (N_GENES, 1)) + rng.normal(0, 0.3, (N_GENES, len(times)))
data += np.outer(rng.normal(0, 0.2, N_GENES), rng.normal(size=len(times)))

hits = bl.screen(data, "change", times=times)
gene = int(np.abs(hits["screened/log_bayes_factor"].values - 1).argmin())  # a doubtful one
prior = {name: each.values for name, each in hits["fitted"].items()}
df, level = hits["fitted"].attrs["df"], data[gene].mean()


def at_level(table):
    return np.apply_along_axis(lambda each: np.interp(level, prior["level"], each), 0, table)


noise = np.diag(prior["array_variance"])
noise = noise + (prior["random"] * prior["random_variance"][:, None]) @ prior["random"].T
covariances = noise[:, None] + prior["asked"] @ prior["effect_covariance"] @ prior["asked"].T
usual = np.exp(at_level(prior["log_variance"])) * prior["class_scale"][:, None]
# The two answers get even odds, so that the posterior odds are the Bayes factor.
shares = np.append(1, prior["share"][1:] / prior["share"][1:].sum()) * prior["class_share"][:, None]

with pm.Model():
    a, log_s = pm.Flat("a", initval=level), pm.Flat("log_s", initval=np.log(usual.mean()))
    s, residual = pt.exp(log_s), data[gene] - at_level(prior["offset"]) - a
    white = np.linalg.inv(np.linalg.cholesky(covariances))
    terms = pm.logp(pm.Normal.dist(0, pt.sqrt(s)), (white * residual).sum(axis=-1)).sum(axis=-1)
    terms -= np.linalg.slogdet(covariances)[1] / 2
    terms += np.log(shares) + pm.logp(pm.InverseGamma.dist(df / 2, df * usual / 2), s) + log_s
    pm.Potential("gene", whole := pt.logsumexp(terms))
    pm.Deterministic("responds", 1 - pt.exp(pt.logsumexp(terms[:, 0]) - whole))
    fit = pm.sample(2000, tune=500, chains=2, random_seed=1, progressbar=False)

responds = float(fit["posterior/responds"].mean())
sampled, ours = np.log(responds / (1 - responds)), float(hits["screened/log_bayes_factor"][gene])
print(f"log Bayes factor: {sampled:.2f} by sampling, {ours:.2f} from screen")
