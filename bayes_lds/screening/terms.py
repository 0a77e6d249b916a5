"""The columns of each gene's regression: what is asked about, and what must be allowed for."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.core.design import Design
from bayes_lds.lds.catalogue import LocalLevel

_SLOW_MODES = 3  # of a subject's own path; a random walk's further ones hold under a fifth of it
_PATH_COLUMNS = 100  # over all subjects, since time grows with their cube


class Grid(NamedTuple):
    """Each condition at each time. Conditions are in the table's order, and vary slowest."""

    conditions: list[str]
    times: Floats
    places: Ints  # (array,)

    @classmethod
    def of(cls, design: Design, conditions: list[str] | None = None) -> Grid:
        conditions = conditions or list(dict.fromkeys(design.conditions.tolist()))
        times, at = np.unique(design.times, return_inverse=True)
        codes = np.array([conditions.index(each) for each in design.conditions])
        return cls(conditions, times, codes * len(times) + at)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.conditions), len(self.times)

    @property
    def arrays(self) -> Ints:
        """(condition, time) how many there are."""
        return np.bincount(self.places, minlength=np.prod(self.shape)).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Terms:
    grid: Grid
    baseline: Floats  # (point, column) what every gene may do, with a flat prior
    effect: Floats  # (point, column) what a gene that responds does as well
    shapes: Floats  # (shape, effect, effect) prior covariances, of any size
    covariates: Floats  # (array, column)
    random: dict[str, Floats]  # (array, column) by name, each with a variance to be learned
    parts: dict[str, Ints] = field(default_factory=dict)  # effects that are also tested alone
    learns_shapes: bool = True

    @property
    def fixed(self) -> Floats:
        return np.hstack([self.covariates, self.baseline[self.grid.places]])

    @property
    def asked(self) -> Floats:
        return self.effect[self.grid.places]

    @property
    def residual_df(self) -> int:
        whole = np.hstack([self.fixed, self.asked])
        return len(whole) - int(np.linalg.matrix_rank(whole))


def modes(times: np.ndarray, most: int | np.integer) -> Floats:
    """(time, mode) a random walk's slowest ways of moving about its mean, each at its own size."""
    centring = np.eye(len(times)) - 1 / len(times)
    walk = centring @ LocalLevel(q=1).covariance(np.asarray(times, float)) @ centring
    sizes, axes = np.linalg.eigh(walk)
    kept = np.arange(len(times))[::-1][: int(most)][: len(times) - 1]
    return axes[:, kept] * np.sqrt(len(times) * sizes[kept] / sizes[-1])


def indicators(labels: np.ndarray) -> Floats:
    codes = np.unique(labels, return_inverse=True)[1]
    return np.eye(codes.max() + 1)[codes]


def by_group(groups: Floats, columns: Floats) -> Floats:
    """Each column apart in each group."""
    return (groups[:, :, None] * columns[:, None]).reshape(len(groups), -1)


def times_followed(design: Design) -> int:
    return int(np.median([len(set(design.times[each])) for each in design.series_columns]))


def subject_terms(design: Design) -> dict[str, Floats]:
    """What the arrays of one subject, or of one donor under several conditions, have in common."""
    terms, series = dict[str, Floats](), indicators(design.series)
    if not design.has_subjects:
        return terms
    if design.series.max() + 1 < len(design):
        terms["subjects"] = series
    times, at = np.unique(design.times, return_inverse=True)
    followed, most = times_followed(design), max(_PATH_COLUMNS // series.shape[1], _SLOW_MODES)
    n_modes = min(followed // 3 if followed < 3 * _SLOW_MODES else 2 * followed // 3, most)
    paths = np.zeros((len(design), n_modes))
    for columns in design.series_columns:
        ranks = np.unique(design.times[columns], return_inverse=True)[1]
        own = modes(np.arange(ranks.max() + 1), n_modes)
        paths[columns, : own.shape[1]] = own[ranks]
    if n_modes:
        terms["subjects' paths"] = by_group(series, paths[:, :_SLOW_MODES])
    if n_modes > _SLOW_MODES:  # a subject with a short memory has far more of these than a walk
        terms["their quicker moves"] = by_group(series, _SLOW_MODES * paths[:, _SLOW_MODES:])
    if design.series.max() < design.states.max() < len(design) - 1:
        terms["repeated measurements"] = indicators(design.states)  # measured more than once
    if len(set(design.subjects)) < series.shape[1]:
        terms["donors"] = indicators(design.subjects)
        draws = indicators(np.unique(design.subjects, return_inverse=True)[1] * len(times) + at)
        if draws.shape[1] <= design.states.max() and len(times) > 1:
            terms["donors' samples"] = draws  # one that is split between the conditions
    return terms


def spanned(columns: Floats) -> Floats:
    """Orthonormal columns with the same span."""
    return orth(columns, 1e-9) if columns.size else columns
