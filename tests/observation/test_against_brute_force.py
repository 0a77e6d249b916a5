"""Each approximation, beside quadrature, importance sampling or dense algebra."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import conditional, walk_covariance, with_gaps
from scipy import special, stats

import bayes_lds as bl
from bayes_lds._numerics.probit import tilt
from bayes_lds.core.course import Cells, Sites
from bayes_lds.factor.genes import GenePrior, Genes
from bayes_lds.factor.states import States
from bayes_lds.io.reading import as_course
from bayes_lds.mixture.classes import Mixture, Rows
from bayes_lds.observation.counted import Counted
from bayes_lds.observation.tilted import Tilted


def tilted(belief, offset, slope, floor, chances=(0, 0), depths=(1, 1)):
    one = np.ones(len(belief.mean))
    falls = np.outer(chances, one), np.outer(depths, one)
    return Tilted(belief, offset * one, slope * one, floor * one, *falls)


@given(st.floats(-6, 6), st.floats(0, 9), st.sampled_from([0, 0.1]))
def test_a_probit_and_its_slopes(mean, variance, floor):
    def log_chance(x):
        return np.log(floor + 1e-12 + (1 - floor) * special.ndtr(x / np.sqrt(1 + variance)))

    low, middle, high = log_chance(mean + np.array([-1e-3, 0, 1e-3]))
    found = np.ravel(tilt(np.array([mean]), variance, floor))
    wanted = np.exp(middle), (high - low) / 2e-3, (2 * middle - low - high) / 1e-6
    np.testing.assert_allclose(found, wanted, rtol=1e-3, atol=1e-6)


@given(
    st.floats(-3, 3), st.floats(0.3, 6), st.sampled_from([0, 0.1]), st.sampled_from([0, 0.05, 1])
)
def test_a_tilted_belief_matches_a_fine_grid(limit, slope, floor, fall):
    y = np.linspace(-45, 25, 70_001)
    density = (1 - fall) * stats.t.pdf(y, 8, scale=0.75**0.5)
    density += fall * stats.exponnorm.pdf(-y, 2 / 0.75**0.5, scale=0.75**0.5)
    density *= floor + (1 - floor) * special.ndtr(slope * (limit - y))
    density /= density.sum()
    mean, cdf = density @ y, np.cumsum(density)
    sd, levels = np.sqrt(density @ (y - mean) ** 2), np.array([0.05, 0.5, 0.95])
    belief = bl.StudentT(np.zeros(3), np.ones(3), 8.0)
    ours, points = (
        tilted(belief, slope * limit, -slope, floor, (0, fall), (1, 2)),
        np.interp(levels, cdf, y),
    )
    np.testing.assert_allclose([ours.mean[0], ours.sd[0]], [mean, sd], atol=0.03 * sd)
    np.testing.assert_allclose(ours.quantile(levels), points, atol=0.1 * sd)
    np.testing.assert_allclose(ours.cdf(points), levels, atol=0.02)
    np.testing.assert_allclose(ours.survival(points), 1 - levels, atol=0.02)
    np.testing.assert_allclose(
        ours.log_density(points), np.log(np.interp(points, y, density) * 1000), atol=0.03
    )


@given(st.floats(-3, 5), st.floats(0.01, 1.5))
def test_a_count_matches_poisson_averaged_over_its_rate(mean, sd):
    z, counts = np.linspace(-6, 6, 3001), np.arange(600.0)
    weights, rates = special.softmax(-(z**2) / 2), np.exp(mean + sd * z)
    cdf = stats.poisson.cdf(counts[:, None], rates) @ weights
    ours = Counted(bl.StudentT(mean + 0 * counts, sd + 0 * counts, 1000.0))
    np.testing.assert_allclose(ours.cdf(np.log2(1 + counts)), cdf, atol=0.025)
    assert ours.estimate(None)[0] == pytest.approx(weights @ rates, rel=1e-3)
    for level in (0.05, 0.5, 0.9):
        below = ours.cdf(np.log2(1 + counts))
        assert min(round(2 ** ours.quantile(level)[0] - 1), 600) == np.sum(below < level)


@pytest.fixture
def mixture(rng):
    roots, certain = rng.normal(size=(3, 6, 9)) / 4, np.full(3, 1e12)
    return Mixture(
        np.ones(3) / 3,
        rng.normal(0, 0.5, (3, 6)),
        roots @ roots.mT + 0.5,
        certain,
        certain,
        20.0,
        0,
    )


@pytest.mark.parametrize(("slope", "floor"), [(0.6, 0), (3, 0), (1.5, 0.07)])
def test_the_mixture_under_limits_matches_importance_sampling(mixture, slope, floor, rng):
    row, n, draws, weights = np.array([0.6, np.nan, np.nan, 0.2, np.nan, np.nan]), 200_000, [], []
    gaps = np.isnan(row)
    for mean, covariance in zip(mixture.mean, mixture.covariance, strict=True):
        block, away = covariance[np.ix_(~gaps, ~gaps)], (row - mean)[~gaps]
        centre, spread = conditional(row, mean, covariance)
        spread = spread[np.ix_(gaps, gaps)] * (20 + away @ np.linalg.solve(block, away)) / 22
        draws.append(stats.multivariate_t(centre[gaps], spread, 22).rvs(n, random_state=rng))
        lost = np.prod(floor + (1 - floor) * special.ndtr(-slope * draws[-1]), axis=1)
        weights.append(stats.multivariate_t(shape=block, df=20).pdf(away) * lost)
    draws, weights = np.concatenate(draws), np.concatenate(weights) / np.sum(weights)
    mean = weights @ draws
    sd = np.sqrt(weights @ (draws - mean) ** 2)

    hints = np.outer([0, 0, -slope, floor], gaps)
    moments, by_class = mixture.predict(Rows(row[None], hints[None]), np.zeros((1, 2, 3)))
    cavity = bl.StudentT(moments[0, 0, gaps], np.sqrt(moments[1, 0, gaps]), 22.0)
    ours = tilted(cavity, 0, -slope, floor)
    np.testing.assert_allclose(by_class[0, 0], weights.reshape(3, -1).sum(axis=1), atol=0.03)
    np.testing.assert_allclose(ours.mean, mean, atol=0.1 * sd.max())
    np.testing.assert_allclose(ours.sd, sd, rtol=0.25)  # one t stands for three classes
    assert np.median(ours.sd / sd) == pytest.approx(1, abs=0.05)


def test_extra_variances_in_the_mixture_add_to_its_diagonal(mixture, rng):
    row, extra = rng.normal(size=6), np.array([0.3, 0, 2.0, 0, 0, 0.1])
    row[3], none = np.nan, np.zeros((1, 2, 3))
    soft = Rows(row[None], np.divide(1, extra, 0 * extra, where=extra > 0)[None, None])
    dense, exact = (
        replace(mixture, covariance=mixture.covariance + np.diag(extra)),
        Rows.exact(row[None]),
    )
    np.testing.assert_allclose(
        mixture.predict(soft, none)[0][..., 3], dense.predict(exact, none)[0][..., 3]
    )
    np.testing.assert_allclose(
        mixture.leave_one_out(soft, none)[0], dense.leave_one_out(exact, none)[0]
    )


def test_extra_variances_in_the_kalman_engine_add_to_its_diagonal(rng):
    values, extra, model = (
        with_gaps(rng.normal(size=(40, 7)), 0.15, rng),
        rng.exponential(size=(40, 7)),
        bl.LocalLevel(q=0.3, r=0.2),
    )
    course = replace(as_course(values), sites=Sites(values, extra))
    fit, gaps, seen = model.fit(course), Cells.where(course.gaps), Cells.where(~course.gaps)
    for cells, belief in ((gaps, fit.predict(gaps)), (seen, fit.leave_one_out(seen))):
        for at, (g, j) in enumerate(zip(*cells, strict=True)):
            others = np.arange(7) != j
            covariance = 1e7 + walk_covariance(np.arange(7), 0.3) + np.diag(0.2 + extra[g] * others)
            mean, spread = conditional(np.where(others, values[g], np.nan), np.zeros(7), covariance)
            np.testing.assert_allclose(
                [belief.mean[at], belief.sd[at] ** 2], [mean[j], spread[j, j]], atol=1e-4
            )
    draws, wanted = fit.draw(3000, rng)[:, *gaps], fit.predict(gaps)
    np.testing.assert_allclose(draws.std(axis=0), wanted.sd, rtol=0.06)


def test_extra_variances_in_the_factor_model_are_weights(rng):
    states, y, extra = rng.normal(size=(7, 2)), rng.normal(size=7), rng.exponential(size=7)
    sure = GenePrior(np.eye(2), 1e7, 0.5e7)  # that r is 0.5
    genes = Genes.given(Sites(y[None], extra[None]), States(states, np.zeros((7, 2, 2))), sure)
    contrasts = np.eye(7)[1:] - np.eye(7)[0]
    covariance = contrasts @ (0.5 * states @ states.T + np.diag(0.5 + extra)) @ contrasts.T
    wanted = stats.multivariate_normal(cov=covariance).logpdf(contrasts @ y)
    assert genes.log_evidence(sure)[0] == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize("slope", [0.7, 2.5])
def test_a_whole_kalman_fit_matches_importance_sampling_under_the_true_curve(slope, rng):
    model = bl.LocalLevel(q=0.1, r=0.2)
    covariance = walk_covariance(np.arange(8), 0.1) + 0.2 * np.eye(8)
    truth = rng.multivariate_normal(np.zeros(8), covariance, 3000) + rng.normal(0, 2, (3000, 1))
    shown = np.where(truth + rng.normal(0, 1 / slope, truth.shape) > -1.3, truth, np.nan)
    imputed, misses, ratios = bl.impute(shown, model)["imputed"], [], []
    for g in np.flatnonzero(np.isin(np.isnan(shown).sum(axis=1), [1, 2, 3, 4, 5]))[:60]:
        gaps, (centre, spread) = (
            np.isnan(shown[g]),
            conditional(shown[g], np.zeros(8), covariance + 1e4),
        )
        draws = rng.multivariate_normal(centre[gaps], spread[np.ix_(gaps, gaps)], 40_000)
        weights = special.softmax(special.log_ndtr(slope * (-1.3 - draws)).sum(axis=1))
        sd = np.sqrt(weights @ (draws - weights @ draws) ** 2)
        misses += list((imputed["estimate"].values[g, gaps] - weights @ draws) / sd)
        ratios += list(imputed["sd"].values[g, gaps] / sd)
    assert np.sqrt(np.mean(np.square(misses))) < 0.15
    assert 0.95 < np.mean(ratios) < 1.15  # the curve is learned, and allows for rare falls
