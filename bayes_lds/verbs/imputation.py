"""Fill the gaps in a time course."""

from typing import Unpack

import numpy as np
import xarray as xr

from bayes_lds.core.model import Model, as_model
from bayes_lds.core.notes import convergence
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability
from bayes_lds.io.reading import Data
from bayes_lds.mixture.model import ProfileMixture
from bayes_lds.verbs.building import finish, predictions, provenance
from bayes_lds.verbs.profiles import noise_free
from bayes_lds.verbs.tables import Restorer, Table, TableOptions, read_course


def impute(
    data: Data,
    model: Model | None = None,
    *,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    denoise: bool = False,
    seed: Seed = None,
    **options: Unpack[TableOptions],
) -> xr.DataTree:
    """Estimate every missing measurement, with an interval.

    Parameters
    ----------
    data
        Genes x arrays: a path, DataArray, DataFrame, or NumPy or masked array. A result of
        :func:`align` gives its subjects on their aligned times.
    model
        How the data arose; what it leaves out is learned. By default ``ProfileMixture()``.
    ci_prob
        The probability that an interval holds the missing measurement.
    scale
        ``"auto"`` models unlogged values on a log scale, unless the model gives a variance.
    denoise
        Also estimate each condition's noise-free profile, as the group ``profiles``, and each
        subject's own curve at every cell, as the group ``denoised``.
    seed
        Fixes the draws in the ``posterior`` group. Estimates and intervals are not random.
    gaps
        ``"learn"``, the default, finds out whether values are missing because they are low, and if
        so fills them low. ``"random"`` takes gaps to be unrelated to their values.
    counts
        Whether the values are counts, which get Poisson noise and a size factor for each array.
        By default they are if they are whole numbers and some are near zero.
    size_factors
        Your own, one per array: a list, or a Series or dictionary by the arrays' names.
    times, subjects, conditions, missing, keep
        As in :func:`read`.

    Returns
    -------
    DataTree
        Its group ``imputed`` holds ``estimate``, ``lower`` and ``upper`` on the input's scale,
        ``sd`` on the modelled scale, and ``missing``. ``docs/results.md`` lists the rest.
        What needs attention is raised as a :class:`ResultWarning`.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> fit = bl.impute([1.0, None, 4.0], bl.LocalLevel(q=1, r=0), times=[0, 10, 30])
    >>> fit["imputed"]["estimate"].values.round(6)
    array([[1., 2., 4.]])
    """
    ci_prob, seed, course = probability(ci_prob), fix_seed(seed), read_course(data, options)
    model, notes = ProfileMixture() if model is None else as_model(model), []
    table = Table.prepare(course, scale, options, model)
    lens = table.see(model)
    fit = lens.wrap(model.fit(lens.course))
    found = predictions(fit, table, ci_prob)
    counts = found.groups["imputed"].attrs
    if unfilled := counts["n_unfilled"] - counts["n_empty_genes"] * counts["n_arrays"]:
        notes.append(
            f"{unfilled:,} cells stayed empty: this model cannot fill a subject or a condition "
            "that has no values for a gene."
        )
    if not model.fixes_scale:
        notes += table.notes()
    found |= Findings(fit.groups(np.random.default_rng(seed)), notes=notes)
    found |= provenance(model, table, lens, seed) | convergence(fit.converged)
    found |= fit.checks() or Findings()
    if denoise:
        restorer = Restorer.of(model, found.groups)
        found |= noise_free(table, ci_prob, restorer, None if model.has_profiles else fit)
    return finish(found)
