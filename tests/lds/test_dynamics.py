from dataclasses import dataclass, replace

import numpy as np
import pytest
from oracles import coverage, dense_posterior, walk_covariance, with_gaps

import bayes_lds as bl
from bayes_lds.core.design import Design
from bayes_lds.core.model import Model
from bayes_lds.lds.state_space import StateSpace

TIMES = np.array([0, 1, 2, 4, 4, 6, 9, 12, 13, 15, 20, 24.0])
LAG, EARLIER = np.abs(TIMES[:, None] - TIMES), np.minimum.outer(TIMES, TIMES)
WAVE = 0.1 * 30 / 2 * np.exp(-LAG / 30) * np.cos(2 * np.pi * LAG / 9)


@dataclass(frozen=True, kw_only=True)
class Pulse(bl.Dynamics):
    size: float | None = None
    timescale: float | None = None

    def step(self, dt, size, timescale):
        return [[np.exp(-dt / timescale)]], [[0]]

    def start(self, size, timescale):
        return [[size]]

    def priors(self, variance, step, span):
        return {"size": bl.LogNormal(variance), "timescale": bl.LogNormal(span / 4, 1.0)}


COVARIANCES = {
    bl.Autoregressive(q=0.4, timescale=5, r=0.2): 0.4 * 5 / 2 * np.exp(-LAG / 5),
    bl.LocalTrend(q=0.01, slope_variance=0.1, r=0.2): 0.01 * (EARLIER**3 / 3 + LAG * EARLIER**2 / 2)
    + 0.1 * np.outer(TIMES, TIMES),
    bl.Oscillator(q=0.1, period=9, timescale=30, r=0.2): WAVE,
    bl.Oscillator(q=0.1, period=9, timescale=30) + bl.LocalLevel(q=0.1, r=0.2): WAVE
    + walk_covariance(TIMES, 0.1),
    Pulse(size=3, timescale=6, r=0.2): 3 * np.exp(-np.add.outer(TIMES, TIMES) / 6),
}


def unknown(model):
    return (
        sum(map(unknown, model.parts[1:]), unknown(model.parts[0]))
        if hasattr(model, "parts")
        else type(model)()
    )


@pytest.mark.parametrize("model", COVARIANCES, ids=str)
class TestAgainstTheClosedFormCovariance:
    def test_smoothing_likelihood_and_leaving_out(self, model, rng):
        y = with_gaps(rng.normal(size=12), 0.25, rng)
        mean, covariance, density = dense_posterior(y, COVARIANCES[model], 0.2)
        fit = bl.impute(y, model, times=TIMES, denoise=True)
        np.testing.assert_allclose(fit["denoised"]["estimate"][0], mean, atol=1e-8)
        np.testing.assert_allclose(fit["denoised"]["sd"][0] ** 2, np.diag(covariance), rtol=1e-8)
        assert bl.log_likelihood(y, model, times=TIMES).item() == pytest.approx(density)
        terms = bl.leave_one_out(fit)["log_density"].values[0]
        for cell in np.flatnonzero(~np.isnan(y)):
            without = dense_posterior(
                np.where(np.arange(12) == cell, np.nan, y), COVARIANCES[model], 0.2
            )
            assert terms[cell] == pytest.approx(density - without[2])

    def test_covariance(self, model, rng):
        order = rng.permutation(12)
        expected = COVARIANCES[model][np.ix_(order, order)]
        np.testing.assert_allclose(model.covariance(TIMES[order] + 7), expected, atol=1e-12)

    def test_simulation(self, model):
        profiles = bl.simulate(model, 40_000, times=TIMES, seed=0)["truth/profile"].values
        sd = np.sqrt(np.diag(COVARIANCES[model]) + 1e-9)
        np.testing.assert_allclose(
            (np.cov(profiles.T) - COVARIANCES[model]) / np.outer(sd, sd), 0, atol=0.03
        )

    def test_gradient(self, model, rng):
        space, point = (
            StateSpace(unknown(model), Design.of(TIMES)),
            np.log([list(model.parameters.values())]),
        )
        values, rows = with_gaps(rng.normal(size=(5, 12)), 0.2, rng), np.arange(5)
        nudges = 1e-6 * np.eye(point.size)
        up, down = (
            space.at_points(values, rows, (point + s * nudges)[:, None]).sum(axis=1)
            for s in (1, -1)
        )
        np.testing.assert_allclose(
            space.gradient(values, rows, point)[1][0], (up - down) / 2e-6, rtol=1e-5, atol=1e-6
        )

    def test_learning(self, model):
        simulated = bl.simulate(model, 1500, times=TIMES, missing_rate=0.15, seed=1)
        fit = bl.impute(simulated["data"], unknown(model), seed=0)
        for name, true in model.parameters.items():
            draws = np.log(fit["posterior"][name])
            assert abs(draws.mean() - np.log(true)) < 4 * draws.std() < 1
        partial = bl.impute(simulated["data"][:600], replace(unknown(model), pooling="partial"))
        for each, n in ((fit, None), (partial, 600)):
            assert each.attrs["converged"]
            assert coverage(each, simulated["truth/measurement"][:n]) == pytest.approx(
                0.9, abs=0.025
            )


def test_sums_have_one_noise_and_prefix_their_parts():
    model = bl.LocalLevel(r=1) + bl.Oscillator(period=24) + bl.Oscillator(pooling="partial")
    assert list(model.parameters)[:3] == ["level_q", "oscillator1_q", "oscillator1_period"]
    assert (model.r, model.pooling, model.parameters["oscillator2_period"]) == (1, "partial", None)
    assert Model.from_json(model.to_json()) == model
    with pytest.raises(ValueError, match="one r"):
        model + bl.LocalLevel(r=2)
    with pytest.raises(ValueError, match="period must be above zero"):
        bl.Oscillator(period=0)


@dataclass(frozen=True, kw_only=True)
class Jump(Pulse):
    """Its prior does not say that ``size`` is a variance."""

    def priors(self, variance, step, span):
        return {"size": bl.LogNormal(1.0), "timescale": bl.LogNormal(span)}


@dataclass(frozen=True, kw_only=True)
class Diffuse(Pulse):
    """A constant in its equations is no setting of the user's."""

    def start(self, size, timescale):
        return [[100 + size]]


@dataclass(frozen=True, kw_only=True)
class Singular(Pulse):
    """It cannot be evaluated where its timescale is 1."""

    def step(self, dt, size, timescale):
        return [[np.exp(-dt / timescale)]], [[size * dt / (1 - timescale) ** 2]]


@pytest.mark.parametrize(
    ("model", "scale"),
    [
        (bl.Oscillator(period=24), "log2"),
        (bl.LocalLevel(q=0), "log2"),
        (bl.LocalLevel(r=0), "log2"),
        (Jump(timescale=3), "log2"),
        (bl.LocalLevel() + bl.Oscillator(q=1), "linear"),
        (bl.LocalLevel(r=1), "linear"),
        (Jump(size=4), "linear"),
        (Diffuse(), "log2"),
        (Singular(), "log2"),
        (Singular(size=4), "linear"),
    ],
    ids=str,
)
def test_only_a_given_variance_fixes_the_scale(model, scale, rng):
    intensities = 2 ** (rng.normal(8, 3, (200, 1)) + rng.normal(0, 0.3, (200, 6)))
    assert bl.impute(intensities, model).attrs["scale"] == scale
