"""Files in saved/ were written by released versions. They are never regenerated."""

from pathlib import Path

import numpy as np
import pytest

import bayes_lds as bl


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).with_name("saved").glob("*.nc")), ids=lambda path: path.stem
)
def test_a_released_format_still_opens_and_predicts(path):
    fit = bl.load(path)
    for name in ("estimate", "upper"):
        np.testing.assert_allclose(
            bl.predict(fit)["imputed"][name], fit["imputed"][name], rtol=1e-4, atol=1e-4
        )
    assert bl.draw(fit, 2, seed=0).notnull().all()
