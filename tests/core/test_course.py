from dataclasses import replace

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from oracles import programmes, with_gaps

from bayes_lds.core.course import Cells, Sites
from bayes_lds.core.holdout import Holdout
from bayes_lds.core.identity import KnownGenes, representatives
from bayes_lds.io.reading import as_course


def test_sites_and_hidden_cells_follow_their_cells():
    values = np.array([[1, np.nan, 3, 4, 5], [6, 7, np.nan, 9, 10]])
    sites = Sites(np.nan_to_num(values, nan=-1), np.arange(10.0).reshape(2, 5))
    shown = Holdout.of(replace(as_course(values), sites=sites), np.isin(np.arange(5), [2, 3])).shown
    part = shown.take([1, 0], [1, 2, 3])
    assert part.hidden.tolist() == [[False, False, True], [False, True, True]]
    np.testing.assert_array_equal(part.sites.value, [[7, -1, np.nan], [-1, np.nan, np.nan]])
    assert part.sites.variance.tolist() == [[6, 7, 8], [1, 2, 3]]


@given(st.integers(0, 999), st.floats(0, 1))
def test_cells_index_a_table_as_their_mask_does(seed, rate):
    rng = np.random.default_rng(seed)
    table, mask = rng.normal(size=(9, 5)), rng.random((9, 5)) < rate
    genes, within = (cells := Cells.where(mask[2:], 2)).by_gene()
    np.testing.assert_array_equal(table[cells], table[2:][mask[2:]])
    np.testing.assert_array_equal(table[genes][within], table[cells])


def test_genes_are_known_by_name_or_value_but_a_new_measurement_is_not(rng):
    profiles = programmes(300, np.arange(20), rng, noise=0)
    first, second = (profiles + rng.normal(0, 0.1, profiles.shape) for _ in range(2))
    first, names = with_gaps(first, 0.1, rng), pd.Index([f"g{n // 2}" for n in range(300)])
    known, order = KnownGenes(names, first), rng.permutation(300)
    for labels in (names[order], pd.RangeIndex(300)):
        assert (known.find(labels, first[order].round(2)) == order).all()
        assert (known.find(labels, second[order]) == -1).mean() > 0.97
    fewer = with_gaps(first[::2], 0.3, rng)
    assert (known.find(names[::2], fewer) == np.arange(0, 300, 2)).all()


def test_arrays_that_are_not_normalised_make_no_genes_copies(rng):
    values = programmes(200, np.arange(30), rng) + rng.normal(0, 3, 30)
    values[7] = values[3] + 1
    assert np.flatnonzero(representatives(values) != np.arange(200)).tolist() == [7]
