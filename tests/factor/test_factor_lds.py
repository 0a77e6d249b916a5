import arviz as az
import numpy as np
import pytest
from oracles import coverage, rmse, with_gaps
from scipy import stats

import bayes_lds as bl
from bayes_lds.factor.genes import GenePrior, Genes
from bayes_lds.factor.states import START_VARIANCE, States, Transition, smooth

TIMES = np.tile([0, 2, 4, 6, 8, 10, 13, 16, 19, 22, 26, 30, 34, 38, 42, 46.0], 4)
OPTIONS = {"times": TIMES, "subjects": np.repeat(range(4), 16)}


def test_state_smoother_matches_a_dense_gaussian(rng):
    a, b, root = rng.normal(0, 0.5, (2, 2)), rng.normal(size=2), rng.normal(size=(2, 2))
    transition, roots = Transition(a, b, root @ root.T), rng.normal(size=(5, 1, 2, 2))
    precisions, pulls = roots @ roots.mT, rng.normal(size=(5, 1, 2))
    precisions[2] = pulls[2] = 0
    steps = np.eye(10) - np.kron(np.eye(5, k=-1), a)
    weights = np.kron(np.diag([0, 1, 1, 1, 1]), np.linalg.inv(transition.noise))
    weights[:2, :2] = np.eye(2) / START_VARIANCE
    joint = steps.T @ weights @ steps
    for k in range(5):
        joint[2 * k : 2 * k + 2, 2 * k : 2 * k + 2] += precisions[k, 0]
    covariance = np.linalg.inv(joint)
    mean = covariance @ (pulls.ravel() + steps.T @ weights @ np.r_[0, 0, np.tile(b, 4)])
    paths = smooth(transition, precisions, pulls)
    np.testing.assert_allclose(paths.mean.ravel(), mean)
    np.testing.assert_allclose(paths.covariance[2, 0], covariance[4:6, 4:6])
    np.testing.assert_allclose(paths.lagged[2, 0], covariance[6:8, 4:6])
    drawn = smooth(transition, precisions.repeat(20_000, 1), pulls.repeat(20_000, 1), rng).mean
    np.testing.assert_allclose(
        np.cov(drawn.transpose(0, 2, 1).reshape(10, -1)), covariance, atol=0.05 * covariance.max()
    )


def test_a_genes_evidence_is_a_student_t_on_contrasts(rng):
    states, y, prior = (
        rng.normal(size=(7, 2)),
        rng.normal(size=7),
        GenePrior(np.diag([0.5, 2.0]), 3.0, 1.2),
    )
    contrasts = np.eye(7)[1:] - np.eye(7)[0]
    shape = contrasts @ (np.eye(7) + states @ np.diag([2, 0.5]) @ states.T) @ contrasts.T * 1.2 / 3
    ours = Genes.given(
        (y[None], np.empty(0)), States(states, np.zeros((7, 2, 2))), prior
    ).log_evidence(prior)
    assert ours[0] == pytest.approx(stats.multivariate_t(shape=shape, df=6).logpdf(contrasts @ y))


@pytest.mark.parametrize("p", [2, 3])
def test_it_finds_the_size_the_period_and_the_programmes(p):
    simulated = bl.simulate(bl.FactorLDS(p=p), 600, missing_rate=0.15, seed=p, **OPTIONS)
    fit, truth = bl.impute(simulated["data"], bl.FactorLDS()), simulated["truth"]
    assert (fit["factors"].sizes["factor"], fit.attrs["converged"]) == (p, 1)
    assert fit["factors/period"].min() == pytest.approx(truth["period"].min().item(), rel=0.15)
    ours = np.column_stack([fit["factors/programme"], np.ones(64)])
    assert np.linalg.lstsq(ours, truth["programme"].values)[1].max() / 64 < 0.01
    assert np.corrcoef(fit["genes/r"], truth["r"])[0, 1] > 0.85
    assert coverage(fit, truth["measurement"]) == pytest.approx(0.9, abs=0.02)


def test_an_empty_array_new_genes_and_draws(rng, tmp_path):
    truth = bl.simulate(bl.FactorLDS(p=2), 400, seed=5, **OPTIONS)["data"].values
    y = with_gaps(truth, 0.1, rng)
    y[:, [5, 25, 40, 60]], y[0] = np.nan, np.nan
    fit = bl.impute(y[:300], bl.FactorLDS(p=2), **OPTIONS)
    assert fit["imputed"].attrs["n_unfilled"] == 64
    bl.save(fit, tmp_path / "fit.nc")
    new = bl.predict(tmp_path / "fit.nc", y[300:])
    assert rmse(new, truth[300:]) < 0.5 * rmse(bl.impute(y[300:], bl.GeneAverage()), truth[300:])
    assert coverage(new, truth[300:]) == pytest.approx(0.9, abs=0.05)
    gaps = new["imputed"]["missing"].values
    white = (bl.draw(new, 100, seed=0).values - new["imputed"]["estimate"].values)[:, gaps] / new[
        "imputed"
    ]["sd"].values[gaps]
    assert (white.mean(), white.std()) == pytest.approx((0, 1), abs=0.05)


def test_gibbs_posterior_holds_the_period():
    simulated = bl.simulate(bl.FactorLDS(p=2), 100, missing_rate=0.1, seed=2, **OPTIONS)
    fit = bl.sample(simulated["data"], bl.FactorLDS(p=2), chains=2, draws=400, seed=0)
    frequency = fit["posterior"]["frequency"].values[..., 0]
    assert (
        abs(frequency.mean() - 1 / simulated["truth/period"][0])
        < 3.5 * frequency.std()
        < 0.3 * frequency.mean()
    )
    assert az.loo(fit).n_data_points == 100


def test_too_many_states_are_refused():
    with pytest.raises(ValueError, match="at most p=2"):
        bl.impute(np.eye(4), bl.FactorLDS(p=3))
