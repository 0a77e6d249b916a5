"""Invented files, each shaped like the export of some software."""

import csv
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import shared_file

import bayes_lds as bl
from bayes_lds.cli.app import main

MADE = Path(__file__).parent / "exports"


def cases(folder):
    with open(folder / "expected.tsv") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def check(folder, case):
    options = json.loads(case["keywords"] or "{}")
    options |= {"samples": folder / options["samples"]} if "samples" in options else {}
    if case["must"] == "refuse" or Path(case["file"]).stem in AMBIGUOUS:
        with pytest.raises(ValueError, match="sample,time,subject,condition"):
            bl.read(folder / case["file"], **options)
        return
    data = bl.read(folder / case["file"], **options)
    times = np.unique(data["time"])
    found = {"genes": data.shape[0], "arrays": data.shape[1], "missing": int(data.isnull().sum())}
    found["conditions"] = len(set(data["condition"].values))
    if "," in case["times"]:
        listed = np.array(case["times"].split(","), float)
        np.testing.assert_allclose((times - times[0]) / np.ptp(times), listed / listed[-1])
    else:
        found["times"] = len(times)
    assert {n: str(each) for n, each in found.items() if case[n]} == {
        n: case[n] for n in found if case[n]
    }


AMBIGUOUS = (
    "circadian_letter_reps",
    "mixed_units",
    "underscore_decimal",
    "day_and_hour",
    "clock_times",
)


@pytest.mark.parametrize("case", cases(MADE), ids=lambda case: case["why"] or case["file"])
def test_made_exports(case):
    check(MADE, case)


def test_public_exports():
    folder = shared_file("exports/expected.tsv").parent
    real = [case for case in cases(folder) if case["file"].startswith("real/")]
    assert real
    for case in real:
        check(folder, case)


def as_text(path):
    return pd.read_csv(path, sep="\t", dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    ("name", "values", "rows"),
    [
        ("maxquant_proteinGroups.txt", "^LFQ", slice(0, 27)),
        ("fragpipe_combined_protein.tsv", "MaxLFQ", slice(None)),
        ("spectronaut_pivot.tsv", "Quantity", slice(None)),
        ("perseus.txt", "_r", slice(2, None)),
        ("htseq.tsv", "_r", slice(0, 30)),
        ("lfc_and_pvalues.tsv", "lfc", slice(None)),
        ("gene_named_AID.pcl", "h$", slice(1, None)),
    ],
)
def test_all_that_is_set_aside_comes_back_untouched(name, values, rows, tmp_path):
    main(["impute", str(MADE / name), "-o", str(tmp_path / "out.txt")])
    before, after = as_text(MADE / name), as_text(tmp_path / "out.txt")
    modelled = before.index[rows], before.filter(regex=values).columns
    np.testing.assert_array_equal(
        after.loc[modelled].astype(float), bl.impute(MADE / name)["imputed/estimate"]
    )
    before.loc[modelled] = after.loc[modelled]
    pd.testing.assert_frame_equal(after, before)


def test_the_summary_names_what_is_set_aside_in_python_too(tmp_path, capsys):
    source = MADE / "maxquant_proteinGroups.txt"
    main(["impute", str(source), "-o", str(tmp_path / "fit.nc")])
    printed = capsys.readouterr().out.split()
    words = bl.summary(tmp_path / "fit.nc")
    assert words.split() == printed[: printed.index("Wrote")]
    for fact in ("MaxQuant", "2 decoys, 1 contaminants", "'Peptides'", "LFQ intensity"):
        assert fact in words
        assert fact in bl.summary(bl.read(source))


@pytest.mark.parametrize("suffix", [".tsv", ".xlsx", ".parquet"])
def test_draws_from_a_saved_result_have_the_exports_layout(suffix, tmp_path):
    source = MADE / "maxquant_proteinGroups.txt"
    bl.save(bl.impute(source), tmp_path / "fit.nc")
    main(["draw", str(tmp_path / "fit.nc"), "-o", str(tmp_path / f"out{suffix}"), "--draws", "1"])
    before, after = bl.read(source), bl.read(tmp_path / f"out.draw1{suffix}")
    assert after.where(before.notnull()).equals(before)
    assert after.notnull().all()
    assert after.attrs["unused_rows"] == before.attrs["unused_rows"]


def test_a_long_report_keeps_its_rows_and_gains_one_for_each_gap(tmp_path):
    source = MADE / "diann_report_long.tsv"
    main(["impute", str(source), "-o", str(tmp_path / "out.tsv")])
    before, after = as_text(source), as_text(tmp_path / "out.tsv")
    added = after["Precursor.Id"] == ""
    pd.testing.assert_frame_equal(after[~added].reset_index(drop=True), before)
    assert added.sum() == 1
    np.testing.assert_array_equal(
        bl.read(tmp_path / "out.tsv"), bl.impute(source)["imputed/estimate"]
    )


def test_a_report_in_parquet_and_its_precursors(tmp_path):
    report = pd.read_csv(MADE / "diann_report_long.tsv", sep="\t")
    report["Precursor.Id"] += report["Protein.Group"]
    report.to_parquet(tmp_path / "report.parquet")
    np.testing.assert_array_equal(
        bl.read(tmp_path / "report.parquet"), bl.read(MADE / "diann_report_long.tsv")
    )
    precursors = bl.read(report, names="Precursor.Id")
    assert (len(precursors), precursors[0, 0]) == (6, report["Precursor.Quantity"][0])


@pytest.mark.parametrize(
    "name", ["maxquant_proteinGroups.txt", "fragpipe_combined_protein.tsv", "spectronaut_pivot.tsv"]
)
def test_exports_that_went_through_r(name):
    table = pd.read_csv(MADE / name, sep="\t")
    table.columns = table.columns.str.replace(r"^\[", "X[", regex=True).str.replace(
        r"\W", ".", regex=True
    )
    renamed, original = bl.read(table), bl.read(MADE / name)
    np.testing.assert_array_equal(renamed, original)
    for each in ("gene", "time", "subject", "condition"):
        assert list(renamed[each].values) == list(original[each].values)


@pytest.mark.parametrize("values", ["Intensity", "^Intensity .", None])
def test_another_family_of_values_and_other_names(values):
    table = pd.read_csv(MADE / "maxquant_proteinGroups.txt", sep="\t")
    family = table.filter(regex="^Intensity .")
    data = bl.read(
        MADE / "maxquant_proteinGroups.txt", values=values or list(family), names="gene names"
    )
    np.testing.assert_array_equal(data.fillna(0), family[:27])
    assert (data["gene"][0], len(set(data["condition"].values))) == ("prt000", 2)
