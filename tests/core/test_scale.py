import numpy as np
import pytest
from oracles import coverage, shared_file, with_gaps

import bayes_lds as bl
from bayes_lds.core.scale import choose_scale


@pytest.fixture
def logs(rng):
    level = rng.normal(7, 2, 600)
    return bl.simulate(bl.LocalLevel(q=0.05, r=0.1), 600, level=level, seed=0)["data"].values


def test_the_rule_on_simulated_tables(logs, rng):
    ratios, counts = (
        logs - logs.mean(axis=1, keepdims=True),
        rng.poisson(2 ** (1.5 * logs - 7)) * 1.0,
    )
    wild = np.abs(logs)
    wild[0, 0] = 1e9
    for logged in (logs, ratios, np.log2(counts + 1), wild, logs + 1000):
        assert choose_scale(logged, "auto").name == "linear"
    for unlogged in (2**logs, 2**ratios, counts, 2**logs - 4, 1e-9 * counts):
        assert choose_scale(unlogged, "auto").name == "log2"


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        *[(n, "log2") for n in ("laub2000_caulobacter", "tu2005_ymc", "leong2014_fission_wt")],
        *[
            (n, "linear")
            for n in ("huang2011_h3n2", "mulvey2021_lps_proteome", "spellman1998_alpha")
        ],
    ],
)
def test_the_rule_on_real_tables(name, scale):
    assert choose_scale(bl.read(shared_file(f"data/{name}.tsv.gz")).values, "auto").name == scale


def test_unlogged_values_are_modelled_as_logs_and_come_back(logs, rng):
    logs = with_gaps(logs, 0.2, rng)
    plain, unlogged = (bl.impute(y, bl.LocalLevel())["imputed"] for y in (logs - 20, 2**logs))
    np.testing.assert_allclose(np.log2(unlogged["lower"]), plain["lower"] + 20, atol=1e-6)
    np.testing.assert_allclose(unlogged["sd"], plain["sd"], atol=1e-6)
    assert unlogged["sd"].attrs["scale"] == "log2"
    assert bl.impute(2**logs, bl.LocalLevel(r=1)).attrs["scale"] == "linear"


def test_counts_never_come_back_negative(logs, rng):
    counts = rng.poisson(2 ** (logs - 4)) * 1.0
    fit = bl.impute(with_gaps(counts, 0.2, rng))
    assert fit["imputed"]["lower"].min() == 0 == bl.draw(fit, 3, seed=0).min()
    assert coverage(fit, counts) == pytest.approx(0.92, abs=0.04)  # whole numbers overshoot


@pytest.mark.parametrize("reads", [None, 20])
@pytest.mark.parametrize("model", [bl.ProfileMixture(), bl.LocalLevel()], ids=str)
def test_proportions_stay_between_zero_and_one(model, reads, logs, rng):
    shares = 1 / (1 + np.exp(logs.mean() - logs))
    shares = shares if reads is None else rng.binomial(reads, shares) / reads
    fit = bl.impute(with_gaps(shares, 0.2, rng), model, denoise=True)
    for table in (
        fit["imputed/lower"],
        fit["imputed/upper"],
        fit["denoised/upper"],
        bl.draw(fit, 3),
    ):
        assert 0 <= table.min() <= table.max() <= 1
    assert fit.attrs["scale"] == "logit"
    assert 0.86 < coverage(fit, shares) < 0.95
