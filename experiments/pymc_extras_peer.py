"""pymc-extras' statespace on one gene, read from standard input. Prints its timings as JSON.

It pins an older PyMC, so ``bayes_speed.py`` runs this in an environment of its own.
"""

import json
import sys
import time

began = time.perf_counter()

import numpy as np  # noqa: E402 (the imports count towards the cold start)
import nutpie  # noqa: E402
import pymc as pm  # noqa: E402
import pytensor.tensor as pt  # noqa: E402
from pymc_extras.statespace import structural  # noqa: E402

gene = np.array(json.load(sys.stdin), dtype=float)[:, None]
level = structural.LevelTrend(name="level", order=1, innovations_order=1)
system = (level + structural.MeasurementError(name="noise")).build(verbose=False)
with pm.Model(coords=system.coords) as model:
    pm.Deterministic("P0", pt.eye(1) * 100, dims=system.param_dims["P0"])
    pm.Deterministic("initial_level", pt.zeros(1), dims=system.param_dims["initial_level"])
    pm.LogNormal("sigma_level", -2, 1, dims=system.param_dims["sigma_level"])
    pm.LogNormal("sigma_noise", -1, 1)
    system.build_statespace_graph(gene)
nutpie.sample(nutpie.compile_pymc_model(model), chains=4, seed=0, progress_bar=False)
cold = time.perf_counter() - began

function = model.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
function.set_extra_values({})
point, seconds = np.full(2, -1.0), []
for _ in range(2000):
    start = time.perf_counter()
    function(point)
    seconds.append(time.perf_counter() - start)
print(json.dumps({"cold": cold, "gradient": float(np.median(seconds))}))
