import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import with_gaps

import bayes_lds as bl

MODELS = [None, bl.LocalLevel(q=0.1, r=0.2), bl.LocalLevel(), bl.LocalLevel(pooling="partial")]


@pytest.fixture(params=MODELS, ids=str)
def fill(request):
    return lambda data, **options: bl.impute(data, request.param, seed=0, **options)["imputed"]


@pytest.fixture
def y():
    return bl.simulate(bl.LocalLevel(q=0.1, r=0.2), 80, level=np.linspace(-9, 9, 80), seed=0)[
        "data"
    ].values


def test_an_empty_row_stays_empty_and_is_counted(fill, y):
    y[3], y[4, 2] = np.nan, np.nan
    imputed = fill(y)
    for name in ("estimate", "sd", "lower", "upper"):
        np.testing.assert_array_equal(
            np.isnan(imputed[name]).sum("array"), 12 * (np.arange(80) == 3)
        )
    counts = [imputed.attrs[name] for name in ("n_empty_genes", "n_missing", "n_unfilled")]
    assert counts == [1, 13, 12]


def test_a_wholly_empty_table_is_counted(fill):
    assert fill(np.full((3, 4), np.nan)).attrs["n_empty_genes"] == 3


def test_an_empty_column_is_filled(fill, y):
    truth, y[:, 5] = y[:, 5].copy(), np.nan
    cells = fill(y).isel(array=5)
    assert np.corrcoef(cells["estimate"], truth)[0, 1] > 0.7
    assert ((cells["lower"] < truth) & (truth < cells["upper"])).mean() > 0.8


def test_leading_and_trailing_gaps_widen(fill, y):
    y[0, [0, 1, 2, 6, 9, 10, 11]] = np.nan
    sd = fill(y)["sd"].values[0]
    assert sd[0] > sd[2] > sd[6] < sd[9] < sd[11]


@pytest.mark.parametrize("n_genes", [1, 80])
@pytest.mark.parametrize("constant", [0.0, 7.3])
def test_a_constant_row_gets_its_constant(fill, y, n_genes, constant):
    y[0], y[0, [0, 4]] = constant, np.nan
    imputed = fill(y[:n_genes])
    np.testing.assert_allclose(imputed["estimate"][0], constant, atol=1e-12)
    assert np.isfinite(imputed["upper"]).all()


@pytest.mark.parametrize("n_genes", [1, 80])
def test_one_value_gives_a_sane_wide_answer(fill, y, n_genes):
    y[0], y[0, 4], y[1, 5] = np.nan, -2.0, np.nan
    typical = fill(y)["sd"][1, 5]
    row = fill(y[:n_genes])
    gaps = np.arange(12) != 4
    np.testing.assert_allclose(row["estimate"][0], -2.0, atol=0.5)
    assert (0.9 * typical < row["sd"][0, gaps]).all()
    assert ((row["upper"] - row["lower"]) < 100).all()


def test_masked_arrays_and_integers(fill, y, rng):
    whole, mask = np.round(10 * y).astype(np.int16), rng.random(y.shape) < 0.2
    expected = fill(np.where(mask, np.nan, whole))["estimate"]
    np.testing.assert_array_equal(fill(np.ma.array(whole, mask=mask))["estimate"], expected)
    np.testing.assert_array_equal(
        fill(pd.DataFrame(whole).astype("Int64").mask(mask))["estimate"], expected
    )
    np.testing.assert_array_equal(fill(whole)["estimate"], whole)


def test_columns_may_come_in_any_order(fill, y, rng):
    y, order = with_gaps(y, 0.2, rng), rng.permutation(12)
    shuffled = fill(pd.DataFrame(y[:, order], columns=[f"{time}h" for time in order]))
    np.testing.assert_array_equal(shuffled["time"], order)
    np.testing.assert_allclose(shuffled["upper"], fill(y)["upper"][:, order], atol=1e-5)


def test_zeros_are_data_unless_declared_missing(fill, y):
    y[0, 3] = 0
    assert not fill(y)["missing"].any()
    declared = fill(y, missing=0)
    assert declared["missing"].sum() == 1
    assert declared["estimate"][0, 3] != 0 == y[0, 3]


def test_infinity_is_refused_with_the_way_out(fill, y):
    y[2, 3], y[5, 5] = -np.inf, np.inf
    with pytest.raises(ValueError, match=r"gene '2'.*column '3'.*missing='inf'"):
        fill(y)
    assert fill(y, missing="inf")["missing"].sum() == 2


def test_the_callers_array_is_neither_changed_nor_shared(fill, y, rng):
    y = with_gaps(y, 0.2, rng)
    before, imputed = y.copy(), fill(y)
    for name in ("estimate", "lower", "upper"):
        np.testing.assert_array_equal(imputed[name].values[~np.isnan(y)], y[~np.isnan(y)])
        imputed[name].values[:] = 0
    assert not imputed["sd"].values[~np.isnan(y)].any()
    np.testing.assert_array_equal(y, before)
    assert y.flags.writeable


def test_a_dataarray_keeps_its_labels_whichever_way_round(fill, y):
    coords = {"time": np.arange(12) ** 2, "symbol": ("probe", [f"s{n}" for n in range(80)])}
    imputed = fill(xr.DataArray(y, coords, ("probe", "time")).T)
    np.testing.assert_array_equal(imputed["time"], np.arange(12) ** 2)
    np.testing.assert_array_equal(imputed["estimate"], y)
    assert imputed["symbol"][79] == "s79"


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.ones((2, 3)), {"times": [1, 2]}, "3 arrays .* 2 times"),
        (np.ones((2, 3)), {"times": [1, np.nan, 2]}, "time of array 2"),
        (np.ones((2, 3)), {"subjects": ["a"]}, "3 arrays .* 1 subjects"),
        (np.ones((2, 3)), {"ci_prob": 90}, "ci_prob"),
        (np.ones((2, 3)), {"scale": "ln"}, "scale must be"),
        (np.ones((2, 3)), {"seed": -1}, "seed"),
        (np.ones((2, 3)), {"model": "level"}, "Expected a model"),
        (np.ones((0, 3)), {}, "empty"),
        (np.ones((2, 3, 4)), {}, "3 dimensions"),
        ([[1, 2], [3]], {}, "Cannot read this list"),
        ([[1, "low"]], {}, "'low' at gene '0'"),
        ([[1, 1e200]], {}, "beyond the limit"),
        (np.ones((2, 3), complex), {}, "not a number"),
    ],
)
def test_bad_input_names_its_cause(data, options, message):
    with pytest.raises(ValueError, match=message):
        bl.impute(data, **options)
