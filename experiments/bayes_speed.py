"""Bayesian inference on all cdc15 genes, beside pymc-extras' statespace on one of them.

Usage: bayes_speed.py PEER_PYTHON, an interpreter with pymc-extras and nutpie installed.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pymc as pm
from sources import public
from timing import median_seconds, publish

import bayes_lds as bl

OURS = """
import time; began = time.perf_counter()
import json, resource, sys, bayes_lds as bl
model = bl.LocalLevel(pooling=sys.argv[1])
fit = bl.sample(bl.datasets.spellman("cdc15"), model, nuts=sys.argv[2] == "nuts", seed=0)
seconds = time.perf_counter() - began
import arviz as az
names = [name for name, draws in fit["posterior"].data_vars.items() if draws.ndim == 2]
summary = az.summary(fit, names, round_to="none")
print(json.dumps({
    "seconds": seconds, "least_ess": summary["ess_bulk"].min(),
    "most_r_hat": summary["r_hat"].max(),
    "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
}))
"""


def run(words, cache, text=""):
    """In a new process whose compiled code lives in ``cache``, so an empty one is a cold start."""
    environment = os.environ | {
        "NUMBA_CACHE_DIR": cache,
        "PYTENSOR_FLAGS": f"base_compiledir={cache}",
    }
    output = subprocess.check_output(words, env=environment, input=text, text=True)
    return json.loads(output.splitlines()[-1])


def gradient_seconds(data):
    with pm.Model() as model:
        parameters = {name: pm.LogNormal(name, -2, 2) for name in "qr"}
        bl.Profiles("y", bl.LocalLevel(), parameters, observed=data)
    function = model.logp_dlogp_function(ravel_inputs=True, mode="NUMBA")
    function.set_extra_values({})
    return median_seconds(lambda: function(np.full(2, -2.0)), 500)


def main(peer_python):
    data = public("spellman", "cdc15")
    with tempfile.TemporaryDirectory() as cache:
        script = Path(__file__).with_name("pymc_extras_peer.py")
        peer = run([peer_python, script], cache, json.dumps(data[0].values.tolist()))
    ours = gradient_seconds(data) / len(data)
    publish(
        "bayes_gradient",
        [
            {
                "seconds_per_gene": ours,
                "peer_seconds": peer["gradient"],
                "speedup": peer["gradient"] / ours,
                "target": 500,
            }
        ],
    )
    rows = [{"run": "pymc-extras, one gene, cold", "seconds": peer["cold"]}]
    for pooling, sampler, starts in [
        ("shared", "default", 2),
        ("shared", "nuts", 2),
        ("partial", "default", 2),
        ("partial", "nuts", 1),
    ]:
        with tempfile.TemporaryDirectory() as cache:
            for start in ("cold", "warm")[:starts]:
                figures = run([sys.executable, "-c", OURS, pooling, sampler], cache)
                rows.append({"run": f"{pooling}, {sampler}, {start}", **figures})
    publish("bayes_speed", rows)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
