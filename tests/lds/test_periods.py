import numpy as np
import pytest
from oracles import shared_file

import bayes_lds as bl

TIMES = np.arange(20.0)
BOTH = bl.LocalLevel() + bl.Oscillator()


def cycles(period, rng):
    waves = np.cos(2 * np.pi * (TIMES / period + rng.random((500, 1))))
    return rng.normal(size=(500, 1)) * waves + rng.normal(0, 0.3, (500, 20))


def test_the_evidence_peaks_at_the_period_and_shows_its_rival(rng):
    fit = bl.impute(np.vstack([cycles(8, rng), cycles(8, rng), cycles(3, rng)]), bl.Oscillator())
    evidence = fit["periods/period_evidence"]
    assert evidence.idxmax() == pytest.approx(8, rel=0.1)
    assert bl.plots.periods(fit).axes[0].lines[1].get_xdata()[0] == evidence.attrs["learned"]
    assert "correlated in time" in fit.attrs["notes"]


def test_a_cycle_that_fits_raises_no_warning_and_has_its_parts(rng):
    wave, drift = cycles(8, rng), rng.normal(0, 0.3, (500, 20)).cumsum(axis=1)
    fit = bl.impute(wave + drift, BOTH, denoise=True)
    assert not fit.attrs["notes"]
    parts = fit["parts"].to_dataset()
    np.testing.assert_allclose(sum(parts.values()), fit["profiles/estimate"])
    assert np.corrcoef(parts["oscillator"].values.ravel(), wave.ravel())[0, 1] > 0.8


def test_odd_and_even_arrays_are_not_passed_off_as_a_rhythm(rng):
    values = rng.normal(size=(500, 1)) * (-1) ** TIMES + rng.normal(0, 0.3, (500, 20))
    with pytest.warns(bl.ResultWarning, match="twice the sampling step"):
        bl.impute(values, bl.Oscillator())


def test_the_cell_cycle_is_found_only_with_drift_which_the_warning_advises():
    alpha = shared_file("data/spellman1998_alpha.tsv.gz")
    assert "LocalLevel() + Oscillator()" in bl.impute(alpha, bl.Oscillator()).attrs["notes"]
    assert 58 < bl.impute(alpha, BOTH)["posterior/oscillator_period"].mean() < 68


def test_a_simulated_cycle_under_strong_drift_gets_the_same_advice(rng):
    times = np.arange(18) * 7.0
    waves = np.cos(2 * np.pi * (times / 63 - rng.random((1000, 1)))) * (rng.random((1000, 1)) < 0.3)
    values = (
        0.5 * waves + rng.normal(0, 0.3, (1000, 1)) * times / 60 + rng.normal(0, 0.15, (1000, 18))
    )
    assert (
        "LocalLevel() + Oscillator()"
        in bl.impute(values, bl.Oscillator(), times=times).attrs["notes"]
    )
    assert 58 < bl.impute(values, BOTH, times=times)["posterior/oscillator_period"].mean() < 68
