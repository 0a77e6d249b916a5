"""The genome-wide system with one hidden cycle, and its loadings integrated out.

    y_g(t) = level_g + c_g . x(t) + N(0, r),    c_g ~ N(0, I)
    x(t + 1) = decay rotate(2 pi / period) x(t) + N(0, q I)

This small version shares r between genes. bl.sample(data, bl.FactorLDS()) learns a full A and Q
and each gene's r, by Gibbs sampling.
"""

import sys

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt

N_GENES, N_TIMES = int(sys.argv[1]) if len(sys.argv) > 1 else 300, 24
TRUTH = {"period": 9.0, "decay": 0.97, "q": 0.02, "r": 0.3}

rng = np.random.default_rng(1)
path = [1 + 0j]
for shock in rng.normal(0, np.sqrt(TRUTH["q"]), (N_TIMES - 1, 2)) @ [1, 1j]:
    path.append(TRUTH["decay"] * np.exp(2j * np.pi / TRUTH["period"]) * path[-1] + shock)
states = np.column_stack([np.real(path), np.imag(path)])
data = rng.normal(size=(N_GENES, 2)) @ states.T
data += rng.normal(0, np.sqrt(TRUTH["r"]), data.shape)
centred = data - data.mean(axis=1, keepdims=True)  # a flat level leaves only the contrasts

with pm.Model():
    period, decay = pm.Uniform("period", 6, 14), pm.Beta("decay", 8, 1)
    q, r = pm.LogNormal("q", np.log(0.03), 1), pm.LogNormal("r", np.log(0.3), 1.5)
    # Rotating the states changes nothing, so the first is held on one axis.
    rest = pm.Flat("states", shape=(N_TIMES - 1, 2), initval=states[1:])
    x = pt.concatenate([pt.stack([pm.HalfNormal("start", 2), 0])[None], rest])
    cos, sin = pt.cos(2 * np.pi / period), pt.sin(2 * np.pi / period)
    ahead = decay * x[:-1] @ pt.stacklists([[cos, sin], [-sin, cos]])
    pm.Potential("dynamics", pm.logp(pm.Normal.dist(ahead, pt.sqrt(q)), x[1:]))
    z = x - x.mean(axis=0)
    gram, scatter = z.T @ z + r * np.eye(2), centred.T @ centred
    squares = (np.trace(scatter) - pt.trace(pt.linalg.solve(gram, z.T @ scatter @ z))) / r
    volume = (N_TIMES - 3) * pt.log(r) + pt.log(pt.linalg.det(gram))
    pm.Potential("y", -(squares + N_GENES * volume) / 2)
    fit = pm.sample(500, tune=500, chains=2, random_seed=1, progressbar=False)

print(az.summary(fit, list(TRUTH), round_to=4).assign(truth=TRUTH))
az.diagnose(fit, var_names=list(TRUTH))
