"""One fitted mixture of Student-t classes, and what it says about rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints, frozen
from bayes_lds._numerics.lanes import WIDTH, aligned_copy, in_lanes, lane_arrays
from bayes_lds._numerics.parallel import SERIAL_CELLS, map_threads
from bayes_lds.mixture import kernels
from bayes_lds.mixture.wishart import invert

BY_CLASS = ("share", "dof", "mean_weight", "mean", "covariance")
BLAS_FROM = 8  # arrays for each class; with fewer, filling the lanes is quicker
ONE_START_FROM = 128  # arrays; on influenza a second start takes a third longer, and gains 0.3%
_BLAS_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Rows:
    values: Floats  # (row, array) in standard form
    hints: Floats  # (row, hint, array) as many of the kernels' hints as the table needs

    @classmethod
    def exact(cls, values: Floats) -> Self:
        return cls(values, np.empty((len(values), 0, values.shape[1])))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> Rows:
        return Rows(self.values[rows], self.hints[rows])

    @property
    def precisions(self) -> Floats:
        """Of the values that have an extra variance. It is empty if none has."""
        return self.hints[:, kernels.PRECISION] if self.hints.shape[1] == 1 else self.values[:, :0]

    @property
    def unknown(self) -> Bools:
        """The cells that must be solved for."""
        gaps = np.isnan(self.values)
        return gaps | (self.precisions > 0) if self.precisions.size else gaps

    def ending_in_one(self) -> Floats:
        """With zeros at the gaps."""
        return np.column_stack(
            [np.where(np.isnan(self.values), 0, self.values), np.ones(len(self))]
        )


class Expectation(NamedTuple):
    products: Floats  # (class, array + 1, array + 1) summed over completed rows that end in a 1
    genes: Floats  # (class,)
    weights: Floats  # (row, class) its share of the class over its scale
    log_evidence: float  # up to a constant


@dataclass(frozen=True, eq=False)
class Mixture:
    """Up to ``WIDTH`` classes.

    Its methods take each row's ``contribution`` (row, 2, class): the weight that the row had in
    fitting each class, directly and through the class's prior. It is taken out again.
    """

    share: Floats  # (class,)
    mean: Floats  # (class, array)
    covariance: Floats  # (class, array, array)
    dof: Floats  # (class,) how many genes' worth of evidence the covariance rests on
    mean_weight: Floats  # and the mean
    df: float  # of a gene's scale
    free_levels: int
    unseen: int = 0  # how many of the last arrays the evidence does not cover

    @cached_property
    def _forms(self) -> tuple[Floats, Floats]:
        """Each class's squared distance as a quadratic form, and its log determinant."""
        (precision, log_determinant), (n, size) = invert(self.covariance), self.mean.shape
        information, form = (
            np.einsum("kij,kj->ki", precision, self.mean),
            np.empty((n, size + 1, size + 1)),
        )
        form[:, :size, :size], form[:, size, size] = precision, np.vecdot(information, self.mean)
        form[:, size, :size] = form[:, :size, size] = -information
        return form, log_determinant

    @cached_property
    def packed(self) -> kernels.Classes:
        (form, log_determinant), (n, size) = self._forms, self.mean.shape
        log_weight = np.log(self.share) - log_determinant / 2
        numbers = in_lanes(np.column_stack([self.dof, 1 / self.mean_weight, log_weight]))
        numbers[kernels.LOG_WEIGHT, n:] = -1e300  # spare lanes get no share of any row
        covered = size - self.unseen
        return kernels.Classes(in_lanes(form), numbers, float(self.df), self.free_levels, covered)

    def repeated(self, n: int) -> Self:
        return replace(self, **{name: getattr(self, name).repeat(n, axis=0) for name in BY_CLASS})

    def precision(self, label: int) -> Floats:
        return self._forms[0][label, :-1, :-1].copy()

    def expect(self, rows: Rows, contribution: Floats, given: Floats | None = None) -> Expectation:
        """The E step. With ``given`` shares (row, class), distances do not decide them."""
        n, size, _ = len(self.share), rows.values.shape[1] + 1, self.packed  # before the threads
        shares = np.empty((len(rows), WIDTH)) if given is None else _padded(given)
        weights = np.empty(shares.shape)

        def of(part: slice) -> tuple[Floats, float]:
            half, evidence = aligned_copy(np.broadcast_to(0.0, (size, size, WIDTH))), 0.0
            products = np.zeros((n, size, size))
            for at, inputs in self._batches(rows, contribution, part, 1):
                evidence += kernels.accumulate(
                    *inputs, given is None, half, shares[at], weights[at]
                )
                if len((work := inputs[-1]).distances):
                    products += _products(rows[at], work.pulls, weights[at, :n])
            half = half[..., :n].transpose(2, 0, 1)
            return products + half + half.mT, evidence

        # Mixtures of many classes are fitted side by side, unless they are costly.
        alone = n == 1 or rows.hints.size or size > ONE_START_FROM
        middle = len(rows) // 2 if alone and 4 * rows.values.size > SERIAL_CELLS else 0
        parts = map_threads(of, [slice(middle, len(rows)), slice(0, middle)][: 1 + bool(middle)])
        products, evidence = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return Expectation(products, shares.sum(axis=0)[:n], weights[:, :n], float(evidence))

    def predict(self, rows: Rows, contribution: Floats) -> tuple[Floats, Floats]:
        """Gaps' moments (3, row, array), and the shares and variance factors (2, row, class).

        The moments are the mean, the variance, and the mean over classes of the log variance.
        """
        moments, by_class = np.zeros((3, *rows.values.shape)), np.empty((2, len(rows), WIDTH))
        ((_, inputs),) = self._batches(rows, contribution)
        kernels.predict(*inputs, moments, by_class)
        return moments, by_class[..., : len(self.share)]

    def leave_one_out(self, rows: Rows, contribution: Floats) -> Floats:
        """The same moments of each observed cell, given the rest of its row."""
        moments = np.full((3, *rows.values.shape), np.nan)
        ((_, inputs),) = self._batches(rows, contribution)
        kernels.leave_one_out(*inputs, moments)
        return moments

    def _batches(
        self, rows: Rows, contribution: Floats, part: slice | None = None, sweeps: int = 2
    ) -> Iterator[tuple[slice, tuple[Floats, Floats, Floats, kernels.Classes, kernels.Work]]]:
        """The kernels' inputs: for all rows at once, or for a ``part`` in as many steps as suit."""
        size, tile = rows.values.shape[1] + 1, kernels.TILE
        by_blas = size > BLAS_FROM * (len(self.share) + 1)
        step = _BLAS_ROWS if by_blas and part else max(len(rows), 1)
        part = part or slice(0, len(rows))
        for start in range(part.start, max(part.stop, 1), step):
            some = rows[at := slice(start, min(start + step, part.stop))]
            counts = (unknown := some.unknown) @ np.ones(size - 1, np.float32)
            gaps, dense = int(counts.max(initial=0)), np.zeros((2, 0, WIDTH))
            if by_blas:
                dense = _distances(some, unknown, self._forms[0])
            lanes = lane_arrays((tile,), (tile,), (gaps, gaps), (size,), (size,), (3, size))
            firsts = (np.cumsum(counts, dtype=np.intp) - counts).astype(np.intp)
            plain = np.empty((tile, size)), np.empty(size, np.intp)
            work = kernels.Work._make([sweeps, *plain, *lanes, *dense, firsts])
            data = frozen(some.values), frozen(some.hints), _padded(contribution[at])
            yield at, (*data, self.packed, work)


def _distances(rows: Rows, unknown: Bools, forms: Floats) -> Any:
    """The kernels' ``distances`` and ``pulls``. Spare lanes repeat the first class."""
    filled, places = rows.ending_in_one(), np.flatnonzero(np.pad(unknown, ((0, 0), (0, 1))))
    distances, pulls = np.empty((len(forms), len(rows))), np.empty((len(forms), len(places)))
    for k, form in enumerate(forms):
        if k and np.array_equal(form, forms[0]):  # as they all are at first
            distances[k], pulls[k] = distances[0], pulls[0]
            continue
        gradients = filled @ form
        distances[k], pulls[k] = np.vecdot(gradients, filled), gradients.take(places)
    return in_lanes(distances), in_lanes(pulls)


def _products(rows: Rows, fills: Floats, weights: Floats) -> Floats:
    """For each class, the weighted sum of the completed rows' products."""
    filled, places = rows.ending_in_one(), np.flatnonzero(np.pad(rows.unknown, ((0, 0), (0, 1))))
    known, products = filled.take(places), []
    for k, roots in enumerate(np.sqrt(weights).T):
        filled.put(places, known + fills[:, k])
        members = np.flatnonzero(roots > 1e-5)  # with many arrays, most rows are in one class only
        weighted = filled[members] * roots[members, None]
        products.append(weighted.T @ weighted)
    return np.array(products)


def _padded(by_class: Floats) -> Floats:
    lanes = np.zeros((*by_class.shape[:-1], WIDTH))
    lanes[..., : by_class.shape[-1]] = by_class
    return lanes
