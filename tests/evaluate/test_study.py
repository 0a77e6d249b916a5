import joblib
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from oracles import programmes, with_gaps
from scipy import stats
from sklearn.impute import KNNImputer, SimpleImputer

import bayes_lds as bl

TABLE = programmes(200, np.arange(12), np.random.default_rng(0))
METHODS = {"default": bl.ProfileMixture(), "level": bl.LocalLevel()}
OPTIONS = {"patterns": ["random", "runs", "arrays", "low"], "rates": [0.1], "repeats": 2}


def test_scores_of_a_known_method():
    def off_by_one(data):
        return data.fillna(xr.DataArray(TABLE[data["gene"]] + 1, dims=data.dims))

    scores = bl.run_study({"t": TABLE}, {"off": off_by_one}, **OPTIONS).squeeze()
    np.testing.assert_allclose([scores["max_error"], scores["crps"]], 1)
    np.testing.assert_allclose(scores["nrmse"].sel(pattern="random"), 1 / TABLE.std(), rtol=0.15)
    np.testing.assert_allclose(
        scores["cells"].sel(pattern=["random", "runs", "arrays"]), 240, rtol=0.35
    )


def test_centred_rows_leak_only_on_request():
    centred = {"t": TABLE - TABLE.mean(axis=1, keepdims=True)}
    leaky, honest = (
        bl.run_study(centred, {"b": bl.BPCA()}, repeats=3, renormalise=each)["nrmse"].mean()
        for each in (False, True)
    )
    assert leaky < 0.8 * honest


def test_a_study_resumes_and_extends_from_its_cache(tmp_path):
    calls = []

    def counted(data):
        calls.append(1)
        return data.fillna(0)

    first = bl.run_study({"t": TABLE}, {"zero": counted}, repeats=2, cache=tmp_path)
    longer = bl.run_study({"t": TABLE}, {"zero": counted}, repeats=3, cache=tmp_path)
    xr.testing.assert_identical(longer["nrmse"].isel(repeat=[0, 1]), first["nrmse"])
    assert len(calls) == 3
    bl.run_study({"t": TABLE + 1}, {"zero": counted}, repeats=1, cache=tmp_path)
    assert len(calls) == 4


def test_processes_and_a_dask_cluster_give_the_same_numbers():
    serial = bl.run_study({"t": TABLE}, METHODS, **OPTIONS).drop_vars("seconds")
    xr.testing.assert_allclose(
        bl.run_study({"t": TABLE}, METHODS, n_jobs=2, **OPTIONS).drop_vars("seconds"),
        serial,
        rtol=1e-9,
    )
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 1,
        "threads_per_worker": 2,
    }
    with Client(**local), joblib.parallel_config(backend="dask"):
        xr.testing.assert_allclose(
            bl.run_study({"t": TABLE}, METHODS, **OPTIONS).drop_vars("seconds"), serial, rtol=1e-9
        )


def test_a_fit_imputes_a_dask_array_chunk_by_chunk(rng):
    data = bl.read(with_gaps(TABLE, 0.1, rng), times=np.arange(12) ** 2)
    fit = bl.impute(data)
    for lazy in (data.chunk(gene=70, array=5), data.chunk(gene=70).data):
        upper = bl.predict(fit, lazy)["imputed/upper"]
        assert upper.chunks == ((70, 70, 60), (12,))
        np.testing.assert_allclose(upper, fit["imputed/upper"])


def test_a_dask_table_is_read_like_an_eager_one(rng):
    fit = bl.impute(data := with_gaps(TABLE, 0.1, rng))
    by_time = xr.DataArray(data.T, {"time": np.arange(12)}, ("time", "gene")).chunk(gene=70)
    np.testing.assert_allclose(bl.predict(fit, by_time)["imputed/upper"], fit["imputed/upper"])
    with pytest.raises(ValueError, match="12"):
        bl.predict(fit, by_time.data.T[:, :5])


def test_functions_are_scored_by_label_and_unfilled_cells_as_the_average():
    def average(data):
        return data.fillna(data.mean("array"))

    methods = {
        "model": bl.GeneAverage(),
        "reordered": lambda data: average(data)[::-1].T,
        "frame": lambda data: average(data).to_pandas()[::-1],
        "idle": lambda data: data,
    }
    scores = bl.run_study({"t": TABLE}, methods, patterns="runs", rates=0.1, repeats=1).squeeze()
    np.testing.assert_allclose(scores["nrmse"], scores["nrmse"][0])
    assert scores["unfilled"].values.tolist() == [0, 0, 0, scores["cells"][0]]


@pytest.mark.parametrize("method", [bl.BPCA, "bpca"])
def test_what_is_no_method_is_refused(method):
    with pytest.raises(ValueError, match="Method 'mine' must"):
        bl.run_study({"t": TABLE}, {"mine": method}, repeats=1)


@pytest.mark.parametrize("method", [bl.impute, lambda data: data.values.T, lambda data: 1 / 0])
def test_a_failing_method_is_recorded_and_the_study_goes_on(method):
    with pytest.warns(bl.ResultWarning, match="'mine' failed in 2 of 2 trials"):
        scores = bl.run_study({"t": TABLE}, {"mean": bl.GeneAverage(), "mine": method}, repeats=2)
    frame = bl.to_frame(scores).set_index("method")
    assert (frame.loc["mean", "rank"] == 1).all() and frame.loc["mine", "nrmse"].isna().all()
    assert frame.loc["mine", "failure"].str.contains("Error").all()


def test_uncertainty_in_any_form_gets_the_same_scores(rng):
    def with_sd(data):
        return bl.impute(data, bl.LocalLevel(q=0.1, r=0.2))["imputed"].to_dataset()

    def with_draws(data):
        answer, shocks = (
            with_sd(data),
            xr.DataArray(rng.normal(size=(300, *data.shape)), dims=("draw", *data.dims)),
        )
        return answer["estimate"] + answer["sd"] * shocks

    methods = {
        "model": bl.LocalLevel(q=0.1, r=0.2),
        "sd": with_sd,
        "bounds": lambda data: with_sd(data).drop_vars("sd"),
        "draws": with_draws,
    }
    scores = bl.run_study({"t": TABLE}, methods, rates=0.2, repeats=1, gaps="random").squeeze()
    for name in ("crps", "coverage"):
        np.testing.assert_allclose(scores[name], scores[name][0], rtol=0.03)
    assert bl.self_check(TABLE, with_sd, seed=0).loc["yours", "coverage"] > 0.7


def test_own_masks_imputers_and_paired_differences():
    mask = np.zeros(TABLE.shape, bool)
    mask[:50, 3] = True
    patterns = {"mine": mask, "drawn": lambda data, rate, rng: rng.random(data.shape) < rate}
    methods = {"knn": KNNImputer(), "means": SimpleImputer(), "default": bl.ProfileMixture()}
    scores = bl.run_study({"t": TABLE}, methods, patterns=patterns | {"lost": "arrays"}, repeats=4)
    assert (scores["cells"].sel(pattern="mine") == 50).all() and (scores["seconds"] > 0).all()
    drawn = scores.sel(pattern="drawn").squeeze()
    assert drawn["rank"].mean("repeat").values.tolist() == [2, 3, 1]
    test = stats.ttest_rel(drawn["nrmse"][:, 2], drawn["nrmse"][:, 0])
    assert drawn["difference"][2] / drawn["difference_se"][2] == pytest.approx(test.statistic)
    bl.plots.study(scores).draw_without_rendering()


@pytest.mark.parametrize("pattern", ["replicates", "limit", "mixed", "weak"])
def test_a_pattern_hides_about_its_rate(pattern):
    data = bl.read(
        TABLE - TABLE.mean(1, keepdims=True) * 0.9,
        times=np.tile(range(4), 3),
        subjects=np.arange(3).repeat(4),
    )
    scores = bl.run_study(
        {"t": data}, {"m": bl.GeneAverage()}, patterns=pattern, rates=0.1, repeats=2
    )
    assert scores["cells"].mean() == pytest.approx(240, rel=0.25)


def test_a_labelled_mask_goes_by_its_labels_and_skipping_cells_gains_nothing():
    data, seen = bl.read(TABLE), []
    mask = (data["gene"] < 10) & (data["array"] == 3)
    methods = {"spy": lambda table: seen.append(table) or table.fillna(0)}
    bl.run_study({"t": data}, methods, patterns={"m": mask[::-1].T}, repeats=1)
    assert (seen[0].isnull() == mask).all()
    scores = bl.self_check(data, {"idle": lambda table: table, "mean": bl.GeneAverage()}, seed=0)
    assert scores.loc["idle", "rmse"] == pytest.approx(scores.loc["mean", "rmse"])


def test_genes_wholly_below_a_limit_are_left_out_and_bias_has_its_sign(rng):
    values, lowest = np.arange(100.0)[:, None] / 10 + rng.normal(0, 0.3, (100, 8)), []

    def too_high(table):
        lowest.append(float(table.min()))
        return table.fillna(table.mean("array"))

    scores = bl.run_study({"a": values}, {"mean": too_high}, patterns="limit", rates=0.2, repeats=1)
    assert lowest[0] > 1.5 and 0.2 < scores["bias"].item() < 1


def test_labels_bounds_and_bad_sds_are_heeded_and_a_saved_study_is_still_one(tmp_path):
    def mean(data):
        return data.fillna(data.mean("array"))

    methods = {
        "plain": mean,
        "reversed": lambda data: mean(data).to_pandas().rename_axis(index=None, columns=None)[::-1],
        "one-sided": lambda data: xr.Dataset(
            {"estimate": (e := mean(data)), "lower": e, "upper": e + 100}
        ),
        "negative": lambda data: xr.Dataset({"estimate": mean(data), "sd": -1}),
    }
    bl.save(bl.run_study({"t": TABLE}, methods, rates=0.2, repeats=1), tmp_path / "study.nc")
    scores = bl.to_frame(loaded := bl.load(tmp_path / "study.nc")).set_index("method")
    assert scores["nrmse"]["reversed"] == scores["nrmse"]["plain"]
    assert 0.35 < scores["coverage"]["one-sided"] < 0.65
    assert "negative" in scores["failure"]["negative"]
    assert len(bl.plots.study(loaded).axes) == 3
