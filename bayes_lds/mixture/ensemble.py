"""Average the blocks of mixtures over standardised rows: predictions, residuals and draws."""

from typing import NamedTuple, Self

import numpy as np

from bayes_lds.mixture.classes import Classes
from bayes_lds.mixture.state import State
from bayes_lds.numerics import gaussian
from bayes_lds.numerics.compiled import Floats

_CELL_DF, _CELL_SQUARE = 10.0, 3.0  # a cell's tails; errors within the root of the second are usual
_MOST_KEPT_VARIANCE = 2.0


class SharedDoubt(NamedTuple):
    """Each draw's error in the fitted regressions between arrays, which all genes have in common.

    It correlates genes without changing any one gene's distribution, so that an estimate made
    across genes varies between draws by as much as it should.
    """

    share: float  # of a gap's variance
    centre: Floats  # (live,)
    whiten: Floats  # (live, live)
    errors: Floats  # (draw, live + 1, array)

    @classmethod
    def of(cls, state: State, n_draws: int, n_arrays: int, rng: np.random.Generator) -> Self:
        scatter, size, n_genes = state.scatter, len(state.scatter), len(state.fingerprints)
        covariance = (scatter + np.eye(size)) / (n_genes + 1)
        whiten = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return cls(
            size / (n_genes + 2 * size),
            state.array_means,
            whiten,
            rng.standard_normal((n_draws, size + 1, n_arrays)),
        )

    def directions(self, completed: Floats) -> Floats:
        rows = completed[:, : len(self.whiten)] - self.centre
        white = np.column_stack([rows @ self.whiten, np.ones(len(rows))])
        return white / np.linalg.norm(white, axis=1, keepdims=True)


class Ensemble(NamedTuple):
    blocks: list[Classes]
    rows: Floats  # (row, array)
    own: Floats  # (block, row, 2, class)

    def leave_cells_out(self) -> Floats:
        """(3, row, array): each observed cell's predicted mean, variance and log density."""
        parts = np.array([block.leave_cells_out(self.rows, own) for block, own in self._pairs()])
        top = parts[:, 2].max(axis=0)
        return np.array([*_mix(parts), top + np.log(np.exp(parts[:, 2] - top).mean(axis=0))])

    def errors(self) -> Floats:
        mean, variance, _ = self.leave_cells_out()
        return (self.rows - mean) / np.sqrt(variance)

    def predict(self) -> tuple[Floats, Floats]:
        """Means and variances at the gaps, trusting a value less the more it stands out."""
        errors = np.nan_to_num(self._replace(blocks=self.blocks[:1], own=self.own[:1]).errors())
        slack = (_CELL_DF + errors**2) / (_CELL_DF + _CELL_SQUARE) - 1
        slack[slack < 0.1] = 0
        mean, variance = self._moments(None)
        odd = np.flatnonzero(slack.any(axis=1))
        if len(odd):
            mean[odd], less = Ensemble(self.blocks, self.rows[odd], self.own[:, odd])._moments(
                slack[odd]
            )
            # One odd cell makes another likelier, so most of the variance that it adds is kept.
            variance[odd] = np.clip(variance[odd], less, _MOST_KEPT_VARIANCE * less)
        return mean, variance

    def standard_draws(self, doubt: SharedDoubt, rng: np.random.Generator) -> Floats:
        """(draw, row, array) joint draws of the gaps, each with mean 0 and variance 1."""
        moments, genes = zip(
            *(block.predict(self.rows, own) for block, own in self._pairs()), strict=True
        )
        mean, variance = _mix(np.array(moments))
        n_draws, directions = (
            len(doubt.errors),
            doubt.directions(np.where(np.isnan(self.rows), mean, self.rows)),
        )
        common = directions @ doubt.errors
        shares, factors = np.concatenate(genes, axis=-1)
        edges = np.cumsum(shares / shares.sum(axis=1, keepdims=True), axis=1)[:, :-1]
        chosen = np.array(
            [(edges < rng.random((len(edges), 1))).sum(axis=1) for _ in range(n_draws)]
        )
        df = np.maximum(self.blocks[0].df + np.isfinite(self.rows).sum(axis=1), 4)
        draws = np.empty((n_draws, *self.rows.shape))
        for lane in np.unique(chosen):
            which, rows = np.nonzero(chosen == lane)
            centre, precision = self.blocks[lane // genes[0].shape[-1]].gaussian(
                lane % genes[0].shape[-1]
            )
            scale = np.sqrt(factors[rows, lane] * (df[rows] - 2) / rng.chisquare(df[rows]))
            shocks, completed = (
                rng.standard_normal((len(rows), len(centre))),
                self.rows[rows] - centre,
            )
            shocks = np.sqrt(1 - doubt.share) * shocks + np.sqrt(doubt.share) * common[which, rows]
            gaussian.complete(completed, precision, shocks * scale[:, None], np.empty((0, 0)))
            draws[which, rows] = completed + centre
        return (draws - mean) / np.sqrt(np.where(np.isnan(self.rows), variance, np.inf))

    def _moments(self, slack: Floats | None) -> tuple[Floats, Floats]:
        return _mix(
            np.array([block.predict(self.rows, own, slack)[0] for block, own in self._pairs()])
        )

    def _pairs(self) -> list[tuple[Classes, Floats]]:
        return list(zip(self.blocks, self.own, strict=True))


def _mix(parts: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of an equal mixture, from its parts' (part, moment, ...)."""
    return parts[:, 0].mean(axis=0), parts[:, 1].mean(axis=0) + parts[:, 0].var(axis=0)
