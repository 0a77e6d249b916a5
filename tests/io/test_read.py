import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas._libs.parsers import STR_NA_VALUES

import bayes_lds as bl
from bayes_lds.io.tables import write_tables

CLEAN = "gene\t0\t10\t30\nNA\t1.5\t\t-2\n0012\t0\t3.25\t4e-1\n1-Mar\t7\t8\t9\n"
VALUES = [[1.5, np.nan, -2], [0, 3.25, 0.4], [7, 8, 9]]
SAVED_AS = {
    "tabs": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "semicolons and decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(".", ","),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "unicode text": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.replace("gene", "gène").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Heat shock, run 2\n\n" + CLEAN,
    "padded title": "Heat shock\t\t\t\n\t\t\t\n" + CLEAN,
    "comments": "# made, by hand\n" + CLEAN + "# end\n",
    "blank rows": CLEAN.replace("\n0012", "\n\n\t\t\t\n0012") + "\n\n",
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "trailing separators in rows only": CLEAN.replace("\n", "\t\n").replace("30\t", "30"),
    "title with commas": "Yeast, heat shock, 2020\n" + CLEAN.replace("\t", ","),
    "comment with commas": "# by A, B, C, D\n" + CLEAN.replace("\t", ","),
    "no last newline": CLEAN.rstrip(),
    "from R": CLEAN.removeprefix("gene\t"),
    "spaces": CLEAN.replace("\t", "\t "),
    "quoted": "\n".join('"' + line.replace("\t", '","') + '"' for line in CLEAN.splitlines()),
}


@pytest.fixture
def read(tmp_path):
    def from_text(text, **options):
        (tmp_path / "table.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return bl.read(tmp_path / "table.txt", **options)

    return from_text


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(read, form):
    data = read(SAVED_AS[form])
    np.testing.assert_array_equal(data, VALUES)
    assert list(data["gene"].values) == ["NA", "0012", "1-Mar"]
    assert list(data["time"].values) == [0, 10, 30]


def test_gzip_whole_and_cut_short(tmp_path):
    packed, path = gzip.compress(CLEAN.encode()), tmp_path / "table.csv.gz"
    path.write_bytes(packed)
    np.testing.assert_array_equal(bl.read(path), VALUES)
    path.write_bytes(packed[:-12])
    with pytest.raises(ValueError, match=r"table\.csv\.gz.*ended"):
        bl.read(path)


@pytest.mark.parametrize("mark", [*sorted(STR_NA_VALUES), "#DIV/0!", "#VALUE!", "#num!", " Na "])
def test_usual_marks_are_missing(read, mark):
    np.testing.assert_array_equal(read(CLEAN.replace("\t\t", f"\t{mark}\t")), VALUES)
    frame = pd.DataFrame([[1, mark, "2.5"]], dtype=object)
    np.testing.assert_array_equal(bl.read(frame), [[1, np.nan, 2.5]])


@pytest.mark.parametrize("text", ["low", ">9", "1,234", "TRUE", "-inf", "1e999"])
def test_other_text_is_refused_with_its_place_unless_declared(read, text):
    odd = CLEAN.replace("3.25", text)
    with pytest.raises(ValueError, match=r"gene '0012' \(row 2\), column '10'.*missing="):
        read(odd)
    assert read(odd, missing=text).isnull().sum() == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table"),
        ("gene\t1\t2\n", "no genes"),
        (CLEAN + "short\t1\n", "'short.*2 cells"),
        (b"\x89PNG\r\n\0\0\0\rIHDR", "not text"),
        ("g;1;2\na;1,5;1.200\n", "'1.200'.*decimal commas"),
        ("g;1;2\na;8,200,893;1\n", "without thousands separators"),
        ("g,GSM1,GSM2\na,1,2\n", "(?s)'GSM1', 'GSM2'.*times="),
        ("g,WT_1,WT_2\na,1,2\n", "Cannot read a time"),
        ("g,0,0.1,30,30.1\na,1,2,3,4\n", "'30.1'.*renamed"),
        ("g,0,0.1,30,60\na,1,2,3,4\n", "'0.1'.*renamed"),
        ("g,d1_ZT0,d1_ZT6,d2_ZT0,d2_ZT6\na,1,2,3,4\n", "Cannot read a time"),
        ("g,X.30,X0\na,1,2\n", "Cannot read a time"),
        ("YAL1,0.51,-0.3,1.2\nYAL2,1,2,3\n", "Add a header"),
        ("0,10,20\n0.5,1,2\nNA,1,2\n", "not gene names"),
        ("Time (h),1,2\n0,1,2\n", "transpose"),
        ('g,1,2\n"a,1,2\nb",1,2\n', "stray quote"),
        ("g,D1,D2,H1,H2\na,1,2,3,4\n", "count samples"),
        ("time_h,7157,1956\n0,1,2\n30,1,2\n", "transpose"),
        (CLEAN + "#N/A\t1\n", "2 cells"),
        ("gene,site,time,rep,value\na,x,0,1,1\na,y,0,1,9\n", "'site' tells them apart"),
        ("gene,day,hour,value\na,0,1,1\na,0,2,1\na,1,1,1\n", "could each give the time"),
        ("gene,time,mean\na,0,1\n", "values="),
        ("g,5,30min,1h\na,1,2,3\n", "mix time units"),
        ("g,0_r1,0_r2,5\na,1,2,3\n", "label 3 does not"),
    ],
)
def test_unclear_files_are_refused(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@given(
    st.lists(st.text('ab ,;\t"é=0', min_size=1).filter(str.strip), min_size=2, max_size=2),
    st.lists(st.floats(1e-50, 1e50) | st.floats(-9, -1) | st.just(np.nan), min_size=6, max_size=6),
    st.sampled_from([".tsv", ".csv", ".csv.gz"]),
)
def test_what_is_written_reads_back_exactly(tmp_path_factory, genes, numbers, suffix):
    data = bl.read(pd.DataFrame(np.reshape(numbers, (2, 3)), genes, ["0", "5", "5"]))
    path = tmp_path_factory.mktemp("out") / f"table{suffix}"
    write_tables({path: data}, data.attrs)
    assert bl.read(path).equals(data)
