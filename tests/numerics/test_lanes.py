import numba
import numpy as np

from bayes_lds._numerics import lanes


@numba.njit
def log_and_exp(positive, powers):
    logs, exps = lanes.as_lanes(positive), lanes.as_lanes(powers)
    for at in range(len(logs)):
        logs[at], exps[at] = lanes.log(logs[at]), lanes.exp(exps[at])


def test_log_and_exp_match_numpy(rng):
    powers = rng.uniform(-600, 600, (300, 32)) * rng.random((300, 1)) ** 6
    logs, exps = np.exp(powers), powers.copy()
    log_and_exp(logs, exps)
    np.testing.assert_allclose(logs, powers, atol=1e-12)
    np.testing.assert_allclose(exps, np.exp(powers), rtol=1e-12)
