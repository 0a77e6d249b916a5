import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayes_lds.numerics.intervals import finish_mixture


@given(st.integers(0, 999), st.integers(1, 9), st.sampled_from([0.5, 0.9, 0.999]))
def test_interval_leaves_the_right_tails_of_the_mixture(seed, n, prob):
    rng = np.random.default_rng(seed)
    means, variances = rng.normal(size=(1, n, 1)), rng.lognormal(0, 1.5, (1, n, 1))
    weights, cells = rng.dirichlet(np.ones(n), 1), np.full((4, 1, 1), np.nan)
    z = stats.norm.ppf(0.5 + prob / 2)
    finish_mixture(means, variances, np.full((1, n), 0.1), weights, np.arange(1), z, cells)
    estimate, sd, lower, upper = cells.ravel()
    parts = stats.norm(means.ravel(), np.sqrt(variances.ravel() + 0.1))
    np.testing.assert_allclose(estimate, weights @ parts.mean())
    np.testing.assert_allclose(sd**2, weights @ parts.moment(2) - estimate**2)
    tails = [weights @ parts.cdf(lower), weights @ parts.sf(upper)]
    np.testing.assert_allclose(tails, (1 - prob) / 2, rtol=2e-3)
