import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr

import bayes_lds as bl
from bayes_lds.cli.app import main

NAMES = [f"S{n}" for n in range(1, 9)]
TABLE = pd.DataFrame(np.arange(16.0).reshape(2, 8) + 0.5, ["a", "b"], NAMES)
SHEET = pd.DataFrame({"sample": NAMES, "time": [0, 2] * 4})


def design(data):
    return [
        " ".join(f"{x:g}" if n == "time" else x for x in data[n].values)
        for n in ("time", "subject", "condition")
    ]


@pytest.mark.parametrize("form", ["/runs/{}.raw", "X2024.{}_Aligned.out.bam", "{} "])
def test_a_sheet_matches_despite_folders_and_endings(form):
    data = bl.read(TABLE.rename(columns=form.format), samples=SHEET[::-1])
    assert design(data)[0] == "0 2 0 2 0 2 0 2"


def test_a_sheet_chooses_columns_and_the_summary_says_so():
    assert "'S7', 'S8'" in bl.summary(data := bl.read(TABLE, samples=SHEET[:6]))
    assert list(data["array"].values) == NAMES[:6]
    assert "'S1'" in bl.summary(bl.read(TABLE.iloc[:, 1:], samples=SHEET))
    with pytest.raises(ValueError, match=r"lists 'S33'.*'S3'"):
        bl.read(TABLE, samples=SHEET.replace("S3", "S33"))
    with pytest.raises(ValueError, match="repeats 'S2'"):
        bl.read(TABLE, samples=SHEET.replace("S3", "S2"))


def test_a_sheet_of_subjects():
    table = TABLE.set_axis([f"{t}h_r{s}" for s in range(1, 5) for t in (0, 2)], axis=1)
    sheet = pd.DataFrame(
        {"rep": [4, 3, 2, 1], "subject": list("dcba"), "group": list("yyxx"), "age": range(4)}
    )
    data = bl.read(table, samples=sheet)
    assert design(data) == ["0 2 0 2 0 2 0 2", "a a b b c c d d", "x x x x y y y y"]
    assert list(data["age"].values) == list("33221100")
    assert "'age'" in bl.summary(data)


def test_an_unknown_column_that_splits_replicates_needs_a_role(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sheet = SHEET.assign(strain=list("aaaabbbb"), food=list("xxyyxxyy"))
    with pytest.raises(ValueError, match=r"'food'.*\['strain', 'food'\]"):
        bl.read(TABLE, samples=sheet)
    assert design(bl.read(TABLE, samples=sheet, roles={"ignore": "food"}))[2] == "a a a a b b b b"
    TABLE.to_csv(tmp_path / "in.csv")
    sheet.rename(columns={"time": "when"}).to_csv(tmp_path / "sheet.csv", index=False)
    options = "--roles condition=strain --roles condition=food --roles time=when --model average"
    main(f"impute in.csv --samples sheet.csv -o fit.nc {options}".split())
    times, _, conditions = design(bl.load(tmp_path / "fit.nc")["imputed"])
    assert (times, conditions) == ("0 2 0 2 0 2 0 2", "a_x a_x a_y a_y b_x b_x b_y b_y")


def test_a_group_that_holds_the_time_is_not_one_condition_for_each_time():
    groups = SHEET.assign(group=["WT_0h", "WT_2h"] * 2 + ["KO_0h", "KO_2h"] * 2)
    for sheet in (groups, groups.drop(columns="time")):
        assert design(bl.read(TABLE, samples=sheet))[::2] == [
            "0 2 0 2 0 2 0 2",
            "WT WT WT WT KO KO KO KO",
        ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"samples": SHEET.assign(time=["pre", "2h"] * 4)},
            "column 'time' of the sample sheet.*'pre'",
        ),
        ({"samples": SHEET.assign(time=[None, "2h"] * 4)}, "empty for 'S1'"),
        ({"samples": SHEET.assign(sample=list("abcdefgh"))}, "No column of the sample sheet"),
        ({"samples": SHEET, "roles": {"time": "tine"}}, "no such column.*'time'"),
        ({"roles": {"colour": "x"}}, "takes some of"),
        ({"values": "LFQ"}, "matches none"),
        ({"layer": "raw"}, "Only an AnnData"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        bl.read(TABLE, **options)


def geo(*lines):
    table = "ID_REF\tGSM1\tGSM2\tGSM3\tGSM4\na\t1\t2\t3\t4\n"
    kind = "dataset" if lines[0][0] == "^" else "series_matrix"
    return "\n".join([*lines, f"!{kind}_table_begin\n{table}!{kind}_table_end\n"])


def subset(kind, description, samples):
    fields = {"description": description, "sample_id": samples, "type": kind}
    return "^SUBSET = x" + "".join(f"\n!subset_{name} = {text}" for name, text in fields.items())


@pytest.mark.parametrize(
    "text",
    [
        geo(
            "!Sample_title\tone\ttwo\tthree\tfour",
            "!Sample_characteristics_ch1\t" + "\t".join(["time: 0 h", "time: 2 h"] * 2),
            "!Sample_characteristics_ch1\t"
            + "\t".join(["genotype: WT"] * 2 + ["genotype: KO"] * 2),
        ),
        geo(
            subset("time", "0 h", "GSM1,GSM3"),
            subset("time", "2 h", "GSM2,GSM4"),
            subset("genotype/variation", "WT", "GSM1,GSM2"),
            subset("genotype/variation", "KO", "GSM3,GSM4"),
        ),
        geo(
            "!Sample_title\tWT_0h\tWT_2h\tKO_0h\tKO_2h",
            "!Sample_characteristics_ch1" + "\ttissue: liver" * 4,
            "!Sample_characteristics_ch1" + "\tdate: 2010-03-01" * 2 + "\tdate: 2010-03-02" * 2,
        ),
        "#1.3\n1\t4\t1\t2\nid\tsymbol\tw\tx\ty\tz\ntime\tna\t0\t2\t0\t2\nstrain\tna\tWT\tWT\tKO\tKO\na\tA\t1\t2\t3\t4\n",
        ",WT,,KO,\ngene,0,2,0,2\na,1,2,3,4\n",
        "Heat shock\n,WT,WT,KO,KO\ngene,0h,2h,0h,2h\na,1,2,3,4\n",
        "gene,w,x,y,z\ncondition,WT,WT,KO,KO\ntime,0,2,0,2\na,1,2,3,4\n",
    ],
)
def test_metadata_in_the_file(text, tmp_path):
    (tmp_path / "in.txt").write_text(text)
    data = bl.read(tmp_path / "in.txt")
    assert (data.values.tolist(), design(data)[::2]) == ([[1, 2, 3, 4]], ["0 2 0 2", "WT WT KO KO"])


@pytest.mark.parametrize("form", ["layer", "no X", "sparse", "backed", "backed sparse", "file"])
def test_anndata(form, tmp_path):
    values, obs = TABLE.T.to_numpy(), pd.DataFrame({"time": ["0h", "2h"] * 4}, NAMES)
    if "backed" not in form and form != "file":
        obs["time"] = pd.to_timedelta(obs["time"])
    x = {"layer": values * 2, "no X": None}.get(
        form, scipy.sparse.csr_matrix(values) if "sparse" in form else values
    )
    adata = anndata.AnnData(x, obs, pd.DataFrame(index=TABLE.index), layers={"raw": values})
    if "backed" in form or form == "file":
        adata.write_h5ad(path := tmp_path / "in.h5ad")
        adata = path if form == "file" else anndata.read_h5ad(path, backed="r")
    data = bl.read(adata, layer="raw" if form in ("layer", "file") else None)
    np.testing.assert_array_equal(data, TABLE)
    assert (design(data)[0], data.attrs["time_unit"]) == ("0 2 0 2 0 2 0 2", "h")
    with pytest.raises(ValueError, match=r"no layer 'counts'.*'raw'"):
        bl.read(adata, layer="counts")


def test_the_imputer_keeps_the_design_that_read_finds():
    data = xr.DataArray([[1, np.nan, 11.0]], {"time": ("array", [0, 1, 10])}, ("gene", "array"))
    for table in (
        data,
        pd.DataFrame(data.values, columns=["0h", "1h", "10h"]),
        pd.DataFrame(data.values, columns=[0, 1, 10]),
    ):
        assert bl.Imputer(bl.LocalLevel(q=1, r=0)).fit_transform(table)[0, 1] == pytest.approx(2)


def test_a_factor_that_only_the_headers_hold_is_kept():
    names = [f"{g}_{d}_{t}h" for g in ("WT", "KO") for d in ("veh", "LPS") for t in (0, 2)]
    sheet = pd.DataFrame({"sample": names, "genotype": [each[:2] for each in names]})
    assert len(set(bl.read(TABLE.set_axis(names, axis=1), samples=sheet)["condition"].values)) == 4


def test_a_column_of_units():
    sheet = SHEET.assign(time=[30, 1] * 4, unit=["min", "h"] * 4)
    assert design(bl.read(TABLE, samples=sheet))[0] == "30 60 30 60 30 60 30 60"


@pytest.mark.parametrize("row", ["IL6,BLQ,BLQ,BLQ,BLQ,3.5", "ct,11,25,30,42,50", "rep,1,2,1,2,1"])
def test_a_first_gene_is_no_header_row(row, tmp_path):
    (tmp_path / "in.csv").write_text(f",0h,2h,4h,8h,12h\n{row}\n" + "g,1.1,2.2,3.1,4.1,2.2\n" * 3)
    assert bl.read(tmp_path / "in.csv").shape == (4, 5)
