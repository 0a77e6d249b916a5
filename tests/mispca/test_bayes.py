from dataclasses import replace

import alignment as studies
import arviz as az
import numpy as np
import pytest
from oracles import shared_file, with_gaps
from scipy import special, stats

import bayes_lds as bl
from bayes_lds.io.reading import as_course
from bayes_lds.mispca import em, sample

TIMES = np.array([0, 4, 8, 12, 18, 24, 30, 36, 42, 48, 56, 64, 72, 84, 96.0])


def subjects(delays, curves, rng, sizes=1.0):
    shifted = np.ravel(TIMES - np.array(delays)[:, None])
    signal = rng.normal(size=(300, len(curves))) @ [curve(shifted) for curve in curves]
    values = signal * np.broadcast_to(sizes, len(delays)).repeat(15)
    values += rng.normal(0, 0.7, signal.shape)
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
    beliefs, joint = em.expect(fit.series, estimate), densities + np.log(estimate.shares)
    np.testing.assert_allclose(beliefs.posterior[0], special.softmax(joint))
    assert beliefs.log_evidence[0] == pytest.approx(special.logsumexp(joint))


def test_a_flat_baseline_gives_the_density_of_differences_from_the_first_value(rng):
    x, _ = pulses(np.arange(24.0), 0.3, rng)
    fit = bl.MisPCA().fit(as_course(with_gaps(x, 0.2, rng)))
    estimate, seen = fit.estimate, fit.series.seen[0] > 0
    values, copies = fit.series.values[0, 0, seen], estimate.copies[0, 0][:, seen]
    plain = estimate.noise[0, 0] * (np.eye(seen.sum() - 1) + 1)
    densities = [
        stats.multivariate_normal(
            estimate.loadings.mean * h, plain + estimate.loadings.covariance * np.outer(h, h)
        ).logpdf(values[1:] - values[0])
        for h in copies[:, 1:] - copies[:, :1]
    ]
    expected = special.logsumexp(densities, b=estimate.shares)
    assert em.expect(fit.series, estimate).log_evidence[0] == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["open", "circular", "subjects", "two genes", "two subjects"])
def test_the_samplers_gradient_matches_finite_differences(kind, rng, monkeypatch):
    monkeypatch.setattr(sample, "_BLOCK_CELLS", 100)
    x = pulses(np.arange(24.0), 0.5, rng)[0] + rng.normal(0, 0.2, (80, 1))
    x[0] = 1
    data = with_gaps(x, 0.2, rng)
    if "subjects" in kind:
        data = subjects([20, 55, 31, 42, 0], [lambda t: special.expit(t / 4)], rng, [1, 1, 2, 1, 0])
    fit = bl.MisPCA(
        boundary="open" if kind in ("open", "subjects") else "circular", rank=1 + ("two" in kind)
    ).fit(as_course(data))
    target = sample.Target(fit.series, fit.estimate)
    point = 0.5 * rng.standard_normal(fit.estimate.waves.size + 1)
    for direction in np.eye(len(point))[[0, 1, 5, -2, -1]]:
        up, down = (target.log_density(point + h * direction)[0] for h in (1e-5, -1e-5))
        slope = target.log_density(point)[1] @ direction
        assert slope == pytest.approx((up - down) / 2e-5, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("trial", [False, True])
def test_a_fall_in_the_evidence_is_not_convergence(trial, rng, monkeypatch):
    fit = bl.MisPCA().fit(as_course(pulses(np.arange(24.0), 0.3, rng)[0]))
    monkeypatch.setattr(em, "maximise", lambda _, now, __: replace(now, penalty=now.penalty + 1))
    assert not em.iterate(fit.series, fit.estimate, 10, trial).converged


def test_a_converged_fit_stays_put_where_the_evidence_falls_on_the_way():
    model, simulated = studies.circular_series(studies.signatures(100)["rough"], 30, 100, 40, 1)
    fit = model.fit(as_course(simulated["data"]))
    first, later = (em.iterate(fit.series, fit.estimate, steps).evidence for steps in (1, 4))
    assert fit.converged
    assert later == pytest.approx(first, abs=0.2)


@pytest.mark.parametrize("shape", ["pulse", "wave", "rise and decay", "two bumps", "burst"])
def test_weak_smooth_signatures_are_recovered_with_calibrated_delays(shape):
    h, overlaps, coverages, n_found = studies.signatures(100)[shape], [], [], 0
    for seed in range(8):
        model, simulated = studies.circular_series(h, 4, 100, 40, seed)
        fit = bl.align(simulated["data"], model)
        assert fit.attrs["converged"] == 1
        n_found += fit.attrs["signal"]
        overlaps.append(studies.overlap(fit["aligned/signature"].values, h))
        coverages.append(studies.delay_coverage(fit["aligned"], simulated["truth/delay"].values))
    assert np.mean(overlaps) > (0.75 if shape == "burst" else 0.85) and n_found >= 6
    assert 0.86 < np.mean(coverages) < 0.94


@pytest.mark.filterwarnings("ignore::bayes_lds.ResultWarning")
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
    errors = aligned["delay"].values - delays
    widths = (aligned["delay_upper"] - aligned["delay_lower"]).values
    assert np.ptp(errors[:7]) < 5
    assert widths[:7].max() < 12 < 40 < widths[7]
    assert aligned["chance_of_response"][7] < 0.1


@pytest.mark.parametrize("rank", [1, "auto"])
def test_cycles_whose_phase_differs_between_subjects(rank, rng):
    delays = np.array([0, 5, 11, 17, 22, 28])
    curves = [lambda t: np.sin(t * np.pi / 24), lambda t: np.cos(t * np.pi / 24)]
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


@pytest.mark.filterwarnings("ignore::bayes_lds.ResultWarning")
def test_the_likelihood_terms_are_labelled_and_on_the_inputs_scale(rng):
    x = with_gaps(pulses(np.arange(24.0), 0.3, rng)[0], 0.1, rng)
    x[0], x[1], options = 1, np.nan, {"draws": 20, "tune": 50, "chains": 1, "seed": 0}
    plain, larger = (bl.sample(x * unit, bl.MisPCA(), **options) for unit in (1, 8))
    terms = plain["log_likelihood/y"]
    assert list(terms["gene"]) == list(plain["imputed/gene"][2:])
    jacobian = (np.isfinite(x[2:]).sum(axis=1) - 1) * np.log(8)
    moved = (terms - larger["log_likelihood/y"]).mean(["chain", "draw"])
    np.testing.assert_allclose(moved, jacobian, atol=0.5)
    data = subjects([20, 55, 31, 42], [lambda t: special.expit(t / 4)], rng)
    assert list(bl.sample(data, bl.MisPCA(), **options)["log_likelihood/subject"]) == list("0123")


def test_a_rank_is_any_kind_of_whole_number():
    assert bl.MisPCA(rank=np.int64(2)).to_json() == bl.MisPCA(rank=2).to_json()
    for rank in (0, 1.5, True, None, "best"):
        with pytest.raises(ValueError, match="whole number"):
            bl.MisPCA(rank=rank)


def test_real_delays_follow_interferon_and_the_cell_cycle(monkeypatch):
    monkeypatch.setenv("BAYES_LDS_DATA", str(shared_file("data/originals")))
    cycling = shared_file("data/spellman1998_orf800.txt").read_text().split
    monkeypatch.setattr(bl.datasets, "spellman_cycling", cycling)
    data, onsets = studies.influenza()
    delays = bl.align(data)["aligned/delay"].to_series()
    assert delays.corr(onsets, "spearman") >= 0.95
    data, peaks = studies.cell_cycle()
    assert studies.phase_agreement(bl.align(data)["aligned/delay"].values, peaks) > 0.85
    slow, fast = np.sort(bl.align(studies.two_clocks())["aligned/stretch"])[::-1]
    assert 1.6 < slow / fast < 2


def pulses(times, noise, rng, n=80):
    delays = rng.uniform(-3, 3, n)
    signal = 2 * np.exp(-((times - 12 - delays[:, None]) ** 2) / 8)
    return signal + rng.normal(0, noise, signal.shape), delays


# With a late array and only 80 genes, coverage is about 0.8, as docs/alignment.md says.
@pytest.mark.parametrize(
    ("noise", "last", "n_genes", "n_tables"),
    [(0.05, 23, 80, 10), (0.3, 23, 80, 10), (0.3, 336, 400, 2)],
)
def test_delays_off_the_grid_are_covered_even_with_a_late_array(noise, last, n_genes, n_tables):
    times, covered = np.r_[np.arange(23.0), last], []
    for seed in range(n_tables):
        x, delays = pulses(times, noise, np.random.default_rng(seed), n_genes)
        aligned = bl.align(x, times=times)["aligned"]
        moved = delays + np.mean(aligned["delay"].values - delays)
        assert np.corrcoef(aligned["delay"], delays)[0, 1] > 0.9
        covered.append((aligned["delay_lower"] < moved) & (moved < aligned["delay_upper"]))
    assert 0.88 < np.mean(covered) < 0.95


def test_wild_and_constant_genes_get_their_own_answers(rng):
    x, _ = pulses(np.arange(24.0), 0.3, rng)
    x[0], x[1] = 100 * x[0], 1
    aligned = bl.align(x)["aligned"]
    assert aligned["loading"][0] > 50 * aligned["loading"].median() > aligned["loading"][1] == 0
    assert aligned["explained_variance"] > 0.7
