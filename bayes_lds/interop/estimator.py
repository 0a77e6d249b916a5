"""The imputer as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_lds import verbs
from bayes_lds._numerics.compiled import Floats
from bayes_lds.io.reading import as_course
from bayes_lds.io.tokens import has_time
from bayes_lds.verbs.tables import Reopened

_CHECKS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


def _has_design(X: Any, times: Any) -> bool:
    """Labels such as scikit-learn's own x0, x1 and "age" are no reason to refuse a table."""
    if isinstance(X, xr.DataArray):
        if "time" in X.coords:
            return True
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        return False
    try:
        return as_course(X, times=times).values.shape == X.shape
    except ValueError:
        return sum(has_time(str(each)) for each in X.columns) > X.shape[1] / 2


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill gaps in rows that are genes, over features that are arrays.

    A row with no values gets the arrays' medians, or under a detection limit their 1% quantiles.

    Parameters
    ----------
    model, times, subjects, conditions, scale, gaps, counts, keep
        As in :func:`impute`. A DataFrame's headers or a DataArray's coordinates give what is left
        out if they can, and otherwise the features are evenly spaced.

    Attributes
    ----------
    result_ : DataTree
        The fit, with intervals for the rows that it was fitted to.

    Examples
    --------
    >>> import bayes_lds as bl, numpy as np
    >>> bl.Imputer(bl.LocalLevel(q=1, r=0)).fit_transform([[1, np.nan, 3]])
    array([[1., 2., 3.]])
    """

    def __init__(
        self,
        model: Any = None,
        *,
        times: Any = None,
        subjects: Any = None,
        conditions: Any = None,
        scale: Any = "auto",
        gaps: Any = "learn",
        counts: bool | None = None,
        keep: Any = None,
    ) -> None:
        self.model, self.scale, self.gaps, self.counts, self.keep = model, scale, gaps, counts, keep
        self.times, self.subjects, self.conditions = times, subjects, conditions

    def fit(self, X: Any, y: Any = None) -> Self:
        values = validate_data(self, X, **_CHECKS)
        design = {"times": self.times, "subjects": self.subjects, "conditions": self.conditions}
        if _has_design(X, self.times):
            if (course := as_course(X, **design)).values.shape != values.shape:
                raise ValueError(
                    "Every row must be a gene and every column an array, but bayes_lds.read finds "
                    f"{course.values.shape} of them in this table of {values.shape}."
                )
            design = {f"{name}s": each for name, (_, each) in course.design.coords().items()}
        options = {name: getattr(self, name) for name in ("scale", "gaps", "counts", "keep")}
        self.result_ = verbs.impute(values, self.model, seed=0, **design, **options)
        Reopened.of(self.result_).restore()  # a baseline is refused now, not at transform()
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        values = validate_data(self, X, reset=False, **_CHECKS)
        if np.array_equal(as_course(values).values, values) and "marks" not in self.result_.attrs:
            return values.copy()
        filled = np.asarray(verbs.predict(self.result_, values)["imputed/estimate"])
        undetected = "detection" in self.result_ and self.result_["detection/within_slope"] > 0
        usual = np.nanquantile(
            self.result_["imputed/estimate"], 0.01 if undetected else 0.5, axis=0
        )
        return np.where(np.isnan(filled), usual, filled)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
