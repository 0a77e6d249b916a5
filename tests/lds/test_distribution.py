import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from oracles import walk_covariance, with_gaps

import bayes_lds as bl
from bayes_lds.core.design import Design
from bayes_lds.lds.state_space import StateSpace
from bayes_lds.lds.symbolic.distribution import log_likelihood, step_matrices

TIMES = np.array([0, 1, 2, 4, 6, 9, 12, 15.0])
pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")


@pytest.mark.parametrize("per_gene", [False, True])
@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
def test_gradient_of_any_weighting_matches_finite_differences(per_gene, mode, rng):
    values, weights = with_gaps(rng.normal(size=(5, 8)), 0.2, rng), rng.normal(size=5)
    space, x = StateSpace(bl.Autoregressive(), Design.of(TIMES)), pt.dvector()
    parameters = {
        "q": pt.exp(x[0]),
        "timescale": pt.exp(x[1]),
        "r": pt.exp(x[2] + weights if per_gene else x[2]),
    }
    matrices = step_matrices(space, parameters, 5 if per_gene else 1)
    total = log_likelihood(space, values - x[3] * np.sin(TIMES), matrices) @ weights
    function, point = (
        pytensor.function([x], [total, pt.grad(total, x)], mode=mode),
        rng.normal(size=4),
    )
    numerical = [
        (function(point + step)[0] - function(point - step)[0]) / 2e-6 for step in 1e-6 * np.eye(4)
    ]
    np.testing.assert_allclose(function(point)[1], numerical, rtol=1e-5)


def test_agrees_with_explicit_latent_states_and_works_with_pymcs_tools():
    data = bl.simulate(bl.LocalLevel(q=0.1, r=0.5), 6, times=TIMES, missing_rate=0.15, seed=0)[
        "data"
    ]
    seen, options = data.notnull().values, {"chains": 2, "random_seed": 0, "progressbar": False}
    with pm.Model():
        q, r = pm.LogNormal("q", -2, 0.7), pm.LogNormal("r", -0.7, 0.5)
        steps = pm.Normal("steps", shape=(6, 8)) * pt.sqrt(q) * np.sqrt(np.diff(TIMES, prepend=0))
        states = pm.Flat("level", shape=(6, 1)) + steps.cumsum(axis=1)
        pm.Normal("y", states[seen], pt.sqrt(r), observed=data.values[seen])
        explicit = pm.sample(3000, **options)["posterior"]
    with pm.Model():
        parameters = {"q": pm.LogNormal("q", -2, 0.7), "r": pm.LogNormal("r", -0.7, 0.5)}
        bl.Profiles("y", bl.LocalLevel(), parameters, observed=data, dims=("gene", "array"))
        fit = pm.sample(2000, **options)
        pm.compute_log_likelihood(fit, progressbar=False)
        replicates = pm.sample_posterior_predictive(fit, random_seed=0, progressbar=False)
        prior = pm.sample_prior_predictive(20, random_seed=0)["prior_predictive"]["y"]
    for name in "qr":
        ours, theirs = np.log(fit["posterior"][name]), np.log(explicit[name])
        assert abs(ours.mean() - theirs.mean()) < 0.1 * theirs.std()
        assert ours.std() / theirs.std() == pytest.approx(1, abs=0.08)

    first = {name: fit["posterior"][name].values[0, 0] for name in "qr"}
    np.testing.assert_allclose(
        fit["log_likelihood"]["y"][0, 0], bl.log_likelihood(data, bl.LocalLevel(**first))
    )
    assert az.loo(fit).n_data_points == 6
    assert prior.shape == (1, 20, 6, 8)
    new, gene = replicates["posterior_predictive"]["y"].values, np.argmax(seen[:, 0])
    np.testing.assert_allclose(new[..., gene, 0], data[gene, 0].item())
    spread = (
        walk_covariance(TIMES, fit["posterior"]["q"].mean().item())[-1, -1]
        + 2 * fit["posterior"]["r"].mean()
    )
    assert new[..., gene, -1].var() == pytest.approx(spread.item(), rel=0.12)


def test_wrong_parameters_are_refused():
    with pm.Model():
        with pytest.raises(ValueError, match=r"needs the parameters \['q', 'r'\]"):
            bl.Profiles("y", bl.LocalLevel(), {"q": 1.0}, observed=np.eye(3))
        with pytest.raises(ValueError, match="each of 3 genes"):
            bl.Profiles("y", bl.LocalLevel(r=1), {"q": np.ones(2)}, observed=np.eye(3))
