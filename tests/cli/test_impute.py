import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from oracles import shared_file

import bayes_lds as bl
from bayes_lds.cli.app import main

TABLE = "Probe,30,0,10\n[bold]a,3,1,\nb,NA,2.50,2\nnone,,,\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(TABLE)
    return tmp_path


def test_output_has_the_inputs_layout(folder, capsys):
    main("impute in.csv -o out.csv --q 1 --r 0".split())
    out = pd.read_csv("out.csv", index_col=0)
    assert [out.index.name, *out.columns, *out.index] == "Probe 30 0 10 [bold]a b none".split()
    np.testing.assert_allclose(out, [[3, 1, 5 / 3], [2, 2.5, 2], [np.nan] * 3])
    said = " ".join(capsys.readouterr().out.split())
    for fact in ("3 genes x 3 arrays", "0, 10, 30", "2 of 5 missing", "1 genes with no values"):
        assert fact in said


def test_intervals_and_draws_match_python_and_the_saved_result(folder):
    main("impute in.csv -o out.tsv.gz --intervals --draws 2 --seed 5 --ci-prob 0.8".split())
    fit = bl.impute("in.csv", ci_prob=0.8, seed=5)
    np.testing.assert_array_equal(bl.read("out.upper.tsv.gz"), fit["imputed"]["upper"])
    np.testing.assert_array_equal(bl.read("out.draw2.tsv.gz"), bl.draw(fit, 2, seed=5)[1])
    main("impute in.csv -o fit.nc --draws 2 --seed 5".split())
    main("draw fit.nc -o again.csv --draws 2 --seed 5".split())
    np.testing.assert_array_equal(bl.read("again.draw2.csv"), bl.read("out.draw2.tsv.gz"))
    np.testing.assert_array_equal(
        bl.load("fit.nc")["draws/completed"][1], bl.read("again.draw2.csv")
    )


def test_reading_options(folder):
    main("impute in.csv -o out.nc --times -5,0,5 --missing 3 --missing -1 --subjects a,a,a".split())
    imputed = bl.load("out.nc")["imputed"]
    assert (list(imputed["time"].values), imputed.attrs["n_missing"]) == ([-5, 0, 5], 6)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("in.csv -o ./in.csv", "never overwritten"),
        ("in.csv -o link.csv", "never overwritten"),
        ("x.lower.csv -o x.csv --intervals", "never overwritten"),
        ("in.csv -o nowhere/out.csv", "does not exist"),
        ("in.csv -o out.docx", "format"),
        ("absent.csv -o out.csv", "absent.csv"),
        ("in.csv -o out.csv --q -1", "q must be"),
        ("in.csv -o out.csv --times 1,b,3", "must be numbers"),
    ],
)
def test_errors_are_one_message_and_write_nothing(folder, capsys, words, message):
    (folder / "link.csv").symlink_to("in.csv")
    (folder / "x.lower.csv").write_text(TABLE)
    with pytest.raises(SystemExit, match="1"):
        main(["impute", *words.split()])
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in folder.iterdir()] == [TABLE] * 3


def test_a_failed_write_keeps_the_old_output(folder, monkeypatch):
    def fail(columns, path, suffix, layout):
        path.write_text("half")
        raise OSError("No space left on device")

    (folder / "out.csv").write_text(TABLE)
    monkeypatch.setattr("bayes_lds.io.tables._write_text", fail)
    with pytest.raises(SystemExit):
        main("impute in.csv -o out.csv".split())
    assert [path.read_text() for path in folder.iterdir()] == [TABLE] * 2


def test_demo(capsys, folder):
    main(["demo"])
    assert (folder / "demo/demo_report.html").exists()
    assert "of the hidden values lie in their 90% intervals" in capsys.readouterr().out


@pytest.mark.parametrize("real", [True, False])
def test_a_genome_is_filled_without_loading_pymc_or_arviz(real):
    source = shared_file("data/spellman1998_cdc15.tsv.gz") if real else "genome.tsv.gz"
    if not real:
        table = bl.simulate(bl.FactorLDS(), 3000, times=range(24), missing_rate=0.05, seed=0)[
            "data"
        ]
        table[:183] = float("nan")
        table.round(2).to_pandas().add_prefix("g", axis=0).to_csv(source, sep="\t")
    script = (
        "import sys; from bayes_lds.cli.app import main; main(sys.argv[1:]);"
        "sys.exit(bool({'pymc', 'arviz'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script, "impute", source, "-o", "out.tsv"], check=True)
    before, after = (pd.read_csv(path, sep="\t", index_col=0) for path in (source, "out.tsv"))
    pd.testing.assert_frame_equal(after.where(before.notna()), before)
    assert after.isna().sum().sum() == 183 * 24


def test_a_baseline_and_the_self_check(capsys):
    main("impute in.csv -o out.csv --model average".split())
    assert bl.read("out.csv")[0, 2] == 2
    bl.simulate(bl.ProfileMixture(), 200, missing_rate=0.1, seed=0)["data"].to_pandas().to_csv(
        "big.csv"
    )
    main("check big.csv".split())
    said = capsys.readouterr().out
    assert said.index("Suspect arrays") < said.rindex("ProfileMixture") < said.rindex("GeneAverage")
