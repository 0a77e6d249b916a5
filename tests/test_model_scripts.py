import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

SCRIPTS = sorted((Path(__file__).parents[1] / "models").glob("*.py"))
SCRIPTS = [each for each in SCRIPTS if each.stem != "one_gene_screened"]  # tested with the screen
# The most that a posterior sd may be, over the truth: about 1.3 times what 300 genes give.
WIDEST = {
    "autoregressive": {"q": 0.17, "timescale": 0.16, "r": 0.18},
    "covariates": {"q": 0.12, "r": 0.05, "slope": 0.1, "effect": 0.035},
    "detection_limit": {"q": 0.12, "r": 0.07},
    # These dynamics are seen along one path of 24 times, however many genes there are.
    "factor_lds": {"period": 0.08, "decay": 0.04, "q": 0.29, "r": 0.025},
    "local_level": {"q": 0.085, "r": 0.05},
    "local_trend": {"q": 0.085, "slope_variance": 0.14, "r": 0.04},
    "misaligned_pca": {"snr": 0.13, "r": 0.016},
    "shared_profile": {"q": 0.07, "r": 0.07, "subject_variance": 0.11, "subject_ratio": 0.12},
    "oscillator": {"q": 0.1, "period": 0.007, "timescale": 0.14, "r": 0.07},
}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
@pytest.mark.filterwarnings("ignore")
def test_a_script_recovers_what_it_simulated(script, monkeypatch):
    monkeypatch.setattr(sys, "argv", [str(script), "300"])
    names = runpy.run_path(str(script))
    for name, true in names["TRUTH"].items():
        draws = names["fit"]["posterior"][name].values
        assert draws.std() < WIDEST[script.stem][name] * abs(true), name
        assert abs(np.median(draws) - true) < 2.5 * draws.std(), name
