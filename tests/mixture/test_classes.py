"""The kernels against dense Student-t algebra."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import conditional, with_gaps
from scipy import special, stats

from bayes_lds.mixture.classes import Classes
from bayes_lds.mixture.wishart import invert

SIZE, DF = 7, 6.0


@pytest.fixture
def classes(rng):
    roots = rng.normal(size=(32, SIZE, 2 * SIZE)) / 3
    share = np.concatenate([rng.dirichlet(np.ones(n)) for n in (12, 20)])
    certain = np.full(32, 1e12)
    covariance, member = (roots @ roots.mT).transpose(1, 2, 0), np.repeat([0, 1], [12, 20])
    return Classes(rng.normal(size=(SIZE, 32)), covariance, certain, certain, share, member, DF, 0)


def dense(classes, row):
    """Shares, completed rows, conditional covariances, expected precisions and log evidence."""
    seen, parts = ~np.isnan(row), []
    for k in range(32):
        mean, covariance = classes.mean[:, k], classes.covariance[..., k]
        block, away = covariance[np.ix_(seen, seen)], (row - mean)[seen]
        density = stats.multivariate_t(mean[seen], block, DF).logpdf(row[seen])
        weight = (DF + seen.sum()) / (DF + away @ np.linalg.solve(block, away))
        parts.append(
            (density + np.log(classes.share[k]), *conditional(row, mean, covariance), weight)
        )
    density, means, covariances, weights = map(np.array, zip(*parts, strict=True))
    members = density[:12], density[12:]
    shares = np.concatenate([special.softmax(each) for each in members])
    return shares, means, covariances, weights, np.array([special.logsumexp(m) for m in members])


def moments(classes, row):
    shares, means, covariances, weights, _ = dense(classes, row)
    n = DF + np.isfinite(row).sum()
    variances = np.einsum("kii->ki", covariances) * (n / (n - 2) / weights)[:, None]
    mean = shares @ means / 2
    return mean, shares @ (variances + (means - mean) ** 2) / 2


def test_inversion(classes):
    inverses, log_determinants = invert(classes.covariance)
    stacked = classes.covariance.transpose(2, 0, 1)
    np.testing.assert_allclose(inverses.transpose(2, 0, 1), np.linalg.inv(stacked), atol=1e-9)
    np.testing.assert_allclose(log_determinants, np.linalg.slogdet(stacked)[1], atol=1e-9)


def test_predictions_and_expected_scatter(classes, rng):
    rows = with_gaps(rng.normal(size=(70, SIZE)), 0.3, rng)
    own, scatter = np.zeros((70, 2, 32)), np.zeros((32, SIZE + 1, SIZE + 1))
    predicted = classes.predict(rows, own)[0]
    for g, row in enumerate(rows):
        gaps = np.isnan(row)
        np.testing.assert_allclose(
            predicted[:, g, gaps], np.array(moments(classes, row))[:, gaps], atol=1e-7
        )
        shares, means, covariances, weights, _ = dense(classes, row)
        ended = np.column_stack([means, np.ones(32)])
        scatter += (shares * weights)[:, None, None] * ended[:, None] * ended[..., None]
        scatter[:, :-1, :-1] += shares[:, None, None] * covariances
    np.testing.assert_allclose(
        classes.expect(rows, own).scatter.transpose(2, 0, 1), scatter, atol=1e-7
    )


def test_leaving_a_cell_out_matches_hiding_it(classes, rng):
    row = rng.normal(size=SIZE)
    row[[1, 4]] = np.nan
    out = classes.leave_cells_out(row[None], np.zeros((1, 2, 32)))[:, 0]
    for cell in np.flatnonzero(~np.isnan(row)):
        hidden = np.where(np.arange(SIZE) == cell, np.nan, row)
        density = np.log(np.exp(dense(classes, row)[-1] - dense(classes, hidden)[-1]).mean())
        np.testing.assert_allclose(
            out[:, cell], [*np.array(moments(classes, hidden))[:, cell], density], atol=1e-7
        )


def test_a_rows_own_weight_takes_it_out_of_the_classes(classes, rng):
    without = replace(classes, dof=np.full(32, 30.0), mean_weight=np.full(32, 9.0))
    row, own = rng.normal(size=(1, SIZE)), rng.uniform(0, 1, (1, 32))
    through_prior = rng.uniform(0, 3, (1, 32))
    away, weight = row.T - without.mean, without.mean_weight + own[0]
    scatter = away[:, None] * away * own * without.mean_weight / weight
    scatter += away[:, None] * away * (without.mean_weight / weight) ** 2 * through_prior
    including = replace(
        without,
        mean=without.mean + away * own / weight,
        covariance=without.covariance + scatter / without.dof,
        mean_weight=weight,
    )
    own = np.stack([own, through_prior], axis=1)
    expected = without.leave_cells_out(row, 0 * own)
    np.testing.assert_allclose(including.leave_cells_out(row, own), expected, rtol=1e-7)
