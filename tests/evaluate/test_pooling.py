import numpy as np
import pytest
import xarray as xr

import bayes_lds as bl


def test_matches_the_formulas_worked_by_hand():
    # Between 1, within 0.5, total 11/6, lambda 8/11; df 121/32 and 330/143 combine harmonically.
    pooled = bl.pool([1.0, 2.0, 3.0], [0.5] * 3, df=10, ci_prob=0.95)
    assert pooled["se"] ** 2 == pytest.approx(11 / 6)
    assert pooled["df"] == pytest.approx(1 / (32 / 121 + 143 / 330))
    assert bl.pool([1.0, 2.0, 3.0], [0.5] * 3)["df"] == pytest.approx(121 / 32)


def test_without_gaps_it_is_the_complete_analysis():
    draws = xr.DataArray(np.full((2, 4), 1.96), {"gene": ["a", "b"]}, ("gene", "draw"))
    pooled = bl.pool(draws, xr.ones_like(draws), ci_prob=0.95).sel(gene="b")
    assert (pooled["p_value"], pooled["lower"]) == pytest.approx((0.05, 0), abs=1e-4)
    assert pooled["missing_information"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "two imputations"),
        (([1, 2], [1, -1]), "negative"),
        (([1, 2], [1] * 3), "shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        bl.pool(*arguments)


def test_rounding_is_not_missing_information():
    assert bl.pool([0.1] * 19 + [np.nextafter(0.1, 1)], [1] * 20, df=4)["missing_information"] == 0
