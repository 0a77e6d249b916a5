"""Joint draws of the gaps of standardised rows."""

from typing import NamedTuple, Self

import numpy as np

from bayes_lds._numerics import gaussian
from bayes_lds._numerics.compiled import Floats
from bayes_lds.mixture.classes import Mixture, Rows
from bayes_lds.mixture.parameters import Parameters


class SharedError(NamedTuple):
    """Each draw's error in the fitted regressions between arrays, which all genes have in common.

    It correlates genes without changing any one gene's distribution, so that an estimate made
    across genes varies between draws by as much as it should.
    """

    share: float  # of a gap's variance
    centre: Floats  # (live,)
    whiten: Floats  # (live, live)
    errors: Floats  # (draw, live + 1, array)

    @classmethod
    def of(cls, fitted: Parameters, n_draws: int, n_arrays: int, rng: np.random.Generator) -> Self:
        size, whiten = len(fitted.mean), np.linalg.inv(np.linalg.cholesky(fitted.covariance)).T
        errors = rng.standard_normal((n_draws, size + 1, n_arrays))
        return cls(size / (len(fitted.genes.names) + 2 * size), fitted.mean, whiten, errors)

    def shocks(self, completed: Floats) -> Floats:
        """(draw, row, array) standard normals, alike in rows that are alike."""
        rows = completed[:, : len(self.whiten)] - self.centre
        white = np.column_stack([rows @ self.whiten, np.ones(len(rows))])
        return white / np.linalg.norm(white, axis=1, keepdims=True) @ self.errors


def draw_gaps(
    mixtures: list[Mixture],
    contributions: list[Floats],
    rows: Rows,
    shared: SharedError,
    rng: np.random.Generator,
) -> Floats:
    """(draw, row, array): for each a class, then a scale, and then the gaps."""
    moments, by_class = zip(
        *map(Mixture.predict, mixtures, [rows] * len(mixtures), contributions, strict=True),
        strict=True,
    )
    draws = shared.shocks(np.where(np.isnan(rows.values), moments[0][0], rows.values))
    shares, factors = np.concatenate(by_class, axis=-1)
    # Each row's shares sum to 1, so one running total serves all rows.
    edges, first = np.cumsum(shares) / len(mixtures), np.arange(len(rows))[:, None]
    points = first + rng.random((len(rows), len(draws)))
    chosen = (np.searchsorted(edges, points) - first * shares.shape[1]).clip(0, shares.shape[1] - 1)
    order = np.argsort(chosen.astype(np.int16), axis=None, kind="stable")
    df = scale_df(mixtures, np.isfinite(rows.values).sum(axis=1))
    soft = rows.precisions
    classes = [(mixture, label) for mixture in mixtures for label in range(len(mixture.share))]
    for at, places in enumerate(np.split(order, np.cumsum(np.bincount(chosen.ravel()))[:-1])):
        (mixture, label), (row, which) = classes[at], np.divmod(places, len(draws))
        shocks = np.sqrt(1 - shared.share) * rng.standard_normal((len(row), rows.values.shape[1]))
        shocks += np.sqrt(shared.share) * draws[which, row]
        shocks *= np.sqrt(factors[row, at] * (df[row] - 2) / rng.chisquare(df[row]))[:, None]
        completed = rows.values[row] - mixture.mean[label]
        gaussian.complete(completed, mixture.precision(label), shocks, np.empty((0, 0)), soft[row])
        draws[which, row] = completed + mixture.mean[label]
    return draws


def scale_df(mixtures: list[Mixture], n_values: Floats) -> Floats:
    """The degrees of freedom of a gene's scale within a class, once it has shown these values."""
    df = np.mean([each.df for each in mixtures])
    return np.maximum(df + n_values - mixtures[0].free_levels, 4)
