"""Error rates, effects and designs, on tables that the model did not generate."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from multiple_imputation import TIMES, experiment
from oracles import proteome, shared_file, undetected
from screening import ask, simulated, tally

import bayes_lds as bl
from bayes_lds.cli.app import main


@pytest.mark.parametrize("form", ["log", "counts", "gaps"])
@pytest.mark.parametrize("question", ["change", "difference", "rhythm"])
def test_few_calls_are_false_and_many_responses_are_found(question, form, rng):
    data, responses = simulated(
        question, form, 2000, rng, *((12, 1) if question == "rhythm" else ())
    )
    found = tally(ask(data, question)["screened/called"].values, responses.any(axis=1))
    assert found["false_share"] < 0.1 and found["found"] > 90


@pytest.mark.parametrize("question", ["change", "difference", "rhythm"])
def test_nothing_is_called_where_nothing_responds(question, rng):
    tables = (simulated(question, "log", 1500, rng, 8, 2, responding=0)[0] for _ in range(3))
    assert sum(ask(each, question)["screened"].attrs["n_called"] for each in tables) <= 1


def test_a_strong_factor_that_parts_only_one_pair_of_replicates_is_still_a_factor(rng):
    factors = np.array(
        [[1, 1, 1, -1, 1, 1, -1, -1, -1, 1, 1, -1], [1, 1, -1, -1, -1, 1, 1, 1, -1, -1, 1, 1]]
    )
    responds = rng.random(2000) < 0.15
    values = rng.normal(size=(2000, 12)) + rng.normal(0, [6, 4], (2000, 2)) @ factors
    values[responds] += rng.normal(0, 2, (responds.sum(), 6)).repeat(2, axis=1)
    hits = bl.screen(values, "change", times=np.arange(6).repeat(2), subjects=range(12))
    found = tally(hits["screened/called"].values, responds)
    assert found["false_share"] < 0.1 and found["found"] > 100


def test_weak_responses_of_one_shape_are_not_all_taken_for_shared_noise(rng):
    values, effects = experiment(4000, 3, rng)
    values[rng.random(values.shape) < 0.3] = np.nan
    design = {"subjects": np.arange(6).repeat(6), "conditions": np.repeat(["a", "b"], 18)}
    hits = bl.screen(values, "difference", times=np.tile(TIMES, 6), **design)
    found = tally(hits["screened/called"].values, effects != 0)
    assert found["found"] > 150 and found["false_share"] < 0.1


def test_effects_and_profiles_cover_the_truth(rng):
    data, responses = simulated("change", "log", 2000, rng)
    hits = bl.screen(data)
    screened = hits["screened"].to_dataset().isel(gene=(called := hits["screened/called"].values))
    peaks = np.searchsorted(np.unique(data["time"]), screened["peak_time"])
    truth = responses[called, peaks]
    assert (
        0.82
        < np.mean((screened["effect_lower"] <= truth) & (truth <= screened["effect_upper"]))
        < 0.96
    )
    assert np.mean((screened["direction"] == "up") == (truth > 0)) > 0.92
    fitted = hits["profiles/estimate"].values[:, 0]
    assert np.std(fitted - fitted[:, :1] - responses) < 0.1


def test_min_effect_keeps_the_large_responses(rng):
    data, responses = simulated("change", "log", 2000, rng)
    found = tally(
        bl.screen(data, min_effect=1)["screened/called"].values, np.abs(responses).max(1) > 1
    )
    assert found["false_share"] < 0.1 and found["found"] > 50


def two_groups(rng, n_genes=1000):
    """Three followed subjects each, with levels and slopes of their own."""
    times, subjects = np.tile(np.arange(6.0), 6), np.arange(6).repeat(6)
    own = rng.normal(0, 0.4, (2, n_genes, 6))[..., subjects] * rng.lognormal(0, 0.5, (n_genes, 1))
    values = 8 + own[0] + own[1] * times / 5 + rng.normal(0, 0.2, (n_genes, 36))
    return values, {"times": times, "subjects": subjects, "conditions": np.repeat(["wt", "ko"], 18)}


def test_subjects_are_not_taken_for_conditions_and_level_is_told_from_shape(rng):
    values, design = two_groups(rng)
    values[:40, 18:] += 4
    values[40:80, 18:] += np.tile([0, 1, -1, 1, -1, 0], 3)
    screened = bl.screen(values, "difference", **design)["screened"].to_dataset()
    assert screened["called"][:80].sum() > 70 and screened["called"][80:].sum() < 9
    level, shape = (screened[f"{name}_q_value"].values < 0.05 for name in ("level", "shape"))
    assert (
        level[:40].sum() > 30 > 5 > level[40:80].sum()
        and shape[40:80].sum() > 35 > 5 > shape[:40].sum()
    )
    assert screened["level_effect"][:40].median() == pytest.approx(4, abs=0.4)
    turned = bl.screen(values, "difference", pair=("ko", "wt"), **design)["screened"]
    np.testing.assert_allclose(
        turned["level_effect"][:40], -screened["level_effect"][:40], atol=0.02
    )


def test_paired_donors_add_power(rng):
    donors, times = np.tile(np.arange(4).repeat(4), 2), np.tile(range(4), 8)
    values = rng.normal(8, 1, (800, 4))[:, donors] + rng.normal(0, 0.2, (800, 32))
    values[:80, 16:] += rng.choice([-0.6, 0.6], (80, 1))
    hits = bl.screen(
        values, "difference", times=times, subjects=donors, conditions=np.repeat([1, 2], 16)
    )
    found = tally(hits["screened/called"].values, np.arange(800) < 80)
    assert found["found"] > 60 and found["false_share"] < 0.12


def test_a_batch_in_the_sheet_is_allowed_for_or_refused_if_confounded(rng):
    times, batch = np.repeat([0, 1, 2, 3], 3), np.array([1, 1, 1, 1, 1, 2, 1, 2, 2, 2, 2, 2])
    values = rng.normal(8, 0.2, (60, 12)) + rng.normal(0, 2, (60, 1)) * batch
    table, sheet = (
        pd.DataFrame(values).add_prefix("s"),
        pd.DataFrame({"time": times, "Batch": batch}),
    )
    sheet["sample"] = table.columns
    assert bl.screen(table, samples=sheet)["screened"].attrs["n_called"] == 0
    assert bl.screen(table, samples=sheet, covariates=[])["screened"].attrs["n_called"] > 10
    with pytest.raises(ValueError, match="'Batch' is confounded with time"):
        bl.screen(table, samples=sheet.assign(Batch=times // 2))


def test_rhythms_have_phases_and_say_how_they_differ(rng):
    times, phases = np.tile(np.arange(0, 48, 4.0), 4), rng.uniform(0, 24, (1200, 1))
    sizes, lags = np.zeros((2, 1200, 2))
    sizes[:200] = np.repeat([[1, 1], [1, 0], [0, 1], [1, 1], [0.8, 2]], 40, axis=0)
    lags[120:160, 1], second = 6, np.repeat([0, 1], 24)
    values = sizes[:, second] * np.cos((times - phases - lags[:, second]) * np.pi / 12)
    values += rng.normal(8, 0.25, values.shape)
    hits = bl.screen(values, "rhythm", times=times, subjects=np.arange(48), conditions=second)
    assert hits.attrs["period"] == pytest.approx(24, rel=0.03)
    changes = hits["rhythms/change"].values[:200, 1].reshape(5, 40)
    assert (np.mean(changes.T == ["", "lost", "gained", "shifted", "larger"], axis=0) > 0.8).all()
    first = hits["rhythms"].to_dataset().isel(gene=slice(80), condition=0)
    inside = (phases[:80, 0] - first["phase_lower"]) % 24 < first["phase_upper"] - first[
        "phase_lower"
    ]
    assert inside.mean() > 0.75 and first["amplitude"].median() == pytest.approx(1, abs=0.1)


def test_a_protein_that_is_absent_from_one_condition_ranks_high(rng):
    truth, design = proteome(1000, rng, 4, ("wt", "ko"))
    values = undetected(truth, 20.5, 2, rng)
    off = np.flatnonzero(np.abs(truth.mean(axis=1) - 23) < 0.5)[:10]
    values[off, 12:] = np.nan
    ranked = bl.to_frame(bl.screen(values, "difference", **design))
    assert set(ranked["gene"][:12]) >= set(off) and ranked["called"][:10].all()
    assert (ranked["effect"][:10] < -1).all()


def test_odd_genes_stop_nothing_and_those_without_data_get_the_prior(rng):
    data = simulated("change", "log", 400, rng)[0]
    data[0], data[1, 1:], data[2], data[3, 0] = np.nan, np.nan, 5, 1e5
    screened = bl.screen(data, gaps="random", keep=True, scale="linear")["screened"]
    np.testing.assert_allclose(screened["probability"][:2], screened.attrs["share"], atol=1e-3)
    assert not screened["called"][:4].any() and screened.attrs["n_called"] > 30


def test_the_answer_depends_on_neither_units_nor_order(rng):
    data = simulated("change", "log", 500, rng)[0]
    rows, columns = rng.permutation(500), rng.permutation(18)
    one, other = (
        bl.screen(each, scale="linear")["screened"] for each in (data, 3 * data[rows, columns] - 9)
    )
    np.testing.assert_allclose(other["probability"], one["probability"][rows], atol=1e-3)
    np.testing.assert_allclose(other["effect"], 3 * one["effect"][rows], atol=1e-2)


@pytest.mark.parametrize(
    ("question", "options", "reason"),
    [
        ("difference", {}, "two or more conditions"),
        ("difference", {"conditions": np.repeat([1, 2], 3)}, "common stretch"),
        ("difference", {"conditions": [1, 2] * 3, "pair": (1, 3)}, "pair must name"),
        ("change", {"times": [0] * 6}, "at least two times"),
        ("change", {"covariates": ["sex"]}, "no covariate 'sex'"),
        ("change", {"period": 3}, "is for the question"),
        ("rhythm", {"period": 24}, "too little of a period"),
        ("rhythm", {"period": 2}, "fewer than three phases"),
        ("cycle", {}, "Ask 'change'"),
        ((bl.BPCA(), bl.LocalLevel()), {}, "Kalman models"),
    ],
)
def test_what_cannot_be_answered_is_refused(question, options, reason, rng):
    with pytest.raises(ValueError, match=reason):
        bl.screen(rng.normal(size=(30, 6)), question, **options)


def test_the_command_writes_a_ranked_table_a_result_and_a_report(rng, tmp_path, capsys):
    values = simulated("change", "counts", 400, rng)[0].values
    table = pd.DataFrame(values, columns=[f"{t}h_r{r}" for t in range(6) for r in (1, 2, 3)])
    table.insert(0, "description", "<b>kinase")
    table.rename(index="g{}".format).to_csv(
        path := tmp_path / "in.tsv", sep="\t", index_label="gene"
    )
    main(["screen", str(path), "-o", f"{tmp_path}/genes.tsv", "--report", f"{tmp_path}/genes.html"])
    main(["screen", str(path), "-o", f"{tmp_path}/genes.nc"])
    ranked, saved = pd.read_csv(tmp_path / "genes.tsv", sep="\t"), bl.load(tmp_path / "genes.nc")
    assert ranked["q_value"].is_monotonic_increasing and set(ranked["description"]) == {"<b>kinase"}
    assert list(ranked["gene"]) == list(bl.to_frame(saved)["gene"])
    xr.testing.assert_equal(saved["screened"], bl.screen(path)["screened"])
    assert f"{ranked['called'].sum()} of 400 genes" in capsys.readouterr().out + bl.summary(saved)
    assert (tmp_path / "genes.html").read_text().count("<figure>") == 5


def test_the_cell_cycle_is_found_without_its_period():
    hits = bl.screen(shared_file("data/spellman1998_alpha.tsv.gz"), "rhythm")
    cycling = shared_file("data/spellman1998_orf800.txt").read_text().split()
    assert 58 < hits.attrs["period"] < 68
    assert bl.to_frame(hits)["gene"][:800].isin(cycling).sum() > 430  # a cosinor finds 411


def test_a_simulated_cycle_is_found_without_its_period(rng):
    times, cycling = np.arange(18) * 7.0, np.arange(1500) < 200
    values = rng.normal(0, 0.2, (1500, 18)) + rng.normal(0, 0.08, (1500, 18)).cumsum(axis=1)
    waves = np.cos(2 * np.pi * (times / 63 - rng.random((200, 1)))) * np.exp(-times / 200)
    values[cycling] += rng.uniform(0.3, 0.8, (200, 1)) * waves
    hits = bl.screen(values, "rhythm", times=times)
    found = tally(hits["screened/called"].values, cycling)
    assert 60 < hits.attrs["period"] < 66 and found["found"] > 120 and found["false_share"] < 0.1


def noise_about_levels(rng, n_arrays):
    return rng.normal(8, 1.5, (1000, 1)) + rng.normal(0, 0.3, (1000, n_arrays))


def test_log_ratios_give_the_answers_of_their_intensities(rng):
    times, values = np.repeat([0, 1, 2, 4, 8], 3), noise_about_levels(rng, 15)
    values[:200] += rng.normal(0, 1.5, (200, 1)) * (1 - np.exp(-times / 2))
    plain, ratios = (
        bl.screen(each, times=times)["screened"]
        for each in (values, values - values[:, :3].mean(1, keepdims=True))
    )
    assert np.std(plain["effect"] - ratios["effect"]) < 0.05


def test_responses_that_all_go_up_do_not_drag_the_quiet_genes_down(rng):
    times, values = np.repeat([0, 1, 2, 4, 8], 3), noise_about_levels(rng, 15)
    values[:400] += rng.gamma(3, 0.35, (400, 1)) * (1 - np.exp(-times / 2))
    assert (
        tally(bl.screen(values, times=times)["screened/called"].values, np.arange(1000) < 400)[
            "false_share"
        ]
        < 0.09
    )


@pytest.mark.parametrize(
    "trap", ["split samples", "copied baseline", "lone control", "late arrays"]
)
def test_awkward_designs_raise_no_false_calls(trap, rng):
    times, donors, second = (
        np.tile(np.repeat([0.0, 2, 4, 8], 3), 2),
        np.tile(range(3), 8),
        np.arange(24) // 12,
    )
    values, question, kept = noise_about_levels(rng, 24), "change", np.arange(24)
    if trap == "split samples":
        values += np.tile(rng.normal(0, 0.5, (1000, 12)), 2)
    elif trap == "copied baseline":
        values[:, 12:15], donors = values[:, :3], kept
    elif trap == "lone control":
        question, kept = "difference", np.r_[:3, 12:24]
    else:
        values[:200] += rng.normal(0, 1, (200, 1)) * (times == 2)
        question, times = "difference", times + 0.1 * second * (times > 0)
    data = bl.read(values, times=times, subjects=donors, conditions=second)[:, kept]
    assert bl.screen(data, question)["screened"].attrs["n_called"] <= 2
