import doctest
import inspect
import os
import re
import subprocess
from pathlib import Path

import pytest
from oracles import shared_file

import bayes_lds as bl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED = "5ddcc04"  # programs that follow the docs of this commit must keep working


def examples(text):
    return "\n".join(re.findall(r"```python\n(.*?)```", text, re.S))


def already_downloaded(url, digest, name, folder):
    return str(folder / name) if (folder / name).exists() else pytest.skip(f"{name} is absent")


def public_names():
    for name in [*bl.__all__, "Imputer", "Profiles", "plots", "write_report"]:
        if inspect.ismodule(each := getattr(bl, name)):
            for inner, function in inspect.getmembers(each, inspect.isfunction):
                if function.__module__.startswith(each.__name__) and inner[0] != "_":
                    yield pytest.param(function, id=f"{name}.{inner}")
        else:
            yield pytest.param(each, id=name)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.stem
)
def test_examples_run_as_they_are_and_as_they_were_released(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = ["git", "-C", ROOT, "show", f"{RELEASED}:{page.relative_to(ROOT)}"]
    released = subprocess.run(shown, capture_output=True, text=True).stdout
    for program in {examples(page.read_text()), examples(released)}:
        exec(program, {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [each for each in targets if not (page.parent / each).exists()] == []


@pytest.mark.parametrize("public", list(public_names()))
def test_a_public_name_has_parameters_returns_and_an_example_that_runs(
    public, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(public)
    if inspect.isfunction(public):
        signature = inspect.signature(public)
        described = text.partition("Parameters\n")[2].partition("\n\n")[0]
        assert set(signature.parameters) - {"options"} <= set(re.findall(r"\w+", described))
        assert ("Returns\n" in text) == (signature.return_annotation is not None)
    if public.__module__.endswith("datasets"):
        folder = Path(os.environ.get("BAYES_LDS_DATA") or shared_file("data/originals"))
        monkeypatch.setenv("BAYES_LDS_DATA", str(folder))
        monkeypatch.setattr("pooch.retrieve", already_downloaded)
        public()
    example = doctest.DocTestParser().get_doctest(text, {}, public.__name__, None, None)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > results.failed == 0
