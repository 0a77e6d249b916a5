"""A table of very many arrays, seen through overlapping panes, so that the cost grows linearly.

Subjects are independent given their condition's profile, and what the others say of that is in
their mean at each time. So a pane holds some whole subjects, and those means as one more. Long
series are cut into stretches of time instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats, Ints, frozen
from bayes_lds._numerics.parallel import map_threads, single_threaded_blas
from bayes_lds._numerics.rows import row_moments
from bayes_lds.core.course import Cells, Limits, Sites, TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.offsets import array_offsets
from bayes_lds.core.predictive import StudentT
from bayes_lds.mixture.basis import mean_of
from bayes_lds.mixture.fit import MixtureFit
from bayes_lds.mixture.parameters import Parameters

PANE_ARRAYS = 300  # a pane's cost goes as their cube; on influenza, half as many lose 2% in RMSE
_OWN_SHARE = 0.85  # of a pane's arrays, which it answers for; the rest are its margins


class Layout(NamedTuple):
    experiment: Design
    owner: Ints  # (array,) the pane that answers for it
    inside: np.ndarray  # (pane, array)
    offsets: Floats  # (array,) what it adds to every gene

    @classmethod
    def of(cls, course: TimeCourse) -> Self:
        design, n = course.design, len(course.design)
        followed = (
            2 <= np.median(sizes := np.bincount(design.series)) <= sizes.max() <= PANE_ARRAYS / 3
        )
        keys = (design.times, design.conditions, design.subjects)
        ranks = np.argsort(np.lexsort(keys if followed else keys[::-1]))
        n_panes = int(np.ceil(n / (_OWN_SHARE * PANE_ARRAYS)))
        starts = ((np.arange(n_panes) + 0.5) * n / n_panes - PANE_ARRAYS / 2).astype(int)
        starts = starts.clip(0, n - PANE_ARRAYS)[:, None]
        inside = (starts <= ranks) & (ranks < starts + PANE_ARRAYS)
        return cls(design, ranks * n_panes // n, inside, np.nan_to_num(array_offsets(course)))

    def on(self, design: Design) -> Self:
        """A new array goes to the pane of the nearest one of its subject, or of its condition."""
        at = design.find_in(self.experiment)
        both, n = self.experiment.join(design), len(self.experiment)
        nearest = at.copy()
        for new in np.flatnonzero(at < 0):
            unlike = [each[:n] != each[n + new] for each in (both.series, both.condition_codes)]
            nearest[new] = np.lexsort((np.abs(both.times[:n] - design.times[new]), *unlike[::-1]))[
                0
            ]
        owner = self.owner[nearest]
        inside = np.where(at < 0, owner == np.arange(len(self.inside))[:, None], self.inside[:, at])
        return type(self)(design, owner, inside, np.append(self.offsets, 0)[at])

    def outside(self, pane: int) -> tuple[Design, Ints]:
        """The pane's points that other arrays share, and each array's among them, or -1."""
        design, inside = self.experiment, self.inside[pane]
        shared = ~inside & np.isin(design.points, design.points[inside])
        _, first, codes, counts = np.unique(design.points[shared], True, True, True)
        points, groups = design.take(np.flatnonzero(shared)[first]), np.full(len(design), -1)
        groups[shared] = codes
        return replace(
            points,
            subjects=np.array([mean_of(np.median(counts))] * len(first) if len(first) else [], str),
        ), groups


def _seen_through(course: TimeCourse, fitted: Layout, layout: Layout, pane: int) -> TimeCourse:
    """The pane's arrays, and then the means of the others."""
    columns, (points, groups) = np.flatnonzero(layout.inside[pane]), fitted.outside(pane)
    groups = np.append(groups, -1)[course.design.find_in(fitted.experiment)]
    part, values = (
        course.take(columns=columns),
        course.values if course.sites is None else course.sites.value,
    )
    means = np.empty((len(values), len(points)))
    for code in range(len(points)):
        means[:, code] = row_moments(
            values[:, groups == code] - layout.offsets[groups == code]
        ).mean
    blank, widths = np.zeros_like(means), (0, len(points))
    seen = TimeCourse(
        frozen(np.hstack([part.values, means])),
        part.design.join(points),
        part.genes,
        pd.RangeIndex(len(columns) + len(points)),
        sites=part.sites and Sites(*map(np.hstack, zip(part.sites, (means, blank), strict=True))),
        limits=part.limits and Limits(*(np.hstack([each, blank]) for each in part.limits)),
        trend=part.trend and part.trend._replace(means=np.pad(part.trend.means, widths)),
    )
    # Rows were centred over the whole table, which a pane alone would not show.
    whole = course.normalisation
    of_means = [whole.groups[groups == code] for code in range(len(points))]
    of_means = [each[0] if len(set(each)) == 1 else whole.groups.max() + 1 for each in of_means]
    labels = np.append(whole.groups[columns], of_means).astype(np.intp)
    vars(seen)["normalisation"] = replace(whole, groups=labels, reference=labels >= 0)
    return seen


@dataclass(frozen=True, eq=False)
class PanedFit(Fit):
    fitted: Layout
    layout: Layout  # over this table's arrays
    panes: list[MixtureFit]

    @classmethod
    @single_threaded_blas
    def learn(cls, course: TimeCourse) -> Self:
        layout = Layout.of(course)
        panes = map_threads(
            lambda k: MixtureFit.learn(_seen_through(course, layout, layout, k)),
            list(range(len(layout.inside))),
            "Learning from all genes",
        )
        return cls(course, layout, layout, panes, converged=all(each.converged for each in panes))

    @classmethod
    def restore(cls, stored: xr.Dataset, course: TimeCourse) -> Self:
        fitted = Layout(
            Design.from_stored(stored), *(stored[name].values for name in Layout._fields[1:])
        )
        layout, panes = fitted.on(course.design), []
        for k in range(len(fitted.inside)):
            own = stored[[name for name in stored if str(name).startswith(prefix := f"pane{k}_")]]
            own = own.rename({n: str(n).removeprefix(prefix) for n in [*own, *own.dims]})
            own.attrs = {
                n.removeprefix(prefix): a for n, a in stored.attrs.items() if n.startswith(prefix)
            }
            panes.append(
                MixtureFit.restore(
                    Parameters.from_dataset(own), _seen_through(course, fitted, layout, k)
                )
            )
        return cls(course, fitted, layout, panes)

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        experiment, owner, inside, offsets = self.fitted
        layout = {"owner": ("fitted_array", owner), "offsets": ("fitted_array", offsets)}
        stored = xr.Dataset(
            experiment.stored() | layout | {"inside": (("pane", "fitted_array"), inside)}
        )
        for k, pane in enumerate(self.panes):
            own = pane.parameters.to_dataset()
            stored.update(own.rename({name: f"pane{k}_{name}" for name in [*own, *own.dims]}))
            stored.attrs |= {f"pane{k}_{name}": each for name, each in own.attrs.items()}
        return {"posterior": self.panes[len(self.panes) // 2].posterior(rng), "fitted": stored}

    def predict(self, cells: Cells) -> StudentT:
        return self._answer(cells, MixtureFit.predict)

    def denoise(self, cells: Cells) -> StudentT:
        return self._answer(cells, MixtureFit.denoise)

    def leave_one_out(self, cells: Cells) -> StudentT:
        return self._answer(cells, MixtureFit.leave_one_out)

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((n_draws, *self.course.values.shape))
        for k, pane in enumerate(self.panes):
            own = self.layout.owner == k
            draws[..., own] = pane.draw(n_draws, rng)[..., self._places[own]]
        return draws

    def array_statistics(self) -> Floats:
        found = [pane.array_statistics() for pane in self.panes]
        return np.array(
            [found[k][:, at] for k, at in zip(self.layout.owner, self._places, strict=True)]
        ).T

    @cached_property
    def _places(self) -> Ints:
        """Each array's column in the pane that answers for it."""
        return (
            np.cumsum(self.layout.inside, axis=1)[
                self.layout.owner, np.arange(len(self.layout.owner))
            ]
            - 1
        )

    def _answer(self, cells: Cells, ask: Callable[[MixtureFit, Cells], StudentT]) -> StudentT:
        out, owners = np.empty((3, len(cells.rows))), self.layout.owner[cells.columns]
        for k in np.unique(owners):
            own = owners == k
            belief = ask(self.panes[k], Cells(cells.rows[own], self._places[cells.columns[own]]))
            out[:, own] = belief.mean, belief.sd, belief.df
        return StudentT(*out)
