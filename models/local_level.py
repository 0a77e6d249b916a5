"""A random walk seen through noise: Phong and Singh's gene-profile model with C = 1.

y(t) = level + x(t) + N(0, r)
x(t + dt) = x(t) + N(0, q dt)
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TIMES = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32])
TRUTH = {"q": 0.05, "r": 0.2}

data = bl.simulate(bl.LocalLevel(**TRUTH), N_GENES, times=TIMES, missing_rate=0.1, seed=1)["data"]

with pm.Model():
    parameters = {
        "q": pm.LogNormal("q", np.log(0.1), 1.5),
        "r": pm.LogNormal("r", np.log(0.3), 1.5),
    }
    bl.Profiles("y", bl.LocalLevel(), parameters, observed=data)
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
