import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import shared_file

import bayes_lds as bl
from bayes_lds.cli.app import main
from bayes_lds.io.tables import write_tables


@pytest.mark.parametrize(
    ("name", "shape", "first_gene"),
    [
        ("Dunham2002.pcl", (None, 16), "YKR005C"),
        ("spellman.cdt", (None, 60), "YKR091W"),
        ("GDS507.soft.gz", (22645, 17), "200000_s_at"),
        ("Leukemia_hgu95av2.trim.gct.gz", (9020, 48), "AADAC"),
    ],
)
def test_files_without_times_are_refused_until_given_some(name, shape, first_gene):
    path = shared_file(f"formats/{name}")
    with pytest.raises(ValueError, match=r"(?s)Cannot read a time.*times="):
        bl.read(path)
    data = bl.read(path, times=range(shape[1]))
    assert (data["gene"][0], len(data)) == (first_gene, shape[0] or len(data))
    assert not data.to_pandas().eq(1).all(axis=1).any()  # the weights are no gene


CDT = "GID\tORF\tNAME\tGWEIGHT\t0h\t2h\nAID\t\t\t\tARRY0X\tARRY1X\nEWEIGHT\t\t\t\t1\t1\n"
CDT += "GENE1X\tYAL1\tone\t1\t0.5\t1.5\nGENE0X\tYAL2\ttwo\t1\t-0.5\t\n"
SOFT = "^DATASET = GDS1\n!dataset_title = Invented\n#ID_REF = probe\n!dataset_table_begin\n"
SOFT += "ID_REF\tIDENTIFIER\tGSM1\tGSM2\nYAL1\tone\t0.5\t1.5\nYAL2\ttwo\t-0.5\tnull\n"


@pytest.mark.parametrize(
    ("name", "text"), [("a.cdt", CDT), ("a.soft", SOFT + "!dataset_table_end\n")]
)
def test_invented_cluster_and_geo_files(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    data = bl.read(tmp_path / name, times=[0, 2])
    assert list(data["gene"]) == ["YAL1", "YAL2"]
    np.testing.assert_array_equal(data, [[0.5, 1.5], [-0.5, np.nan]])


def test_files_with_times():
    geo = bl.read(shared_file("formats/GSE3431_series_matrix.txt.gz"))
    assert (geo.shape, list(geo["time"]), geo["array"][0]) == (
        (9335, 36),
        [*range(1, 37)],
        "GSM77298",
    )
    jtk = bl.read(shared_file("formats/JTK_Example2_data.txt"))
    assert (list(jtk["time"]), set(jtk["subject"].values)) == (
        [*np.arange(0, 49, 4).repeat(2)],
        {"1", "2"},
    )
    with pytest.raises(ValueError, match=r"found 20 sheets.*Expected one table"):
        bl.read(shared_file("formats/Example2_JTK.xlsx"))


WIDE = pd.DataFrame(
    {
        "Probe": ["1-Mar", "0012", "=A1", "=A1"],
        "Symbol": list("abcd"),
        "0h": [1.5, 2, 3, 4],
        "2h": [np.nan, 3, 4, 5.25],
        "Length": [9, 8, 7, 6],
        "4h": [3.5, 4, 5, 6],
    }
)


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".csv"])
def test_names_annotations_and_headers_come_back(suffix, tmp_path):
    source, out = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    options = (
        {"engine_kwargs": {"options": {"strings_to_formulas": False}}} if suffix == ".xlsx" else {}
    )
    kind = {".xlsx": "excel"}.get(suffix, suffix[1:])
    getattr(WIDE, f"to_{kind}")(source, index=False, **options)
    main(["impute", str(source), "-o", str(out), "--q", "1", "--r", "0"])
    options = {
        ".xlsx": {"engine": "calamine", "dtype": {"Probe": str}},
        ".csv": {"dtype": {"Probe": str}},
    }
    back = getattr(pd, f"read_{kind}")(out, **options.get(suffix, {}))
    back["Probe"] = back["Probe"].str.removeprefix("'" * (suffix == ".csv"))
    pd.testing.assert_frame_equal(back.astype({"Length": int}), WIDE.fillna(2.5), check_dtype=False)
    assert bl.read(source).equals(bl.read(WIDE))


def test_long_and_transposed_tables_come_back_as_they_went_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "long.csv").write_text(
        "Gene,Time (h),Replicate,Value\na,0,x,1\na,4,x,3\nb,2,x,7\nb,0,y,2\n"
    )
    data = bl.read("long.csv")
    assert (data.attrs["time_unit"], list(data["time"]), list(data["subject"])) == (
        "h",
        [0, 4, 2, 0],
        list("xxxy"),
    )
    main("impute long.csv -o out.csv --q 1 --r 0".split())
    assert (tmp_path / "out.csv").read_text().splitlines()[:4] == [
        "Gene,Time (h),Replicate,Value",
        "a,0,x,1",
        "a,4,x,3",
        "a,2,x,2",
    ]
    for corner in ("time", "array"):
        text = f"{corner},7157,1956\n0h,1,2\n2h,,3\n4h,5,4\n"
        (tmp_path / "side.csv").write_text(text)
        with pytest.raises(ValueError, match="transpose"):
            bl.read("side.csv")
        main("impute side.csv -o out.csv --q 1 --r 0 --transpose".split())
        assert (tmp_path / "out.csv").read_text() == text.replace(",,", ",3,")


def test_a_sample_sheet(tmp_path):
    table = pd.DataFrame([[1.0, 2, 3]], columns=["GSM3", "GSM1", "GSM2"])
    (tmp_path / "sheet.csv").write_text(
        "sample,Time,Treatment\nGSM1,30min,a\nGSM2,1h,a\nGSM3,0,b\n"
    )
    data = bl.read(table, samples=tmp_path / "sheet.csv")
    assert (list(data["time"]), list(data["condition"])) == ([0, 30, 60], list("baa"))
    with pytest.raises(ValueError, match="'GSM9'"):
        bl.read(table.rename(columns={"GSM3": "GSM9"}), samples=tmp_path / "sheet.csv")


@given(st.text('ab01.,;\t\n" #NA', max_size=60))
def test_any_text_is_read_or_refused_clearly(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("in") / "table.txt"
    path.write_text("gene,0,1\n" * (len(text) % 2) + text)
    try:
        assert bl.read(path).ndim == 2
    except ValueError as error:
        assert len(str(error)) > 20


def test_limits_apply_to_compressed_files(tmp_path, monkeypatch):
    monkeypatch.setattr("bayes_lds.io.limits.MOST_BYTES", 10_000)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"gene,0,1\n" + b"a,1,2\n" * 10_000))
    with pytest.raises(ValueError, match="limit"):
        bl.read(tmp_path / "big.csv.gz")
    with pytest.raises(ValueError, match="past the limit"):
        bl.read(np.broadcast_to(1.0, (10**7, 100)))


def test_a_pile_of_zeros_is_pointed_out_and_counts_are_not(rng):
    logs = rng.normal(8, 2, (300, 1)) + rng.normal(0, 0.3, (300, 8))
    fit = bl.impute(np.where(rng.random(logs.shape) < 0.05, 0, logs))
    assert ("missing=0" in fit.attrs["notes"], fit["imputed"].attrs["n_missing"]) == (True, 0)
    assert bl.impute(rng.poisson(2 ** (logs - 7))).attrs["notes"] == ""


def test_a_filtered_long_frame_keeps_its_genes_and_other_columns(tmp_path):
    long = pd.DataFrame(
        {
            "id": range(6),
            "gene": list("aabbcc"),
            "symbol": list("AABBCC"),
            "time": ["30min", "1h"] * 3,
            "value": [1.0, 2, 3, 4, 5, 6],
        }
    )
    data = bl.read(long.iloc[[0, 1, 5, 4]])
    assert (data.values.tolist(), data.attrs["unused_columns"]) == ([[1, 2], [5, 6]], "'id'")
    write_tables({tmp_path / "out.csv": data}, data.attrs)
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv")[:2], long.drop(columns="id")[:2], check_dtype=False
    )
