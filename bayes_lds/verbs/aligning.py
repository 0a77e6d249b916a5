"""Find each series' delay."""

from dataclasses import replace
from typing import Any, Literal, Unpack, get_args

import numpy as np
import xarray as xr

from bayes_lds.data.course import Data, InputOptions, TimeCourse, as_course
from bayes_lds.data.notes import NOT_CONVERGED
from bayes_lds.data.results import Seed, assemble, fix_seed, stamp
from bayes_lds.data.scale import ScaleOption, choose_scale
from bayes_lds.mispca import detection, hard, summary
from bayes_lds.mispca.alignment import Alignment, check_alignable
from bayes_lds.mispca.mispca import MisPCA
from bayes_lds.mispca.signature import Lattice
from bayes_lds.numerics.parallel import single_threaded_blas
from bayes_lds.verbs.fitted import check_ci_prob, check_count, predict_groups

type Method = Literal["bayes", "pca", "alternating", "exact", "sequential"]
METHODS = get_args(Method.__value__)


def align(
    data: Data,
    model: MisPCA | None = None,
    *,
    method: Method = "bayes",
    over: Literal["subject", "gene"] | None = None,
    restarts: int = 8,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: Seed = None,
    **options: Unpack[InputOptions],
) -> xr.DataTree:
    """Estimate a common signature, and how much earlier or later each series shows it.

    Parameters
    ----------
    data
        As in :func:`impute`.
    model
        By default ``MisPCA()``, or a circular one for the poster's methods.
    method
        ``"bayes"`` sums over the shifts. The others are the poster's, for complete, evenly spaced,
        circular series of rank one: plain ``"pca"``, ``"alternating"`` (A-MisPCA), ``"exact"`` and
        ``"sequential"``.
    over
        What has a delay. By default subjects if there are several, and otherwise genes.
    restarts
        How many starts ``"alternating"`` tries.
    ci_prob, scale, seed, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataTree
        The group ``aligned`` holds ``delay`` (later is larger; only differences mean anything),
        ``signature``, ``loading``, the aligned ``data`` and ``explained_variance``; and for
        ``"bayes"`` their intervals. ``docs/alignment.md`` lists the rest.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
    model = MisPCA(boundary="open" if method == "bayes" else "circular") if model is None else model
    if not isinstance(model, MisPCA):
        raise ValueError(f"align takes a MisPCA model, not {model!r}.")
    check_ci_prob(ci_prob)
    check_count(restarts, "restarts")
    model, seed, course = (
        replace(model, over=over or model.over),
        fix_seed(seed),
        as_course(data, **options),
    )
    chosen = choose_scale(course.values, scale)
    modelled = course.with_values(chosen.forward(course.values))
    attrs = stamp(model.to_json(), seed) | chosen.attrs() | course.attrs | {"method": method}
    if method == "bayes":
        alignment = model.fit(modelled)
        groups = predict_groups(alignment, course, modelled, chosen, ci_prob, False)
        groups["aligned"], findings = judged(alignment, ci_prob)
    else:
        groups = {
            "aligned": _poster(modelled, model, method, restarts, np.random.default_rng(seed))
        }
        findings = {"converged": 1, "notes": ""}
    groups["aligned"].attrs["scale"] = str(chosen)
    return assemble(groups, attrs | findings)


def judged(
    alignment: Alignment, ci_prob: float, wave_draws: Any = None
) -> tuple[xr.Dataset, dict[str, Any]]:
    """The ``aligned`` group, and whether there is a signal to align."""
    p_value = alignment.p_value()
    notes = [] if alignment.converged else [NOT_CONVERGED]
    # A rough signature leaves little autocorrelation, but overwhelming evidence for it counts too.
    rough = alignment.programmes is None and alignment.log_bayes_factor() > detection.OVERWHELMING
    if not (signal := rough or p_value <= detection.FALSE_ALARM_RATE):
        alignment = alignment.undecided()
        notes = [
            f"There is no signal to align (p = {p_value:.2g}), so every delay is equally likely "
            "and the signature may be noise."
        ]
    findings = {
        "signal": int(signal),
        "signal_p_value": p_value,
        "converged": int(alignment.converged),
        "notes": "\n".join(notes),
    }
    return summary.bayesian(alignment, ci_prob, wave_draws), findings


@single_threaded_blas()
def _poster(
    course: TimeCourse, model: MisPCA, method: Method, restarts: int, rng: np.random.Generator
) -> xr.Dataset:
    design, order = course.design, np.argsort(course.design.times)
    needs = {
        "boundary='circular'": model.boundary == "circular" or method == "pca",
        "rank 1": model.rank == 1,
        "one subject": not design.series.any() and model.over != "subject",
        "distinct, evenly spaced times": np.allclose(np.diff(design.times[order]) / design.step, 1),
        "a table without gaps": not np.isnan(course.values).any(),
    }
    if unmet := [need for need, met in needs.items() if not met]:
        raise ValueError(
            f"method={method!r} needs {' and '.join(unmet)}. The default, 'bayes', does not."
        )
    check_alignable(course, 1, False)
    Lattice.of(design, model.max_shift, True)  # refuses a max_shift beyond the window
    reach = design.span if model.max_shift is None else min(model.max_shift, design.span)
    most = int(reach / design.step + 1e-9)
    x = np.ascontiguousarray(course.values[:, order])
    match method:
        case "alternating":
            fit = hard.alternating(x, most, restarts, rng)
        case "exact":
            fit = hard.exact(x, most)
        case "sequential":
            fit = hard.sequential(x, most)
        case _:
            fit = hard.at_shifts(x, np.zeros(len(x), np.intp))
    return summary.hard(fit, course, order)
