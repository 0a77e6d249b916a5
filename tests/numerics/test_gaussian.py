import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from oracles import conditional, with_gaps

from bayes_lds._numerics.gaussian import complete


@given(st.integers(0, 999), st.integers(1, 9))
def test_gaps_get_their_conditional_distribution(seed, size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, size + 2))
    covariance, row = root @ root.T, with_gaps(rng.normal(size=size), 0.5, rng)
    mean, spread = conditional(row, np.zeros(size), covariance)
    filled, total, nothing = row[None].copy(), np.zeros((size, size)), np.empty((0, 0))
    complete(filled, np.linalg.inv(covariance), nothing, total, nothing)
    np.testing.assert_allclose(filled[0], mean, atol=1e-8)
    np.testing.assert_allclose(total, spread, atol=1e-8)
    shocked = np.tile(row, (size, 1))
    complete(shocked, np.linalg.inv(covariance), np.eye(size), nothing, nothing)
    np.testing.assert_allclose((shocked - mean).T @ (shocked - mean), spread, atol=1e-8)
