"""The noise-free side of the default model, on tables that it did not generate."""

import arviz as az
import numpy as np
import pytest
from denoising import NOISES, jagged, programmes, rare_peak, scores, simulated, sines

import bayes_lds as bl


@pytest.mark.parametrize(
    ("shape", "design", "n_times"),
    [
        (sines, "single", 6),
        (programmes, "single", 9),
        (jagged, "animals", 5),
        (sines, "followed", 8),
    ],
)
def test_bands_cover_the_true_curves(shape, design, n_times, rng):
    values, labels, profile, curves = simulated(shape, NOISES["normal"], design, n_times, 1500, rng)
    fit = bl.impute(values, denoise=True, **labels)
    coverage, rmse = scores(fit["denoised"], curves)
    assert 0.85 < coverage < 0.96 and rmse < 0.27
    assert 0.83 < scores(fit["profiles"], profile)[0] < 0.96


def test_a_rare_peak_keeps_its_height(rng):
    found = rare_peak(3, 8, rng)
    assert found["kept"] > 0.9 and found["coverage"] > 0.6


def test_the_posterior_finds_the_noise_and_whether_subjects_were_followed(rng):
    sds = {}
    for design in ("animals", "followed"):
        values, labels, *_ = simulated(sines, NOISES["normal"], design, 8, 1500, rng)
        sds[design] = az.summary(bl.impute(values, **labels), kind="stats", round_to=5)["mean"]
        assert sds[design]["noise_sd"] == pytest.approx(0.3, rel=0.2)
    assert sds["followed"]["subject_sd"] > 0.25 > 0.1 > sds["animals"]["subject_sd"]


@pytest.mark.parametrize("model", [None, bl.LocalLevel(), bl.Autoregressive(pooling="partial")])
def test_each_condition_has_a_profile_at_any_time(model, rng, tmp_path):
    times, conditions = np.tile(np.arange(6.0), 6), np.repeat(["wt", "ko"], 18)
    slopes = rng.normal(0, 0.4, (400, 2))
    values = 8 + slopes[:, 1 * (conditions == "ko")] * times + rng.normal(0, 0.2, (400, 36))
    design = {"times": times, "subjects": np.arange(6).repeat(6), "conditions": conditions}
    bl.save(bl.impute(values, model, **design), tmp_path / "fit.nc")
    profiles = bl.predict(tmp_path / "fit.nc", times=[1.5, 4], denoise=True)["profiles"]
    assert list(profiles["condition"].values) == ["wt", "ko"]
    coverage, rmse = scores(profiles, 8 + slopes[..., None] * [1.5, 4])
    assert coverage > 0.85 and rmse < 0.12


def test_the_profile_of_counts_is_a_rate_in_a_typical_library(rng):
    times = np.tile(np.linspace(0, 1, 6), 3)
    rates = 2 ** (
        rng.normal(6, 1.5, (800, 1)) + sines(times[:6], 800, rng) * (rng.random((800, 1)) < 0.3)
    )
    sizes = np.exp((logs := rng.normal(0, 0.4, 18)) - logs.mean())
    counts = rng.poisson(np.tile(rates, 3) * sizes * rng.lognormal(0, 0.1, (800, 18)))
    fit = bl.impute(counts, times=times, subjects=np.arange(3).repeat(6), denoise=True)
    assert 0.82 < scores(fit["profiles"], rates)[0] < 0.97


def test_the_plot_names_conditions_and_says_when_subjects_are_left_out(rng):
    design = {"times": np.tile(range(4), 12), "subjects": np.arange(12).repeat(4)}
    values = rng.normal(size=(60, 48))
    fit = bl.impute(values, conditions=np.repeat(["$a$", "b"], 24), denoise=True, **design)
    (legend,) = (figure := bl.plots.profiles(fit, [0])).legends
    assert legend.get_title().get_text() == "8 of 12 subjects are shown"
    assert [each.get_text() for each in legend.get_texts()][-2:] == [r"\$a\$", "b"]
    drawn = figure.axes[0].lines[-1].get_ydata()
    np.testing.assert_array_equal(drawn, fit["profiles/estimate"].sel(gene=0, condition="b"))


@pytest.fixture
def followed(rng):
    """Eight subjects, with two traits such as sex that many genes feel."""
    t = np.linspace(0, 1, 6)
    profile = rng.normal(8, 1, (1000, 1)) + sines(t, 1000, rng)
    values = np.tile(profile, 8) + rng.normal(0, 0.3, (1000, 48))
    values += (rng.normal(size=(1000, 2)) @ rng.normal(0, 0.5, (2, 8))).repeat(6, axis=1)
    return bl.read(values, times=np.tile(t, 8), subjects=np.arange(8).repeat(6)), profile


def test_what_subjects_share_widens_the_band_and_the_profile_has_no_jumps(followed):
    fit = bl.impute(followed[0], denoise=True)
    # The mean of two traits of sd 0.5 over eight subjects has an sd of 0.25.
    assert 0.18 < fit["profiles/sd"].mean() < 0.4
    assert fit["posterior/subject_sd"].mean() > 3 * fit["posterior/array_sd"].mean()
    near = bl.predict(fit, times=[0.4, 0.4001], denoise=True)["profiles/estimate"]
    assert abs(near.diff("time")).mean() < 0.01


def test_one_subject_is_not_taken_for_its_condition(followed):
    alone = bl.predict(bl.impute(followed[0]), followed[0][:, :6], denoise=True)
    assert alone["profiles/sd"].mean() > 1.5 * alone["denoised/sd"].mean()


def test_subjects_that_were_centred_do_not_blow_up_the_band(followed):
    data, profile = followed
    centred = data.groupby("subject") - data.groupby("subject").mean()
    profiles = bl.impute(centred, denoise=True)["profiles"]
    assert profiles["sd"].mean() < 2 * scores(profiles, profile - profile.mean(1, keepdims=True))[1]
