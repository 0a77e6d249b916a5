import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from oracles import coverage, shared_file, walk_covariance
from scipy import linalg, special, stats

import bayes_lds as bl

TIMES = np.array([0, 1, 2, 4, 6, 9, 12, 15, 20, 24.0])
SIMULATED = bl.simulate(bl.LocalLevel(q=0.1, r=0.3), 150, times=TIMES, missing_rate=0.15, seed=0)


@pytest.fixture(scope="module")
def table():
    table = pd.DataFrame(
        SIMULATED["data"].values.copy(), ["twin"] * 2 + list(map(str, range(148))), TIMES
    )
    table.iloc[5], table.iloc[6, 1:] = np.nan, np.nan
    return table


@pytest.fixture(scope="module")
def shared(table):
    return bl.sample(table, seed=0)


@pytest.fixture(scope="module")
def partial(table):
    return bl.sample(table, bl.LocalLevel(pooling="partial"), seed=0)


def test_metropolis_agrees_with_nuts(table):
    quick, nuts = (
        bl.sample(table[:4], nuts=nuts, draws=2000, seed=0)["posterior"] for nuts in (False, True)
    )
    assert (quick.attrs["method"], nuts.attrs["method"]) == (
        "independence Metropolis",
        "NUTS (nutpie)",
    )
    for name in "qr":
        ours, theirs = (np.quantile(np.log(each[name]), [0.1, 0.5, 0.9]) for each in (quick, nuts))
        np.testing.assert_allclose(ours, theirs, atol=0.08 * np.ptp(theirs))


@pytest.mark.parametrize("name", ["shared", "partial"])
def test_arviz_works_on_the_result_unchanged(name, request, tmp_path):
    fit = request.getfixturevalue(name)
    assert coverage(fit, SIMULATED["truth/measurement"]) == pytest.approx(0.9, abs=0.06)
    summary = az.summary(fit, round_to="none")
    assert abs(summary.loc["r", "mean"] - 0.3) < 3 * summary.loc["r", "sd"]
    loo = az.loo(fit)
    assert (loo.n_data_points, loo.warning) == (148, False)
    assert az.psense_summary(fit, var_names=["q", "r"])["likelihood"].min() > 0
    for plot in (az.plot_trace, az.plot_rank):
        plot(fit, var_names=["q", "r"], backend="matplotlib")
    az.plot_ppc_dist(fit, backend="matplotlib")
    plt.close("all")
    bl.save(fit, tmp_path / "fit.nc")
    xr.testing.assert_equal(bl.load(tmp_path / "fit.nc"), fit)
    assert bl.draw(tmp_path / "fit.nc", 2, seed=0).shape == (2, 150, 10)


def test_quadrature_agrees_with_nuts_on_each_genes_parameters(table, partial):
    quick = bl.impute(table, bl.LocalLevel(pooling="partial"))
    np.testing.assert_allclose(
        quick["genes"]["r"],
        np.exp(np.log(partial["posterior"]["gene_r"]).mean(["chain", "draw"])),
        rtol=0.15,
    )
    np.testing.assert_allclose(quick["imputed"]["sd"], partial["imputed"]["sd"], rtol=0.12)


def test_a_population_summed_out_on_a_grid_agrees_with_dense_gaussians(rng):
    q, r = np.exp(rng.normal([-2, -1], [0.9, 0.7], (800, 2)) + rng.normal(0, 0.4, (800, 1))).T
    steps = rng.normal(size=(800, 10)) * np.sqrt(np.outer(q, np.diff(TIMES, prepend=0)))
    values = steps.cumsum(axis=1) + rng.normal(size=(800, 10)) * np.sqrt(r)[:, None]
    fit = bl.sample(values, bl.LocalLevel(pooling="partial"), times=TIMES, seed=0)
    assert "grid" in fit["posterior"].attrs["method"] and fit.attrs["converged"]

    differences = np.diff(np.eye(10), axis=0)
    walk, noise = (
        differences @ each @ differences.T for each in (walk_covariance(TIMES, 1), np.eye(10))
    )
    sizes, axes = linalg.eigh(walk, noise)
    nodes = np.mgrid[-9:5:0.25, -7:4:0.25].reshape(2, -1).T
    sds = np.sqrt(np.exp(nodes) @ [sizes, np.ones(9)])
    dense = -0.5 * (values @ differences.T @ axes) ** 2 @ sds.T**-2 - np.log(sds).sum(axis=1)
    dense += np.linalg.slogdet(axes)[1] - 4.5 * np.log(2 * np.pi)
    posteriors = 0
    for at in range(25):
        draw = fit.filter(lambda node: node.name != "posterior_predictive").isel(
            chain=0, draw=20 * at
        )
        q, r, *spreads = (draw["posterior"][name].item() for name in fit["log_prior"].data_vars)
        covariance = np.diag(spreads[:2]) ** 2 + spreads[2] ** 2
        joint = dense + stats.multivariate_normal.logpdf(nodes, np.log([q, r]), covariance)
        terms = special.logsumexp(joint, axis=1) + 2 * np.log(0.25)
        np.testing.assert_allclose(draw["log_likelihood/y"], terms, atol=1e-3)
        posteriors += special.softmax(joint, axis=1) / 25
    for name, logs in zip("qr", nodes.T, strict=True):
        drawn, mean = np.log(fit["posterior"][f"gene_{name}"]), posteriors @ logs
        sd = np.sqrt(posteriors @ logs**2 - mean**2)
        assert np.std((drawn.mean(["chain", "draw"]) - mean) / sd) < 0.06
        assert np.mean(drawn.std(["chain", "draw"]) / sd) == pytest.approx(1, abs=0.02)


def test_a_gene_beyond_the_grid_is_left_to_nuts(rng, monkeypatch):
    values = rng.normal(size=(1500, 12)).cumsum(axis=1) * rng.lognormal(-1, 0.5, (1500, 1))
    values += rng.normal(size=(1500, 12)) * rng.lognormal(-0.5, 0.5, (1500, 1))
    monkeypatch.setattr("bayes_lds.lds.symbolic.nuts.sampler_for", lambda *_: 1 / 0)
    bl.sample(values, bl.LocalLevel(pooling="partial"), draws=50, seed=0)
    values[0] *= 3000
    with pytest.raises(ZeroDivisionError):
        bl.sample(values, bl.LocalLevel(pooling="partial"), draws=50, seed=0)


def test_separate_parameters_follow_each_gene():
    simulated = bl.simulate(bl.LocalLevel(q=0.01, pooling="separate"), 30, times=range(60), seed=0)
    posterior = bl.sample(simulated["data"], bl.LocalLevel(q=0.01, pooling="separate"), seed=0)[
        "posterior"
    ]
    low, high = posterior["r"].quantile([0.025, 0.975], ["chain", "draw"]).values
    true = simulated["truth/r"].values
    assert ((low < true) & (true < high)).mean() > 0.8


def test_az_compare_does_not_depend_on_units_or_scale(table):
    def differences(data, **options):
        models = {"level": bl.LocalLevel(), "trend": bl.LocalTrend(), "factor": bl.FactorLDS(p=2)}
        fits = {
            name: bl.sample(data, model, draws=300, seed=0, **options)
            for name, model in models.items()
        }
        return az.compare(fits, round_to="none")["elpd"].sort_index()

    plain, n = differences(table), table.count(axis=1).clip(lower=1).sum() - len(table)
    np.testing.assert_allclose(differences(table * 1000) + n * np.log(1000), plain, atol=2)
    jacobian = (
        (table * np.log(2) + np.log(np.log(2))).where(table.notna().cumsum(axis=1) > 1).sum().sum()
    )
    np.testing.assert_allclose(differences(2**table, scale="log2") + jacobian, plain, atol=2)


def test_priors_can_be_replaced(table):
    tight = bl.sample(table[:5], priors={"q": bl.LogNormal(3.0, 0.01)}, seed=0)
    assert tight["posterior"]["q"].mean() == pytest.approx(3, rel=0.01)
    with pytest.raises(ValueError, match="no parameter 'period'"):
        bl.sample(table, priors={"period": bl.LogNormal(1)})
    bounded = bl.sample(table[:5], priors={"r": pm.Uniform.dist(2, 3)}, seed=0)
    assert 2 < bounded["posterior"]["r"].min() < bounded["posterior"]["r"].max() < 3


def test_trouble_is_said_in_plain_words(table):
    with pytest.warns(UserWarning, match="few independent draws of q"):
        fit = bl.sample(table, draws=20, seed=0)
    assert not fit.attrs["converged"]
    with pytest.raises(ValueError, match="no parameters to sample"):
        bl.sample(table, bl.ProfileMixture())


@pytest.mark.parametrize(
    "model",
    [
        bl.LocalLevel(),
        bl.Autoregressive(r=0.3),
        bl.LocalTrend(),
        bl.Oscillator(period=5, timescale=10),
    ],
    ids=str,
)
def test_calibration_ranks_are_uniform(model):
    assert bl.calibrate(model, 40, n_genes=8, seed=0)["p_value"].min() > 0.002


def test_calibration_notices_a_wrong_fit(monkeypatch):
    honest = bl.LocalLevel.simulate

    def noisier(*arguments):
        profiles, measured, truth = honest(*arguments)
        return profiles, 3 * measured, truth

    monkeypatch.setattr(bl.LocalLevel, "simulate", noisier)
    assert bl.calibrate(bl.LocalLevel(), 30, n_genes=8, seed=0)["p_value"].sel(quantity="r") < 1e-3


def test_the_oscillator_finds_the_yeast_cell_cycle():
    data = bl.read(shared_file("data/spellman1998_alpha.tsv.gz"))
    cycling = data.isel(
        gene=np.isin(data["gene"], shared_file("data/spellman1998_orf800.txt").read_text().split())
    )
    for model, name in [
        (bl.Oscillator(), "period"),
        (bl.LocalLevel() + bl.Oscillator(), "oscillator_period"),
    ]:
        fit = bl.sample(cycling, model, draws=500, seed=0)
        assert fit.attrs["converged"]
        assert 60 < fit["posterior"][name].mean() < 75


def test_a_simulated_cycle_is_sampled_on_top_of_drift(rng):
    times = np.arange(18) * 7.0
    waves = rng.uniform(0.3, 1, (100, 1)) * np.cos(2 * np.pi * (times / 63 - rng.random((100, 1))))
    values = waves + rng.normal(0, 0.15, (100, 18)).cumsum(axis=1) + rng.normal(0, 0.2, (100, 18))
    model = bl.LocalLevel() + bl.Oscillator(timescale=500)
    fit = bl.sample(values, model, times=times, seed=0)
    assert fit.attrs["converged"] and 61 < fit["posterior/oscillator_period"].mean() < 65
