import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_lds as bl


def read(headers, **options):
    headers = headers.split() if isinstance(headers, str) else headers
    return bl.read(pd.DataFrame(np.ones((2, len(headers))), ["a", "b"], headers), **options)


def groups(labels):
    return pd.factorize(np.asarray(labels))[0].tolist()


@pytest.mark.parametrize(
    ("headers", "times", "subjects", "conditions"),
    [
        ("30 30 -5", [30, 30, -5], "1 1 1", "all all all"),
        ("0 30MIN 2h", [0, 30, 120], "1 1 1", "all all all"),
        ("1d 36h TP_3d", [24, 36, 72], "1 1 1", "all all all"),
        ("0_r1 0_R2 ZT4_rep02", [0, 0, 4], "1 2 2", "all all all"),
        ("0h_S1 0.1h_S2 0.5h_S3", [0, 0.1, 0.5], "1 1 1", "all all all"),
        ("WT_0h_S1 WT_2h_S2 KO_0h_S3", [0, 2, 0], "1 1 1", "WT WT KO"),
        ("WT_2h_rep1 wt_4h_rep1 KO_2h_rep1", [2, 4, 2], "1 1 1", "WT WT KO"),
        ("alpha0 alpha7 alpha14", [0, 7, 14], "1 1 1", "alpha alpha alpha"),
        ("cdc15_10 cdc15_30 cdc15_50", [10, 30, 50], "1 1 1", "cdc15 cdc15 cdc15"),
        ("Day-0 Day-3 Day-7", [0, 3, 7], "1 1 1", "all all all"),
        ("Day-3 Day0 Day3", [-3, 0, 3], "1 1 1", "all all all"),
        (
            "Col-0_0h Col-0_2h phyB-9_0h phyB-9_2h",
            [0, 2, 0, 2],
            "1 1 1 1",
            "Col-0 Col-0 phyB-9 phyB-9",
        ),
        ("H1_0h H1_2h H9_0h H9_2h", [0, 2, 0, 2], "1 1 1 1", "H1 H1 H9 H9"),
        ("0h_I 0h_II 2h_I 2h_II", [0, 0, 2, 2], "I II I II", "all all all all"),
        ("0h_L001 0h_L002 2h_L001 2h_L002", [0, 0, 2, 2], "1 1 1 1", "all all all all"),
        ("M1T0 M2T0 M1T6 M2T6", [0, 0, 6, 6], "M1 M2 M1 M2", "all all all all"),
        (r"D:\90min\a_0h.raw D:\90min\a_2h.raw", [0, 2], "1 1", "a a"),
        ("0h_repA 0h_repB 2h_repA 2h_repB", [0, 0, 2, 2], "A B A B", "all all all all"),
        ("0h_r1_TR1 0h_r1_TR2 2h_r1_TR1 2h_r1_TR2", [0, 0, 2, 2], "1 1 1 1", "all all all all"),
        ("0h_rep1Aligned.out.bam 2h_rep2Aligned.out.bam", [0, 2], "1 2", "all all"),
        ("R848_0h_r1 R848_2h_r1 LPS_0h_r1 LPS_2h_r1", [0, 2, 0, 2], "1 1 1 1", "R848 R848 LPS LPS"),
        (
            "cop1-4_0h cop1-4_2h pH5.5_0h pH5.5_2h",
            [0, 2, 0, 2],
            "1 1 1 1",
            "cop1-4 cop1-4 pH5.5 pH5.5",
        ),
        ("alpha0 alpha7 cdc15_0 cdc15_20", [0, 7, 0, 20], "1 1 1 1", "alpha alpha cdc15 cdc15"),
        ("20230510_WT_0 20230510_WT_30 20230511_WT_60", [0, 30, 60], "1 1 1", "WT WT WT"),
        ("06h 12h 1d", [6, 12, 24], "1 1 1", "all all all"),
        ("13/02/2024 14/02/2024", [0, 24], "1 1", "all all"),
    ],
)
def test_headers(headers, times, subjects, conditions):
    data = read(headers)
    assert list(data["array"].values) == headers.split()
    assert list(data["time"].values) == times
    assert list(data["subject"].values) == subjects.split()
    assert list(data["condition"].values) == conditions.split()


@pytest.mark.parametrize(
    "headers",
    [
        "ALL_1 ALL_2 ALL_3",
        "sample10 sample20 sample30",
        "Liver12 Liver15 Liver23",
        "SRR100 SRR102 SRR104",
        "a_510.d b_512.d c_514.d",
        "run_60min_WT_1 run_60min_WT_2 run_60min_KO_1",
        "05h 1h 2h",
        "20230510_QE_WT_1 20230510_QE_WT_2 20230511_QE_KO_1 20230511_QE_KO_2",
        "E10.5_rep1 E12.5_rep1 E14.5_rep1",
        "Day..1 Day.0 Day.1",
        "D.1 D0 D1",
        "0h_r1 0h_r2 2h_r1 2h_r2_rerun",
        "cry1_0h cry2_0h per1_0h per2_0h cry1_2h cry2_2h per1_2h per2_2h",
        "mock LPS_1h LPS_4h",
        "01/02/2024 03/02/2024",
        "20:00 00:00 04:00",
        "0h_count 0h_tpm 2h_count 2h_tpm",
    ],
)
def test_doubtful_headers_are_refused(headers):
    with pytest.raises(ValueError, match="Cannot read a time"):
        read(headers)


def test_two_readings_are_both_shown_and_the_printed_sheet_settles_it(tmp_path):
    headers = "ZT0_A ZT0_B ZT4_A ZT4_B"
    with pytest.raises(ValueError, match=r"subjects 'A', 'B'(?s:.*)conditions 'A', 'B'") as refusal:
        read(headers)
    (tmp_path / "sheet.csv").write_text(str(refusal.value).split("\n\n")[1])
    data = read(headers, samples=tmp_path / "sheet.csv")
    assert (list(data["time"]), list(data["subject"])) == ([0, 0, 4, 4], list("ABAB"))


def test_long_headers_are_told_apart_in_a_message():
    with pytest.raises(ValueError, match=r"_apple'.*_pear'"):
        read([f"{'a_very_long_project_name_' * 4}{fruit}" for fruit in ("apple", "pear")])


@pytest.mark.parametrize(
    ("headers", "subjects", "conditions"),
    [
        ("early_r1 late_r1 early_r2 late_r2", [0, 0, 1, 1], [0] * 4),
        ("WT_early WT_late KO_early KO_late", [0] * 4, [0, 0, 1, 1]),
        ("Th1_0h Th1_4h Th2_0h Th2_4h", [0] * 4, [0, 0, 1, 1]),
        ("NC_6 NC_8 WE_6 WE_8", [0] * 4, [0, 0, 1, 1]),
    ],
)
def test_given_times_keep_the_subjects_and_conditions(headers, subjects, conditions):
    data = read(headers, times=[0, 9, 0, 9])
    assert (groups(data["subject"]), groups(data["condition"])) == (subjects, conditions)


TIME_STYLES = ["{}", "{}h", "{} min", "T{}", "ZT{}", "Day{}", "day {}", "{}hpi", "t={}"]
SUBJECT_STYLES = ["{}", "r{}", "rep{}", "Rep {}", "mouse{}", "P{}", "0{}"]
WRAPPINGS = ["{}", "/data/run 7/{}.sorted.bam", r"E:\45min\{}.d", "exp12_{}", "{}_counts"]
EXPORTS = {
    "wide": ("gene", "{}"),
    "maxquant": ("Protein IDs", "LFQ intensity {}"),
    "fragpipe": ("Protein", "{} MaxLFQ Intensity"),
    "spectronaut": ("PG.ProteinGroups", "[1] {}.PG.Quantity"),
}


@st.composite
def designs(draw):
    times = draw(
        st.lists(
            st.sampled_from([0, 0.5, 1, 2, 3, 5, 6, 12, 24, 30]),
            min_size=2,
            max_size=5,
            unique=True,
        )
    )
    conditions = draw(
        st.sampled_from([[""], ["WT", "KO"], ["ctrl", "LPS", "IFNg"], ["MCF7", "T47D"]])
    )
    subjects = range(1, draw(st.integers(1, 3)) + 1)
    rows = draw(st.permutations(list(itertools.product(conditions, times, subjects))))
    time, subject, wrapping = (
        draw(st.sampled_from(each)) for each in (TIME_STYLES, SUBJECT_STYLES, WRAPPINGS)
    )
    separator, order = (
        draw(st.sampled_from(["_", " ", "-", ".", ", "])),
        draw(st.permutations(range(3))),
    )
    labels = []
    for c, t, s in rows:
        parts = c, time.format(t), subject.format(s) * (len(subjects) > 1)
        labels.append(wrapping.format(separator.join(filter(None, (parts[k] for k in order)))))
    return labels, rows


@settings(max_examples=400)
@given(designs(), st.sampled_from([*EXPORTS, "long", "transposed"]))
def test_a_design_comes_back_or_is_refused(tmp_path_factory, design, layout):
    labels, rows = design
    values = 1000.5 + np.arange(2.0 * len(labels)).reshape(2, -1)
    name, header = EXPORTS.get(layout, EXPORTS["wide"])
    table = pd.DataFrame(values, pd.Index(["a", "b"], name=name), map(header.format, labels))
    if layout == "long":
        table = table.rename_axis(columns="sample").stack().rename("value")
    path = tmp_path_factory.mktemp("in") / "table.csv"
    (table.T if layout == "transposed" else table).to_csv(path)
    try:
        data = bl.read(path, transpose=layout == "transposed")
    except ValueError as error:
        refusal = str(error)
    else:
        conditions, times, subjects = zip(*rows, strict=True)
        np.testing.assert_array_equal(data, values)
        assert list(data["time"]) == list(times)
        assert groups(data["subject"]) == groups(subjects)
        assert groups(data["condition"]) == groups(conditions)
        return
    assert "sample,time,subject,condition" in refusal


@pytest.mark.parametrize(
    ("values", "others"),
    [
        ("{}_log2FoldChange", "{}_baseMean {}_lfcSE {}_stat {}_padj"),
        ("{}_logFC", "{}_AveExpr {}_t {}_P.Value {}_B"),
        ("{}_r1", "{}_mean"),
        ("mean_{}", "sd_{}"),
        ("{}", "log2FC_{} SD_{}"),
        ("{}_FPKM", "{}_conf_lo {}_conf_hi"),
        ("{}_YPD {}_SD", ""),
    ],
)
def test_statistics_are_set_aside(values, others):
    wanted, aside = (
        [h.format(t) for h in each.split() for t in ("0h", "2h")] for each in (values, others)
    )
    assert list(read(wanted + aside)["array"].values) == wanted


def test_channels_are_no_times():
    for form in ("Reporter intensity corrected {}", "Reporter intensity corrected {} rep1"):
        with pytest.raises(ValueError, match="Cannot read a time"):
            read([form.format(n) for n in range(6)])
