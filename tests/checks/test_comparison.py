import numpy as np
import pytest
from oracles import programmes, with_gaps
from scipy import stats

import bayes_lds as bl

TIMES = np.arange(16.0)
GENERATING = {
    "level": bl.LocalLevel(q=0.2, r=0.2),
    "ar": bl.Autoregressive(q=1, timescale=2, r=0.1),
    "trend": bl.LocalTrend(q=0.05, slope_variance=0.2, r=0.2),
    "cycle": bl.Oscillator(q=0.1, period=6, timescale=20, r=0.2),
    "factor": bl.FactorLDS(p=3),
}


@pytest.mark.parametrize("name", GENERATING)
@pytest.mark.parametrize("leave_out", ["cell", "future"])
def test_the_generating_model_comes_first(name, leave_out):
    data = bl.simulate(GENERATING[name], 500, times=TIMES, missing_rate=0.1, seed=2)["data"]
    fits = {
        label: bl.impute(data, model if label == "factor" else type(model)())
        for label, model in GENERATING.items()
    }
    table = bl.compare(fits, leave_out=leave_out)
    # A random walk is the limit of an autoregression, so those two may tie.
    assert table.index[0] == name or (name, table.index[0], table.index[1]) == (
        "level",
        "ar",
        "level",
    )
    assert table["weight"].sum() == pytest.approx(1)
    assert table["elpd_diff"].iloc[1] == pytest.approx(
        table["elpd"].iloc[1] - table["elpd"].iloc[0]
    )


@pytest.mark.parametrize(
    ("model", "n_genes"),
    [
        (bl.LocalLevel(), 2),
        (bl.LocalLevel(pooling="partial"), 300),
        (bl.LocalLevel(pooling="separate"), 20),
        (bl.FactorLDS(p=3), 100),
        (bl.ProfileMixture(), 100),
    ],
    ids=str,
)
def test_leaving_out_agrees_with_brute_force_refits(model, n_genes, rng):
    y = programmes(n_genes, TIMES, rng)
    cells = bl.leave_one_out(bl.impute(y, model, scale="linear"))
    closed, refitted = [], []
    for gene, array in zip(rng.integers(n_genes, size=25), rng.integers(16, size=25), strict=True):
        hidden = y.copy()
        hidden[gene, array] = np.nan
        cell = bl.impute(hidden, model, scale="linear")["imputed"].isel(gene=gene, array=array)
        closed.append(
            (cells["expected"].values[gene, array] - cell["estimate"].item()) / cell["sd"].item()
        )
        density = stats.t(12, cell["estimate"], cell["sd"] * np.sqrt(10 / 12)).logpdf(
            y[gene, array]
        )
        refitted.append(cells["log_density"].values[gene, array] - density)
    assert np.sqrt(np.mean(np.square(closed))) < 0.13
    assert abs(np.mean(refitted)) < 0.06


def test_flexible_models_are_not_flattered_and_pit_is_uniform(rng):
    data = bl.simulate(GENERATING["level"], 400, times=TIMES[:8], seed=0)["data"]
    levels = rng.normal(0, 30, (400, 1))
    rivals = [
        bl.LocalLevel(),
        bl.LocalLevel(pooling="separate"),
        bl.FactorLDS(p=4),
        bl.ProfileMixture(),
    ]
    fits = {str(model): bl.impute(data + levels, model) for model in rivals}
    per_cell = (elpd := bl.compare(fits)["elpd"] / data.size) - elpd["LocalLevel()"]
    assert abs(per_cell["ProfileMixture()"]) < 0.003  # it can learn the true covariance
    assert per_cell.iloc[2:].max() < -0.003
    for name in ("LocalLevel()", "ProfileMixture()"):
        assert (
            stats.kstest(bl.leave_one_out(fits[name])["pit"].values.ravel(), "uniform").statistic
            < 0.03
        )


def test_scales_are_comparable_and_other_data_is_refused(rng):
    y = 2 ** with_gaps(programmes(200, TIMES, rng), 0.1, rng)
    fits = {scale: bl.impute(y, bl.LocalLevel(), scale=scale) for scale in ("linear", "log2")}
    table = bl.compare(fits)
    assert (table.index[0], table.attrs["n_cells"]) == ("log2", np.isfinite(y).sum())
    logged = bl.leave_one_out(bl.impute(np.log2(y), bl.LocalLevel()))["log_density"]
    assert table.loc["log2", "elpd"] == pytest.approx(np.nansum(logged - np.log(y * np.log(2))))
    with pytest.raises(ValueError, match="different data"):
        bl.compare(fits | {"other": bl.impute(y + 1, bl.LocalLevel())})


def test_one_wild_value_does_not_decide():
    y = bl.simulate(GENERATING["cycle"], 80, times=TIMES, seed=0)["data"].values
    y[0, 5] = 1e3
    table = bl.compare(
        {str(model): bl.impute(y, model) for model in (bl.LocalLevel(), bl.Oscillator())}
    )
    assert (table.index[0], table.attrs["n_genes"]) == ("Oscillator()", 79)
