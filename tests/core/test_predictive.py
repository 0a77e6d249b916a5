import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import bayes_lds as bl
from bayes_lds.core.predictive import NormalMixture

MEAN, SD, DF = np.array([1.0, -3.0, 40.0]), np.array([0.5, 2.0, 7.0]), np.array([2.5, 30.0, 2.5])
PAIRS = {
    "normal": (bl.Normal(MEAN, SD), stats.norm(MEAN, SD)),
    "t": (bl.StudentT(MEAN, SD, DF), stats.t(DF, MEAN, SD * np.sqrt(1 - 2 / DF))),
    "t, one df": (bl.StudentT(MEAN, SD, 6), stats.t(6, MEAN, SD * np.sqrt(2 / 3))),
}


@pytest.mark.parametrize("name", PAIRS)
def test_families_match_scipy(name):
    (ours, theirs), values = PAIRS[name], np.array([2.0, -9.0, 40.0])
    np.testing.assert_allclose([ours.mean, ours.sd], [theirs.mean(), theirs.std()])
    np.testing.assert_allclose(ours.interval(0.8), theirs.interval(0.8), rtol=1e-7)
    np.testing.assert_allclose(ours.quantile(1e-5), theirs.ppf(1e-5), rtol=1e-6)
    np.testing.assert_allclose(ours.cdf(values), theirs.cdf(values))
    np.testing.assert_allclose(ours.log_density(values), theirs.logpdf(values))


@given(
    st.integers(0, 999), st.integers(1, 9), st.sampled_from([5e-4, 0.05, 0.3, 0.5, 0.95, 0.9995])
)
def test_a_mixture_matches_its_components(seed, n, level):
    rng = np.random.default_rng(seed)
    means, sds = rng.normal(size=(20, n)), rng.lognormal(0, 0.8, (20, n))
    weights, parts = rng.dirichlet(np.ones(n), 20), stats.norm(means, sds)
    mixture = NormalMixture(means, sds, weights)
    np.testing.assert_allclose(mixture.mean, np.vecdot(weights, means), atol=1e-12)
    np.testing.assert_allclose(mixture.sd**2, np.vecdot(weights, parts.moment(2)) - mixture.mean**2)
    at = mixture.quantile(level)
    below = np.vecdot(weights, parts.cdf(at[:, None]))
    np.testing.assert_allclose(below, level, atol=2e-3 * min(level, 1 - level))
    np.testing.assert_allclose(mixture.cdf(at), below)
    density = np.vecdot(weights, parts.pdf(at[:, None]))
    np.testing.assert_allclose(np.exp(mixture.log_density(at)), density)


def test_crps_is_the_integral_that_defines_it(rng):
    values, belief = rng.normal(0, 2, 60), bl.StudentT(np.zeros(60), np.full(60, 2.0), 5)
    cdf = stats.t(5, scale=2 * np.sqrt(0.6)).cdf
    exact = [
        integrate.quad(lambda x, y=y: (cdf(x) - (x > y)) ** 2, -60, 60, points=[y])[0]
        for y in values
    ]
    assert belief.crps(values).mean() == pytest.approx(np.mean(exact), rel=1e-3)
    np.testing.assert_allclose(bl.Normal(0 * values, 0 * values).crps(values), np.abs(values))
