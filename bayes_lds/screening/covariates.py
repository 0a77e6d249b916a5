"""Batches and other things known of each array, as columns of the regression."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import TimeCourse
from bayes_lds.io.words import is_named, show
from bayes_lds.screening.terms import indicators, spanned

type CovariatesOption = str | Sequence[str] | Mapping[str, Any] | pd.DataFrame | None

_GROUPS = r"(.* )?(batch|plate|plex|lane|flow ?cell|operator|sex|gender)( (id|no|number))?"
_AMOUNTS = r"age|rin"


def named_covariates(course: TimeCourse, given: CovariatesOption) -> dict[str, pd.Series]:
    """By default, the arrays' descriptions that are headed like a batch, sex, age or RIN."""
    known = {name: each for name, (dim, each) in course.annotations.items() if dim == "array"}
    if given is None:
        given = [
            name
            for name, each in known.items()
            if is_named(name, _AMOUNTS) or (is_named(name, _GROUPS) and len(set(each)) < len(each))
        ]
    if not isinstance(given, Mapping | pd.DataFrame):
        names, spelt = [given] if isinstance(given, str) else given, {n.lower(): n for n in known}
        if unknown := [name for name in names if str(name).lower() not in spelt]:
            raise ValueError(
                f"There is no covariate {unknown[0]!r}. The table and its sample sheet have "
                f"{show(list(known)) or 'none'}; you can also pass a dictionary of values."
            )
        given = {name: known[spelt[name.lower()]] for name in names}
    return {str(name): _by_array(str(name), each, course.arrays) for name, each in given.items()}


def _by_array(name: str, values: Any, arrays: pd.Index) -> pd.Series:
    if isinstance(values, pd.Series) and values.index.is_unique and arrays.isin(values.index).all():
        values = values.loc[arrays]
    if np.shape(values) != (len(arrays),):
        raise ValueError(
            f"There are {len(arrays)} arrays but {np.size(values)} values of {name!r}."
        )
    if isinstance(getattr(values, "dtype", None), pd.CategoricalDtype):
        values = "group " + values.astype("string")
    return pd.Series(np.asarray(values, object), arrays)


def as_columns(name: str, values: pd.Series) -> Floats:
    """Centred, so that profiles are those of an average array. A batch's number is only a label."""
    if (empty := values.isna() | (values.astype(str) == "")).any():
        raise ValueError(
            f"The covariate {name!r} is missing for array {empty.idxmax()!r}. Fill it in, or leave "
            "it out of covariates= (--covariates)."
        )
    numbers = pd.to_numeric(values.astype(str).str.replace(",", "."), errors="coerce").to_numpy(
        float
    )
    is_amount = np.isfinite(numbers).all() and not is_named(name, _GROUPS)
    columns = numbers[:, None] if is_amount else indicators(values.to_numpy(str))
    return spanned(columns - columns.mean(axis=0)) if values.nunique() > 1 else columns[:, :0]
