"""Subjects that share their condition's profile, against dense Gaussians."""

import numpy as np
import pymc as pm
import pytest
from oracles import rmse, with_gaps

import bayes_lds as bl
from bayes_lds.io.reading import as_course
from bayes_lds.lds import kalman
from bayes_lds.lds.state_space import StateSpace

DESIGN = {
    "times": np.array([0, 1, 3, 6, 0, 3, 3, 1, 6, 7, 1, 2, 5, 2, 5.0]),
    "subjects": np.array(list("aaaabbbcccaaabb")),
    "conditions": np.array(list("xxxxxxxxxxyyyyy")),
}
OWN = {"r": 0.2, "subject_variance": 0.3, "subject_ratio": 0.4}
MODELS = [
    bl.LocalLevel(q=0.5, **OWN),
    bl.LocalTrend(q=0.1, slope_variance=0.3, **OWN),
    bl.LocalLevel(q=0.2, **OWN) + bl.Oscillator(q=0.3, period=5, timescale=9),
]


def dense(model):
    """The profile's covariance, and a subject's, with a level so uncertain that it is flat."""
    times, subjects, conditions = DESIGN.values()
    path = np.zeros((15, 15))
    for own in (conditions == "x", conditions == "y"):
        path[np.ix_(own, own)] = model.covariance(times[own])
    same = conditions[:, None] == conditions
    return path + 1e6 * same, (same & (subjects[:, None] == subjects)) * (0.4 * path + 0.3)


@pytest.fixture
def table(rng):
    table = with_gaps(rng.normal(5, 1, (6, 15)), 0.2, rng)
    table[0, 4:7] = np.nan  # a whole subject
    return table


@pytest.mark.parametrize("model", MODELS)
def test_profiles_curves_and_likelihood(model, table):
    fit, (shared, own) = bl.impute(table, model, denoise=True, **DESIGN), dense(model)
    points = {"condition": fit["imputed/condition"], "time": fit["imputed/time"]}
    profiles = fit["profiles"].to_dataset().sel({n: each.variable for n, each in points.items()})
    for g, y in enumerate(table):
        seen = ~np.isnan(y)
        observed = (shared + own + 0.2 * np.eye(15))[np.ix_(seen, seen)]
        for found, prior in ((fit["denoised"], shared + own), (profiles, shared)):
            gain = np.linalg.solve(observed, prior[seen]).T
            np.testing.assert_allclose(found["estimate"][g], gain @ y[seen], atol=1e-4)
            np.testing.assert_allclose(
                found["sd"][g] ** 2, np.diag(prior - gain @ prior[seen]), atol=1e-4
            )
        density = -0.5 * (
            np.linalg.slogdet(2 * np.pi * observed)[1]
            + y[seen] @ np.linalg.solve(observed, y[seen])
        )
        assert bl.log_likelihood(table, model, **DESIGN)[g] == pytest.approx(
            density + np.log(2e6 * np.pi), abs=1e-3
        )


@pytest.mark.parametrize("model", MODELS)
def test_leaving_one_out_and_simulating(model, table):
    space = StateSpace(model, as_course(table, **DESIGN).design)
    errors, variances = kalman.leave_one_out(
        table, np.arange(6), space.schedule, space.system(np.empty((1, 0)))
    )
    covariance = sum(dense(model)) + 0.2 * np.eye(15)
    seen = ~np.isnan(table[1])
    precision = np.linalg.inv(covariance[np.ix_(seen, seen)])
    np.testing.assert_allclose(variances[1, seen], 1 / np.diag(precision), rtol=1e-4)
    np.testing.assert_allclose(
        errors[1, seen], precision @ table[1, seen] / np.diag(precision), atol=1e-4
    )
    made, contrast = (
        bl.simulate(model, 20_000, seed=0, **DESIGN)["data"].values[:, :10],
        np.eye(10) - 0.1,
    )
    expected = contrast @ covariance[:10, :10] @ contrast
    np.testing.assert_allclose(np.cov((made @ contrast).T), expected, atol=0.04 * expected.max())


@pytest.mark.parametrize("model", [bl.LocalTrend(), bl.LocalLevel() + bl.Oscillator()])
def test_gradient_against_finite_differences(model, table, rng):
    space, rows = StateSpace(model, as_course(table, **DESIGN).design), np.arange(6)
    points = rng.normal(0, 0.5, (6, len(space.free)))
    for at, nudge in enumerate(1e-5 * np.eye(len(space.free))):
        ahead, behind = (
            space.log_likelihood(table, rows, points + each) for each in (nudge, -nudge)
        )
        np.testing.assert_allclose(
            space.gradient(table, rows, points)[1][:, at], (ahead - behind) / 2e-5, atol=1e-5
        )


def test_pymc_gets_the_same_density_and_its_gradient(table):
    with pm.Model() as model:
        ratio = pm.HalfFlat("ratio", default_transform=None)
        dynamics = bl.LocalLevel(q=0.5, r=0.2, subject_variance=0.3)
        bl.Profiles("y", dynamics, {"subject_ratio": ratio}, observed=table, **DESIGN)
    density = model.compile_logp()
    assert density({"ratio": 0.4}) == pytest.approx(
        bl.log_likelihood(table, MODELS[0], **DESIGN).sum()
    )
    slope = (density({"ratio": 0.40001}) - density({"ratio": 0.39999})) / 2e-5
    assert model.compile_dlogp()({"ratio": 0.4})[0] == pytest.approx(slope, rel=1e-4)


@pytest.mark.parametrize("followed", [False, True])
def test_animals_and_followed_subjects_are_told_apart(followed, rng):
    design = {"times": np.tile(np.arange(8), 3), "subjects": np.arange(3).repeat(8)}
    profile = rng.normal(0, 0.5, (500, 8)).cumsum(axis=1)
    own = rng.normal(0, 0.5, (500, 3, 1)) + rng.normal(0, 0.25, (500, 3, 8)).cumsum(axis=2)
    truth = (
        np.tile(profile, 3)
        + followed * own.reshape(500, 24)
        + rng.normal(0, 0.3, (500, 24))
        + rng.normal(0, 0.3, 24)
    )
    shown = with_gaps(truth, 0.15, rng)
    fit = bl.impute(shown, bl.LocalLevel(), **design)
    learned = fit["posterior"].median()
    assert (learned["subject_variance"] > 0.15, learned["subject_ratio"] > 0.1) == (followed,) * 2
    assert learned["r"] == pytest.approx(0.09, rel=0.15)
    assert rmse(fit, truth) < 0.8 * rmse(
        bl.impute(shown, bl.LocalLevel(replicates="separate"), **design), truth
    )
    assert abs(bl.draw(fit, 30, seed=0).mean("draw") - fit["imputed/estimate"]).max() < 0.5


def test_the_parts_of_a_sum_add_up_and_are_what_they_say(rng):
    times = np.arange(36)
    cycle = np.cos(2 * np.pi * (times / 9 + rng.random((100, 1))))
    data = cycle + rng.normal(0, 0.15, (100, 36)).cumsum(axis=1) + rng.normal(0, 0.3, (100, 36))
    fit = bl.impute(data, bl.LocalLevel() + bl.Oscillator(), denoise=True)
    parts = fit["parts"].to_dataset().isel(condition=0)
    assert np.std(parts["oscillator"] - cycle) < 0.15
    assert np.ptp(parts["constant"].values, axis=1).max() < 0.02
    assert fit.attrs["notes"] == ""
    assert fit["periods/oscillator_period_evidence"].idxmax() == pytest.approx(9, rel=0.02)
