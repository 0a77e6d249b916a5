"""Replicates that share their condition's profile, each with a level and a path of its own.

y_s(t) = level + x(t) + u_s + x_s(t) + N(0, r),    u_s ~ N(0, subject_variance)
x(t + dt) = x(t) + N(0, q dt),    x_s(t + dt) = x_s(t) + N(0, subject_ratio q dt)
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TRUTH = {"q": 0.2, "r": 0.1, "subject_variance": 0.3, "subject_ratio": 0.25}

design = {"times": np.tile([0, 1, 2, 4, 8, 12], 3), "subjects": np.repeat(["a", "b", "c"], 6)}
data = bl.simulate(bl.LocalLevel(**TRUTH), N_GENES, **design, missing_rate=0.1, seed=1)["data"]

with pm.Model():
    parameters = {name: pm.LogNormal(name, np.log(0.3), 1.5) for name in TRUTH}
    bl.Profiles("y", bl.LocalLevel(), parameters, observed=data)
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
