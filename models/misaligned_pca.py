"""One signature, seen in each series at its own circular shift, with the shifts summed out.

    x_i = a_i C_{d_i} h + N(0, r I),    a_i ~ N(0, 1),    d_i uniform on 0..MAX_SHIFT

h is smooth: a few Fourier waves. Chains start from bl.align's answer, which fixes its sign and
common shift. bl.sample(data, bl.MisPCA(...)) also handles gaps, baselines and subjects.
"""

import sys

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

import bayes_lds as bl

N_SERIES, P, MAX_SHIFT = int(sys.argv[1]) if len(sys.argv) > 1 else 200, 48, 12
TRUTH = {"snr": 20.0, "r": 1.0}

model = bl.MisPCA(max_shift=MAX_SHIFT, boundary="circular")
x = bl.simulate(model, N_SERIES, times=range(P), snr=TRUTH["snr"], seed=1)["data"].values
aligned = bl.align(x, model)["aligned"]
angles = 2 * np.pi * np.outer(np.arange(P), np.arange(9)) / P
basis = np.hstack([np.cos(angles), np.sin(angles[:, 1:])]) * np.sqrt(2 / P)
start = np.linalg.lstsq(basis, 4 * aligned["signature"].values)[0]
places = (np.arange(P) - aligned["shift"].values.astype(int)[:, None]) % P

with pm.Model():
    h = basis @ pm.Normal("waves", 0, 3, shape=basis.shape[1], initval=start)
    r, energy = pm.LogNormal("r", 0, 1), pt.sum(h**2)
    pm.Deterministic("snr", energy / r)
    gains = (x @ h[places].T) ** 2 / (2 * r * (r + energy))
    plain = np.sum(x**2, axis=1) / r + (P - 1) * pt.log(r) + pt.log(r + energy)
    pm.Potential("x", pt.logsumexp(gains, axis=1) - plain / 2)
    fit = pm.sample(500, tune=400, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, list(TRUTH), round_to=4).assign(truth=TRUTH))
az.diagnose(fit, var_names=list(TRUTH))
