"""The noise-free side of a result: each subject's curve, and each condition's profile."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import DIMS, Cells
from bayes_lds.core.design import PROFILE_SUBJECT, Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.posterior import Findings
from bayes_lds.verbs.building import summaries
from bayes_lds.verbs.tables import Restorer, Table


def noise_free(
    table: Table,
    ci_prob: float,
    restorer: Restorer,
    fit: Fit | None = None,
    times: Floats | None = None,
) -> Findings:
    """The groups ``denoised``, ``profiles`` and ``parts``. A given ``fit`` makes the first."""
    course, attrs = table.original, {"ci_prob": ci_prob, "scale": str(table.scale)}
    n, sampled = len(course.design), times is None
    times = np.unique(course.design.times) if times is None else times
    groups = dict[str, xr.Dataset]()
    if (points := _profile_points(restorer, course.design, times)) is not None:
        # A condition's path is not drawn back before its first array, unless that is asked for.
        starts = pd.Series(course.design.times).groupby(course.design.conditions).min()
        early = (points.times < (firsts := starts[points.conditions].to_numpy())) & sampled
        points = replace(points, times=np.where(early, firsts, points.times))
        wider = course.with_empty_arrays(points, [f"profile {k}" for k in range(len(points))])
        wanted = np.broadcast_to(np.arange(len(wider.design)) >= n * bool(fit), wider.values.shape)
        lens, latent = restorer.apply(extended := Table.on(wider, table.scale, table.observer))
        both = summaries(wrapped := lens.wrap(latent), wrapped.denoise, wanted, extended, ci_prob)[
            0
        ]
        conditions = points.conditions[:: len(times)]
        by_gene = {name: each for name, each in course.annotations.items() if each[0] == "gene"}
        coords = {"gene": course.genes, "condition": conditions, "time": times} | by_gene
        dims, shape = (
            ("gene", "condition", "time"),
            (len(course.genes), len(conditions), len(times)),
        )
        profiles = {
            name: (dims, np.where(early, np.nan, each[1][:, n:]).reshape(shape), *each[2:])
            for name, each in both.items()
        }
        groups["profiles"] = xr.Dataset(profiles, coords, attrs)
        if parts := latent.parts(Cells.where(wanted & (np.arange(len(wider.design)) >= n))):
            named = {
                name: (dims, np.where(early, np.nan, each.reshape(shape[0], -1)).reshape(shape))
                for name, each in parts.items()
            }
            groups["parts"] = xr.Dataset(named, coords, {"scale": str(table.scale)})
        curves = {name: (DIMS, each[1][:, :n], *each[2:]) for name, each in both.items()}
    if fit or points is None:
        if not fit:
            lens, latent = restorer.apply(table)
            fit = lens.wrap(latent)
        curves = summaries(fit, fit.denoise, np.ones_like(course.gaps), table, ci_prob)[0]
    note = "This model gives each subject a separate path, so the conditions have no profiles."
    notes = [f"{note} With replicates='shared' they do."] * (
        points is None and restorer.model.has_profiles
    )
    return Findings({"denoised": xr.Dataset(curves, course.coords(), attrs)} | groups, notes=notes)


def _profile_points(restorer: Restorer, design: Design, times: Floats) -> Design | None:
    """Each condition at each time, or None if the model gives a condition no single profile."""
    shared = restorer.model.shares_profiles(restorer.fitted)
    if not restorer.model.has_profiles or (design.has_subjects and not shared):
        return None
    firsts = np.sort(np.unique(design.condition_codes, return_index=True)[1])
    points = replace(design.take(firsts.repeat(len(times))), times=np.tile(times, len(firsts)))
    if shared:
        return replace(points, subjects=np.full(len(points), PROFILE_SUBJECT))
    return points
