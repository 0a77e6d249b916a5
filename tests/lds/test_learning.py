import numpy as np
import pytest
from oracles import coverage, dense_posterior, walk_covariance, with_gaps
from scipy import special, stats

import bayes_lds as bl

TIMES = np.array([0, 1, 2, 4, 6, 9, 12, 15, 20, 24, 30, 36.0])


def walks(q, r, rng):
    steps = rng.normal(size=(len(q), 12)) * np.sqrt(np.outer(q, np.diff(TIMES, prepend=0)))
    return steps.cumsum(axis=1) + rng.normal(size=steps.shape) * np.sqrt(r)[:, None]


def brute_force(y, log_prior, centre):
    """The posterior on a fine grid of log q and log r, and its prediction of the first gap."""
    grid = centre + np.stack(np.meshgrid(*[np.linspace(-8, 8, 41)] * 2), -1).reshape(-1, 2)
    gap, rows = np.flatnonzero(np.isnan(y))[0], []
    for q, r in np.exp(grid):
        mean, covariance, density = dense_posterior(y, walk_covariance(TIMES, q), r)
        rows.append((density, mean[gap], np.sqrt(covariance[gap, gap] + r)))
    density, means, sds = np.transpose(rows)
    return grid, special.softmax(density + log_prior(grid)), stats.norm(means, sds), gap


def assert_predicts(fit, weights, parts, gap):
    cell = fit["imputed"].isel(gene=0, array=gap)
    assert abs(cell["estimate"] - weights @ parts.mean()) < 0.04 * cell["sd"]
    assert weights @ parts.cdf(cell["lower"].item()) == pytest.approx(0.05, abs=0.007)
    assert weights @ parts.sf(cell["upper"].item()) == pytest.approx(0.05, abs=0.007)


def test_one_genes_posterior_matches_brute_force(rng):
    y = walks(np.array([0.1]), np.array([0.3]), rng)[0]
    y[[3, 7, 8]] = np.nan
    centre = np.log(np.nanvar(y, ddof=1) / np.array([np.sqrt(3 * 36), 2]))
    grid, weights, parts, gap = brute_force(y, stats.multivariate_normal(centre, 4).logpdf, centre)
    fit = bl.impute(y, bl.LocalLevel(), times=TIMES, seed=0)
    draws = np.log([fit["posterior"][name].values.ravel() for name in "qr"])
    np.testing.assert_allclose(draws.mean(axis=1), weights @ grid, atol=0.15)
    np.testing.assert_allclose(np.cov(draws), np.cov(grid.T, aweights=weights), atol=0.3)
    assert_predicts(fit, weights, parts, gap)


def test_a_genes_quadrature_matches_brute_force(rng):
    y = walks(rng.lognormal(-2, 1, 500), rng.lognormal(-1, 0.8, 500), rng)
    y[0, [3, 7, 8]] = np.nan
    fit = bl.impute(y, bl.LocalLevel(pooling="partial"), times=TIMES)
    prior = stats.multivariate_normal(fit["fitted"]["mean"], fit["fitted"]["covariance"])
    grid, weights, parts, gap = brute_force(y[0], prior.logpdf, prior.mean)
    ours = np.log([fit["genes"][name][0] for name in "qr"])
    np.testing.assert_allclose(ours, weights @ grid, atol=0.05)
    assert_predicts(fit, weights, parts, gap)


@pytest.mark.parametrize("given", [{}, {"q": 0.1}, {"r": 0.4}])
def test_shared_values_are_recovered_within_their_uncertainty(given):
    truth = {"q": 0.1, "r": 0.4}
    data = bl.simulate(bl.LocalLevel(**truth), 3000, times=TIMES, missing_rate=0.1, seed=3)["data"]
    posterior = bl.impute(data, bl.LocalLevel(**given), seed=0)["posterior"]
    assert set(posterior.data_vars) == set(truth) - set(given)
    for name, draws in posterior.data_vars.items():
        assert abs(draws.mean() - truth[name]) < 3 * draws.std() < 0.1 * truth[name]


def test_partial_pooling_recovers_the_population_and_covers_quiet_and_noisy_genes(rng):
    size = rng.lognormal(0, 1, 6000)
    q, r = size * rng.lognormal(-2, 0.6, 6000), size * rng.lognormal(-1, 0.4, 6000)
    truth = walks(q, r, rng)
    y = with_gaps(truth, 0.2, rng)
    fit = bl.impute(y, bl.LocalLevel(pooling="partial"), times=TIMES)
    assert fit.attrs["converged"]
    np.testing.assert_allclose(fit["fitted"]["mean"], [-2, -1], atol=0.1)
    np.testing.assert_allclose(fit["fitted"]["covariance"], np.cov(np.log([q, r])), atol=0.2)
    assert np.corrcoef(np.log(fit["genes"]["r"]), np.log(r))[0, 1] > 0.8
    assert coverage(fit, truth) == pytest.approx(0.9, abs=0.01)
    shared = bl.impute(y, bl.LocalLevel(), times=TIMES)
    noisy = np.flatnonzero(size > 3)
    assert coverage({"imputed": fit["imputed"].isel(gene=noisy)}, truth[noisy]) > 0.8
    assert coverage({"imputed": shared["imputed"].isel(gene=noisy)}, truth[noisy]) < 0.7


@pytest.mark.parametrize("pooling", ["shared", "partial"])
def test_intervals_from_very_little_data_carry_the_doubt(pooling, rng):
    inside = []
    for _ in range(150):
        truth = walks(np.full(2, 0.1), np.full(2, 0.3), rng)
        y = truth.copy()
        y[:, rng.permutation(12)[:7]] = np.nan
        inside.append(coverage(bl.impute(y, bl.LocalLevel(pooling=pooling), times=TIMES), truth))
    assert 0.87 < np.mean(inside) < 0.95


@pytest.mark.parametrize("pooling", ["shared", "partial"])
def test_constant_rows_do_not_narrow_other_genes(pooling, rng):
    y = with_gaps(walks(np.full(200, 0.1), np.full(200, 0.3), rng), 0.2, rng)
    model = bl.LocalLevel(pooling=pooling)
    alone = bl.impute(y, model, times=TIMES)["imputed"]["sd"]
    padded = bl.impute(np.vstack([y, np.zeros((400, 12))]), model, times=TIMES)["imputed"]["sd"]
    np.testing.assert_allclose(padded[:200], alone, rtol=1e-6)


@pytest.mark.parametrize("pooling", ["shared", "partial"])
def test_one_wild_gene_does_not_harm_the_rest(pooling, rng):
    y = with_gaps(walks(np.full(500, 0.1), np.full(500, 0.3), rng), 0.2, rng)
    model = bl.LocalLevel(pooling=pooling)
    clean = bl.impute(y, model, times=TIMES)["imputed"]
    y[0, 5] = 1e12
    wild = bl.impute(y, model, times=TIMES)["imputed"]
    assert np.isfinite(wild["upper"]).all()
    np.testing.assert_allclose(wild["sd"][1:], clean["sd"][1:], rtol=0.03)


@pytest.mark.parametrize(("n_odd", "factor"), [(8, 30), (8, 1e4), (120, 10), (120, 100)])
def test_genes_far_noisier_than_the_rest_get_their_own_intervals(n_odd, factor, rng):
    truth = walks(np.full(600, 0.1), np.full(600, 0.3), rng)
    truth[:n_odd] *= factor
    y = with_gaps(truth, 0.3, rng)
    fit = bl.impute(y, bl.LocalLevel(pooling="partial"), times=TIMES)
    assert fit.attrs["converged"]
    assert coverage({"imputed": fit["imputed"].isel(gene=slice(n_odd))}, truth[:n_odd]) > 0.7
    assert coverage(fit, truth) == pytest.approx(0.9, abs=0.03)
