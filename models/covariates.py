"""A random walk with a known batch effect, and noise that depends on a gene's length.

y(t) = level + effect batch(t) + x(t) + N(0, r_g),    log r_g = log r + slope log_length_g
x(t + dt) = x(t) + N(0, q dt)
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TRUTH = {"q": 0.05, "r": 0.2, "slope": -0.5, "effect": 0.7}

rng = np.random.default_rng(1)
batch, log_length = np.arange(12) % 2, rng.normal(size=N_GENES)
walks = bl.simulate(bl.LocalLevel(q=TRUTH["q"], r=0), N_GENES, missing_rate=0.1, seed=1)["data"]
noise_sd = np.sqrt(TRUTH["r"] * np.exp(TRUTH["slope"] * log_length))[:, None]
data = walks + TRUTH["effect"] * batch + rng.normal(0, noise_sd, walks.shape)

with pm.Model():
    q, r = pm.LogNormal("q", np.log(0.1), 1.5), pm.LogNormal("r", np.log(0.3), 1.5)
    slope, effect = pm.Normal("slope"), pm.Normal("effect")
    parameters = {"q": q, "r": r * pm.math.exp(slope * log_length)}
    bl.Profiles("y", bl.LocalLevel(), parameters, mu=effect * batch, observed=data)
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
