import alignment as studies
import arviz as az
import numpy as np
import pytest
from oracles import shared_file, with_gaps
from scipy import special, stats

import bayes_lds as bl
from bayes_lds.data.course import as_course
from bayes_lds.mispca import em

TIMES = np.array([0, 4, 8, 12, 18, 24, 30, 36, 42, 48, 56, 64, 72, 84, 96.0])


def subjects(delays, curves, rng, sizes=1.0):
    shifted = np.ravel(TIMES - np.array(delays)[:, None])
    signal = rng.normal(size=(300, len(curves))) @ [curve(shifted) for curve in curves]
    values = signal * np.broadcast_to(sizes, len(delays)).repeat(15) + rng.normal(
        0, 0.7, signal.shape
    )
    values = with_gaps(values + rng.normal(8, 1, (300, len(delays))).repeat(15, axis=1), 0.1, rng)
    values[:, 20] = np.nan
    return bl.read(
        values, times=np.tile(TIMES, len(delays)), subjects=np.arange(len(delays)).repeat(15)
    )


def test_the_posterior_over_shifts_matches_a_dense_gaussian(rng):
    model, simulated = studies.circular_series(studies.signatures(50)["pulse"], 10, 40, 9, 0)
    fit = model.fit(as_course(with_gaps(simulated["data"].values, 0.2, rng)))
    estimate, seen = fit.estimate, fit.series.seen[0] > 0
    plain = estimate.noise[0, 0] * np.eye(seen.sum()) + estimate.baseline_variance
    densities = [
        stats.multivariate_normal(
            estimate.loadings.mean * h, plain + estimate.loadings.covariance * np.outer(h, h)
        ).logpdf(fit.series.values[0, 0, seen])
        for h in estimate.copies[0, 0][:, seen]
    ]
    np.testing.assert_allclose(
        em.expect(fit.series, estimate).posterior[0],
        special.softmax(densities + np.log(estimate.shares)),
    )


@pytest.mark.parametrize("shape", ["pulse", "wave", "rise and decay", "two bumps"])
def test_weak_smooth_signatures_are_recovered_with_honest_delays(shape):
    h = studies.signatures(100)[shape]
    model, simulated = studies.circular_series(h, 4, 100, 40, 11)
    fit = bl.align(simulated["data"], model)
    assert fit.attrs["signal"]
    assert studies.overlap(fit["aligned/signature"].values, h) > 0.75
    assert studies.delay_coverage(fit["aligned"], simulated["truth/delay"].values) > 0.82


def test_pure_noise_is_called_so(rng):
    models = [bl.MisPCA(), bl.MisPCA(boundary="circular")]
    fits = [bl.align(rng.standard_t(2 + k, (30, 48)), models[k % 2]) for k in range(24)]
    assert sum(fit.attrs["signal"] for fit in fits) <= 1
    assert stats.kstest([fit.attrs["signal_p_value"] for fit in fits], "uniform").pvalue > 0.01
    assert "no signal" in fits[0].attrs["notes"]
    assert np.ptp(fits[0]["aligned/delay_probability"].values) == 0


def test_onsets_are_timed_and_a_silent_subject_is_not(rng):
    delays = np.array([20, 55, 31, 42, 26, 48, 37, 0])
    data = subjects(delays, [lambda t: special.expit(t / 4)], rng, [1, 1.4, 0.7, 1, 1.2, 0.8, 1, 0])
    aligned = bl.align(data)["aligned"]
    errors, widths = (
        aligned["delay"].values - delays,
        (aligned["delay_upper"] - aligned["delay_lower"]).values,
    )
    assert np.ptp(errors[:7]) < 5
    assert widths[:7].max() < 12 < 40 < widths[7]
    assert aligned["chance_of_response"][7] < 0.1


@pytest.mark.parametrize("rank", [1, "auto"])
def test_cycles_whose_phase_differs_between_subjects(rank, rng):
    delays, curves = (
        np.array([0, 5, 11, 17, 22, 28]),
        [lambda t: np.sin(t * np.pi / 24), lambda t: np.cos(t * np.pi / 24)],
    )
    aligned = bl.align(subjects(delays, curves, rng), bl.MisPCA(rank=rank))["aligned"]
    assert np.abs(np.mean(np.exp(1j * np.pi / 24 * (aligned["delay"].values - delays)))) > 0.98
    assert aligned.sizes.get("component", 1) == (1 if rank == 1 else 2)


def test_rank_two_in_genes_and_unlogged_values():
    simulated = bl.simulate(bl.MisPCA(rank=2, max_shift=12), 200, times=range(48), snr=60, seed=0)
    fit = bl.align(
        2 ** (simulated["data"] / 2 + np.linspace(3, 12, 200)[:, None]),
        bl.MisPCA(rank="auto", max_shift=12),
    )
    assert (fit.attrs["scale"], fit["aligned"].sizes["component"]) == ("log2", 2)
    assert np.corrcoef(fit["aligned/delay"], simulated["truth/delay"])[0, 1] > 0.8


def test_the_full_posterior_converges_and_beats_the_unshifted_model(tmp_path):
    h = studies.signatures(48)["pulse"]
    model, simulated = studies.circular_series(h, 20, 60, 16, 0)
    fit = bl.sample(simulated["data"], model, chains=2, seed=0)
    assert az.rhat(fit)["signature"].max() < 1.05
    assert studies.overlap(fit["aligned/signature"].values, h) > 0.9
    bl.save(fit, tmp_path / "fit.nc")
    still = bl.align(simulated["data"], bl.MisPCA(max_shift=0, boundary="circular"))
    assert bl.compare({"still": still, "shifted": tmp_path / "fit.nc"}).index[0] == "shifted"


def test_real_delays_follow_interferon_and_the_cell_cycle():
    shared_file("data")
    data, onsets = studies.influenza()
    delays = bl.align(data)["aligned/delay"].to_series()
    assert delays.corr(onsets, "spearman") >= 0.9
    data, peaks = studies.cell_cycle()
    assert studies.phase_agreement(bl.align(data)["aligned/delay"].values, peaks) > 0.6


def pulses(times, noise, rng):
    delays = rng.uniform(-3, 3, 80)
    return 2 * np.exp(-((times - 12 - delays[:, None]) ** 2) / 8) + rng.normal(
        0, noise, (80, 24)
    ), delays


@pytest.mark.parametrize(("noise", "last"), [(0.05, 23), (0.3, 23), (0.3, 336)])
def test_delays_off_the_grid_are_covered_even_with_a_late_array(noise, last, rng):
    times = np.r_[np.arange(23.0), last]
    x, delays = pulses(times, noise, rng)
    aligned = bl.align(x, times=times)["aligned"]
    moved = delays + np.mean(aligned["delay"].values - delays)
    assert np.corrcoef(aligned["delay"], delays)[0, 1] > 0.9
    assert ((aligned["delay_lower"] < moved) & (moved < aligned["delay_upper"])).mean() > 0.78


def test_wild_and_constant_genes_get_their_own_answers(rng):
    x, _ = pulses(np.arange(24.0), 0.3, rng)
    x[0], x[1] = 100 * x[0], 1
    aligned = bl.align(x)["aligned"]
    assert aligned["loading"][0] > 50 * aligned["loading"].median() > aligned["loading"][1] == 0
    assert aligned["explained_variance"] > 0.7
