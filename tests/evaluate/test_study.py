import joblib
import numpy as np
import pytest
import xarray as xr
from distributed import Client
from oracles import programmes, with_gaps

import bayes_lds as bl

TABLE = programmes(200, np.arange(12), np.random.default_rng(0))
METHODS = {"default": bl.ProfileMixture(), "level": bl.LocalLevel()}
OPTIONS = {"patterns": ["random", "runs", "arrays", "low"], "rates": [0.1], "repeats": 2}


def test_scores_of_a_known_method():
    def off_by_one(data):
        return data.fillna(xr.DataArray(TABLE + 1, dims=data.dims))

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
    xr.testing.assert_identical(longer.isel(repeat=[0, 1]), first)
    assert len(calls) == 3
    bl.run_study({"t": TABLE + 1}, {"zero": counted}, repeats=1, cache=tmp_path)
    assert len(calls) == 4


def test_processes_and_a_dask_cluster_give_the_same_numbers():
    serial = bl.run_study({"t": TABLE}, METHODS, **OPTIONS)
    xr.testing.assert_allclose(
        bl.run_study({"t": TABLE}, METHODS, n_jobs=2, **OPTIONS), serial, rtol=1e-9
    )
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 1,
        "threads_per_worker": 2,
    }
    with Client(**local), joblib.parallel_config(backend="dask"):
        xr.testing.assert_allclose(
            bl.run_study({"t": TABLE}, METHODS, **OPTIONS), serial, rtol=1e-9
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


@pytest.mark.parametrize("method", [bl.BPCA, "bpca", bl.impute, lambda data: data.values.T])
def test_a_bad_method_is_named(method):
    with pytest.raises(ValueError, match="Method 'mine' must"):
        bl.run_study({"t": TABLE}, {"mine": method}, repeats=1)
