import numpy as np
import pandas as pd
import pytest
from oracles import coverage, read_counts, with_gaps

import bayes_lds as bl

MODELS = [bl.ProfileMixture(), bl.LocalLevel(), bl.FactorLDS(p=3)]


@pytest.fixture(scope="module")
def table():
    return read_counts(2000, np.random.default_rng(0))


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_fills_are_expected_counts_and_draws_are_whole(model, table, rng, tmp_path):
    counts, rates, _, design = table
    shown = with_gaps(counts, 0.15, rng)
    fit, gaps = bl.impute(shown, model, denoise=True, **design), np.isnan(shown)
    imputed, weak = fit["imputed"], np.isnan(shown) & (rates.mean(axis=1) < 5)[:, None]
    near = 0.15 if model == bl.LocalLevel() else 0.07  # one q does not suit these genes
    np.testing.assert_array_equal(imputed["estimate"].values[~gaps], counts[~gaps])
    assert imputed["estimate"].values[weak].sum() == pytest.approx(counts[weak].sum(), rel=near)
    assert 0.88 < coverage(fit, counts) < 0.96  # an interval of whole numbers holds a little more
    assert np.median(fit["denoised/estimate"] / rates) == pytest.approx(1, abs=0.1)
    bl.save(fit, tmp_path / "fit.nc")
    draws = bl.draw(tmp_path / "fit.nc", 20, seed=0).values
    assert not (draws % 1).any()
    assert not (imputed["upper"] % 1).any()
    assert draws[:, weak].mean() == pytest.approx(counts[weak].mean(), rel=near)
    again = bl.predict(tmp_path / "fit.nc", shown[:50])["imputed/estimate"]
    np.testing.assert_allclose(again, imputed["estimate"][:50], rtol=1e-4)


def test_left_out_counts_are_calibrated_at_every_depth(table):
    counts, rates, _, design = table
    fit = bl.impute(counts, **design)
    pit = bl.leave_one_out(fit)["pit"].values
    for low, high in ((0, 2), (2, 20), (20, np.inf)):
        some = pit[(rates > low) & (rates <= high)]
        assert np.mean(np.abs(some - 0.5) < 0.45) == pytest.approx(0.9, abs=0.025)
    assert bl.suspects(fit)["cells/suspect"].sum() <= 2
    others = {
        "logs": bl.impute(counts, counts=False, **design),
        "mean": bl.impute(counts, bl.GeneAverage(), **design),
    }
    assert bl.compare(others | {"counts": fit}).index[0] == "counts"


@pytest.mark.parametrize("share", [0, 0.4])
def test_size_factors_resist_genes_that_all_rise(share, table, rng):
    _, rates, sizes, design = table
    rising = (rng.random((2000, 1)) < share) * rng.uniform(1, 3, (2000, 1))
    counts = rng.poisson(
        rates * 2 ** (rising * design["times"] / 5) * rng.gamma(10, 0.1, rates.shape)
    )
    found = bl.impute(counts, bl.LocalLevel(), **design)["arrays/size_factor"].values
    assert np.ptp(np.log2(found / sizes)) < 0.25


def test_a_lost_arrays_depth_is_uncertain_unless_it_is_given(table):
    counts, rates, sizes, design = table
    shown, strong = np.where(np.arange(18) == 7, np.nan, counts), rates.mean(axis=1) > 50
    guessed, given = (bl.impute(shown, size_factors=each, **design) for each in (None, sizes))
    assert np.isnan(guessed["arrays/size_factor"][7])
    np.testing.assert_array_equal(given["arrays/size_factor"], sizes)
    assert guessed["imputed/sd"][strong, 7].mean() > 1.3 * given["imputed/sd"][strong, 7].mean()
    assert coverage(given.isel(gene=strong), counts[strong]) == pytest.approx(0.9, abs=0.04)
    totals = np.log(bl.draw(guessed, 60, seed=0).values[:, strong, 7]).mean(axis=1)
    assert totals.std() == pytest.approx(np.log(sizes).std(), rel=0.3)


def test_what_is_taken_for_counts(table, rng):
    counts = table[0][:200]
    guesses = {
        "counts": (counts, True),
        "intensities": (
            np.rint(rng.lognormal(15, 2, (200, 1)) * rng.lognormal(0, 0.3, counts.shape)),
            False,
        ),
        "one small intensity": (
            np.where(np.arange(3600).reshape(200, 18), 50 * counts + 900, 12),
            False,
        ),
        "rounded logs": (np.rint(np.log2(counts + 40)), False),
        "normalised": (counts / 1.3, False),
        "a few numbers": (counts[:2], False),
    }
    for name, (values, wanted) in guesses.items():
        assert ("arrays" in bl.impute(values, bl.LocalLevel()).children) == wanted, name
    assert "arrays" in bl.impute(counts / 1.3, counts=True).children
    assert "arrays" not in bl.impute(counts, counts=False).children
    assert "arrays" not in bl.impute(counts, scale="linear").children


def test_silent_genes_and_blank_arrays_stop_nothing(table, rng):
    counts = with_gaps(table[0][:300], 0.1, rng)
    counts[:5] *= 0
    counts[:, 3] *= 0
    counts[5] = np.nan
    with pytest.warns(bl.ResultWarning, match="no counts above zero"):
        fit = bl.impute(counts, **table[3])
    assert fit["imputed/estimate"][:5].max() < 0.5
    assert fit["imputed"].attrs["n_unfilled"] == 18
    assert np.isfinite(bl.impute([0, 3, None, 5, 2], counts=True)["imputed/upper"]).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size_factors": [1, 2]}, "3 arrays but 2 size factors"),
        ({"size_factors": [1, 0, 1]}, "array 1 is 0"),
        ({"size_factors": pd.Series([1, 1], [0, 1])}, "no entry for the array 2"),
        ({"size_factors": [1, 1, 1], "counts": False}, "are for counts"),
        ({"size_factors": [1, 1, 1], "data": [1.5, 2, 3]}, "not whole"),
        ({"counts": True, "scale": "linear"}, "scale cannot be"),
        ({"counts": True, "model": bl.BPCA()}, "no count likelihood"),
        ({"counts": True, "data": [1, -2, 3]}, "cannot be negative.*column '1'"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        bl.impute(**{"data": [1, None, 3]} | options)


def test_sampling_separates_the_biological_noise_from_the_counting(rng):
    logs = bl.simulate(bl.LocalLevel(q=0.05, r=0.15), 1000, seed=0)["data"].values
    counts = rng.poisson(
        2 ** (logs - logs.mean(axis=1, keepdims=True) + rng.normal(3.5, 1.5, (1000, 1)))
    )
    fit = bl.sample(counts, draws=100, seed=0)
    np.testing.assert_allclose([fit["posterior"][n].mean() for n in "qr"], [0.05, 0.15], rtol=0.12)
    assert not (fit["posterior_predictive/y"] % 1).any()


def test_sparse_counts_keep_their_size_factors(rng):
    sizes = rng.lognormal(0, 0.5, 12)
    counts = rng.poisson(
        sizes * rng.lognormal(-1.4, 1.4, (1000, 1)) * rng.gamma(20, 0.05, (1000, 12))
    )
    assert (
        np.ptp(np.log2(bl.impute(counts, bl.LocalLevel())["arrays/size_factor"] / sizes).values)
        < 0.5
    )
