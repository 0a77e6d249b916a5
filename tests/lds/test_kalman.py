import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import dense_posterior, with_gaps
from scipy.linalg import block_diag

from bayes_lds.lds import kalman
from bayes_lds.lds.system import System, make_schedule


def random_case(seed, d, n_rows, n_steps, batch):
    rng = np.random.default_rng(seed)
    times, series = rng.integers(0, 9, n_steps) * 1.0, rng.integers(0, 2, n_steps)
    schedule, steps = make_schedule(times, series)
    roots = rng.normal(size=(batch, len(steps) + 1, d, d))
    covariances = roots @ roots.mT
    system = System(
        rng.normal(0, 0.6, (batch, len(steps), d, d)),
        covariances[:, 1:].copy(),
        covariances[:, 0].copy(),
        rng.uniform(0.1, 2, batch),
        tuple(rng.uniform(0.5, 1.5, d).tolist()),
    )
    return with_gaps(rng.normal(5, 2, (n_rows, n_steps)), 0.3, rng), schedule, system


def series_covariances(schedule, system, row):
    """Each series' columns, and its path's covariance as a linear map of all of its shocks."""
    b, d = min(row, len(system.measurement) - 1), len(system.observe)
    for start, stop in zip(schedule.starts[:-1], schedule.starts[1:], strict=True):
        kinds = schedule.kinds[start:stop]
        state, loadings = np.zeros((d, d * len(kinds))), []
        for t, kind in enumerate(kinds):
            state = system.transition[b, kind] @ state
            state[:, d * t : d * (t + 1)] = np.eye(d)
            loadings.append(np.array(system.observe) @ state)
        shocks = block_diag(system.initial[b], *system.process[b, kinds[1:]])
        path = np.array(loadings) @ shocks @ np.array(loadings).T
        yield schedule.columns[start:stop], path, system.measurement[b]


@given(
    st.integers(0, 999), st.integers(1, 2), st.integers(1, 40), st.integers(1, 14), st.booleans()
)
def test_smoother_and_likelihood_match_a_dense_gaussian(seed, d, n_rows, n_steps, shared):
    values, schedule, system = random_case(seed, d, n_rows, n_steps, 1 if shared else n_rows)
    rows = np.arange(n_rows)
    means, variances = kalman.smooth(values, rows, schedule, system)
    densities = kalman.log_likelihood(values, rows, schedule, system)
    for row in rows:
        total = 0.0
        for columns, path, r in series_covariances(schedule, system, row):
            if np.isnan(values[row, columns]).all():
                assert np.isnan([means[row, columns], variances[row, columns]]).all()
                continue
            mean, covariance, density = dense_posterior(values[row, columns], path, r)
            np.testing.assert_allclose(means[row, columns], mean, atol=1e-8, rtol=0)
            np.testing.assert_allclose(variances[row, columns], np.diag(covariance), rtol=1e-8)
            total += density
        assert densities[row] == pytest.approx(total, abs=1e-8)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("batch", [1, 35])
@pytest.mark.parametrize("part", ["transition", "process", "initial", "measurement"])
def test_gradient_matches_finite_differences(d, batch, part, rng):
    values, schedule, system = random_case(3, d, 35, 12, batch)
    rows, entries = np.arange(35), getattr(system, part)
    direction = rng.normal(size=entries.shape)
    if part in ("process", "initial"):
        direction = direction + direction.mT

    def total(step):
        moved = system._replace(**{part: entries + step * direction})
        return kalman.log_likelihood(values, rows, schedule, moved).sum()

    densities, adjoint = kalman.gradient(values, rows, schedule, system)
    assert densities.sum() == pytest.approx(total(0.0))
    numerical = (total(1e-6) - total(-1e-6)) / 2e-6
    assert np.sum(getattr(adjoint, part) * direction) == pytest.approx(numerical, rel=1e-5)


@pytest.mark.parametrize("d", [1, 2])
def test_draws_have_the_joint_covariance(d, rng):
    _, schedule, system = random_case(5, d, 1, 12, 1)
    values = rng.normal(size=12)
    values[schedule.columns[[0, 2, 3, 8, 9, 11]]] = np.nan
    draws = kalman.draw(np.tile(values, (100_000, 1)), schedule, system, rng)
    mean, covariance = np.zeros(12), np.zeros((12, 12))
    for columns, path, r in series_covariances(schedule, system, 0):
        mean[columns], block, _ = dense_posterior(values[columns], path, r)
        covariance[np.ix_(columns, columns)] = block + r * np.eye(len(columns))
    gaps = np.isnan(values)
    white = np.linalg.solve(
        np.linalg.cholesky(covariance[np.ix_(gaps, gaps)]), (draws - mean).T[gaps]
    )
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.015)
    np.testing.assert_allclose(np.cov(white), np.eye(gaps.sum()), atol=0.02)
    assert (draws[:, ~gaps] == values[~gaps]).all()
