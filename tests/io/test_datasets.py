import numpy as np
import pytest
from oracles import shared_file

import bayes_lds as bl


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
