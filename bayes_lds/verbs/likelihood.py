"""The closed-form likelihood of given parameters."""

from typing import Unpack

import numpy as np
import xarray as xr

from bayes_lds.data.course import Data, InputOptions, as_course
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.fit import refuse_disagreeing_replicates
from bayes_lds.lds.problem import Problem
from bayes_lds.numerics.parallel import map_chunks


def log_likelihood(data: Data, model: Dynamics, **options: Unpack[InputOptions]) -> xr.DataArray:
    """Each gene's log density with its path integrated out, given each subject's first value.

    ``model`` must give all of its parameters. The other keywords are those of :func:`read`.
    """
    if not isinstance(model, Dynamics) or None in model.parameters.values():
        raise ValueError(f"Give dynamics with every parameter set, not {model!r}.")
    course = as_course(data, **options)
    if model.r == 0:
        refuse_disagreeing_replicates(course)
    problem, rows = Problem(model, course.design), np.arange(len(course.values))
    chunks = map_chunks(
        lambda chunk: problem.log_likelihood(course.values, rows[chunk], np.empty((1, 0))),
        *course.values.shape,
    )
    return xr.DataArray(np.concatenate(chunks), {"gene": course.genes}, "gene", "log_likelihood")
