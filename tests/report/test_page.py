import numpy as np
import pandas as pd
import pytest

import bayes_lds as bl
from bayes_lds.cli.app import main

NAMES = ["<script>x</script>", r"$\bad{$", "twin", "twin"]


@pytest.mark.parametrize(
    "command",
    [
        "impute",
        "impute --model knn",
        "align",
        "align --select 1",
        "align --select 1 --method alternating",
    ],
)
def test_a_report_answers_five_questions_and_keeps_names_as_text(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"times": np.tile(range(16), 4), "subjects": np.repeat(range(4), 16)}
    values = bl.simulate(
        bl.MisPCA(max_shift=5),
        24,
        snr=100,
        missing_rate=0.05 * ("alt" not in command),
        seed=0,
        **options,
    )["data"].values
    values[0, 3] = 40 if "impute" in command else values[0, 3]
    headers = [f"{t}h_r{s}" for t, s in zip(*options.values(), strict=True)]
    sheet = {
        "array": headers,
        "time": options["times"],
        "subject": np.repeat([NAMES[0], 1, 2, 3], 16),
    }
    pd.DataFrame(sheet).to_csv("sheet.csv", index=False)
    pd.DataFrame(values, NAMES + list(map(str, range(20))), headers).to_csv("in.csv")
    verb, *words = command.split()
    main(
        [verb, "in.csv", "-o", "out.csv", "--report", "out.html", "--samples", "sheet.csv", *words]
    )
    page = (tmp_path / "out.html").read_text()
    assert (page.count("<h2>"), "<script" in page, "http" in page.split("base64")[0]) == (
        5,
        False,
        False,
    )
    assert page.count("<img") >= 2
    assert "&lt;script&gt;" in page


def test_plots_take_any_gene_name_and_either_comparison(rng):
    table = pd.DataFrame(rng.normal(size=(4, 8)), NAMES)
    fits = {
        name: bl.impute(table, model, denoise=True)
        for name, model in zip(NAMES, [None, bl.LocalLevel()], strict=False)
    }
    figure = bl.plots.profiles(fits[NAMES[0]], NAMES[1:3])
    assert [axis.get_title() for axis in figure.axes] == [r"\$\bad{\$", "twin", "twin"]
    for each in (figure, bl.plots.comparison(bl.compare(fits))):
        each.draw_without_rendering()
