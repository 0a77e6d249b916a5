import shutil
import subprocess

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_lds as bl


@pytest.fixture
def table():
    values = bl.simulate(bl.LocalLevel(q=0.1, r=0.2), 30, missing_rate=0.2, seed=0)["data"].values
    return pd.DataFrame(
        values, ["twin", "twin", *(f"g{n}" for n in range(28))], [f"{t * t}h" for t in range(12)]
    )


@parametrize_with_checks([bl.Imputer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_transformer_is_impute(table):
    np.testing.assert_allclose(
        bl.Imputer().fit_transform(table), bl.impute(table)["imputed/estimate"]
    )


def test_a_tidy_frame(table):
    frame = bl.to_frame(bl.impute(table))
    assert {"gene", "time", "estimate", "lower", "missing"} <= set(frame)
    np.testing.assert_array_equal(frame["estimate"].mask(frame["missing"]), table.values.ravel())
    assert (frame["gene"][12], frame["time"][14]) == ("twin", 4)


@pytest.mark.filterwarnings("ignore:Variable names")
def test_anndata_in_and_layers_out(table, tmp_path):
    samples = pd.DataFrame({"time": np.arange(12) ** 2}, [f"s{n}" for n in range(12)])
    adata = anndata.AnnData(table.values.T.copy(), samples, pd.DataFrame(index=table.index))
    adata.write_h5ad(tmp_path / "in.h5ad")
    out = bl.to_anndata(bl.impute(tmp_path / "in.h5ad"), adata)
    np.testing.assert_allclose(out.layers["imputed"].T, bl.impute(table)["imputed/estimate"])
    assert "imputed" not in adata.layers
    np.testing.assert_array_equal(bl.to_anndata(bl.impute(adata)).X, adata.X)


def test_mice_pools_to_our_answer(table, tmp_path):
    long = bl.to_mice(bl.impute(table), 5, genes=["g1", "g2"], seed=0)
    np.testing.assert_array_equal(long["g1"][:12], table.loc["g1"])
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(mice)"], capture_output=True).returncode
    ):
        pytest.skip("R's mice is absent")
    long.to_csv(tmp_path / "long.csv", index=False)
    script = 'p <- mice::pool(with(mice::as.mids(read.csv("long.csv")), lm(g1 ~ 1)))$pooled;'
    script += "cat(p$estimate, p$t, p$df)"
    theirs = subprocess.check_output(["Rscript", "-e", script], cwd=tmp_path).split()
    draws = long[12:].groupby(".imp")["g1"]
    ours = bl.pool(draws.mean(), draws.var() / 12, df=11)
    np.testing.assert_allclose(
        np.array(theirs, float), [ours["estimate"], ours["se"] ** 2, ours["df"]], rtol=1e-5
    )
