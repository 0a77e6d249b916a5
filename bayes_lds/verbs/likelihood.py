"""The closed-form likelihood of given parameters."""

from typing import Unpack

import xarray as xr

from bayes_lds.core.model import Model, as_model
from bayes_lds.io.reading import Data, InputOptions, as_course


def log_likelihood(data: Data, model: Model, **options: Unpack[InputOptions]) -> xr.DataArray:
    """Each gene's log density with its path integrated out, given each subject's first value.

    Parameters
    ----------
    data
        As in :func:`impute`. The values are used as they are.
    model
        Dynamics that give all of their parameters.
    times, subjects, conditions, missing
        As in :func:`read`.

    Returns
    -------
    DataArray
        One term per gene.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.log_likelihood([0.0, 1.0], bl.LocalLevel(q=1, r=0)).values.round(3)
    array([-1.419])
    """
    course = as_course(data, **options)
    terms = as_model(model).log_likelihood(course)
    return xr.DataArray(terms, {"gene": course.genes}, "gene", "log_likelihood")
