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


@pytest.mark.parametrize(
    "change",
    [
        lambda y: y.round(5),
        lambda y: y.astype(np.float32),
        lambda y: y.round(2),
        lambda y: y.set_axis([f"new{n}" for n in range(40)]),
        lambda y: y.round(3).values,
    ],
)
def test_a_fit_knows_its_genes_after_rounding_or_renaming(change, rng):
    truth = programmes(40, np.arange(60), rng)
    y = pd.DataFrame(with_gaps(truth, 0.15, rng), [f"g{n}" for n in range(40)])
    fit, order = bl.impute(y), rng.permutation(40)
    again = bl.predict(fit, change(y.iloc[order]))
    np.testing.assert_allclose(again["imputed/sd"], fit["imputed/sd"][order], rtol=0.03)
    assert coverage(again, truth[order]) > 0.86


def test_a_fit_knows_its_genes_after_a_shift(rng):
    truth = programmes(40, np.arange(60), rng)
    fit = bl.impute(y := with_gaps(truth, 0.15, rng))
    again = bl.predict(fit, y[::-1] + 0.3)
    assert again["imputed/sd"].mean() > 0.98 * fit["imputed/sd"].mean()
    assert coverage(again, truth[::-1] + 0.3) > 0.86


DATES = pd.date_range("2026-03-01 08:00", periods=5, freq="6h")
LINE, ROW = bl.LocalLevel(q=1, r=0), [0.0, 6, 12, 18, 24]


@pytest.mark.parametrize("source", ["times", "columns", "sheet", "long", "zone"])
def test_dates_count_from_the_fits_first(source, tmp_path):
    texts, wanted = [str(each) for each in DATES], DATES[2:4] + pd.Timedelta("90min")
    data, options = {
        "times": ([ROW], {"times": DATES}),
        "columns": (pd.DataFrame([ROW], columns=DATES), {}),
        "sheet": (
            pd.DataFrame([ROW], columns=list("abcde")),
            {"samples": pd.DataFrame({"array": list("abcde"), "time": texts})},
        ),
        "long": (pd.DataFrame({"gene": "g", "time": texts, "value": ROW}), {}),
        "zone": ([ROW], {"times": DATES.tz_localize("UTC").tz_convert("Asia/Tokyo")}),
    }[source]
    bl.save(bl.impute(data, LINE, **options), tmp_path / "fit.nc")
    for times in (wanted, wanted.to_pydatetime(), wanted - DATES[0], [13.5, 19.5]):
        predicted = bl.predict(tmp_path / "fit.nc", times=times)["imputed"]
        np.testing.assert_allclose(
            [predicted["time"], predicted["estimate"][0]], [[13.5, 19.5]] * 2
        )
    later = bl.predict(tmp_path / "fit.nc", pd.DataFrame([[1, np.nan, 3]], columns=DATES[2:]))
    np.testing.assert_array_equal(later["imputed/time"], [12, 18, 24])


def test_durations_take_the_fits_unit_and_dates_need_an_origin():
    fit = bl.impute(pd.DataFrame({"0min": [0.0], "120min": [120.0]}), LINE)
    assert bl.predict(fit, times=[pd.Timedelta("1h")])["imputed/estimate"].item() == pytest.approx(
        60
    )
    with pytest.raises(ValueError, match="first date"):
        bl.predict(fit, times=DATES)
