"""Wandering about a gene's own level, with Phong and Singh's transition C learned.

y(t) = level + x(t) + N(0, r)
x(t + dt) = C x(t) + N(0, q timescale (1 - C^2) / 2),    C = exp(-dt / timescale)
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TIMES = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32])
TRUTH = {"q": 0.3, "timescale": 5.0, "r": 0.2}

simulated = bl.simulate(bl.Autoregressive(**TRUTH), N_GENES, times=TIMES, missing_rate=0.1, seed=1)

with pm.Model():
    parameters = {
        "q": pm.LogNormal("q", np.log(0.1), 1.5),
        "timescale": pm.LogNormal("timescale", np.log(8), 1),
        "r": pm.LogNormal("r", np.log(0.3), 1.5),
    }
    bl.Profiles("y", bl.Autoregressive(), parameters, observed=simulated["data"])
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
