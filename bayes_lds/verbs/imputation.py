"""Fill the gaps in a time course."""

from typing import Unpack

import numpy as np
import xarray as xr

from bayes_lds.data.course import Data, InputOptions, TimeCourse, as_course
from bayes_lds.data.notes import NOT_CONVERGED, low_value_note, zero_note
from bayes_lds.data.results import Seed, assemble, fix_seed, stamp
from bayes_lds.data.scale import ScaleOption, choose_scale
from bayes_lds.lds.catalogue import LocalLevel
from bayes_lds.mixture.profile_mixture import MOST_ARRAYS, ProfileMixture
from bayes_lds.model import Model, as_model
from bayes_lds.verbs.fitted import check_ci_prob, predict_groups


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
        How the data arose; what it leaves out is learned. By default ``ProfileMixture()``.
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
    check_ci_prob(ci_prob)
    seed, course, notes = fix_seed(seed), as_course(data, **options), []
    if model is None:
        model = default_model(course)
        if not isinstance(model, ProfileMixture):
            notes.append(f"ProfileMixture takes up to {MOST_ARRAYS} arrays, so {model} was used.")
    chosen = choose_scale(course.values, scale, as_model(model).fixes_scale)
    modelled = course.with_values(chosen.forward(course.values))
    fit = model.fit(modelled)
    groups = predict_groups(fit, course, modelled, chosen, ci_prob, denoise)
    groups |= fit.groups(np.random.default_rng(seed))
    if not fit.converged:
        notes.append(NOT_CONVERGED)
    counts = groups["imputed"].attrs
    if unfilled := counts["n_unfilled"] - counts["n_empty_genes"] * counts["n_arrays"]:
        notes.append(
            f"{unfilled:,} cells stayed empty: this model cannot fill a subject that has no "
            "values for a gene."
        )
    if not model.fixes_scale:
        notes += filter(None, [low_value_note(modelled.values), zero_note(course.values)])
    findings = {"converged": int(fit.converged), "notes": "\n".join(notes)}
    return assemble(groups, stamp(model.to_json(), seed) | chosen.attrs() | course.attrs | findings)


def default_model(course: TimeCourse) -> Model:
    return ProfileMixture() if len(course.design) <= MOST_ARRAYS else LocalLevel(pooling="partial")
