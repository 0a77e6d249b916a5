import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import coverage, dense_posterior, walk_covariance, with_gaps
from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

import bayes_lds as bl
from bayes_lds.core.design import Design
from bayes_lds.lds.state_space import StateSpace

TIMES = np.array([0, 5, 10, 20, 40, 45, 60, 90, 120, 200.0])


@pytest.mark.parametrize(("q", "r", "n"), [(0.02, 0.3, 15), (5.0, 1e-3, 30), (1e-4, 2.0, 3000)])
def test_agrees_with_statsmodels_exact_diffuse(q, r, n, rng):
    times = np.cumsum(rng.uniform(0.1, 9, n))
    y = with_gaps(rng.normal(3, 1, n), 0.3, rng)
    y[[0, 1, -1]] = np.nan
    peer = KalmanSmoother(1, 1, tolerance=0)
    peer.bind(y[:, None].copy())
    peer["design"] = peer["transition"] = peer["selection"] = np.ones((1, 1))
    peer["obs_cov"] = np.full((1, 1), r)
    peer["state_cov"] = q * np.diff(times, append=times[-1])[None, None]
    peer.initialize_diffuse()
    expected = peer.smooth()

    model = bl.LocalLevel(q=q, r=r)
    ours = bl.impute(y, model, times=times, denoise=True)["denoised"]
    np.testing.assert_allclose(ours["estimate"][0], expected.smoothed_state[0], rtol=0, atol=1e-8)
    np.testing.assert_allclose(ours["sd"][0] ** 2, expected.smoothed_state_cov[0, 0], rtol=1e-8)
    # statsmodels counts a constant for the value that we condition on.
    density = expected.llf_obs.sum() + np.log(2 * np.pi) / 2
    assert bl.log_likelihood(y, model, times=times).item() == pytest.approx(density, abs=1e-8)


def test_subjects_have_their_own_paths_and_repeats_are_replicates(rng):
    times, subjects = np.array([0, 0, 4, 9, 9, 9, 2, 4, 0]), np.array(list("aaaaaabbb"))
    y = rng.normal(size=9) + 50 * (subjects == "b")
    y[[1, 2, 5, 7]] = np.nan
    fit = bl.impute(y, bl.LocalLevel(q=0.3, r=0.5), times=times, subjects=subjects)["imputed"]
    for own in (subjects == "a", subjects == "b"):
        mean, covariance, _ = dense_posterior(y[own], walk_covariance(times[own], 0.3), 0.5)
        gaps = np.isnan(y[own])
        sd = np.sqrt(np.diag(covariance) + 0.5)
        np.testing.assert_allclose(fit["estimate"].values[0, own][gaps], mean[gaps])
        np.testing.assert_allclose(fit["sd"].values[0, own][gaps], sd[gaps])
        np.testing.assert_allclose(fit["upper"].values[0, own][gaps], (mean + 1.6448536 * sd)[gaps])


@given(st.integers(0, 999))
def test_without_noise_it_is_linear_interpolation(seed):
    rng = np.random.default_rng(seed)
    y = with_gaps(rng.normal(size=10), 0.5, rng)
    y[4], seen = 1.0, ~np.isnan(y) | (np.arange(10) == 4)
    fit = bl.impute(
        np.tile(y, 3), bl.LocalLevel(q=rng.lognormal(0, 3), r=0), times=np.tile(TIMES, 3)
    )
    expected = np.tile(np.interp(TIMES, TIMES[seen], y[seen]), 3)
    np.testing.assert_allclose(fit["imputed"]["estimate"][0], expected, atol=1e-10)


def test_without_noise_replicates_must_agree():
    with pytest.raises(ValueError, match=r"r=0.*gene '1' \(row 2\)"):
        bl.impute([[1, 1, 2], [1, 3, 2]], bl.LocalLevel(r=0), times=[0, 0, 1])


def test_without_drift_it_is_the_mean():
    fit = bl.impute([1, np.nan, 2, 6], bl.LocalLevel(q=0, r=3))["imputed"]
    assert (fit["estimate"][0, 1], fit["sd"][0, 1]) == (pytest.approx(3), pytest.approx(2))


def test_gradient_by_parameters_matches_finite_differences(rng):
    space = StateSpace(bl.LocalLevel(), Design.of(TIMES))
    values, points = with_gaps(rng.normal(size=(5, 10)), 0.2, rng), rng.normal(-2, 1, (5, 2))
    _, slope = space.gradient(values, np.arange(5), points)
    for position, nudge in enumerate(1e-6 * np.eye(2)):
        up, down = (space.log_likelihood(values, np.arange(5), points + s * nudge) for s in (1, -1))
        np.testing.assert_allclose(slope[:, position], (up - down) / 2e-6, rtol=1e-5, atol=1e-7)


MODELS = [bl.LocalLevel(q=0.01, r=0.1), bl.LocalLevel(), bl.LocalLevel(pooling="partial")]


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize("ci_prob", [0.5, 0.9])
def test_intervals_cover(model, ci_prob):
    simulated = bl.simulate(MODELS[0], 8000, times=TIMES, missing_rate=0.2, seed=1)
    fit = bl.impute(simulated["data"], model, ci_prob=ci_prob)
    assert coverage(fit, simulated["truth"]["measurement"]) == pytest.approx(ci_prob, abs=0.012)


@pytest.mark.parametrize("pooling", ["shared", "partial"])
@pytest.mark.parametrize("n_genes", [3, 300])
@pytest.mark.parametrize(("unit", "time_unit"), [(1e-20, 60.0), (1e25, 1e-6)])
def test_levels_units_and_order_do_not_matter(pooling, n_genes, unit, time_unit, rng):
    y = bl.simulate(MODELS[0], n_genes, times=TIMES, missing_rate=0.2, seed=2)["data"].values
    levels, order = rng.normal(0, 1e5, (n_genes, 1)), rng.permutation(10)
    model = bl.LocalLevel(pooling=pooling)
    plain = bl.impute(y, model, times=TIMES)["imputed"]
    moved = bl.impute(((y + levels) * unit)[::-1, order], model, times=TIMES[order] * time_unit + 1)
    for name in ("estimate", "lower", "upper"):
        back = moved["imputed"][name].values[::-1] / unit - levels
        np.testing.assert_allclose(back, plain[name].values[:, order], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [{"q": -1}, {"r": np.nan}, {"q": np.inf}, {"q": 0, "r": 0}, {"q": "1"}, {"pooling": "all"}],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        bl.LocalLevel(**settings)
