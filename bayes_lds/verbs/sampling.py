"""The full posterior of a model, as ArviZ expects it."""

from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.rows import evenly
from bayes_lds.core.course import DIMS
from bayes_lds.core.model import Model, as_model
from bayes_lds.core.posterior import DRAW_DIMS, Findings, Posterior, Sampling
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability, whole_number
from bayes_lds.io.reading import Data
from bayes_lds.lds.catalogue import LocalLevel
from bayes_lds.observation.lens import Lens
from bayes_lds.verbs.building import finish, predictions, provenance
from bayes_lds.verbs.profiles import noise_free
from bayes_lds.verbs.tables import Restorer, Table, TableOptions, read_course

MOST_STORED = 500_000_000  # draws x genes: 4 GB for each stored variable
_REPLICATE_CELLS = 8_000_000


def sample(
    data: Data,
    model: Model | None = None,
    *,
    priors: Mapping[str, Any] | None = None,
    draws: int | None = None,
    tune: int = 400,
    chains: int = 4,
    nuts: bool = False,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    denoise: bool = False,
    seed: Seed = None,
    **options: Unpack[TableOptions],
) -> xr.DataTree:
    """Draw from the posterior of what the model leaves out, and impute by averaging over it.

    Parameters
    ----------
    data
        As in :func:`impute`.
    model
        Dynamics such as ``LocalLevel()`` (the default) or ``Oscillator(pooling="partial")``, or
        ``FactorLDS()`` or ``MisPCA()``.
    priors
        By parameter name: a ``bayes_lds.LogNormal(median, sd)``, or a PyMC distribution on positive
        numbers such as ``pm.Gamma.dist(2, 10)``. They apply on the modelled scale.
    draws, tune, chains
        Kept and discarded draws per chain, and the number of chains. By default 1,000 are kept, or
        500 where every gene has parameters of its own.
    nuts
        Always use NUTS for dynamics. By default, shared or partly pooled parameters with log-normal
        priors are drawn by independence Metropolis where that mixes well, which is far quicker.
    ci_prob, scale, denoise, seed, gaps, counts, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataTree
        ArviZ's groups and those of :func:`impute`. ``log_likelihood`` has one term per gene, so
        ``az.loo`` leaves out a gene. Trouble with the chains is warned of, and kept in the notes.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.1, r=0.3), 200, seed=0)["data"]
    >>> round(float(bl.sample(data, seed=0)["posterior/r"].mean()), 1)
    0.3
    """
    from bayes_lds.sampling import diagnostics  # ArviZ takes seconds to import

    model = as_model(LocalLevel() if model is None else model)
    sampling = Sampling(
        whole_number(chains, "chains"),
        whole_number(model.usual_draws if draws is None else draws, "draws"),
        whole_number(tune, "tune"),
        fix_seed(seed),
        priors or {},
        nuts,
        probability(ci_prob),
    )
    course, total = read_course(data, options), sampling.chains * sampling.draws
    if len(course.values) * total > MOST_STORED:
        raise ValueError(
            f"{total:,} draws of {len(course.values):,} genes pass the limit of {MOST_STORED:,} "
            "stored values. Take fewer draws, or use impute()."
        )
    table = Table.prepare(course, scale, options, model)
    lens = table.see(model)
    posterior = model.sample(lens.course, sampling)
    found = posterior.findings | Findings(_arviz_groups(posterior, table, lens, sampling))
    found |= predictions(fit := lens.wrap(posterior.fit), table, sampling.ci_prob)
    problems = diagnostics.problems(found.groups["posterior"], found.groups.get("sample_stats"))
    notes = [] if model.fixes_scale else table.notes()
    groups = posterior.fit.groups(np.random.default_rng(sampling.seed))
    found |= Findings(groups, {"converged": int(not problems)}, problems + notes)
    found = provenance(model, table, lens, sampling.seed) | found
    found |= fit.checks() or Findings()
    if denoise:
        restorer = Restorer.of(model, found.groups)
        found |= noise_free(table, sampling.ci_prob, restorer, fit)
    return finish(found)


def _arviz_groups(
    posterior: Posterior, table: Table, lens: Lens, sampling: Sampling
) -> dict[str, xr.Dataset]:
    """Densities and replicates on the input's scale, and labels that ArviZ can look up."""
    course, scale, rng = table.original, table.scale, np.random.default_rng([sampling.seed, 1])
    genes, terms = _unique(course.genes), posterior.log_likelihood
    groups = {
        name: group.assign_coords(gene=genes)
        for name, group in posterior.findings.groups.items()
        if {"gene", "draw"} <= set(group.dims)
    }
    if posterior.scored is not None:
        exact = posterior.scored & ~course.gaps & (not table.observer.counts)
        terms.values += np.where(exact, scale.log_jacobian(course.values), 0).sum(axis=1)
        # A constant term breaks az.loo.
        terms = terms.assign_coords(gene=genes).isel(gene=posterior.scored.any(axis=1))
    groups["log_likelihood"] = terms.assign_coords(sampling.coords()).to_dataset(name="y")
    if posterior.replicate is None:
        return groups
    per_chain = max(_REPLICATE_CELLS // course.values.size, 52) // sampling.chains + 1
    kept = evenly(sampling.draws, per_chain)
    replicates = np.empty((sampling.chains, len(kept), *course.values.shape), np.float32)
    for chain, at in np.ndindex(replicates.shape[:2]):
        new = scale.inverse(
            lens.measure(posterior.replicate(chain * sampling.draws + kept[at]), rng)
        )
        replicates[chain, at] = np.where(course.gaps, np.nan, new.clip(-3e38, 3e38))
    cells = {"gene": genes, "array": _unique(course.arrays), **course.design.coords()}
    return groups | {
        "observed_data": xr.Dataset({"y": (DIMS, course.values.copy())}, cells),
        "posterior_predictive": xr.Dataset(
            {"y": ((*DRAW_DIMS, *DIMS), replicates)}, sampling.coords() | {"draw": kept} | cells
        ),
    }


def _unique(labels: pd.Index) -> pd.Index:
    """Repeats are numbered: ``a``, ``a #2``."""
    if labels.is_unique:
        return labels
    names = pd.Series(labels.astype(str), dtype=object)
    repeat = names.groupby(names).cumcount()
    numbered = names.where(repeat == 0, names + " #" + (repeat + 1).astype(str))
    return _unique(pd.Index(numbered, dtype=object))
