import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import coverage, proteome, rmse, undetected, with_gaps
from scipy import special

import bayes_lds as bl

MODELS = [bl.ProfileMixture(), bl.LocalLevel(), bl.LocalLevel(pooling="partial"), bl.FactorLDS(p=4)]


def bias(fit, truth):
    imputed = fit["imputed"]
    return np.mean((imputed["estimate"].values - truth)[imputed["missing"]])


def seen_genes(shown, truth):
    kept = ~np.isnan(shown).all(axis=1)
    return shown[kept], truth[kept]


@pytest.fixture(scope="module")
def limited():
    rng = np.random.default_rng(1)
    truth, design = proteome(1200, rng)
    return *seen_genes(undetected(truth, 20.5, 3, rng), truth), design


@pytest.fixture(scope="module")
def fit(limited):
    return bl.impute(limited[0], **limited[2], seed=0)


@pytest.mark.parametrize("model", MODELS, ids=str)
@pytest.mark.parametrize(("slope", "loss"), [(0.8, 0), (5, 0), (1.5, 0.07), (1e9, 0)])
def test_low_values_are_filled_low_with_honest_intervals(model, slope, loss, rng):
    truth, design = proteome(1200, rng)
    shown, truth = seen_genes(undetected(truth, 20.5, slope, rng, loss), truth)
    fit = bl.impute(shown, model, **design)
    assert fit["imputed"].attrs["n_unfilled"] == 0  # even in a subject with no values
    assert abs(bias(fit, truth)) < (0.2 if slope > 10 else 0.12)
    assert (0.82 if slope > 10 else 0.84) < coverage(fit, truth) < 0.95
    assert fit["detection/loss"] == pytest.approx(loss, abs=0.02)


def test_it_beats_taking_the_gaps_as_random(limited, fit):
    shown, truth, design = limited
    plain = bl.impute(shown, gaps="random", **design)
    assert "detection" not in plain.children
    assert rmse(fit, truth) < 0.85 * rmse(plain, truth)
    imputed = fit["imputed"].to_dataset().where(fit["imputed/missing"])
    assert (imputed["estimate"] - imputed["lower"]).mean() > (
        imputed["upper"] - imputed["estimate"]
    ).mean()


def test_the_curve_is_recovered(rng):
    truth, design = proteome(3000, rng)
    level, limits = truth.mean(axis=1, keepdims=True), rng.normal(20.5, 0.4, 18)
    probit = 1.6 * (truth - level) + 0.9 * (level - limits) + rng.normal(0, 0.8, level.shape)
    shown = with_gaps(
        np.where(rng.random(truth.shape) < special.ndtr(probit), truth, np.nan), 0.03, rng
    )
    found = bl.impute(shown, **design)["detection"]
    numbers = [found[name].item() for name in ("within_slope", "between_slope", "gene_sd", "loss")]
    np.testing.assert_allclose(numbers, [1.6, 0.9, 0.8, 0.03], rtol=0.25)
    assert np.corrcoef(found["limit"], limits)[0, 1] > 0.8
    assert f"{found['explained'].item():.0%}" in found.attrs["summary"]


@pytest.mark.parametrize(
    "kind", ["random", "weak genes", "arrays", "plexes", "plexes of times", "centred"]
)
def test_gaps_that_are_unrelated_to_their_values_are_left_alone(kind, rng):
    truth, design = proteome(1500, rng)
    weak, shape = special.expit(20 - truth.mean(axis=1, keepdims=True)), truth.shape
    plexes = rng.random((1500, 3)) < weak
    hidden = {
        "weak genes": rng.random(shape) < weak,
        "arrays": np.arange(18) % 7 == 3,
        "plexes": plexes[:, design["subjects"]] | (rng.random(shape) < 0.03),
        "plexes of times": plexes[:, design["times"] // 2],
    }.get(kind, rng.random(shape) < 0.15)
    shown = np.where(hidden, np.nan, truth)
    shown -= np.nanmean(shown, axis=1, keepdims=True) if kind == "centred" else 0
    learned, plain = (bl.impute(shown, gaps=gaps, **design) for gaps in ("learn", "random"))
    xr.testing.assert_equal(learned["imputed"], plain["imputed"])
    assert learned["detection/explained"] == 0
    assert (learned["detection/between_slope"] > 0) == (kind == "weak genes")


def test_lost_batches_and_arrays_are_not_filled_low_beside_a_real_limit(rng):
    truth, design = proteome(1500, rng)
    lost = (rng.random((1500, 3)) < 0.1)[:, design["subjects"]] | (np.arange(18) == 7)
    fit = bl.impute(np.where(lost, np.nan, undetected(truth, 20, 3, rng)), **design)
    errors = (fit["imputed/estimate"].values - truth)[lost & (truth > 22)]
    assert fit["detection/within_slope"] > 1
    assert abs(np.nanmean(errors)) < 0.1
    assert np.nanstd(errors) < 0.45


@pytest.mark.parametrize("model", MODELS[:2] + MODELS[3:], ids=str)
@pytest.mark.parametrize(("n_off", "loss"), [(1, 0), (60, 0.05)])
def test_a_gene_that_is_switched_off_is_filled_low_widely_and_flagged(model, n_off, loss, rng):
    truth, design = proteome(1000, rng, 4, ("wt", "ko"))
    genes, knocked = np.flatnonzero(truth.min(axis=1) > 23.5)[:n_off], design["conditions"] == "ko"
    truth[np.ix_(genes, knocked)] = 10
    fit = bl.impute(undetected(truth, 20, 2, rng, loss), model, denoise=True, **design)
    off = fit["imputed"].to_dataset().isel(gene=genes, array=knocked)
    assert off["absent"].all()
    assert not fit["imputed/absent"][genes, ~knocked].any()
    assert off["estimate"].max() < 19.5
    assert (off["upper"] - off["lower"]).min() > 2.5
    assert fit["denoised/estimate"][genes, knocked].max() < 19.5
    later = bl.predict(fit, times=[1.5, 4])["imputed"].to_dataset()
    assert later["estimate"][genes, later["condition"].values == "ko"].max() < 19.5
    draws = bl.draw(fit, 200, seed=0).values[:, genes[0], knocked]
    assert draws.mean() == pytest.approx(off["estimate"][0].mean(), abs=0.5)
    assert np.corrcoef(draws.T)[0, 5] > 0.3


def test_one_value_is_enough(limited, fit):
    shown, truth, _ = limited
    single = np.isfinite(shown).sum(axis=1) == 1
    assert single.sum() > 10
    part = fit.isel(gene=single)
    assert abs(bias(part, truth[single])) < 0.2
    assert coverage(part, truth[single]) > 0.8


@pytest.mark.parametrize("model", MODELS[:2] + MODELS[3:], ids=str)
def test_draws_predictions_and_saved_fits_agree_with_the_intervals(model, limited, tmp_path):
    shown, _, design = limited
    fit = bl.impute(2**shown, model, **design)
    bl.save(fit, tmp_path / "fit.nc")
    imputed, gaps, draws = fit["imputed"], np.isnan(shown), bl.draw(tmp_path / "fit.nc", 40, seed=0)
    assert (draws < imputed["lower"]).values[:, gaps].mean() == pytest.approx(0.05, abs=0.01)
    assert (draws > imputed["upper"]).values[:, gaps].mean() == pytest.approx(0.05, abs=0.01)
    again = bl.predict(tmp_path / "fit.nc", 2 ** shown[:50])["imputed/estimate"]
    np.testing.assert_allclose(again, imputed["estimate"][:50], rtol=1e-4)


@settings(max_examples=5)
@given(st.integers(0, 99), st.floats(0.01, 100), st.floats(-50, 50))
def test_fills_depend_on_neither_order_nor_units(seed, factor, shift):
    rng = np.random.default_rng(seed)
    truth, design = proteome(200, rng)
    shown, rows, columns = (
        undetected(truth, 20.5, 3, rng),
        rng.permutation(200),
        rng.permutation(18),
    )
    moved = {name: each[columns] for name, each in design.items()}
    one = bl.impute(shown, scale="linear", **design)["imputed/estimate"].values
    other = bl.impute(factor * shown[rows][:, columns] + shift, scale="linear", **moved)
    np.testing.assert_allclose(
        (other["imputed/estimate"] - shift) / factor, one[rows][:, columns], atol=0.02
    )


def test_left_out_values_are_known_to_have_been_detected(limited, fit):
    shown, _, design = limited
    pit, weak = bl.leave_one_out(fit)["pit"].values, np.isnan(shown).sum(axis=1) > 5
    assert np.nanmean(pit[weak]) == pytest.approx(0.5, abs=0.03)
    assert np.mean(np.abs(pit[np.isfinite(pit)] - 0.5) < 0.45) == pytest.approx(0.9, abs=0.02)
    ranks = bl.compare({"random": bl.impute(shown, gaps="random", **design), "learn": fit})
    assert ranks.index[0] == "learn"


def test_suspects_are_found_and_weak_genes_are_not_blamed(limited):
    shown, _, design = limited
    spoiled, rows = shown.copy(), np.flatnonzero(np.isfinite(shown).all(axis=1))[:20]
    spoiled[rows, rows % 18] += np.resize([3, -3], 20)
    flags = bl.suspects(spoiled, **design)["cells/suspect"].values
    assert flags[rows, rows % 18].sum() >= 18
    assert flags[np.isnan(shown).sum(axis=1) > 5].sum() <= 2


def test_the_self_check_hides_values_by_the_curve(limited, fit):
    shown, truth, design = limited
    models = {"ours": bl.ProfileMixture(), "mean": bl.GeneAverage()}
    scores = bl.self_check(shown, models, seed=0, **design).loc["ours"].set_index("gaps")
    assert list(scores.index) == ["low", "cells"]
    assert scores["coverage"].between(0.85, 0.94).all()
    assert scores["rmse"]["low"] == pytest.approx(rmse(fit, truth), rel=0.3)


def test_sampling_recovers_the_variances_that_a_limit_hides(rng):
    data = bl.simulate(bl.LocalLevel(q=0.1, r=0.3), 1500, seed=0)["data"].values
    shown = undetected(data + rng.normal(0, 1, (1500, 1)), np.quantile(data, 0.35), 4, rng)
    learned, plain = (
        bl.sample(shown, gaps=gaps, draws=200, seed=0) for gaps in ("learn", "random")
    )
    np.testing.assert_allclose([learned["posterior"][n].mean() for n in "qr"], [0.1, 0.3], rtol=0.1)
    assert plain["posterior/q"].mean() < 0.085
    factor = bl.sample(shown[:300], bl.FactorLDS(p=2), draws=20, chains=2, seed=0)
    assert np.isfinite(factor["log_likelihood/y"]).all()


def test_alignment_reads_an_undetected_stretch_as_a_dip(rng):
    times, delays = np.arange(24), rng.integers(0, 8, 300)
    off = np.abs(times - 8 - delays[:, None]) <= 2
    truth = np.where(off, 15, rng.normal(22, 1.2, (300, 1))) + rng.normal(0, 0.3, off.shape)
    shown = undetected(truth, 21, 8, rng)
    genes = np.isfinite(shown).sum(axis=1) > 12

    def error(gaps):
        misses = (bl.align(shown, gaps=gaps)["aligned/delay"].values - delays)[genes]
        return np.mean(np.abs(misses - np.median(misses)))

    assert error("learn") < min(0.5, 0.3 * error("random"))


def test_a_limit_makes_no_signal_out_of_noise(rng):
    noise = rng.normal(22, 1.5, (300, 1)) + rng.normal(0, 0.5, (300, 16))
    assert bl.align(undetected(noise, 21, 4, rng)).attrs["signal"] == 0


def test_a_baseline_says_that_it_cannot_allow_for_a_limit(limited):
    with pytest.warns(bl.ResultWarning, match="because they are low"):
        bl.impute(limited[0], bl.GeneAverage())
    with pytest.raises(ValueError, match="gaps must be"):
        bl.impute(limited[0], gaps="low")


def test_the_report_shows_the_curve(fit, tmp_path):
    bl.write_report(fit, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    for words in (
        "too low to detect",
        "chance that a value is detected",
        "learned detection curve",
    ):
        assert words in page
    assert "missing at random" not in page
    with pytest.raises(ValueError, match="no detection curve"):
        bl.plots.detection(bl.impute([1.0, None, 3.0], gaps="random"))


@pytest.mark.parametrize(("n_off", "limit"), [(300, 20), (5, 0)])
def test_knock_outs_are_low_even_if_they_are_many_or_the_only_low_gaps(n_off, limit, rng):
    truth, design = proteome(1000, rng, 2, ("wt", "ko"))
    genes, knocked = np.argsort(-truth.min(axis=1))[:n_off], design["conditions"] == "ko"
    shown = undetected(truth, limit, 2, rng, 0.02)
    shown[np.ix_(genes, knocked)] = np.nan
    fit = bl.impute(shown, **design)
    assert fit["imputed/estimate"][genes, knocked].max() < 20
    assert fit["imputed/absent"][genes, knocked].all()
    others = np.setdiff1d(np.flatnonzero(np.isfinite(shown).any(axis=1)), genes)
    assert abs(bias(fit.isel(gene=others), truth[others])) < 0.12


@pytest.mark.parametrize("seed", range(4))
def test_six_arrays_of_flat_genes_are_enough(seed):
    rng = np.random.default_rng(seed)
    truth = rng.normal(22, 2.5, (3000, 1)) + rng.normal(0, 0.3, (3000, 6))
    shown, truth = seen_genes(undetected(truth, 20.5, 2, rng), truth)
    shown[0], shown[0, 0] = np.nan, 2e6
    assert abs(bias(bl.impute(shown).isel(gene=slice(1, None)), truth[1:])) < 0.15


def test_plexes_are_found_without_a_design(rng):
    truth, _ = proteome(1500, rng)
    lost = (rng.random((1500, 3)) < 0.15)[:, np.arange(18) // 6]
    fit = bl.impute(np.where(lost, np.nan, undetected(truth, 19, 3, rng)))
    assert abs(np.nanmean((fit["imputed/estimate"].values - truth)[lost & (truth > 21)])) < 0.1
