"""A user's own function or scikit-learn imputer, as a model that can be scored."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import DIMS, Cells, TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model
from bayes_lds.core.predictive import Normal, Predictive

type Method = Model | Callable[[xr.DataArray], Any] | Any


def as_method(name: str, method: Method) -> Model:
    if isinstance(method, Model):
        return method
    if isinstance(method, type) or not (callable(method) or hasattr(method, "fit_transform")):
        raise ValueError(
            f"Method {name!r} must be a model, such as bayes_lds.BPCA(), a scikit-learn imputer or "
            f"a function; got {method!r}."
        )
    return _Own(label=name if callable(method) else f"{name}: {method!r}", method=method)


@dataclass(frozen=True, kw_only=True)
class _Own(Model):
    label: str
    method: Any = field(repr=False)  # a function's repr would defeat a study's cache

    def fit(self, course: TimeCourse) -> Fit:
        shown = course.to_xarray()
        answer = self.method(shown) if callable(self.method) else self._transformed(course)
        if isinstance(answer, xr.DataArray) and "draw" in answer.dims:
            answer = answer.to_dataset(name="draws")
        if not isinstance(answer, xr.Dataset):
            return _Answer(course, self._table(answer, shown), np.zeros(shown.shape))
        if "draws" in answer:
            draws = np.array(
                [self._table(each, shown) for each in answer["draws"].transpose("draw", ...)]
            )
            mean = (
                self._table(answer["estimate"], shown)
                if "estimate" in answer
                else draws.mean(axis=0)
            )
            return _Answer(course, mean, draws.std(axis=0), draws)
        if "estimate" not in answer:
            raise ValueError(f"Method {self.label!r} returned a Dataset with no estimate or draws.")
        mean, sd, lean = self._table(answer["estimate"], shown), np.zeros(shown.shape), None
        if "sd" in answer:
            sd = self._table(answer["sd"].broadcast_like(answer["estimate"]), shown)
        elif "lower" in answer and "upper" in answer:
            reach = NormalDist().inv_cdf((1 + answer.attrs.get("ci_prob", 0.9)) / 2)
            lower, upper = (self._table(answer[name], shown) for name in ("lower", "upper"))
            sd, lean = (upper - lower) / (2 * reach), (upper + lower - 2 * mean) / (2 * reach)
        if not (sd >= 0)[course.gaps & ~np.isnan(mean)].all():
            raise ValueError(f"Method {self.label!r} gave a gap a negative or missing sd or width.")
        return _Answer(course, mean, sd, lean=lean)

    def _transformed(self, course: TimeCourse) -> Floats:
        """Genes are its rows. It gets no empty array, since it would drop that."""
        filled, live = course.values.copy(), ~course.gaps.all(axis=0)
        filled[:, live] = copy.deepcopy(self.method).fit_transform(filled[:, live])
        return filled

    def _table(self, filled: Any, shown: xr.DataArray) -> Floats:
        if isinstance(filled, pd.DataFrame):
            pairs = zip(filled.axes, map(shown.get_index, DIMS), strict=True)
            labelled = all(ours.is_unique and set(theirs) == set(ours) for theirs, ours in pairs)
            filled = xr.DataArray(
                filled.rename_axis(index=DIMS[0], columns=DIMS[1])
                if labelled and filled.index.name != DIMS[1]
                else filled
            )
        if isinstance(filled, xr.DataArray) and set(filled.dims) == set(DIMS):
            filled = filled.transpose(*DIMS).reindex_like(shown)
        if isinstance(filled, xr.DataTree) or np.shape(filled) != shown.shape:
            raise ValueError(
                f"Method {self.label!r} must return a table of shape {shown.shape}, but returned a "
                f"{type(filled).__name__} {getattr(filled, 'shape', 'instead')}."
            )
        return np.asarray(filled, dtype=float)


@dataclass(frozen=True, eq=False)
class _Answer(Fit):
    mean: Floats
    sd: Floats
    draws: Floats | None = None  # (draw, gene, array)
    lean: Floats | None = None  # by how much the sd above the mean exceeds ``sd``

    def predict(self, cells: Cells) -> Predictive:
        if self.lean is not None:
            return _Leaning(self.mean[cells], self.sd[cells], self.lean[cells])
        if self.draws is None:
            return Normal(self.mean[cells], self.sd[cells])
        return _Drawn(self.mean[cells], self.sd[cells], self.draws[:, *cells])


@dataclass(frozen=True, eq=False)
class _Leaning(Normal):
    """With the method's own bounds, which need not be even about its estimate."""

    lean: Floats

    def quantile(self, probability: float) -> Floats:
        return super().quantile(probability) + abs(NormalDist().inv_cdf(probability)) * self.lean


@dataclass(frozen=True, eq=False)
class _Drawn(Normal):
    """With the quantiles of its draws, placed so that a further draw is covered as stated."""

    draws: Floats

    def quantile(self, probability: float) -> Floats:
        return np.quantile(self.draws, probability, axis=0, method="weibull")
