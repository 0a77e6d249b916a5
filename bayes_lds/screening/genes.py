"""A table's genes as weighted regressions, in the kernels' blocks of lanes."""

from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints
from bayes_lds._numerics.lanes import WIDTH, lane_arrays
from bayes_lds.core.course import Sites
from bayes_lds.screening import kernels

FEWEST_DF = 2.5  # above 2, so that effects have a variance
FLAT = 1e-7  # the precision of a flat prior, beside a value's


class Measured(NamedTuple):
    """(gene, array) what is known of the latent values, in units of a typical gene's sd."""

    values: Floats  # about the gene's level; zero where nothing is known
    extra: Floats  # variance beyond the gene's own noise; infinite where nothing is known
    seen: Bools  # cells that were measured, and so say something of the gene's variance
    levels: Floats  # (gene,)

    @classmethod
    def of(cls, sites: Sites, seen: Bools, unit: float) -> Self:
        known = ~np.isnan(sites.value)
        values = np.where(known, sites.value / unit, 0)
        extra, seen = np.where(known, sites.variance / unit**2, np.inf), seen & known
        weights = seen / (1 + extra)
        levels = np.vecdot(weights, values) / (weights.sum(axis=1) + 1e-300)
        return cls((values - levels[:, None]) * known, extra, seen, levels)

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.values[rows], self.extra[rows], self.seen[rows], self.levels[rows])

    def without_limits(self) -> Self:
        return self._replace(extra=np.where(self.seen, self.extra, np.inf))

    def residual_df(self, columns: Floats) -> Floats:
        """Each gene's values, less as many as these columns take up."""
        df = self.seen.sum(axis=1).astype(float) - int(np.linalg.matrix_rank(columns))
        if len(gappy := np.flatnonzero(~self.seen.all(axis=1))):
            # Each direction that no value informs adds its prior's precision to the determinant.
            seen, none = self.seen[gappy].astype(float), np.zeros((len(gappy), 2))
            genes = in_blocks(seen, seen, none, none[:, 0], none)
            precisions = np.outer([FLAT, FLAT * np.exp(2)], np.ones(columns.shape[1]))
            logs = by_gene(reduce(genes, kernels.Columns.of(columns, precisions), 0).log_weights)
            rank = columns.shape[1] - np.rint(logs[:, 0] - logs[:, 1])[: len(gappy)]
            df[gappy] = seen.sum(axis=1) - rank
        return df


def to_lanes(table: Floats) -> Floats:
    """(gene, ...) as (block, ..., lane). Spare lanes repeat genes."""
    full = np.resize(table, (-(-len(table) // WIDTH), WIDTH, *table.shape[1:]))
    return np.ascontiguousarray(np.moveaxis(full, 1, -1), float)


def by_gene(lanes: Floats, n: int | None = None) -> Floats:
    return np.moveaxis(lanes, -1, 1).reshape(len(lanes) * WIDTH, *lanes.shape[1:-1])[:n]


def in_blocks(*tables: Floats) -> kernels.Genes:
    return kernels.Genes(*map(to_lanes, tables))


def reduce(
    genes: kernels.Genes, columns: kernels.Columns, m: int, more: int = 0
) -> kernels.Reduced:
    """To the last ``m`` columns, with the regression on them of ``more`` before those."""
    (n_classes, q), size = columns.precisions.shape, m + more + 1
    products = np.empty((len(genes.df), n_classes, size, size, WIDTH))
    out = kernels.Reduced(products, np.empty(genes.log_priors.shape), genes.df)
    work, spare = lane_arrays((2, q + 1, q + 1), (q + 1,))
    kernels.reduce(genes, columns, m, work, spare, out)
    return out


def only(reduced: kernels.Reduced, kept: Ints) -> kernels.Reduced:
    """With the other effects free to be anything."""
    m = reduced.products.shape[2] - 1
    others = np.setdiff1d(np.arange(m), kept)
    order, n = np.concatenate([others, kept, [m]]).astype(np.intp), len(others)
    products = np.ascontiguousarray(reduced.products[:, :, order[:, None], order])
    products[:, :, range(n), range(n)] += FLAT
    log_weights = reduced.log_weights.copy()
    kernels.set_free(products, n, lane_arrays((m + 1,))[0], log_weights)
    # A pivot is left as minus its reciprocal. An effect that no value informs takes up no value.
    taken = n + FLAT * products[:, 0, range(n), range(n)].sum(axis=1)
    return kernels.Reduced(
        np.ascontiguousarray(products[:, :, n:, n:]),
        log_weights,
        np.maximum(reduced.df - taken, FEWEST_DF),
    )
