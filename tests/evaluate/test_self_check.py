import numpy as np
import pytest
from oracles import programmes, rmse, with_gaps

import bayes_lds as bl

TIMES = np.arange(0, 130, 10.0)


@pytest.mark.parametrize("centre", [None, np.nanmean, np.nanmedian])
def test_it_predicts_the_error_at_the_real_gaps(centre, rng):
    truth = programmes(2500, TIMES, rng)
    start = rng.integers(0, 11, (2500, 1))
    y = np.where(
        (np.abs(np.arange(13) - start - 1) <= 1) & (rng.random((2500, 1)) < 0.25), np.nan, truth
    )
    level = centre(y, axis=1, keepdims=True) if centre else 0
    table = bl.self_check(y - level, times=TIMES, seed=0)
    assert table.index[0] in ("ProfileMixture", "BPCA") or centre is None
    assert table.loc["ProfileMixture", "coverage"] == pytest.approx(0.9, abs=0.035)
    for model in (bl.ProfileMixture(), bl.BPCA(), bl.Interpolation()):
        real = rmse(bl.impute(y - level, model, times=TIMES), truth - level)
        assert table.loc[type(model).__name__, "rmse"] == pytest.approx(real, rel=0.13)


def test_empty_arrays_are_scored_apart_and_complete_tables_too(rng):
    y = programmes(200, TIMES, rng)
    models = {"mine": bl.LocalLevel(), "line": bl.Interpolation()}
    assert list(bl.self_check(y, models, seed=0)["gaps"]) == ["cells"] * 2
    y = with_gaps(y, 0.1, rng)
    y[:, 4] = np.nan
    table = bl.self_check(y, models, seed=0)
    assert list(table["gaps"]) == ["cells"] * 2 + ["arrays"] * 2
    assert table.equals(bl.self_check(y, models, seed=0))
    with pytest.raises(ValueError, match="Nothing can be hidden"):
        bl.self_check(y[:, :2])
