"""A block of fitted classes, and what it says about rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayes_lds.mixture.wishart import Evidence, invert
from bayes_lds.numerics import mixture_kernels as kernels
from bayes_lds.numerics.compiled import Floats, Ints, frozen
from bayes_lds.numerics.lanes import WIDTH, aligned_copy, lane_arrays

_LEAST_VARIANCE = 1e-5  # beside a typical gene's, so that noise-free tables can be inverted
FLAT_VARIANCE = 30.0  # of an unknown level, relative to the profile's


@dataclass(frozen=True)
class Expectation:
    scatter: Floats  # (array + 1, array + 1, class) of rows that end in a 1
    count: Floats  # (class,)
    weights: Floats  # (row, class)
    distances: Floats  # (row,) from the first class
    log_evidence: float

    def about_mean(
        self, prior_mean: Floats, prior_weight: float, levels: Floats
    ) -> tuple[Floats, Floats, Evidence]:
        """Each class's mean, the weight behind it, and its scatter; ``levels`` are made flat."""
        weight = self.scatter[-1, -1] + prior_weight
        mean = (self.scatter[-1, :-1] + prior_weight * prior_mean) / weight
        scatter = self.scatter[:-1, :-1] + prior_weight * prior_mean[:, None] * prior_mean
        scatter -= weight * mean[:, None] * mean
        np.einsum("iik->ik", scatter)[:] += _LEAST_VARIANCE * self.count
        if len(levels):
            contrasts = np.eye(len(mean)) - levels.T @ (levels / levels.sum(axis=1, keepdims=True))
            scatter = contrasts @ (contrasts @ scatter).transpose(1, 0, 2)
            spread = np.einsum("iik->k", scatter) / len(mean)
            scatter += FLAT_VARIANCE * spread * (levels.T @ levels)[..., None]
            mean = contrasts @ mean
        return mean, weight, Evidence(scatter, self.count)


@dataclass(frozen=True, eq=False)
class Classes:
    """Student-t classes. Last axes run over classes: one, or 32 that form a few members."""

    mean: Floats  # (array, class)
    covariance: Floats  # (array, array, class)
    dof: Floats  # how many genes' worth of evidence the covariance rests on
    mean_weight: Floats  # and the mean
    share: Floats  # within its member
    member: Ints
    df: float  # of a gene's scale
    free_levels: int
    unseen: int = 0  # how many of the last arrays the evidence does not cover

    @cached_property
    def block(self) -> kernels.Block:
        precision, log_determinant = invert(self.covariance)
        pull = np.einsum("ijk,jk->ik", precision, self.mean)
        size = len(pull)
        form = aligned_copy(np.broadcast_to(0.0, (size + 1, size + 1, WIDTH)))
        form[:size, :size], form[size, size] = precision, np.sum(pull * self.mean, axis=0)
        form[size, :size] = form[:size, size] = -pull
        numbers = [self.dof, 1 / self.mean_weight, np.log(self.share) - log_determinant / 2]
        members = np.broadcast_to(self.member, WIDTH)
        edges = np.searchsorted(members, np.arange(members[-1] + 2))
        lanes = aligned_copy(np.broadcast_to(numbers, (3, WIDTH)))
        return kernels.Block(
            form, lanes, edges, float(self.df), int(self.free_levels), size - self.unseen
        )

    def gaussian(self, lane: int) -> tuple[Floats, Floats]:
        """One class's mean and precision."""
        return self.mean[:, lane % len(self.dof)], self.block.form[:-1, :-1, lane].copy()

    def expect(self, rows: Floats, own: Floats, given: Floats | None = None) -> Expectation:
        """The E step. ``own`` (row, 2, class) is each row's weight in the classes as they stand.

        With ``given`` shares, rows go to those classes whatever their distances.
        """
        size, n = len(self.mean) + 1, len(self.dof) if given is None else WIDTH
        scatter = aligned_copy(np.broadcast_to(0.0, (size, size, WIDTH)))
        shares = np.empty((len(rows) if given is None else 0, WIDTH))
        weights = np.empty((len(rows), WIDTH)) if given is None else given.copy()
        distances = np.empty(len(rows))
        evidence = kernels.accumulate(
            frozen(rows),
            _lanes(own),
            self.block,
            self._work(rows),
            scatter,
            shares,
            weights,
            distances,
        )
        scatter = scatter + scatter.transpose(1, 0, 2)
        count = (shares if given is None else given).sum(axis=0)
        # One class stands in all 32 lanes, each with an equal part of every row.
        copies = WIDTH // n
        return Expectation(
            copies * scatter[..., :n],
            copies * count[:n],
            copies * weights[:, :n],
            distances,
            evidence,
        )

    def predict(
        self, rows: Floats, own: Floats, slack: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Gaps' means and variances (2, row, array); shares and variance factors (2, row, lane)."""
        moments, genes = np.zeros((2, *rows.shape)), np.empty((2, len(rows), WIDTH))
        slack = np.empty((len(rows), 0)) if slack is None else slack
        work = self._work(rows, (slack > 0).sum(axis=1).max(initial=0))
        kernels.predict(frozen(rows), slack, _lanes(own), self.block, work, moments, genes)
        return moments, genes

    def leave_cells_out(self, rows: Floats, own: Floats) -> Floats:
        """(3, row, array): each observed cell's predicted mean, variance and log density."""
        out = np.full((3, *rows.shape), np.nan)
        kernels.leave_cells_out(frozen(rows), _lanes(own), self.block, self._work(rows), out)
        return out

    def _work(self, rows: Floats, more_gaps: Any = 0) -> kernels.Work:
        size, gaps = rows.shape[1] + 1, np.isnan(rows).sum(axis=1).max(initial=0) + more_gaps
        tile = (kernels.TILE,)
        lanes = lane_arrays(tile, tile, (gaps, gaps), (size,), (size,), (2,))
        plain = np.empty((kernels.TILE, size)), np.empty(size, np.intp)
        return kernels.Work._make([*plain, *lanes, np.empty((2, WIDTH))])


class Learned(NamedTuple):
    classes: Classes
    own: Floats  # (row, 2, class) each row's weight in each class: directly, and through its prior
    sums: Floats  # (array + 1, array + 1) weighted products of the completed rows, ending in a 1
    converged: bool


def _lanes(own: Floats) -> Floats:
    return np.ascontiguousarray(np.broadcast_to(own, (len(own), 2, WIDTH)), np.float64)
