"""The kernels against dense Student-t algebra."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import conditional, with_gaps
from scipy import special, stats

import bayes_lds as bl
from bayes_lds.mixture.classes import Mixture, Rows
from bayes_lds.mixture.wishart import WishartPrior, invert

SIZE, DF = 7, 6.0


@pytest.fixture(params=[1, 11, 32])
def mixture(request, rng):
    n = request.param
    roots, certain = rng.normal(size=(n, SIZE, 2 * SIZE)) / 3, np.full(n, 1e12)
    share, mean = rng.dirichlet(np.ones(n)), rng.normal(size=(n, SIZE))
    return Mixture(share, mean, roots @ roots.mT, certain, certain, DF, 0)


def strangers(mixture, n):
    return np.zeros((n, 2, len(mixture.share)))


def dense(mixture, row):
    """Shares, completed rows, conditional covariances and expected precisions."""
    seen, parts = ~np.isnan(row), []
    for share, mean, covariance in zip(
        mixture.share, mixture.mean, mixture.covariance, strict=True
    ):
        block, away = covariance[np.ix_(seen, seen)], (row - mean)[seen]
        density = stats.multivariate_t(mean[seen], block, DF).logpdf(row[seen])
        weight = (DF + seen.sum()) / (DF + away @ np.linalg.solve(block, away))
        parts.append((density + np.log(share), *conditional(row, mean, covariance), weight))
    density, *rest = map(np.array, zip(*parts, strict=True))
    return special.softmax(density), *rest


def moments(mixture, row):
    shares, means, covariances, weights = dense(mixture, row)
    n, gaps = DF + np.isfinite(row).sum(), np.isnan(row)
    variances = np.einsum("kii->ki", covariances) * (n / (n - 2) / weights)[:, None]
    squares = (variances + shares @ (means - shares @ means) ** 2)[:, gaps]
    return np.array([shares @ means[:, gaps], shares @ squares, shares @ np.log(squares)])


@pytest.mark.parametrize(("n", "size"), [(1, 5), (11, 9), (32, 9), (3, 70)])
def test_inversion(n, size, rng):
    roots = rng.normal(size=(n, size, 2 * size))
    inverses, log_determinants = invert(matrices := roots @ roots.mT)
    np.testing.assert_allclose(inverses, np.linalg.inv(matrices), atol=1e-9)
    np.testing.assert_allclose(log_determinants, np.linalg.slogdet(matrices)[1], atol=1e-9)


def test_predictions_and_expected_scatter(mixture, rng):
    rows = with_gaps(rng.normal(size=(70, SIZE)), 0.3, rng)
    predicted, products = mixture.predict(Rows.exact(rows), strangers(mixture, 70))[0], 0
    for g, row in enumerate(rows):
        np.testing.assert_allclose(predicted[:, g, np.isnan(row)], moments(mixture, row), atol=1e-7)
        shares, means, covariances, weights = dense(mixture, row)
        ended = np.pad(means, ((0, 0), (0, 1)), constant_values=1)
        products += (shares * weights)[:, None, None] * ended[:, None] * ended[..., None]
        products[:, :-1, :-1] += shares[:, None, None] * covariances
    expected = mixture.expect(Rows.exact(rows), strangers(mixture, 70))
    np.testing.assert_allclose(expected.products, products, atol=1e-7)


def test_leaving_a_cell_out_is_hiding_it(mixture, rng):
    n = len(mixture.share)
    unsure = replace(mixture, dof=rng.uniform(20, 90, n), mean_weight=rng.uniform(3, 30, n))
    row = rng.normal(size=SIZE)
    row[[1, 4]] = np.nan
    left_out = unsure.leave_one_out(Rows.exact(row[None]), strangers(mixture, 1))[:, 0]
    for cell in np.flatnonzero(~np.isnan(row)):
        hidden = np.where(np.arange(SIZE) == cell, np.nan, row)
        predicted = unsure.predict(Rows.exact(hidden[None]), strangers(mixture, 1))[0]
        np.testing.assert_allclose(left_out[:, cell], predicted[:, 0, cell], atol=1e-7)


def test_a_rows_contribution_is_taken_out_of_the_classes(mixture, rng):
    n = len(mixture.share)
    without = replace(mixture, dof=np.full(n, 30.0), mean_weight=np.full(n, 9.0))
    row, direct, inherited = rng.normal(size=(1, SIZE)), rng.uniform(0, 1, n), rng.uniform(0, 3, n)
    away, weight = row - without.mean, without.mean_weight + direct
    size = direct * without.mean_weight / weight + inherited * (without.mean_weight / weight) ** 2
    scatter = size[:, None, None] * away[:, None] * away[..., None]
    including = replace(
        without,
        mean=without.mean + away * (direct / weight)[:, None],
        covariance=without.covariance + scatter / 30,
        mean_weight=weight,
    )
    expected = without.leave_one_out(Rows.exact(row), strangers(mixture, 1))
    taken_out = including.leave_one_out(Rows.exact(row), np.array([[direct, inherited]]))
    np.testing.assert_allclose(taken_out, expected, rtol=1e-7)


def test_the_priors_weights_and_strength_are_recovered(rng):
    components = np.array([np.eye(12), 0.8 ** np.abs(np.arange(12)[:, None] - np.arange(12))])
    dof, centre = 40 + 11, np.tensordot([0.5, 2.0], components, 1)
    covariances = stats.invwishart(dof, dof * centre).rvs(30, random_state=rng)
    scatter = np.array([stats.wishart(200, each).rvs(random_state=rng) for each in covariances])
    prior, genes = WishartPrior(components, np.ones((30, 2)), 10.0), np.full(30, 200.0)
    for _ in range(30):
        prior = prior.with_better_weights(scatter, genes, np.ones(2), 0.01)
        prior = prior.with_better_strength(scatter, genes, bl.LogNormal(10))
    np.testing.assert_allclose(prior.weights.mean(axis=0), [0.5, 2], rtol=0.1)
    assert prior.strength == pytest.approx(40, rel=0.15)
