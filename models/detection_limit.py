"""A random walk seen through noise, by an instrument that loses low values.

y(t) = level + x(t) + N(0, r)
x(t + dt) = x(t) + N(0, q dt)
P(y is detected) = Phi(2 (y - limit))

The values that remain vary less than the truth, so taking the gaps to be random understates q and
r. By default `bl.Profiles` learns the curve from the table, and counts each gap as a low value.
"""

import sys

import arviz as az
import numpy as np
import pymc as pm

import bayes_lds as bl

N_GENES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
TIMES = np.arange(12)
TRUTH = {"q": 0.1, "r": 0.3}

rng = np.random.default_rng(1)
data = bl.simulate(bl.LocalLevel(**TRUTH), N_GENES, times=TIMES, seed=1)["data"]
data += rng.normal(0, 1.5, (N_GENES, 1))
data = data.where(data + rng.normal(0, 0.5, data.shape) > data.quantile(0.3).item())

with pm.Model():
    parameters = {
        "q": pm.LogNormal("q", np.log(0.1), 1.5),
        "r": pm.LogNormal("r", np.log(0.3), 1.5),
    }
    bl.Profiles("y", bl.LocalLevel(), parameters, observed=data, gaps="learn")
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, round_to=4).assign(truth=TRUTH))
az.diagnose(fit)
