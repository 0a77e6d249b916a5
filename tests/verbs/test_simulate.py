import numpy as np
import pytest
from oracles import walk_covariance

import bayes_lds as bl


def test_simulated_data_have_the_models_moments():
    times, subjects = np.array([0, 1, 1, 5, 0, 3]), np.array([1, 1, 1, 1, 2, 2])
    simulated = bl.simulate(
        bl.LocalLevel(q=0.2, r=0.3), 50_000, times=times, subjects=subjects, level=4,
        missing_rate=0.25, seed=0,
    )  # fmt: skip
    truth, path = simulated["truth"], walk_covariance(times, 0.2) * (subjects[:, None] == subjects)
    np.testing.assert_allclose(np.cov(truth["profile"].T), path, atol=0.02)
    np.testing.assert_allclose(np.cov(truth["measurement"].T), path + 0.3 * np.eye(6), atol=0.025)
    np.testing.assert_allclose(truth["measurement"].mean("gene"), 4, atol=0.02)
    assert simulated["data"].isnull().mean() == pytest.approx(0.25, abs=0.01)
    assert simulated["data"].fillna(truth["measurement"]).equals(truth["measurement"])


def test_parameters_left_out_are_drawn_and_reported():
    truth = bl.simulate(bl.LocalLevel(q=1, pooling="partial"), 20, times=range(4000), seed=1)[
        "truth"
    ]
    noise = (truth["measurement"] - truth["profile"]).var("array")
    assert truth["q"] == 1
    assert np.ptp(truth["r"].values) > 0
    np.testing.assert_allclose(noise, truth["r"], rtol=0.1)
