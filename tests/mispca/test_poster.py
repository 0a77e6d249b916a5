import itertools

import numpy as np
import pytest
from alignment import circular_series, overlap, signatures
from hypothesis import given
from hypothesis import strategies as st

import bayes_lds as bl
from bayes_lds import theory


def top(x, shifts):
    aligned = np.array([np.roll(row, -int(shift)) for row, shift in zip(x, shifts, strict=True)])
    return np.linalg.eigvalsh(aligned.T @ aligned)[-1] / len(x)


@given(st.integers(0, 999), st.integers(2, 4), st.integers(0, 5))
def test_exact_matches_enumeration_and_bounds_the_others(seed, n, most):
    x = np.random.default_rng(seed).normal(size=(n, 6))
    model = bl.MisPCA(max_shift=most, boundary="circular")
    best = max(top(x, shifts) for shifts in itertools.product(range(most + 1), repeat=n))
    for method in ("exact", "alternating", "sequential", "pca"):
        aligned = bl.align(x, model, method=method, seed=0)["aligned"]
        assert 0 <= aligned["delay"].min() <= aligned["delay"].max() <= most
        reached = top(x, aligned["delay"].values)
        assert aligned["objective"][-1] == pytest.approx(reached)
        assert reached == pytest.approx(best) if method == "exact" else reached < best + 1e-9
        assert (np.diff(aligned["objective"]) > -1e-9).all()


@pytest.mark.parametrize("method", ["alternating", "sequential"])
def test_strong_signals_are_aligned(method):
    h = signatures(100)["rough"]
    model, simulated = circular_series(h, 200, 100, 40, 0)
    aligned = bl.align(simulated["data"], model, method=method, seed=0)["aligned"]
    errors = (aligned["delay"] - simulated["truth/delay"]).values
    assert overlap(aligned["signature"].values, h) > 0.95
    assert np.mean(errors == np.median(errors)) > 0.7


@pytest.mark.parametrize("factor", [0.5, 3.0])
def test_theory_matches_simulation_on_both_sides_of_the_threshold(factor):
    p, n, h = 500, 1000, signatures(500)["pulse"]
    gamma = theory.gamma(h, np.arange(101))
    snr = factor * theory.critical_snr(p / n, gamma)
    data = circular_series(h, snr, n, 100, 0)[1]["data"]
    copies = np.array([np.roll(h, shift) for shift in range(101)]) / np.linalg.norm(h)
    sizes, axes = np.linalg.eigh(copies.T @ copies / 101)
    aligned = bl.align(data, method="pca")["aligned"]
    assert gamma == pytest.approx(sizes[-1])
    assert aligned["objective"][0] == pytest.approx(
        theory.top_eigenvalue(snr, p / n, gamma), rel=0.06
    )
    assert (aligned["signature"].values @ axes[:, -1]) ** 2 == pytest.approx(
        theory.overlap(snr, p / n, gamma), abs=0.06
    )


def test_what_is_needed_inverts_the_overlap():
    assert theory.overlap(theory.snr_needed(0.8, 2, 0.5), 2, 0.5) == pytest.approx(0.8)
    n = theory.series_needed(0.77, 4, 100, 0.5)
    assert theory.overlap(4, 100 / (n - 1), 0.5) < 0.77 <= theory.overlap(4, 100 / n, 0.5)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.eye(30), {"method": "exact"}, "limit"),
        (np.eye(8), {"model": bl.MisPCA(), "method": "alternating"}, "circular"),
        (np.eye(8), {"model": bl.MisPCA(max_shift=9)}, "beyond the window"),
        (np.arange(8), {}, "two or more genes"),
        (np.ones((5, 8)), {}, "whose values vary"),
        (np.eye(8), {"over": "subject"}, "two or more subjects"),
        (np.eye(3), {}, "four or more times"),
    ],
)
def test_what_cannot_be_aligned_is_refused(data, options, message):
    with pytest.raises(ValueError, match=message):
        bl.align(data, **options)
