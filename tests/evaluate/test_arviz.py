"""ArviZ on our posteriors, and our verbs on a user's own PyMC trace."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_lds as bl

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def data():
    data = bl.simulate(bl.LocalLevel(q=0.1, r=0.3), 60, missing_rate=0.1, seed=0)["data"]
    data[0] = np.nan
    return data


@pytest.fixture(scope="module")
def fit(data):
    return bl.sample(data, priors={"r": bl.LogNormal(0.5, 1)}, draws=400, seed=0)


def test_the_prior_is_there_for_arviz(fit):
    assert stats.kstest(np.log(fit["prior/r"].values.ravel() / 0.5), "norm").pvalue > 0.01
    assert az.plot_prior_posterior(fit, var_names=["q", "r"]).viz
    near, far = (az.bayes_factor(fit, var_names="r", ref_vals=each)["r"] for each in (0.3, 0.38))
    assert near.sel(bf_type="BF10") < 1 and near.sel(bf_type="BF10") < far.sel(bf_type="BF10")


def test_checks_by_cell_agree_with_our_own(fit):
    cells, ours = bl.by_cell(fit), bl.leave_one_out(fit).to_dataframe().dropna()
    np.testing.assert_allclose(az.loo(cells, pointwise=True).elpd_i, ours["log_density"], atol=0.05)
    assert np.std(az.loo_pit(cells)["y"].values - ours["pit"]) < 0.03
    assert np.std(az.loo_expectations(cells)[0].values - ours["expected"]) < 0.04
    rmse = np.sqrt(np.mean((ours["expected"] - cells["observed_data/y"].values) ** 2))
    assert az.loo_metrics(cells, kind="rmse").mean == pytest.approx(rmse, rel=0.03)
    assert abs(az.loo_score(cells).mean) == pytest.approx(rmse / np.sqrt(np.pi), rel=0.1)


@pytest.mark.parametrize("plot", ["plot_loo_pit", "plot_ppc_pit", "plot_ppc_interval"])
def test_plots_by_cell_are_drawn(plot, fit):
    assert getattr(az, plot)(bl.by_cell(fit, 10)).viz["figure"].item().axes


def test_a_users_own_trace_is_scored_compared_and_drawn_from(data, fit):
    with pm.Model():
        q, r = pm.LogNormal("step", -2, 1.5), pm.LogNormal("noise", -1, 1)
        bl.Profiles("y", bl.LocalLevel(), {"q": q, "r": r}, observed=data)
        trace = pm.sample(300, tune=300, chains=2, random_seed=0, progressbar=False)
        pm.compute_log_likelihood(trace, progressbar=False)
    assert az.loo(trace).elpd == pytest.approx(az.loo(fit).elpd, abs=1)
    assert np.ptp(bl.compare({"own": trace, "ours": fit})["elpd"]) < 1
    own, ours = (bl.draw(each, 200, seed=0)[:, 1:] for each in (trace, fit))
    assert float(own.std("draw").mean() / ours.std("draw").mean()) == pytest.approx(1, abs=0.03)
    assert (own["time"] == data["time"]).all()
