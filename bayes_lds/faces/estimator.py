"""The imputer as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_lds import verbs
from bayes_lds.data.course import as_course
from bayes_lds.data.headers import parse_header
from bayes_lds.model import as_generative
from bayes_lds.numerics.compiled import Floats


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill gaps in rows that are genes, over features that are arrays.

    Parameters are as in :func:`impute`. Without ``times``, a DataFrame's headers give them if they
    can, and otherwise the features are evenly spaced. A row with no values gets the arrays'
    medians.

    Attributes
    ----------
    result_ : DataTree
        The fit, with intervals for the rows that it was fitted to.
    """

    def __init__(
        self,
        model: Any = None,
        *,
        times: Any = None,
        subjects: Any = None,
        conditions: Any = None,
        scale: Any = "auto",
    ) -> None:
        self.model, self.scale = model, scale
        self.times, self.subjects, self.conditions = times, subjects, conditions

    def fit(self, X: Any, y: Any = None) -> Self:
        values = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        design = {"times": self.times, "subjects": self.subjects, "conditions": self.conditions}
        headers = list(map(str, getattr(X, "columns", [])))
        if (
            self.times is None
            and sum(parse_header(each).time is not None for each in headers) > len(headers) / 2
        ):
            read = as_course(X, **design).design
            design = {f"{name}s": each for name, (_, each) in read.coords().items()}
        model = None if self.model is None else as_generative(self.model)
        self.result_ = verbs.impute(values, model, scale=self.scale, seed=0, **design)
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        values = validate_data(
            self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False
        )
        if not np.isnan(values).any():
            return values.copy()
        filled = np.asarray(verbs.predict(self.result_, values)["imputed/estimate"])
        return np.where(
            np.isnan(filled), np.nanmedian(self.result_["imputed/estimate"], axis=0), filled
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
