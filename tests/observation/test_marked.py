import numpy as np
import pandas as pd
import pytest

import bayes_lds as bl
from bayes_lds.cli.app import main

HEADERS = [f"{t}h_r{s}" for t in range(6) for s in (1, 2, 3)]


def panel(n_genes, rng):
    """Metabolites, each with a limit of its own, and a few other gaps."""
    levels = rng.normal(20, 3, (n_genes, 1))
    truth = (
        levels + rng.normal(0, 0.3, (n_genes, 6)).repeat(3, 1) + rng.normal(0, 0.4, (n_genes, 18))
    )
    low = truth < levels + rng.normal(-0.5, 0.2, (n_genes, 1))
    lost = ~low & (rng.random(truth.shape) < 0.04)
    table = pd.DataFrame(truth, [f"m{n}" for n in range(n_genes)], HEADERS).astype(object)
    return table.mask(low, "<LOD").mask(lost, None), truth, low, lost


@pytest.mark.parametrize("model", [None, bl.LocalLevel(), bl.FactorLDS()])
@pytest.mark.parametrize("n_genes", [25, 400])
def test_marked_cells_are_filled_low_and_other_gaps_are_not(n_genes, model, rng):
    table, truth, low, lost = panel(n_genes, rng)
    fit = bl.impute(table, model)
    errors = fit["imputed/estimate"].values - truth
    assert abs(errors[low].mean()) < 0.12
    assert abs(errors[lost].mean()) < 0.3
    assert (
        0.8
        < ((fit["imputed/lower"].values < truth) & (truth < fit["imputed/upper"].values))[
            low
        ].mean()
        < 0.98
    )
    assert (bl.impute(table, model, gaps="random")["imputed/estimate"].values - truth)[
        low
    ].mean() > 0.5


def test_the_marks_survive_reading_selecting_and_saving(rng, tmp_path):
    table, truth, low, _ = panel(30, rng)
    data = bl.read(table)[::-1]
    np.testing.assert_array_equal(data["below"].notnull(), low[::-1])
    bl.save(fit := bl.impute(data), tmp_path / "fit.nc")
    np.testing.assert_allclose(
        bl.predict(tmp_path / "fit.nc")["imputed/estimate"], fit["imputed/estimate"]
    )
    assert (
        abs(
            (bl.draw(tmp_path / "fit.nc", 20, seed=0).mean("draw").values[::-1] - truth)[low].mean()
        )
        < 0.12
    )
    assert bl.predict(fit, times=[0.5])["imputed/estimate"].notnull().all()
    assert not bl.suspects(fit)["arrays/suspect"].any()
    bl.write_report(fit, tmp_path / "report.html")
    assert "marked as undetected" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    "mark", ["<LOD", "< lod", "<LLOQ", "BLOQ", "n.d.", "ND", "<0.05", "below LOD", "not detected"]
)
def test_spellings(mark):
    data = bl.read(pd.DataFrame([[1.5, mark, None]], dtype=object))
    assert data["below"].notnull().values.tolist() == [[False, True, False]]


def test_a_stated_limit_holds_and_an_empty_gene_keeps_its_marks(rng, tmp_path):
    table = pd.DataFrame(
        2 ** rng.normal(rng.normal(8, 2, (30, 1)), 0.3, (30, 18)), None, HEADERS
    ).astype(object)
    table.iloc[0, :6], table.iloc[1, 3], table.iloc[2] = "<0.05", "< 0,5", "<LOD"
    table.to_csv(tmp_path / "in.tsv", sep="\t")
    main(["impute", str(tmp_path / "in.tsv"), "-o", str(tmp_path / "out.tsv")])
    filled = bl.read(tmp_path / "out.tsv")
    assert filled[0, :6].max() < 0.05
    assert filled[1, 3] < 0.5
    assert np.isinf(filled["below"][2]).all()
