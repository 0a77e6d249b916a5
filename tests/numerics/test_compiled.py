"""The cache of compiled code, in a copy of the package that can be changed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayes_lds as bl

KERNEL = """
from bayes_lds._numerics.compiled import kernel
from bayes_lds._numerics.lanes import WIDTH

@kernel
def width():
    return WIDTH
"""
PROGRAM = "from bayes_lds.probe import width; print(width(), len(width.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    copy = shutil.copytree(Path(bl.__file__).parent, tmp_path / "bayes_lds", ignore=ignored)
    (copy / "probe.py").write_text(KERNEL)
    return copy


def run(package, **environment):
    plain = {name: each for name, each in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    words = [sys.executable, "-c", PROGRAM]
    return subprocess.check_output(words, cwd=package.parent, env=plain | environment).split()


def test_an_upgrade_of_another_file_replaces_the_compiled_code(package):
    assert [run(package), run(package)] == [[b"32", b"0"], [b"32", b"1"]]
    lanes = package / "_numerics/lanes.py"
    lanes.write_text(lanes.read_text().replace("WIDTH = 32", "WIDTH = 8"))
    assert run(package) == [b"8", b"0"]


def test_it_works_where_nothing_can_be_written(package):
    # Files in the folders' places stop root too, which permissions would not.
    for folder in [package, *(each for each in package.rglob("*") if each.is_dir())]:
        (folder / "__pycache__").touch()
    nowhere = str(package / "probe.py")
    assert run(package, HOME=nowhere, XDG_CACHE_HOME=nowhere) == [b"32", b"0"]
