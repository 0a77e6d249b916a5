"""One fitted mixture of Student-t classes, and what it says about rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, frozen
from bayes_lds._numerics.lanes import WIDTH, aligned_copy, in_lanes, lane_arrays
from bayes_lds._numerics.parallel import SERIAL_CELLS, map_threads
from bayes_lds.mixture import kernels
from bayes_lds.mixture.wishart import invert

BY_CLASS = ("share", "dof", "mean_weight", "mean", "covariance")


@dataclass(frozen=True, eq=False)
class Rows:
    values: Floats  # (row, array) in standard form
    hints: Floats  # (row, hint, array) as many of the kernels' hints as the table needs

    @classmethod
    def exact(cls, values: Floats) -> Self:
        return cls(values, np.empty((len(values), 0, values.shape[1])))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Rows":
        return Rows(self.values[rows], self.hints[rows])

    @property
    def precisions(self) -> Floats:
        """Of the values that have an extra variance. It is empty if none has."""
        return self.hints[:, kernels.PRECISION] if self.hints.shape[1] == 1 else self.values[:, :0]

    @property
    def most_unknowns(self) -> int:
        """The most cells of one row that must be solved for."""
        unknown = np.isnan(self.values)
        if self.precisions.size:
            unknown |= self.precisions > 0
        return int((unknown @ np.ones(unknown.shape[1], np.float32)).max(initial=0))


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
    def packed(self) -> kernels.Classes:
        (precision, log_determinant), (n, size) = invert(self.covariance), self.mean.shape
        information = np.einsum("kij,kj->ki", precision, self.mean)
        form = np.empty((size + 1, size + 1, n)).transpose(2, 0, 1)
        form[:, :size, :size], form[:, size, size] = precision, np.vecdot(information, self.mean)
        form[:, size, :size] = form[:, :size, size] = -information
        log_weight = np.log(self.share) - log_determinant / 2
        numbers = in_lanes(np.column_stack([self.dof, 1 / self.mean_weight, log_weight]))
        numbers[kernels.LOG_WEIGHT, n:] = -1e300  # spare lanes get no share of any row
        covered = size - self.unseen
        return kernels.Classes(in_lanes(form), numbers, float(self.df), self.free_levels, covered)

    def repeated(self, n: int) -> Self:
        return replace(self, **{name: getattr(self, name).repeat(n, axis=0) for name in BY_CLASS})

    def precision(self, label: int) -> Floats:
        return self.packed.form[:-1, :-1, label].copy()

    def expect(self, rows: Rows, contribution: Floats, given: Floats | None = None) -> Expectation:
        """The E step. With ``given`` shares (row, class), distances do not decide them."""
        n, size, classes = len(self.share), rows.values.shape[1] + 1, self.packed
        shares = np.empty((len(rows), WIDTH)) if given is None else _padded(given)
        weights = np.empty(shares.shape)

        def of(part: slice) -> tuple[Floats, float]:
            half = aligned_copy(np.broadcast_to(0.0, (size, size, WIDTH)))
            inputs = *_inputs(rows[part], contribution[part], classes, 1), given is None
            return half[..., :n], kernels.accumulate(*inputs, half, shares[part], weights[part])

        # Mixtures of many classes are fitted side by side, unless their rows have hints.
        alone = n == 1 or rows.hints.size
        middle = len(rows) // 2 if alone and 4 * rows.values.size > SERIAL_CELLS else 0
        parts = map_threads(of, [slice(middle, None), slice(middle)][: 1 + bool(middle)])
        half = np.sum([each[0] for each in parts], axis=0).transpose(2, 0, 1)
        evidence = sum(each[1] for each in parts)
        return Expectation(half + half.mT, shares.sum(axis=0)[:n], weights[:, :n], evidence)

    def predict(self, rows: Rows, contribution: Floats) -> tuple[Floats, Floats]:
        """Gaps' moments (3, row, array), and the shares and variance factors (2, row, class).

        The moments are the mean, the variance, and the mean over classes of the log variance.
        """
        moments, by_class = np.zeros((3, *rows.values.shape)), np.empty((2, len(rows), WIDTH))
        kernels.predict(*_inputs(rows, contribution, self.packed), moments, by_class)
        return moments, by_class[..., : len(self.share)]

    def leave_one_out(self, rows: Rows, contribution: Floats) -> Floats:
        """The same moments of each observed cell, given the rest of its row."""
        moments = np.full((3, *rows.values.shape), np.nan)
        kernels.leave_one_out(*_inputs(rows, contribution, self.packed), moments)
        return moments


def _inputs(
    rows: Rows, contribution: Floats, classes: kernels.Classes, sweeps: int = 2
) -> tuple[Floats, Floats, Floats, kernels.Classes, kernels.Work]:
    size, gaps = rows.values.shape[1] + 1, rows.most_unknowns
    lanes = lane_arrays((kernels.TILE,), (kernels.TILE,), (gaps, gaps), (size,), (size,), (3, size))
    work = kernels.Work(sweeps, np.empty((kernels.TILE, size)), np.empty(size, np.intp), *lanes)
    return frozen(rows.values), frozen(rows.hints), _padded(contribution), classes, work


def _padded(by_class: Floats) -> Floats:
    lanes = np.zeros((*by_class.shape[:-1], WIDTH))
    lanes[..., : by_class.shape[-1]] = by_class
    return lanes
