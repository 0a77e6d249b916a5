"""Stretched time, cycles, and noise that is no signal."""

import alignment as studies
import arviz as az
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bayes_lds as bl
from bayes_lds.core.design import Design
from bayes_lds.io.reading import as_course
from bayes_lds.mispca.detection import Coloured
from bayes_lds.mispca.sides import Genes, Subjects
from bayes_lds.mispca.signature import Lattice
from bayes_lds.mispca.warps import Warps


@given(st.integers(-9, 9), st.floats(-0.6, 0.6), st.floats(0, 40))
def test_a_warp_reads_the_signature_at_the_stated_time(shift, log, pivot):
    lattice = Lattice.of(Design.of([3, 4, 6, 9, 15, 27]), None, False)
    wave = np.sin(2 * np.pi * np.arange(lattice.size) / lattice.size)
    read = Warps(np.array([shift]), np.array([log]), pivot).reader(lattice) @ wave
    steps = pivot + ((lattice.times - 3) / lattice.step - pivot - shift) / np.exp(log)
    np.testing.assert_allclose(read, np.sin(2 * np.pi * steps / lattice.size), atol=1e-3)


@pytest.mark.parametrize("kind", ["white", "AR 0.8", "mixed", "smooth"])
@pytest.mark.parametrize("over", ["gene", "subject"])
def test_coloured_noise_has_uniform_p_values_and_no_signal(over, kind, rng):
    p_values = []
    for _ in range(25):
        course = as_course(table := studies.table_of_noise(kind, over, rng))
        side = Genes.of(course, False) if over == "gene" else Subjects.of(course, 1)
        p_values.append(side.p_value(Coloured.of(side.series, course.design.times)))
    assert stats.kstest(p_values, "uniform").pvalue > 0.005
    assert bl.align(table).attrs["signal"] == (p_values[-1] <= 0.01)


def test_stretches_are_recovered_with_their_intervals_and_are_one_where_there_are_none(rng):
    x, _, truth = studies.stretched_series(80, 64, 0.2, rng)
    aligned = bl.align(x)["aligned"]
    assert studies.stretch_error(aligned["stretch"].values, truth) < 0.06
    truth *= np.exp(np.log(aligned["stretch"].values / truth).mean())
    assert (
        0.82
        < np.mean((aligned["stretch_lower"] < truth) & (truth < aligned["stretch_upper"]))
        < 0.98
    )
    assert (bl.align(x, bl.MisPCA(max_stretch=1))["aligned/stretch"] == 1).all()
    shifted = bl.simulate(bl.MisPCA(max_shift=10), 80, times=range(48), snr=30, seed=0)["data"]
    assert (bl.align(shifted)["aligned/stretch"] == 1).all()


def test_simulated_stretches_come_back():
    simulated = bl.simulate(
        bl.MisPCA(max_shift=8, max_stretch=1.5), 60, times=range(48), snr=900, seed=0
    )
    found = bl.align(simulated["data"])["aligned/stretch"]
    assert np.corrcoef(found, simulated["truth/stretch"])[0, 1] > 0.8


def test_cyclic_genes_get_positive_loadings_and_the_times_of_their_peaks(rng):
    times, peaks = np.arange(6, 54, 3.0), rng.uniform(0, 20, (200, 1))
    x = rng.lognormal(0, 0.3, (200, 1)) * np.cos((times - peaks) * np.pi / 10)
    fit = bl.align(x + rng.normal(0, 0.4, x.shape), times=times)
    aligned = fit["aligned"]
    assert aligned.attrs["period"] == pytest.approx(20, rel=0.03) and (aligned["loading"] > 0).all()
    assert np.mean(np.cos((aligned["delay"].values - peaks[:, 0]) * np.pi / 10)) > 0.9
    assert "times of peaks" in bl.summary(fit)
    bl.plots.aligned_series(fit).draw_without_rendering()


def patients(delays, rng):
    times, loadings = np.tile(np.arange(0, 48, 3.0), len(delays)), rng.normal(size=(300, 1))
    loadings[60:] = 0
    values = loadings * special.expit((times - 24 - np.repeat(delays, 16)) / 2)
    values += rng.normal(8, 0.3, values.shape)
    return bl.read(values, times=times, subjects=np.arange(len(delays)).repeat(16)), loadings[:, 0]


def test_aligned_subjects_go_on_to_screen_and_impute(rng):
    data, loadings = patients(delays := np.array([-9, -4, 0, 3, 9]), rng)
    data[0, 5] = np.nan
    fit = bl.align(data)
    filled = bl.impute(fit)["imputed"]
    assert np.ptp(filled["time"].values - data["time"].values + delays.repeat(16)) < 2.5
    assert filled["estimate"].notnull().all()
    called = bl.screen(fit)["screened/called"].values
    assert called[np.abs(loadings) > 0.5].all() and called[60:].sum() < 6
    assert f"Driven by  {np.abs(loadings).argmax()}" in bl.summary(fit)
    with pytest.raises(ValueError, match="each gene has its own delay"):
        bl.screen(bl.align(data[:, :16]))


def test_replicates_that_are_in_step_are_not_shifted_in_silence(rng):
    data = patients([0, 0, 0], rng)[0]
    with pytest.warns(bl.ResultWarning, match="over='gene'"):
        assert "the subjects, since the table has several" in bl.summary(bl.align(data))
    assert not bl.align(data, over="subject").attrs["notes"]


def test_the_full_posterior_takes_two_signatures():
    model = bl.MisPCA(rank=2, max_shift=6, boundary="circular")
    data = bl.simulate(model, 60, times=range(48), snr=60, seed=0)["data"]
    fit = bl.sample(data, model, chains=2, draws=300, tune=200, seed=0)
    assert fit["posterior/signature"].sizes["component"] == 2
    assert az.rhat(fit)["signature"].max() < 1.1
    assert fit["posterior/r"].mean() == pytest.approx(1, abs=0.1)


def test_a_cascade_over_the_whole_window_is_timed(rng):
    times, peaks = np.arange(0, 48, 2.0), rng.uniform(4, 44, (150, 1))
    x = 2 * np.exp(-0.5 * ((times - peaks) / 3) ** 2) + rng.normal(0, 0.3, (150, 24))
    assert np.corrcoef(bl.align(x, times=times)["aligned/delay"], peaks[:, 0])[0, 1] > 0.98


@pytest.mark.parametrize("boundary", ["open", "circular"])
def test_one_day_is_enough_for_phases(boundary, rng):
    times, peaks = np.arange(0, 24, 2.0), rng.uniform(0, 24, (100, 1))
    x = np.cos((times - peaks) * np.pi / 12) + rng.normal(0, 0.3, (100, 12))
    delays = bl.align(x, bl.MisPCA(boundary=boundary), times=times)["aligned/delay"].values
    assert np.mean(np.cos((delays - peaks[:, 0]) * np.pi / 12)) > 0.9


def test_staggered_subjects_with_coloured_noise_raise_few_false_calls(rng):
    data, loadings = patients(np.array([-9, -5, -1, 3, 5, 10]), rng)
    data += 0.5 * studies.noise("AR 0.8", (300, 6, 16), rng).reshape(300, -1)
    called = bl.screen(bl.align(data))["screened/called"].values
    assert called[np.abs(loadings) > 1.2].mean() > 0.7 and called[60:].sum() <= 6


@pytest.mark.parametrize(
    ("width", "reach", "signs"), [(2, 3, [1]), (2, 5, [-1, 1]), (3, 4, [-1, 1])]
)
def test_a_single_response_is_not_taken_for_a_cycle(width, reach, signs, rng):
    away = np.arange(24.0) - 12 - rng.uniform(-reach, reach, (80, 1))
    x = 2 * rng.choice(signs, (80, 1)) * np.exp(-0.5 * (away / width) ** 2)
    assert "period" not in bl.align(x + rng.normal(0, 0.3, x.shape))["aligned"].attrs
