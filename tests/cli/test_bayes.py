import pytest

import bayes_lds as bl
from bayes_lds.cli.app import main
from bayes_lds.cli.options import parse_model


def test_sample_and_compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = bl.Oscillator(q=0.1, period=6, timescale=20, r=0.2)
    bl.simulate(model, 100, missing_rate=0.1, seed=0)["data"].to_pandas().to_csv("in.csv")
    main("sample in.csv -o level.nc --seed 0".split())
    main("sample in.csv -o cycle.nc --model oscillator(timescale=20) --seed 0".split())
    assert bl.load("cycle.nc")["posterior/period"].mean() == pytest.approx(6, rel=0.05)
    assert "r_hat" in capsys.readouterr().out
    for words, best, worst in [
        ("level.nc cycle.nc", "cycle.nc", "level.nc"),
        ("in.csv", "oscillator", "trend"),
    ]:
        main(["compare", *words.split()])
        said = capsys.readouterr().out
        assert said.index(best) < said.index(worst)


def test_models_by_name():
    assert parse_model("Level + oscillator(period=2.4e+1)", {"r": 1.0}) == bl.LocalLevel(
        r=1
    ) + bl.Oscillator(period=24)
    for text, message in [
        ("walk", "no model"),
        ("level(p=2)", "no setting p"),
        ("level+knn", "added"),
    ]:
        with pytest.raises(ValueError, match=message):
            parse_model(text, {})
