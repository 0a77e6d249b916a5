"""Fill the gaps in a time course."""

from typing import Unpack

import numpy as np
import xarray as xr

from bayes_lds.data.course import DIMS, Data, InputOptions, TimeCourse, as_course
from bayes_lds.data.results import Seed, assemble, fix_seed, stamp
from bayes_lds.data.scale import Scale, ScaleOption, choose_scale
from bayes_lds.lds.local_level import LocalLevel
from bayes_lds.model import Fit, Model, as_model
from bayes_lds.numerics.compiled import Floats


def impute(
    data: Data,
    model: Model | None = None,
    *,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    denoise: bool = False,
    seed: Seed = None,
    **options: Unpack[InputOptions],
) -> xr.DataTree:
    """Estimate every missing measurement, with an interval.

    Parameters
    ----------
    data
        Genes x arrays: a path, DataArray, DataFrame, or NumPy or masked array.
    model
        How the data arose. What it leaves out is learned.
    ci_prob
        The probability that an interval holds the missing measurement.
    scale
        ``"auto"`` models unlogged values on a log scale, unless the model gives a variance.
    denoise
        Also estimate the noise-free profile at every cell, as the group ``denoised``.
    seed
        Fixes the draws in the ``posterior`` group. Estimates and intervals are not random.
    times, subjects, conditions, missing
        As in :func:`read`.

    Returns
    -------
    DataTree
        Its group ``imputed`` holds ``estimate``, ``lower`` and ``upper`` on the input's scale,
        ``sd`` on the modelled scale, and ``missing``. ``docs/results.md`` lists the rest.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> fit = bl.impute([1.0, None, 4.0], bl.LocalLevel(q=1, r=0), times=[0, 10, 30])
    >>> fit["imputed"]["estimate"].values.round(6)
    array([[1., 2., 4.]])
    """
    model = as_model(LocalLevel(pooling="partial") if model is None else model)
    check_ci_prob(ci_prob)
    seed = fix_seed(seed)
    course = as_course(data, **options)
    chosen = choose_scale(course.values, scale, model.fixes_scale)
    modelled = course.with_values(chosen.forward(course.values))
    fit = model.fit(modelled)
    groups = predict_groups(fit, course, modelled, chosen, ci_prob, denoise)
    groups |= fit.groups(np.random.default_rng(seed))
    attrs = stamp(model.to_json(), seed) | chosen.attrs() | course.attrs
    return assemble(groups, attrs)


def check_ci_prob(ci_prob: float) -> None:
    if not isinstance(ci_prob, float | np.floating) or not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must lie between 0 and 1, such as 0.9; got {ci_prob!r}.")


def predict_groups(
    fit: Fit, course: TimeCourse, modelled: TimeCourse, scale: Scale, ci_prob: float, denoise: bool
) -> dict[str, xr.Dataset]:
    """The groups that describe cells and genes."""

    def labelled(cells: Floats, observed: Floats | None) -> dict[str, tuple]:
        estimate, sd, lower, upper = cells
        return {
            "estimate": (DIMS, scale.restore(estimate, observed)),
            "sd": (DIMS, sd, {"scale": str(scale)}),
            "lower": (DIMS, scale.restore(lower, observed)),
            "upper": (DIMS, scale.restore(upper, observed)),
        }

    prediction, missing = fit.predict(modelled, ci_prob), np.isnan(course.values)
    attrs = {"ci_prob": float(ci_prob), "scale": str(scale)}
    counted = {
        "n_missing": missing,
        "n_unfilled": np.isnan(prediction.cells[0]),
        "n_empty_genes": missing[missing[:, 0]].all(axis=1),
    }
    counts = {name: int(np.count_nonzero(each)) for name, each in counted.items()}
    variables = labelled(prediction.cells, course.values) | {"missing": (DIMS, missing)}
    groups = {"imputed": xr.Dataset(variables, course.coords(), attrs | counts)}
    if prediction.per_gene:
        own = {name: ("gene", values) for name, values in prediction.per_gene.items()}
        groups["genes"] = xr.Dataset(own, {"gene": course.genes})
    if denoise:
        profiles = fit.predict(modelled, ci_prob, denoise=True).cells
        groups["denoised"] = xr.Dataset(labelled(profiles, None), course.coords(), attrs)
    return groups
