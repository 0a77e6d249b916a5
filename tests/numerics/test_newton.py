import numpy as np

from bayes_lds._numerics.newton import maximise


def test_finds_each_peak_and_its_curvature_from_far_away(rng):
    centres, roots = rng.normal(0, 8, (50, 3)), rng.normal(size=(50, 3, 3))
    curvatures = roots @ roots.mT + np.eye(3)

    def heavy_tailed(which, points):  # not concave away from the peak
        pull = np.einsum("nij,nj->ni", curvatures[which], centres[which] - points)
        distance = 1 + np.sum(pull * (centres[which] - points), axis=1)
        return -np.log(distance) / 2, pull / distance[:, None]

    peaks = maximise(heavy_tailed, np.zeros((50, 3)), flattest=1e-6, tolerance=1e-12)
    assert peaks.converged.all()
    np.testing.assert_allclose(peaks.mode, centres, atol=1e-5)
    np.testing.assert_allclose(peaks.root @ peaks.root.mT, np.linalg.inv(curvatures), atol=1e-3)


def test_a_function_with_no_peak_is_reported():
    def ramp(_, points):
        return points[:, 0].copy(), np.ones_like(points)

    assert not maximise(ramp, np.zeros((1, 1)), flattest=0.1, tolerance=1e-6).converged.any()
