import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from oracles import proteome, read_counts, undetected

import bayes_lds as bl
from bayes_lds.cli.app import main


def tables(rng):
    logs, counts = proteome(200, rng)[0], read_counts(200, rng)[0]
    return {
        "logs": logs,
        "ratios": logs - 22,
        "intensities": np.rint(2**logs),
        "counts": counts,
        "log counts": np.log2(counts + 0.5),
        "log1p counts": np.log2(counts + 1),
        "shallow cpm": (few := rng.binomial(counts.astype(int), 0.1)) / few.sum(axis=0) * 1e6,
        "tpm": counts / rng.lognormal(1, 1, (200, 1)),
    }


@given(st.integers(0, 99), st.sampled_from([-999, -666, -9999, -99.99]), st.sampled_from([1, 40]))
def test_a_code_is_missing_and_nothing_else_is(seed, code, n):
    rng = np.random.default_rng(seed)
    for name, values in tables(rng).items():
        np.testing.assert_array_equal(bl.read(values), values, name)
        cells = np.isin(np.arange(values.size), rng.choice(values.size, n)).reshape(values.shape)
        np.testing.assert_array_equal(np.isnan(bl.read(np.where(cells, code, values))), cells, name)


def test_several_codes_repeated_floors_and_single_wild_values(rng):
    values = tables(rng)["ratios"]
    values[:4, 0], values[:4, 1], values[5, 2], values[:9, 3] = -999, 9999, -9999, -33.2
    assert np.isnan(bl.read(values)).sum() == 18
    assert np.isnan(bl.read(values, keep=-33.2)).sum() == 9
    assert not np.isnan(bl.read(values, keep=True)).any()
    assert np.isnan(bl.read([1.5, -999, 2.5, 2.0])).sum() == 1
    assert not np.isnan(bl.read([1.5, 812.0, 2.5, 2.0])).any()


@pytest.mark.parametrize("name", ["logs", "intensities"])
def test_zeros_far_below_the_data_are_gaps(name, rng):
    logs = undetected(proteome(300, rng)[0], 20.5, 3, rng)
    values = logs if name == "logs" else np.rint(2**logs)
    zeroed = np.nan_to_num(values)
    fit = bl.impute(zeroed, seed=0)
    xr.testing.assert_equal(fit["imputed"], bl.impute(values, seed=0)["imputed"])
    assert not bl.impute(zeroed, keep=0)["imputed/missing"].any()
    assert not bl.impute(bl.read(zeroed, keep=0))["imputed/missing"].any()
    row = np.flatnonzero(np.isnan(values).sum(axis=1) == 3)[:1]  # too little to judge by itself
    assert bl.predict(fit, zeroed[row])["imputed/missing"].sum() == 3
    assert bl.Imputer().fit(zeroed).transform(zeroed[row]).min() > 0


def test_the_command_says_what_it_decided_and_can_be_overruled(rng, tmp_path, capsys):
    values = np.nan_to_num(np.rint(2 ** undetected(proteome(300, rng)[0], 20.5, 3, rng)))
    pd.DataFrame(values).rename(index="g{}".format).to_csv(
        tmp_path / "in.tsv", sep="\t", index_label="gene"
    )

    def run(*options):
        main(["impute", str(tmp_path / "in.tsv"), "-o", str(tmp_path / "out.tsv"), *options])
        return " ".join(capsys.readouterr().out.split())

    assert f"0 ({np.sum(values == 0):,} cells)" in (said := run())
    assert "too low to detect" in said
    assert "too low to detect" not in run("--gaps", "random")
    assert "Taken as missing" not in run("--keep", "0")
    assert "size factors from 2 to 2" in run("--size-factors", ",".join(["2"] * 18))
