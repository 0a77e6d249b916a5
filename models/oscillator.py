"""A cycle whose amplitude and phase drift, with one period for all genes.

    y(t) = level + x1(t) + N(0, r)
    x(t + dt) = C rotate(2 pi dt / period) x(t) + N(0, q timescale (1 - C^2) / 2 I)
    C = exp(-dt / timescale)

A period's posterior can have several modes. Here a narrow prior picks one; bl.sample scans for it.
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TIMES = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32])
TRUTH = {"q": 0.05, "period": 12.0, "timescale": 30.0, "r": 0.2}

data = bl.simulate(bl.Oscillator(**TRUTH), N_GENES, times=TIMES, missing_rate=0.1, seed=1)["data"]

with pm.Model():
    parameters = {
        "q": pm.LogNormal("q", np.log(0.1), 1.5),
        "period": pm.Uniform("period", 9, 16),
        "timescale": pm.LogNormal("timescale", np.log(20), 1),
        "r": pm.LogNormal("r", np.log(0.3), 1.5),
    }
    bl.Profiles("y", bl.Oscillator(), parameters, observed=data)
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
