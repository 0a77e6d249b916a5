"""A smooth profile whose slope is a random walk.

y(t) = level + x(t) + N(0, r)
dx = slope dt,    slope(t + dt) = slope(t) + N(0, q dt),    slope(0) ~ N(0, slope_variance)
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TIMES = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32])
TRUTH = {"q": 0.003, "slope_variance": 0.05, "r": 0.2}

data = bl.simulate(bl.LocalTrend(**TRUTH), N_GENES, times=TIMES, missing_rate=0.1, seed=1)["data"]

with pm.Model():
    parameters = {
        "q": pm.LogNormal("q", np.log(0.01), 2),
        "slope_variance": pm.LogNormal("slope_variance", np.log(0.03), 1.5),
        "r": pm.LogNormal("r", np.log(0.3), 1.5),
    }
    bl.Profiles("y", bl.LocalTrend(), parameters, observed=data)
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
