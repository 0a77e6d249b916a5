import itertools

import numpy as np
import pandas as pd
import pytest
from oracles import coverage, programmes, rmse, shared_file, with_gaps

import bayes_lds as bl
from bayes_lds._numerics.lanes import WIDTH
from bayes_lds.mixture.classes import Mixture
from bayes_lds.mixture.em import class_count
from bayes_lds.mixture.fit import LEARNING_GENES

TIMES = np.array([0, 5, 10, 15, 20, 30, 40, 50, 60, 75, 90, 105, 120.0])


@pytest.fixture
def truth(rng):
    return programmes(1500, TIMES, rng)


@pytest.mark.parametrize("ci_prob", [0.5, 0.9, 0.99])
def test_intervals_cover_its_own_simulations(ci_prob):
    simulated = bl.simulate(bl.ProfileMixture(), 3000, times=TIMES, missing_rate=0.2, seed=0)
    fit = bl.impute(simulated["data"], ci_prob=ci_prob)
    assert fit.attrs["converged"]
    assert fit.attrs["notes"] == ""
    assert coverage(fit, simulated["truth/measurement"]) == pytest.approx(
        ci_prob, abs=0.03 * (1.3 - ci_prob)
    )


def test_it_borrows_across_genes(truth, rng):
    y = with_gaps(truth, 0.15, rng)
    fit = bl.impute(y, times=TIMES)
    assert rmse(fit, truth) < 0.8 * rmse(bl.impute(y, bl.LocalLevel(), times=TIMES), truth)
    assert coverage(fit, truth) == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("n_genes", [1, 3, 12])
def test_with_few_genes_it_falls_back_on_dynamics(n_genes, rng):
    scores = []
    for _ in range(60 // n_genes + 5):
        truth = programmes(n_genes, TIMES, rng)
        y = np.where(np.isin(np.arange(13), rng.choice(13, 1)), np.nan, with_gaps(truth, 0.15, rng))
        fit, line = bl.impute(y, times=TIMES), bl.impute(y, bl.Interpolation(), times=TIMES)
        scores.append((rmse(fit, truth), rmse(line, truth), coverage(fit, truth)))
    ours, theirs, covered = np.mean(scores, axis=0)
    assert ours < (1.1 if n_genes == 1 else 1) * theirs
    assert 0.85 < covered < 0.97


def test_more_arrays_than_genes(rng):
    times, subjects = np.tile(TIMES, 8), np.repeat(range(8), 13)
    truth = programmes(30, times, rng) + rng.normal(0, 0.5, (30, 8)).repeat(13, axis=1)
    fit = bl.impute(with_gaps(truth, 0.2, rng), times=times, subjects=subjects)
    assert fit.attrs["converged"]
    assert rmse(fit, truth) < 0.36  # the noise alone is about 0.29
    assert coverage(fit, truth) == pytest.approx(0.9, abs=0.04)


def test_a_subject_with_no_values_is_filled_from_the_others(rng):
    times = np.tile(TIMES, 3)
    truth = programmes(400, times, rng) + rng.normal(0, 0.3, (400, 3)).repeat(13, axis=1)
    y = truth.copy()
    y[:100, :13] = np.nan
    fit = bl.impute(y, times=times, subjects=np.repeat(range(3), 13))
    assert rmse(fit, truth) < 0.55
    assert coverage(fit, truth) == pytest.approx(0.9, abs=0.05)


NORMALISATIONS = {
    "centred": lambda y: (np.nanmean(y, 1), 1),
    "median-centred": lambda y: (np.nanmedian(y, 1), 1),
    "z-scored": lambda y: (np.nanmean(y, 1), np.nanstd(y, 1, ddof=1)),
    "min-max": lambda y: (np.nanmin(y, 1), np.nanmax(y, 1) - np.nanmin(y, 1)),
}


@pytest.mark.parametrize("name", NORMALISATIONS)
@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_normalised_rows_get_honest_answers(name, rate, rng):
    truth = programmes(4000, TIMES, rng)
    y = with_gaps(truth, rate, rng)
    centre, spread = (np.reshape(each, (-1, 1)) for each in NORMALISATIONS[name](y))
    fit = bl.impute(((y - centre) / spread).round(3), times=TIMES, scale="linear")
    assert coverage(fit, (truth - centre) / spread) == pytest.approx(0.9, abs=0.03)
    errors = (fit["imputed"]["estimate"].values * spread + centre - truth)[np.isnan(y)]
    assert np.sqrt(np.mean(errors**2)) < 1.12 * rmse(bl.impute(y, times=TIMES), truth)


@pytest.mark.parametrize("n_genes", [4, 40, 700])
def test_units_and_order_do_not_matter(n_genes, rng):
    times, subjects = np.r_[TIMES, TIMES[:5], 0], np.repeat(["a", "b"], [13, 6])
    y = with_gaps(programmes(n_genes, times, rng), 0.15, rng)
    y[:, 7] = np.nan
    rows, columns = rng.permutation(n_genes), rng.permutation(19)
    plain = bl.impute(y, times=times, subjects=subjects)["imputed"]
    moved = bl.impute(
        1e-9 * y[rows][:, columns], times=times[columns] / 60 - 7, subjects=subjects[columns]
    )
    for name in ("estimate", "upper"):
        np.testing.assert_allclose(
            moved["imputed"][name] * 1e9, plain[name][rows, columns], atol=2e-3
        )


@pytest.mark.parametrize("wild", [50.0, 1e6, -1e30])
def test_one_wild_cell_harms_no_other_gene(truth, wild, rng):
    y = with_gaps(truth, 0.15, rng)
    y[:, 4] = np.nan
    clean = bl.impute(y, times=TIMES)["imputed"].isel(gene=slice(1, None))
    y[0, 6] = wild
    fit = bl.impute(y, times=TIMES)
    assert np.isfinite(fit["imputed"]["upper"]).all()
    others = fit["imputed"].isel(gene=slice(1, None))
    assert rmse({"imputed": others}, truth[1:]) < 1.01 * rmse({"imputed": clean}, truth[1:])
    assert others["sd"].mean() < 1.02 * clean["sd"].mean()


def test_huge_levels_cost_no_accuracy(truth, rng):
    y, levels = with_gaps(truth, 0.15, rng), rng.normal(0, 1e7, (1500, 1))
    plain = rmse(bl.impute(y, times=TIMES), truth)
    assert rmse(bl.impute(y + levels, times=TIMES), truth + levels) < 1.03 * plain


@pytest.mark.parametrize("shape", [(50, 1), (50, 2), (50, 3), (1, 2), (11, 4)])
def test_tiny_tables_get_finite_answers(shape, rng):
    y = np.column_stack([with_gaps(rng.normal(size=shape), 0.1, rng), np.full(shape[0], np.nan)])
    fit = bl.impute(y, denoise=True)
    some = ~np.isnan(y).all(axis=1)
    assert np.isfinite(fit["imputed"]["upper"][some]).all()
    assert np.isfinite(fit["denoised"]["upper"][some]).all()
    assert np.isfinite(bl.draw(fit, 2, seed=0)[:, some]).all()


def test_a_reference_array_and_a_duplicated_one(truth, rng):
    truth = truth - truth[:, :1]
    truth[:, 5] = truth[:, 4]
    fit = bl.impute(with_gaps(truth, 0.1, rng), times=TIMES)
    errors = np.abs(fit["imputed"]["estimate"].values - truth)
    assert errors[:, 0].max() < 0.1
    assert np.median(errors[:, 5][fit["imputed"]["missing"][:, 5]]) < 0.03
    assert coverage(fit, truth) > 0.87


def test_denoising_moves_towards_the_profile(rng):
    profile = programmes(800, TIMES, rng, noise=0)
    y = with_gaps(profile + rng.normal(0, 0.4, profile.shape), 0.1, rng)
    denoised = bl.impute(y, times=TIMES, denoise=True)["denoised"]
    assert np.sqrt(np.mean((denoised["estimate"].values - profile) ** 2)) < 0.28
    inside = (denoised["lower"].values < profile) & (profile < denoised["upper"].values)
    assert 0.85 < inside.mean() < 0.97


def test_failure_to_converge_is_visible(truth, monkeypatch, rng):
    monkeypatch.setattr("bayes_lds.mixture.em.MOST_STEPS", 2)
    fit = bl.impute(with_gaps(truth, 0.1, rng))
    assert (fit.attrs["converged"], "did not converge" in fit.attrs["notes"]) == (0, True)


def test_a_falling_evidence_is_not_convergence(truth, monkeypatch, rng):
    expect, falls = Mixture.expect, itertools.count()

    def falling(*arguments):
        return expect(*arguments)._replace(log_evidence=-1e4 * next(falls))

    monkeypatch.setattr(Mixture, "expect", falling)
    assert not bl.impute(with_gaps(truth[:40], 0.1, rng)).attrs["converged"]


def test_two_very_long_series_are_filled(rng):
    truth = np.sin(np.arange(601) / [[9], [15]]) + rng.normal(0, 0.1, (2, 601))
    assert rmse(bl.impute(with_gaps(truth, 0.1, rng)), truth) < 0.14


@pytest.mark.parametrize("reference", ["first time", "control", "control at first"])
def test_rows_centred_on_some_arrays_give_nothing_away(reference, rng):
    times, conditions = np.tile(np.arange(3).repeat(3), 2), np.repeat(["mock", "virus"], 9)
    first, control = times == 0, conditions == "mock"
    chosen = {"first time": first, "control": control, "control at first": first & control}
    truth, arrays = programmes(1000, times, rng), chosen[reference]
    y = with_gaps(truth, 0.1, rng)
    level = np.ma.masked_invalid(y[:, arrays]).mean(axis=1, keepdims=True).filled(0)
    fit = bl.impute(y - level, times=times, conditions=conditions)
    assert (
        0.86 < coverage(fit.isel(array=np.flatnonzero(arrays)), (truth - level)[:, arrays]) < 0.95
    )
    peer = bl.impute(y - level, bl.BPCA(), times=times, conditions=conditions)
    assert bl.compare({"default": fit, "bpca": peer}).index[0] == "default"


def test_intervals_hold_with_as_many_arrays_as_genes(rng):
    truths = [programmes(100, np.arange(100), rng) for _ in range(3)]
    covered = [coverage(bl.impute(with_gaps(truth, 0.1, rng)), truth) for truth in truths]
    assert 0.875 < np.mean(covered) < 0.93


def test_the_most_classes_fit_in_the_lanes():
    assert class_count(LEARNING_GENES, 1) <= WIDTH


def test_real_gaps_in_centred_rows_are_not_filled_with_false_confidence():
    table = pd.read_csv(shared_file("data/spellman1998_alpha.tsv.gz"), sep="\t", index_col=0)
    sd = bl.impute(table)["imputed"]["sd"].values[table.isna().sum(axis=1) == 1].max(axis=1)
    assert 0.15 < np.median(sd) < 0.3


def test_a_gap_in_a_row_that_was_centred_without_it_is_not_taken_for_zero(rng):
    truth = rng.normal(size=(2000, 18)).cumsum(axis=1) * 0.2 + rng.normal(0, 0.2, (2000, 18))
    hidden = np.eye(18, dtype=bool)[rng.integers(18, size=2000)] & (rng.random((2000, 1)) < 0.2)
    truth -= np.mean(truth, axis=1, where=~hidden, keepdims=True)
    imputed = bl.impute(np.where(hidden, np.nan, truth).round(2))["imputed"]
    inside = (imputed["lower"].values < truth) & (truth < imputed["upper"].values)
    assert 0.85 < inside[hidden].mean() < 0.95


@pytest.mark.parametrize("empty_array", [False, True])
def test_sparse_counts_with_many_identical_rows(empty_array, rng):
    counts = rng.poisson(np.exp(rng.normal(-1.5, 2, (6000, 1)) + rng.normal(0, 0.2, (6000, 6))))
    y = with_gaps(counts, 0.02, rng)
    y[:, 3] = np.nan if empty_array else y[:, 3]
    fit = bl.impute(y)
    assert fit["imputed"]["upper"].values.max() < 10 * counts.max()
    assert coverage(fit, counts) > 0.85


def test_a_table_without_noise(rng):
    truth = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 12))
    assert rmse(bl.impute(with_gaps(truth, 0.1, rng)), truth) < 0.02


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_copies_of_a_gene_do_not_vouch_for_each_other(jitter, rng):
    times = np.tile(TIMES, 4)
    truth = programmes(20, times, rng)
    y = np.tile(with_gaps(truth, 0.15, rng), (3, 1)) + rng.normal(0, jitter, (60, 52))
    fit = bl.impute(y, times=times, subjects=np.repeat(range(4), 13))
    assert coverage(fit, np.tile(truth, (3, 1))) > 0.83
