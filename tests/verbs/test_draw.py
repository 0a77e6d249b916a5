import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayes_lds as bl

MODELS = [
    bl.LocalLevel(q=0.1, r=0.2),
    bl.LocalLevel(),
    bl.LocalLevel(pooling="partial"),
    bl.ProfileMixture(),
]


@pytest.fixture
def table():
    values = bl.simulate(MODELS[0], 30, missing_rate=0.2, seed=0)["data"].values
    values[1] = np.nan
    headers = [f"{time}min_r{subject}" for subject in (1, 2) for time in range(6)]
    return pd.DataFrame(values, ["twin", "empty", "twin", *map(str, range(27))], headers)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_draws_agree_with_the_intervals(model, table):
    fit = bl.impute(table, model)
    imputed, draws = fit["imputed"], bl.draw(fit, 1500, seed=0).values
    gaps = imputed["sd"].values > 0
    assert (draws[:, table.notna()] == table.values[table.notna()]).all()
    assert np.isnan(draws[:, 1]).all()
    white = (draws[:, gaps] - imputed["estimate"].values[gaps]) / imputed["sd"].values[gaps]
    np.testing.assert_allclose(white.mean(axis=0), 0, atol=0.11)
    np.testing.assert_allclose(white.std(axis=0), 1, atol=0.1)
    assert (draws < imputed["lower"].values)[:, gaps].mean() == pytest.approx(0.05, abs=0.004)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_saved_result_reopens_whole_and_gives_the_same_draws(model, table, tmp_path):
    fit = bl.impute(2**table, model, seed=4, denoise=True, scale="log2")
    bl.save(fit, tmp_path / "fit.nc")
    reopened = bl.load(tmp_path / "fit.nc")
    xr.testing.assert_identical(reopened, fit)
    assert reopened.attrs["format_version"] == 3
    assert (reopened.attrs["seed"], reopened.attrs["library_version"]) == (4, bl.__version__)
    xr.testing.assert_identical(bl.draw(tmp_path / "fit.nc", 3, seed=1), bl.draw(fit, 3, seed=1))
    assert not bl.draw(fit, 3, seed=2).equals(bl.draw(fit, 3, seed=1))


def test_an_unseeded_run_can_be_repeated(table):
    fit = bl.impute(table, bl.LocalLevel())
    xr.testing.assert_identical(fit, bl.impute(table, bl.LocalLevel(), seed=fit.attrs["seed"]))


def test_arviz_summarises_the_learned_parameters(table):
    names = az.summary(bl.impute(table, bl.LocalLevel(), seed=0)).index
    assert list(names) == ["q", "r", "subject_variance", "subject_ratio"]
    assert "posterior" not in bl.impute(table, MODELS[0]).children


def test_what_is_not_a_result_is_refused(table, tmp_path):
    fit = bl.impute(table, MODELS[0])
    with pytest.raises(ValueError, match="whole result"):
        bl.draw(fit["imputed"])
    with pytest.raises(ValueError, match="lacks some of the arrays"):
        bl.draw(fit.isel(array=[0, 1]))
    with pytest.raises(ValueError, match="baseline"):
        bl.draw(bl.impute(table, bl.GeneAverage()))
    with pytest.raises(ValueError, match="n_draws"):
        bl.draw(fit, 0)
    (tmp_path / "text.nc").write_text("gene,1,2")
    with pytest.raises(ValueError, match="not a saved result"):
        bl.load(tmp_path / "text.nc")
    fit.attrs["format_version"] = 99
    with pytest.raises(ValueError, match="Upgrade"):
        bl.draw(fit)
