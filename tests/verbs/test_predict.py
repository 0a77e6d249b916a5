import numpy as np
import pandas as pd
import pytest
from oracles import coverage, programmes, rmse, with_gaps

import bayes_lds as bl

TIMES = np.arange(0, 130, 10.0)
MODELS = [bl.ProfileMixture(), bl.LocalLevel(), bl.LocalLevel(pooling="partial")]


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_its_own_genes_come_back_as_imputed_in_any_order(model, rng, tmp_path):
    y = 2 ** with_gaps(programmes(300, TIMES, rng), 0.2, rng)
    table = pd.DataFrame(y, columns=[f"{time:g}min" for time in TIMES])
    fit = bl.impute(table, model)
    bl.save(fit, tmp_path / "fit.nc")
    in_hours = table.iloc[:50, ::-1].rename(columns={"60min": "1h"})
    again = bl.predict(tmp_path / "fit.nc", in_hours)["imputed"]["upper"]
    np.testing.assert_allclose(again[:, ::-1], fit["imputed"]["upper"][:50], rtol=1e-6)


def test_new_genes_gain_from_the_old(rng):
    truth = programmes(1600, TIMES, rng)
    y = with_gaps(truth, 0.2, rng)
    predicted = bl.predict(bl.impute(y[:1000], times=TIMES), y[1000:])
    assert rmse(predicted, truth[1000:]) < 1.03 * rmse(
        bl.impute(y[1000:], times=TIMES), truth[1000:]
    )
    assert coverage(predicted, truth[1000:]) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_times_that_were_not_sampled(model, rng):
    fine = np.arange(0, 121, 2.5)
    truth = programmes(500, fine, rng)
    fit = bl.impute(truth[:, ::4], model, times=fine[::4])
    predicted = bl.predict(fit, times=fine)
    np.testing.assert_array_equal(predicted["imputed"]["time"], fine)
    np.testing.assert_array_equal(predicted["imputed"]["estimate"][:, ::4], truth[:, ::4])
    assert rmse(predicted, truth) < 0.42  # the noise alone is about 0.29
    # The truth is smoother than a random walk, so a Kalman model takes some noise for drift.
    assert (0.85 if model == bl.ProfileMixture() else 0.8) < coverage(predicted, truth) < 0.97
    ahead = bl.predict(fit, times=[125, 160])
    assert (ahead["imputed"]["sd"].diff("array") > 0).all()
    with pytest.raises(ValueError, match="lacks some of the arrays"):
        bl.draw(ahead)


def test_each_subject_gets_each_time_and_values_at_new_arrays_are_used(rng):
    headers = [f"{time:g}_r{subject}" for subject in (1, 2) for time in TIMES]
    truth = pd.DataFrame(programmes(300, np.tile(TIMES, 2), rng), columns=headers)
    fit = bl.impute(truth.drop(columns="60_r2"))
    assert list(bl.predict(fit, times=[5, 10])["imputed"]["array"]) == [
        "5_r1",
        "10_r1",
        "5_r2",
        "10_r2",
    ]
    shown = truth.assign(**{"60_r1": np.nan})
    with_it, without = (
        bl.predict(fit, each)["imputed"] for each in (shown, shown.drop(columns="60_r2"))
    )
    assert with_it["sd"].sel(array="60_r1").mean() < without["sd"].sel(array="60_r1").mean()
