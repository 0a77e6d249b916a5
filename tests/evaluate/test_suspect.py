import numpy as np
import pytest
from oracles import programmes, with_gaps
from scipy.stats import binom

import bayes_lds as bl

TIMES = np.arange(0, 200, 10.0)


def test_clean_tables_raise_alarms_no_more_often_than_stated(rng):
    alarms = []
    for seed in range(30):
        own = bl.simulate(bl.ProfileMixture(), 600, times=TIMES, missing_rate=0.1, seed=seed)[
            "data"
        ]
        for y in (own, with_gaps(programmes(600, TIMES, rng), 0.1, rng)):
            flags = bl.suspects(y, times=TIMES)
            alarms.append([flags[group]["suspect"].any() for group in ("cells", "arrays")])
    # With nothing to find, the FDR is the chance of any alarm in a table.
    assert (np.sum(alarms, axis=0) <= binom.ppf(0.99, len(alarms), 0.05)).all()


def test_planted_cells_are_found_with_few_false_discoveries(rng):
    y = with_gaps(programmes(2000, TIMES, rng), 0.1, rng)
    planted = (rng.random(y.shape) < 0.004) & ~np.isnan(y)
    flags = bl.suspects(bl.impute(y + 3 * planted * rng.choice([-1, 1], y.shape), times=TIMES))
    found = flags["cells"]["suspect"].values
    assert found[planted].mean() > 0.6
    assert (found & ~planted).sum() <= 0.08 * found.sum()
    assert np.median(np.abs(flags["cells"]["expected"].values - y)[planted]) < 0.35


@pytest.mark.parametrize(
    "fault", ["noisy", "scrambled", "mislabelled", "shifted", "swapped", "blank"]
)
def test_a_bad_array_is_found(fault, rng):
    y = with_gaps(programmes(800, TIMES, rng), 0.05, rng)
    y[:, 6] = {
        "noisy": y[:, 6] + rng.normal(0, 0.7, 800),
        "shifted": y[:, 6] + 3,
        "swapped": 2 * np.nanmean(y, axis=1) - y[:, 6],
        "blank": 0 * y[:, 6],
        "scrambled": rng.permutation(y[:, 6]),
        "mislabelled": y[:, 13] + rng.normal(0, 0.25, 800),
    }[fault]
    flags = bl.suspects(bl.impute(y, bl.LocalLevel(), times=TIMES))
    assert list(np.flatnonzero(flags["arrays"]["suspect"])) == [6]
