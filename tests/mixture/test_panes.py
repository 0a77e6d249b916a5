"""Tables with more arrays than one pane holds. Panes are made small, so that these are quick."""

import numpy as np
import pytest
from denoising import scores, sines

import bayes_lds as bl
from bayes_lds.mixture import model, panes

TIMES = np.linspace(0, 1, 8)
DESIGN = {"times": np.tile(TIMES, 15), "subjects": np.arange(15).repeat(8)}


@pytest.fixture
def small_panes(monkeypatch):
    for module in (model, panes):
        monkeypatch.setattr(module, "PANE_ARRAYS", 48)


@pytest.fixture
def table(rng):
    profile = rng.normal(8, 2, (400, 1)) + sines(TIMES, 400, rng)
    truth = np.tile(profile, 15) + rng.normal(0, 0.4, (400, 15)).repeat(8, axis=1)
    truth += rng.normal(0, 0.5, 120) + rng.normal(0, 0.3, truth.shape)
    return truth, rng.random(truth.shape) < 0.1, profile


def at_gaps(fit, truth, hidden):
    cells = {name: each.values[hidden] for name, each in fit["imputed"].items()}
    return scores(cells, truth[hidden])


def test_panes_lose_little_beside_one_fit_of_all_arrays(table, request):
    truth, hidden, _ = table
    whole = at_gaps(bl.impute(np.where(hidden, np.nan, truth), **DESIGN), truth, hidden)[1]
    request.getfixturevalue("small_panes")
    fit = bl.impute(np.where(hidden, np.nan, truth), **DESIGN)
    coverage, rmse = at_gaps(fit, truth, hidden)
    assert fit["fitted"].sizes["pane"] == 3
    assert 0.87 < coverage < 0.93 and rmse < 1.03 * whole


def test_every_verb_works_through_panes(table, small_panes, tmp_path):
    truth, hidden, profile = table
    values = np.where(hidden, np.nan, truth)
    values[7, 60] = truth[7, 60] + 4
    bl.save(fit := bl.impute(values, **DESIGN), path := tmp_path / "fit.nc")
    again = bl.predict(path, denoise=True)
    np.testing.assert_allclose(again["imputed/estimate"], fit["imputed/estimate"], atol=1e-5)
    assert 0.8 < scores(again["profiles"], profile)[0] < 0.98
    assert bl.predict(path, times=[0.2])["imputed/estimate"].notnull().all()
    spread = bl.draw(path, 40, seed=0).std("draw").values[hidden]
    assert spread.mean() == pytest.approx(fit["imputed/sd"].values[hidden].mean(), rel=0.1)
    assert bl.suspects(path)["cells/suspect"][7, 60]


def test_centred_rows_do_not_give_a_gap_away(table, small_panes):
    truth, hidden, _ = table
    truth = truth - np.nanmean(np.where(hidden, np.nan, truth), axis=1, keepdims=True)
    coverage, rmse = at_gaps(bl.impute(np.where(hidden, np.nan, truth), **DESIGN), truth, hidden)
    assert 0.87 < coverage < 0.93 and rmse < 0.35


def test_one_long_series_is_cut_into_stretches(small_panes, rng):
    truth = sines(np.linspace(0, 4, 130), 300, rng) + rng.normal(0, 0.3, (300, 130))
    hidden = rng.random(truth.shape) < 0.1
    coverage, rmse = at_gaps(bl.impute(np.where(hidden, np.nan, truth)), truth, hidden)
    assert 0.86 < coverage < 0.94 and rmse < 0.34
