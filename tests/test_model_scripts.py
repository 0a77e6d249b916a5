import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore")
def test_a_script_recovers_what_it_simulated(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), "60"])
    names = runpy.run_path(str(script))
    for name, true in names["TRUTH"].items():
        draws = names["fit"]["posterior"][name].values
        assert abs(np.median(draws) - true) < 4 * draws.std() < 6 * abs(true)
