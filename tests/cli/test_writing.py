import os
import subprocess
import sys

import pandas as pd
import pytest

import bayes_lds as bl
from bayes_lds.cli.app import main

TABLE = "gene,note,Δ_0h,Δ_1h,Δ_2h,β_0h\n=1+1,@x,1,,3,2\n'=1+1,-,2,3,4,2\n+a,-5,2,3,5,1\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text(TABLE.replace("'=1+1", "''=1+1"))
    return tmp_path


def run(words, before="pass", **environment):
    script = f"import os, sys; from bayes_lds.cli.app import main; {before}; main(sys.argv[1:])"
    command = [sys.executable, "-c", script, *words.split(), "--model", "average"]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_formulas_stay_text_and_read_back_unchanged():
    main("impute in.csv -o out.csv".split())
    written = pd.read_csv("out.csv")
    assert [*written["gene"], *written["note"]] == ["'=1+1", "''=1+1", "'+a", "'@x", "-", "-5"]
    assert list(bl.read("out.csv")["gene"].values) == ["=1+1", "'=1+1", "+a"]


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on file sizes")
def test_a_full_disk_gives_one_message_and_leaves_nothing(folder):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    done = run("impute in.csv -o fit.nc", limit)
    assert (done.returncode, done.stderr.count("\n"), os.listdir(folder)) == (1, 1, ["in.csv"])
    assert "Cannot write fit.nc" in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs SIGTERM")
def test_being_stopped_while_writing_leaves_nothing(folder):
    done = run("impute in.csv -o fit.nc", "os.replace = lambda *_: os.kill(os.getpid(), 15)")
    assert (done.returncode, done.stderr.count("\n"), os.listdir(folder)) == (130, 1, ["in.csv"])


def test_a_console_without_greek():
    done = run("impute in.csv -o out.csv", PYTHONIOENCODING="ascii")
    assert (done.returncode, "u0394" in done.stdout) == (0, True)


@pytest.mark.parametrize("command", ["align", "impute"])
def test_two_outputs_with_one_name_are_refused(command, capsys):
    with pytest.raises(SystemExit):
        main(f"{command} in.csv -o x.tsv --report ./x.tsv".split())
    assert "Two outputs" in capsys.readouterr().err


def test_older_side_files_are_pointed_out(capsys):
    main("impute in.csv -o out.csv --draws 3 --intervals".split())
    assert "Older" not in capsys.readouterr().out
    main("impute in.csv -o out.csv --draws 2".split())
    older = capsys.readouterr().out.partition("Older files")[2]
    assert [name in older for name in ("draw2", "draw3", "lower")] == [False, True, True]


def test_load_opens_whatever_save_wrote():
    simulated = bl.simulate(bl.ProfileMixture(), 60, missing_rate=0.1, seed=0)
    fit = bl.impute(simulated["data"])
    for result in (
        simulated,
        bl.suspects(fit),
        bl.predict(fit, times=[1.5]),
        bl.align(simulated["data"][:8]),
    ):
        bl.save(result, "saved.nc")
        assert bl.load("saved.nc").equals(result)
    bl.save(draws := bl.draw(fit, 2), "saved.nc")
    assert bl.load("saved.nc")[draws.name].equals(draws)
