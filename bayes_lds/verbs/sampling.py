"""The full posterior of a model, as ArviZ expects it."""

import warnings
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.data.course import DIMS, Data, InputOptions, TimeCourse, as_course
from bayes_lds.data.results import Seed, assemble, fix_seed, stamp
from bayes_lds.data.scale import Scale, ScaleOption, choose_scale
from bayes_lds.factor.factor_lds import FactorLDS
from bayes_lds.factor.gibbs import sample_factors
from bayes_lds.inference.dynamics_posterior import sample_dynamics
from bayes_lds.lds.catalogue import LocalLevel
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.replicate import first_values
from bayes_lds.mispca.mispca import MisPCA
from bayes_lds.model import Chains, Fit, Model, Posterior, as_model, evenly
from bayes_lds.numerics.statespace import make_schedule
from bayes_lds.verbs.aligning import judged
from bayes_lds.verbs.fitted import check_ci_prob, check_count, predict_groups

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
    **options: Unpack[InputOptions],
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
        Always use NUTS for dynamics. By default, shared parameters with log-normal priors are drawn
        by independence Metropolis where that mixes well, which needs no compiling.
    ci_prob, scale, denoise, seed, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataTree
        ArviZ's groups and those of :func:`impute`. ``log_likelihood`` has one term per gene, so
        ``az.loo`` leaves out a gene. Trouble with the chains is warned of, and kept in the notes.
    """
    from bayes_lds.inference import diagnostics  # ArviZ takes seconds to import

    model = as_model(LocalLevel() if model is None else model)
    draws = (
        (1000 if getattr(model, "pooling", None) == "shared" else 500) if draws is None else draws
    )
    for name, count in {"draws": draws, "tune": tune, "chains": chains}.items():
        check_count(count, name)
    check_ci_prob(ci_prob)
    course, settings = as_course(data, **options), Chains(chains, draws, tune, fix_seed(seed))
    if len(course.values) * draws * chains > MOST_STORED:
        raise ValueError(
            f"{draws * chains:,} draws of {len(course.values):,} genes pass the limit of "
            f"{MOST_STORED:,} "
            "stored values. Take fewer draws, or use impute()."
        )
    chosen = choose_scale(course.values, scale, model.fixes_scale)
    modelled = course.with_values(chosen.forward(course.values))
    findings: dict[str, Any] = {"notes": ""}
    if priors and not isinstance(model, Dynamics):
        raise ValueError(f"The priors of {model} are learned or conjugate, and cannot be replaced.")
    if isinstance(model, MisPCA):
        from bayes_lds.inference.shifts import sample_shifts

        alignment, waves, groups = sample_shifts(
            model.fit(modelled), settings, chosen.log_jacobian(course.values)
        )
        fit: Fit = alignment
        groups["aligned"], findings = judged(alignment, ci_prob, waves)
    else:
        posterior = _posterior(model, modelled, priors or {}, settings, nuts)
        fit, groups = posterior.fit, _arviz_groups(posterior, course, chosen, settings)
    groups |= predict_groups(fit, course, modelled, chosen, ci_prob, denoise)
    groups |= fit.groups(np.random.default_rng(settings.seed))
    notes = diagnostics.problems(groups["posterior"], groups.get("sample_stats"))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    findings |= {
        "converged": int(not notes),
        "notes": "\n".join([findings["notes"], *notes]).strip(),
    }
    return assemble(
        groups, stamp(model.to_json(), settings.seed) | chosen.attrs() | course.attrs | findings
    )


def _posterior(
    model: Model, course: TimeCourse, priors: Mapping[str, Any], chains: Chains, nuts: bool
) -> Posterior:
    if isinstance(model, Dynamics):
        return sample_dynamics(model, course, priors, chains, nuts)
    if isinstance(model, FactorLDS):
        return sample_factors(model.fit(course), course, chains)
    raise ValueError(
        f"{model} has no parameters to sample. Use impute(); compare() takes its result."
    )


def _arviz_groups(
    posterior: Posterior, course: TimeCourse, scale: Scale, chains: Chains
) -> dict[str, xr.Dataset]:
    values, genes, arrays = course.values, _unique(course.genes), _unique(course.arrays)
    schedule = make_schedule(course.design.times, course.design.series)[0]
    counted = ~np.isnan(values) & ~first_values(values, schedule)
    scored = np.flatnonzero(counted.any(axis=1))  # a constant term breaks az.loo
    terms = posterior.log_likelihood[:, scored]
    terms += np.where(counted, scale.log_jacobian(values), 0).sum(axis=1)[scored]
    coords = {"chain": np.arange(chains.number), "draw": np.arange(chains.draws)}
    kept = evenly(chains.draws, max(_REPLICATE_CELLS // values.size, 52) // chains.number + 1)
    replicates = np.empty((chains.number, len(kept), *values.shape), np.float32)
    for chain, at in np.ndindex(replicates.shape[:2]):
        new = scale.restore(posterior.replicate(chain * chains.draws + kept[at]))
        replicates[chain, at] = np.where(np.isnan(values), np.nan, new.clip(-3e38, 3e38))
    cells = {"gene": genes, "array": arrays, **course.design.coords()}
    groups = {
        "posterior": posterior.draws,
        **posterior.groups,
        "log_likelihood": xr.Dataset(
            {"y": (("chain", "draw", "gene"), terms.reshape(chains.number, chains.draws, -1))},
            coords | {"gene": genes[scored]},
        ),
        "observed_data": xr.Dataset({"y": (DIMS, values.copy())}, cells),
        "posterior_predictive": xr.Dataset(
            {"y": (("chain", "draw", *DIMS), replicates)}, coords | {"draw": kept} | cells
        ),
    }
    for name in ("posterior", *posterior.groups):
        if "gene" in groups[name].dims:
            groups[name] = groups[name].assign_coords(gene=genes)
        groups[name].attrs = {
            key: each for key, each in groups[name].attrs.items() if isinstance(each, str | float)
        }
    return groups


def _unique(labels: pd.Index) -> pd.Index:
    """ArviZ looks labels up, so repeats are numbered: ``a``, ``a #2``."""
    if labels.is_unique:
        return labels
    names = pd.Series(labels.astype(str), dtype=object)
    repeat = names.groupby(names).cumcount()
    return _unique(
        pd.Index(names.where(repeat == 0, names + " #" + (repeat + 1).astype(str)), dtype=object)
    )
