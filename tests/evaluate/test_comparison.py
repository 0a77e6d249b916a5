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
    data = bl.simulate(GENERATING[name], 200, times=TIMES, missing_rate=0.1, seed=2)["data"]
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
    assert abs(per_cell["ProfileMixture()"]) < 0.005  # it can learn the true covariance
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


@pytest.mark.parametrize("normalise", ["mean", "median", "z-score", "by subject"])
def test_normalised_rows_give_no_model_their_values(normalise, rng):
    y, subjects = rng.normal(size=(1000, 12)), np.repeat([1, 2], 6)
    centres = {
        "median": np.median(y, axis=1, keepdims=True),
        "by subject": y.reshape(1000, 2, 6).mean(axis=2).repeat(6, axis=1),
    }
    y = y - centres.get(normalise, y.mean(axis=1, keepdims=True))
    y /= y.std(axis=1, keepdims=True) if normalise == "z-score" else 1
    models = [bl.ProfileMixture(), bl.BPCA(), bl.FactorLDS(p=2), bl.LocalLevel(), bl.GeneAverage()]
    options = {"times": np.tile(range(6), 2), "subjects": subjects}
    elpd = bl.compare({str(each): bl.impute(y, each, **options) for each in models})["elpd"]
    # There is nothing to learn, so no model may do much better than the gene's average.
    assert elpd["BPCA()"] < elpd["ProfileMixture()"] + 0.002 * y.size
    assert elpd.max() < elpd["GeneAverage()"] + 0.025 * y.size


@pytest.mark.parametrize(
    "model", [bl.ProfileMixture(), bl.LocalLevel(), bl.FactorLDS(p=3)], ids=str
)
def test_the_predictor_that_is_scored_is_the_one_that_ships(model, rng):
    """For genes that it did not learn from, leaving a cell out is predicting it as a gap."""
    y = programmes(1200, TIMES, rng) + 0.2 * rng.standard_t(3, (1200, 16))
    fit, new = bl.impute(y[:1000], model), y[1000:]
    pit = bl.leave_one_out(bl.predict(fit, new))["pit"].values[:, 5]
    for ci_prob in (0.5, 0.9):
        hidden = bl.predict(fit, np.where(TIMES == 5, np.nan, new), ci_prob=ci_prob)["imputed"]
        inside = (hidden["lower"][:, 5] < new[:, 5]) & (new[:, 5] < hidden["upper"][:, 5])
        assert np.mean(inside == (np.abs(2 * pit - 1) < ci_prob)) > 0.99


def test_zero_drift_is_zero_on_any_scale(rng):
    counts = rng.poisson(rng.lognormal(5, 1.5, (400, 1)) * rng.lognormal(0, 0.2, (400, 9))) + 1
    fits = {str(m): bl.impute(counts, m) for m in (bl.LocalLevel(q=0), bl.LocalLevel())}
    assert [each.attrs["scale"] for each in fits.values()] == ["counts", "counts"]
    assert np.ptp(bl.compare(fits)["elpd"]) < 10
