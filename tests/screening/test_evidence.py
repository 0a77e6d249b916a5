"""The kernels against dense Student-t densities."""

import runpy
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import with_gaps
from scipy import linalg, special, stats
from screening import simulated

import bayes_lds as bl
from bayes_lds.screening.calls import q_values
from bayes_lds.screening.effects import Size


def dense_log_bayes_factor(y, fitted):
    prior, df = {name: each.values for name, each in fitted.items()}, fitted.attrs["df"]
    seen, level = ~np.isnan(y), np.nanmean(y)
    offset = [np.interp(level, prior["level"], each) for each in prior["offset"].T]
    usual = np.exp(np.interp(level, prior["level"], prior["log_variance"]))
    contrasts, logs = (
        linalg.null_space(prior["fixed"][seen].T),
        np.empty(prior["effect_covariance"].shape[:2]),
    )
    for k, c in np.ndindex(logs.shape):
        covariance = np.diag(prior["array_variance"])
        covariance += prior["random"] * prior["random_variance"][k] @ prior["random"].T
        covariance += prior["asked"] @ prior["effect_covariance"][k, c] @ prior["asked"].T
        shape = (
            usual * prior["class_scale"][k] * contrasts.T @ covariance[seen][:, seen] @ contrasts
        )
        logs[k, c] = stats.multivariate_t(shape=shape, df=df).logpdf((y - offset)[seen] @ contrasts)
    logs, shares = special.logsumexp(logs, 0, prior["class_share"][:, None]), prior["share"][1:]
    return special.logsumexp(logs[1:], b=shares / shares.sum()) - logs[0]


@pytest.mark.parametrize("question", ["change", "difference", "rhythm"])
def test_bayes_factors_are_those_of_the_dense_mixture(question, rng):
    data = simulated(question, "log", 600, rng, 8, 2, responding=0.4)[0]
    values, design = (
        with_gaps(data.values, 0.15, rng),
        {"times": data["time"], "conditions": data["condition"]},
    )
    hits = bl.screen(
        values,
        question,
        period=24 if question == "rhythm" else None,
        gaps="random",
        subjects=np.arange(values.shape[1]) % 2,
        covariates={"dose": rng.random(values.shape[1])},
        **design,
    )
    dense = [dense_log_bayes_factor(y, hits["fitted"]) for y in values[:12]]
    np.testing.assert_allclose(hits["screened/log_bayes_factor"][:12], dense, atol=2e-3)


@pytest.mark.filterwarnings("ignore")
def test_the_bayes_factor_is_what_pymc_samples(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "300"])
    names = runpy.run_path(str(Path(__file__).parents[2] / "models" / "one_gene_screened.py"))
    assert names["ours"] == pytest.approx(names["sampled"], abs=0.1)


def test_a_pair_of_given_models_gives_their_likelihood_ratio():
    null, moving = bl.LocalLevel(q=0, r=0.2), bl.LocalLevel(q=0.2, r=0.2)
    data = np.vstack([bl.simulate(m, n, seed=n)["data"] for m, n in ((null, 300), (moving, 100))])
    hits = bl.screen(data, (null, moving))["screened"]
    ratio = bl.log_likelihood(data, moving) - bl.log_likelihood(data, null)
    np.testing.assert_allclose(hits["log_bayes_factor"], ratio, atol=1e-9)
    assert hits.attrs["share"] == pytest.approx(0.25, abs=0.05)
    for pooling in ("shared", "partial"):
        pair = (replace(null, r=None, pooling=pooling), bl.LocalLevel(pooling=pooling))
        called = bl.screen(data, pair, seed=0)["screened/called"].values
        assert called[300:].sum() > 0.8 * hits["called"].sum() and called[:300].sum() < 12


@given(st.lists(st.floats(-5, 30), min_size=1, max_size=30))
def test_a_q_value_is_the_mean_doubt_of_the_genes_that_are_as_probable(logs):
    chance = special.expit(logs := np.round(logs, 1))
    wanted = [np.mean(1 - chance[logs >= each]) if each > np.log(2) else 1 for each in logs]
    np.testing.assert_allclose(q_values(chance, logs), wanted)


@given(st.floats(0, 1), st.floats(-3, 3))
def test_an_effects_interval_is_that_of_its_draws(chance, mean):
    rng = np.random.default_rng(0)
    draws = rng.normal(mean, 0.5, 20_000) * (rng.random(20_000) < chance)
    found = Size(*np.array([[chance], [mean], [0.5]])).columns("x", 0.8)
    assert np.mean(draws < found["x_lower"]) < 0.11 > np.mean(draws > found["x_upper"])
    assert np.mean(draws <= found["x_lower"]) > 0.09 < np.mean(draws >= found["x_upper"])
