import numpy as np
import pytest
from oracles import coverage, programmes, rmse, with_gaps
from sklearn.impute import KNNImputer

import bayes_lds as bl

TIMES = np.array([0, 5, 10, 15, 20, 30, 40, 50, 60, 75, 90, 105, 120.0])
BASELINES = [bl.GeneAverage(), bl.Interpolation(), bl.KNNImpute(), bl.SVDImpute(), bl.BPCA()]


def estimate(y, model, **options):
    return bl.impute(y, model, **options)["imputed"]["estimate"].values


def test_average_and_interpolation():
    y, nan = [[np.nan, 1, 3, np.nan, 8, 20, np.nan]], np.nan
    options = {"times": [0, 1, 1, 2, 4, 0, 9], "conditions": list("aaaaabb")}
    np.testing.assert_allclose(
        estimate(y, bl.Interpolation(), **options), [[2, 1, 3, 4, 8, 20, 20]]
    )
    np.testing.assert_allclose(estimate([[1, nan, 5]], bl.GeneAverage()), [[1, 3, 5]])


def test_knn_matches_scikit_learn(rng):
    y = with_gaps(programmes(400, TIMES, rng), 0.2, rng)
    expected = KNNImputer(n_neighbors=7, weights="distance").fit_transform(y)
    np.testing.assert_allclose(estimate(y, bl.KNNImpute(k=7)), expected, atol=1e-8)


@pytest.mark.parametrize("model", [bl.SVDImpute(rank=2), bl.BPCA()], ids=str)
def test_low_rank_tables_are_recovered(model, rng):
    truth = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 12)) + rng.normal(0, 0.05, (300, 12))
    fit = bl.impute(with_gaps(truth, 0.1, rng), model)
    assert fit.attrs["converged"]
    assert rmse(fit, truth) < 0.07


@pytest.mark.parametrize("model", BASELINES, ids=str)
def test_intervals_empty_rows_and_empty_columns(model, rng):
    truth = programmes(1000, TIMES, rng)
    y = with_gaps(truth, 0.1, rng)
    assert coverage(bl.impute(y, model, times=TIMES), truth) == pytest.approx(0.9, abs=0.045)
    y[0], y[:, 3] = np.nan, np.nan
    imputed = bl.impute(y, model, times=TIMES)["imputed"]
    assert (imputed.attrs["n_unfilled"], imputed.attrs["n_empty_genes"]) == (13, 1)
    assert np.isfinite(estimate([[1, np.nan]], model)).all()
