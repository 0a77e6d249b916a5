"""An alignment as labelled arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.interpolation import resample
from bayes_lds.core.design import Design
from bayes_lds.core.notes import convergence
from bayes_lds.core.posterior import Findings
from bayes_lds.mispca.detection import detect
from bayes_lds.mispca.fit import MisPCAFit
from bayes_lds.mispca.loadings import Responders, signs
from bayes_lds.mispca.programmes import baselines
from bayes_lds.mispca.signature import Lattice


class Axes:
    """Where the reported signature and delays lie on the lattice."""

    def __init__(self, fit: MisPCAFit) -> None:
        lattice, shifts = fit.estimate.lattice, fit.estimate.shifts
        posterior = fit.beliefs.posterior
        order, start, end = np.arange(len(shifts)), lattice.times.min(), lattice.times.max()
        if lattice.whole_cycle:  # cut the circle opposite the crowd
            crowd = np.angle(posterior.sum(axis=0) @ np.exp(2j * np.pi * order / lattice.size))
            turn = round(float(crowd) / (2 * np.pi) * lattice.size) - lattice.size // 2
            order, shifts = np.roll(order, -turn), shifts + turn
        self.posterior, self.shares = posterior[:, order], fit.estimate.shares[order]
        means = self.posterior @ shifts
        sharpness = 1 / (self.posterior @ shifts**2 - means**2 + 1 + len(shifts) ** 2 / 400)
        anchor = round(float(sharpness @ means / sharpness.sum()))
        shifts, steps = shifts - anchor, np.arange(lattice.size)
        if not lattice.circular:
            steps = np.arange(-shifts[-1], round((end - start) / lattice.step) - shifts[0] + 1)
        self.delays, self.times = shifts.astype(float) * lattice.step, start + steps * lattice.step
        # The stretch that most series saw sets the signature's length and, if open, its zero.
        self.seen = (self.times >= start) & (self.times <= end + lattice.step * lattice.circular)
        self.basis = lattice.basis[(steps - anchor) % lattice.size]
        if fit.estimate.flat_baseline:
            self.basis -= self.basis[self.seen].mean(axis=0)


def findings(fit: MisPCAFit, ci_prob: float, wave_draws: Floats | None = None) -> Findings:
    """The group ``aligned``, and whether there is a signal to align.

    ``wave_draws`` (draw, wave) replace the normal approximation to the signature's band.
    """
    (signal, p_value), found = detect(fit), convergence(fit.converged)
    if not signal:
        uniform = np.full_like(fit.beliefs.posterior, 1 / len(fit.estimate.shifts))
        fit = replace(fit, beliefs=fit.beliefs._replace(posterior=uniform))
        note = (
            f"There is no signal to align (p = {p_value:.2g}), so every delay is equally likely "
            "and the signature may be noise."
        )
        found = replace(found, notes=[note])
    course, axes, tails = fit.course, Axes(fit), [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    amplitudes = np.einsum("sd,sdk->sk", fit.beliefs.posterior, fit.beliefs.loadings.mean)
    variables = _delays(fit, axes, tails, amplitudes, signal)
    variables |= _signature(fit, axes, tails, amplitudes, wave_draws)
    variables["data"] = _aligned_data(fit, variables["delay"][1], axes.times)
    fitted = fit.profiles[0], baselines(course.values, course.design)
    missed, total = (np.nansum(((course.values - each) / fit.units) ** 2) for each in fitted)
    variables["explained_variance"] = 1 - missed / total
    coords = {"gene": course.genes, "shift": axes.delays, "aligned_time": axes.times}
    aligned = xr.Dataset(variables, coords, {"ci_prob": ci_prob})
    if fit.programmes is not None:
        aligned = aligned.assign_coords(subject=subject_labels(course.design))
        aligned = aligned.isel(subject=pd.unique(course.design.series))  # in the table's order
    aligned = aligned.squeeze("component") if aligned.sizes["component"] == 1 else aligned
    attrs = {"signal": int(signal), "signal_p_value": p_value}
    return found | Findings({"aligned": aligned}, attrs)


def _signature(
    fit: MisPCAFit, axes: Axes, tails: list[float], amplitudes: Floats, wave_draws: Floats | None
) -> dict[str, Any]:
    size, dims = fit.estimate.lattice.size, ("component", "aligned_time")
    signature = fit.estimate.waves.reshape(-1, size) @ axes.basis.T
    if wave_draws is None:
        covariances = np.asarray(fit.estimate.covariances).reshape(-1, size, size)
        sd = np.sqrt(np.vecdot(axes.basis @ covariances, axes.basis))
        band = signature + ndtri(tails)[:, None, None] * sd
    else:
        band = np.quantile(wave_draws @ axes.basis.T, tails, axis=0)[:, None]
    loadings = amplitudes * fit.units if fit.programmes is None else fit.programmes.loadings
    factor = signs(loadings) / (np.linalg.norm(signature[:, axes.seen], axis=1) + 1e-300)
    lower, upper = np.sort(band * factor[:, None], axis=0)
    loadings = loadings / factor
    if fit.programmes is None:
        loadings[fit.series.count == 0] = 0
    loadings[fit.course.gaps.all(axis=1)] = np.nan
    return {
        "signature": (dims, signature * factor[:, None]),
        "signature_lower": (dims, lower),
        "signature_upper": (dims, upper),
        "loading": (("gene", "component"), loadings),
    }


def _delays(
    fit: MisPCAFit, axes: Axes, tails: list[float], amplitudes: Floats, signal: bool
) -> dict[str, Any]:
    lattice, prior, uniform = fit.estimate.lattice, fit.estimate.loadings, 1 / len(axes.delays)
    blank, over, responses = fit.series.count == 0, "gene", {}
    posterior = np.where(blank[:, None], uniform, axes.posterior)
    if isinstance(prior, Responders):
        silent = prior.chance_silent(fit.beliefs.posterior, fit.beliefs.loadings).clip(max=1)
        silent[blank | (not signal)] = 1
        # A silent subject's delay is not like the others': it has none.
        posterior = np.maximum(posterior + silent[:, None] * (uniform - axes.shares), 0)
        posterior[silent > 0.99] = 1
        posterior /= posterior.sum(axis=1, keepdims=True)
        over, response = "subject", amplitudes[:, 0] * (~blank & signal)
        responses = {"response": (over, response), "chance_of_response": (over, 1 - silent)}
    # Ties, as in a flat posterior, go to the delay nearest zero.
    delays = axes.delays[np.argmax(posterior - 1e-12 * np.abs(axes.delays) / lattice.step, axis=1)]
    lower, upper = (_quantile(posterior, axes.delays, delays, tail, lattice) for tail in tails)
    return {
        "delay": (over, delays),
        "delay_lower": (over, lower),
        "delay_upper": (over, upper),
        "delay_probability": ((over, "shift"), posterior),
        "delay_distribution": ("shift", axes.shares),
        **responses,
    }


def _quantile(
    posterior: Floats, grid: Floats, modes: Floats, tail: float, lattice: Lattice
) -> Floats:
    """An interval's end, with each grid point standing for the delays within half a step of it."""
    first, rows, size = np.full(len(modes), grid[0]), np.arange(len(modes)), len(grid)
    if size == 1:
        return modes
    if lattice.whole_cycle:  # cut opposite each mode, so the ends may lie outside the grid
        first = modes - size // 2 * lattice.step
        starts = np.rint((first - grid[0]) / lattice.step).astype(np.intp)
        posterior = np.take_along_axis(posterior, (starts[:, None] + np.arange(size)) % size, 1)
    cumulative = np.cumsum(posterior, axis=1)
    at = np.minimum(np.sum(cumulative < tail, axis=1), size - 1)
    within = 0.5 - (cumulative[rows, at] - tail) / posterior[rows, at]
    # Never inside the last grid point, where delays that are whole steps would sit.
    return first + lattice.step * (at + (within.clip(max=0) if tail < 0.5 else within.clip(min=0)))


def _aligned_data(fit: MisPCAFit, delays: Floats, times: Floats) -> tuple[Any, Floats]:
    """The values at the aligned times, by linear interpolation; NaN outside what was sampled."""
    values, design, lattice = fit.course.values, fit.course.design, fit.estimate.lattice
    wanted, cycle = times + delays[:, None], lattice.step * lattice.size * lattice.circular
    if fit.programmes is None:
        return ("gene", "aligned_time"), resample(values, design.times, wanted, cycle)
    parts = [
        resample(values[:, columns], design.times[columns], wanted[[code]], cycle)
        for code, columns in enumerate(design.series_columns)
    ]
    return ("gene", "subject", "aligned_time"), np.stack(parts, axis=1)


def subject_labels(design: Design) -> list[str]:
    """By series code; with the condition in front where subjects' names alone would repeat."""
    first = [columns[0] for columns in design.series_columns]
    if len(set(design.subjects[first])) == len(first):
        return design.subjects[first].tolist()
    return [f"{design.conditions[at]}_{design.subjects[at]}" for at in first]
