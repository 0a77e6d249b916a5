import numpy as np
import pandas as pd
import pooch
import pytest
import rdata
from oracles import shared_file

import bayes_lds as bl
from bayes_lds.io import downloads


@pytest.mark.parametrize(
    ("load", "name"),
    [
        (bl.datasets.spellman, "spellman1998_cdc15"),
        (lambda: bl.datasets.spellman("alpha"), "spellman1998_alpha"),
        (bl.datasets.laub, "laub2000_caulobacter"),
        (bl.datasets.huang, "huang2011_h3n2"),
    ],
)
def test_the_originals_match_the_shared_tables(load, name, monkeypatch):
    monkeypatch.setenv("BAYES_LDS_DATA", str(shared_file("data/originals")))
    data, expected = load(), bl.read(shared_file(f"data/{name}.tsv.gz")).dropna("array", how="all")
    data = data.isel(array=np.lexsort((data["time"], data["subject"])))
    np.testing.assert_allclose(data, expected, atol=1e-4)
    np.testing.assert_array_equal(data["time"], expected["time"])
    assert "et al." in data.attrs["citation"]


def as_objects(frame):
    """rdata cannot write pandas' own strings."""
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), object))
    return frame.set_axis(frame.columns.astype(object), axis=1)


def test_an_invented_export_is_read_as_its_original_would_be(monkeypatch, tmp_path):
    flags = dict.fromkeys(["Only.identified.by.site", "Potential.contaminant"], "")
    export = pd.DataFrame(
        {"Protein.IDs": ["a", "decoy", "b", "unseen"], "Reverse": ["", "+", "", ""], **flags}
        | {"LFQ.intensity.PBS_1": [8.0, 1, 0, 0], "LFQ.intensity.W4_2": [16.0, 1, 4, 0]}
    )
    rdata.write_rda(path := tmp_path / "Silicosis_pg.rda", {"Silicosis_pg": as_objects(export)})
    monkeypatch.setenv("BAYES_LDS_DATA", str(tmp_path))
    monkeypatch.setitem(downloads._FILES, path.name, ("nowhere", pooch.file_hash(path)))
    data = bl.datasets.wang()
    np.testing.assert_array_equal(data, [[3, 4], [np.nan, 2]])
    assert (list(data["gene"]), list(data["time"])) == (["a", "b"], [0, 4])


def test_offline_it_says_which_file_to_put_where(monkeypatch, tmp_path):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setenv("BAYES_LDS_DATA", str(tmp_path))
    monkeypatch.setattr("requests.get", offline)
    with pytest.raises(ValueError, match=rf"Download .*/Cc.rda and save it as {tmp_path}/Cc.rda"):
        bl.datasets.laub()
    (tmp_path / "Cc.rda").write_text("another file")
    with pytest.raises(ValueError, match="hash differs"):
        bl.datasets.laub()
    assert (tmp_path / "Cc.rda").read_text() == "another file"
