"""An alignment as labelled arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.notes import convergence
from bayes_lds.core.posterior import Findings
from bayes_lds.mispca.fit import MisPCAFit
from bayes_lds.mispca.loadings import Responders, signs
from bayes_lds.mispca.programmes import baselines
from bayes_lds.mispca.sides import gene_units, subject_labels


class Axes:
    """Where the reported signature and delays lie on the lattice."""

    def __init__(self, fit: MisPCAFit) -> None:
        lattice, warps, posterior = fit.estimate.lattice, fit.estimate.warps, fit.found.shifts
        shifts, start, end = warps.shifts, lattice.times.min(), lattice.times.max()
        order, self.cycle = np.arange(len(shifts)), lattice.step * lattice.size * lattice.circular
        self.phases = (
            lattice.whole_cycle
            and fit.side.over == "gene"
            and isinstance(fit.estimate.loadings, Responders)
        )
        if self.phases:  # the signature peaks at zero, so a delay is the time of a gene's peak
            peak = np.argmax(lattice.basis @ fit.estimate.waves[0, 0])
            anchor = -int(peak) - round(start / lattice.step)
            order = np.argsort((shifts - anchor) % lattice.size)
            shifts = anchor + np.arange(lattice.size)
        elif lattice.whole_cycle:  # cut the circle opposite the crowd
            crowd = np.angle(posterior.sum(axis=0) @ np.exp(2j * np.pi * order / lattice.size))
            turn = round(float(crowd) / (2 * np.pi) * lattice.size) - lattice.size // 2
            order, shifts = np.roll(order, -turn), shifts + turn
        self.posterior, self.shares = (
            posterior[:, order],
            warps.marginals(fit.estimate.shares)[0][order],
        )
        if not self.phases:
            means = self.posterior @ shifts
            sharpness = 1 / (self.posterior @ shifts**2 - means**2 + 1 + len(shifts) ** 2 / 400)
            anchor = round(float(sharpness @ means / sharpness.sum()))
        shifts, steps = shifts - anchor, np.arange(lattice.size)
        if not lattice.circular:
            steps = np.arange(-shifts[-1], lattice.span - shifts[0] + 1)
        self.delays, self.times = shifts.astype(float) * lattice.step, start + steps * lattice.step
        self.pivot = float(start + (warps.pivot + anchor) * lattice.step)
        # The stretch that most series saw sets the signature's length and, if open, its zero.
        self.seen = ((self.times >= start) & (self.times <= end)) | lattice.circular
        self.basis = lattice.basis[(steps - anchor) % lattice.size]
        if fit.estimate.flat_baseline:
            self.basis -= self.basis[self.seen].mean(axis=0)


def findings(fit: MisPCAFit, ci_prob: float, chose_side: bool) -> Findings:
    """The group ``aligned``, and whether there is a signal to align."""
    notes = convergence(fit.converged).notes
    if not fit.signal:
        uniform = np.full_like(fit.found.shifts, 1 / fit.found.shifts.shape[1])
        fit = replace(fit, found=fit.found._replace(shifts=uniform))
        notes = [
            f"There is no signal to align (p = {fit.p_value:.2g}), so every delay is equally "
            "likely and the signature may be noise."
        ]
    course, axes, tails = fit.course, Axes(fit), [(1 - ci_prob) / 2, (1 + ci_prob) / 2]
    by_series = _delays(fit, axes, tails) | _stretches(fit, tails)
    variables: dict[str, Any] = {name: (fit.side.over, each) for name, each in by_series.items()}
    variables["delay_probability"] = ((fit.side.over, "shift"), by_series["delay_probability"])
    variables |= {"delay_distribution": ("shift", axes.shares)} | _signature(fit, axes, tails)
    away = (axes.times - axes.pivot) * by_series["stretch"][:, None]
    wanted = axes.pivot + by_series["delay"][:, None] + away
    variables["data"] = fit.side.resampled(wanted, axes.cycle)
    fitted, units = (
        (fit.profiles[0], baselines(course.values, course.design)),
        gene_units(course.values),
    )
    missed, total = (np.nansum(((course.values - each) / units) ** 2) for each in fitted)
    variables["explained_variance"] = 1 - missed / total
    coords = {"gene": course.genes, "shift": axes.delays, "aligned_time": axes.times}
    attrs = {"ci_prob": ci_prob, "pivot": axes.pivot} | (
        {"period": axes.cycle} if axes.phases else {}
    )
    aligned = xr.Dataset(variables, coords, attrs)
    if fit.side.over == "subject":
        aligned = aligned.assign_coords(subject=subject_labels(course.design))
        aligned = aligned.isel(subject=pd.unique(course.design.series))  # in the table's order
        in_step = np.ptp(by_series["delay"]) < course.design.step / 2
        alike = in_step or by_series["delay_lower"].max() <= by_series["delay_upper"].min()
        if chose_side and fit.signal and alike and np.ptp(by_series["stretch"]) == 0:
            notes.append(
                "The subjects were shifted, because the table has several, but they hardly differ "
                "in timing. If they are replicates and you want each gene's delay, pass "
                "over='gene' (--over gene)."
            )
    aligned = aligned.squeeze("component") if aligned.sizes["component"] == 1 else aligned
    found = {
        "converged": int(fit.converged),
        "signal": int(fit.signal),
        "signal_p_value": fit.p_value,
    }
    return Findings({"aligned": aligned}, found, notes)


def _signature(fit: MisPCAFit, axes: Axes, tails: list[float]) -> dict[str, Any]:
    size, dims = fit.estimate.lattice.size, ("component", "aligned_time")
    signature = fit.estimate.waves.reshape(-1, size) @ axes.basis.T
    draws = fit.waves.reshape(len(fit.waves), -1, size) @ axes.basis.T
    if fit.band is None:
        band = np.quantile(draws, tails, axis=0)
    else:
        variance = np.vecdot(axes.basis @ fit.band.reshape(-1, size, size), axes.basis)
        sd = np.sqrt(variance + np.mean((draws - signature) ** 2, axis=0))
        band = signature + ndtri(tails)[:, None, None] * sd
    loadings = fit.side.loadings(fit.found)
    factor = signs(loadings) / (np.linalg.norm(signature[:, axes.seen], axis=1) + 1e-300)
    lower, upper = np.sort(band * factor[:, None], axis=0)
    loadings = np.where(fit.course.gaps.all(axis=1, keepdims=True), np.nan, loadings / factor)
    return {
        "signature": (dims, signature * factor[:, None]),
        "signature_lower": (dims, lower),
        "signature_upper": (dims, upper),
        "loading": (("gene", "component"), loadings),
    }


def _delays(fit: MisPCAFit, axes: Axes, tails: list[float]) -> dict[str, Floats]:
    lattice, uniform, blank = fit.estimate.lattice, 1 / len(axes.delays), fit.series.count == 0
    posterior, responses = np.where(blank[:, None], uniform, axes.posterior), {}
    if isinstance(fit.estimate.loadings, Responders):
        silent = np.where(blank | (not fit.signal), 1, fit.found.silent[:, 0])
        # A silent series' delay is not like the others': it has none.
        posterior = np.maximum(posterior + silent[:, None] * (uniform - axes.shares), 0)
        posterior[silent > 0.99] = 1
        posterior /= posterior.sum(axis=1, keepdims=True)
        response = fit.found.loadings[:, 0] * (~blank & fit.signal)
        responses = {"response": response, "chance_of_response": 1 - silent}
    # Ties, as in a flat posterior, go to the delay nearest zero.
    delays = axes.delays[np.argmax(posterior - 1e-12 * np.abs(axes.delays) / lattice.step, axis=1)]
    centres = delays if lattice.whole_cycle else None
    lower, upper = (_quantile(posterior, axes.delays, tail, centres) for tail in tails)
    ends = {"delay": delays, "delay_lower": lower, "delay_upper": upper}
    return ends | {"delay_probability": posterior} | responses


def _stretches(fit: MisPCAFit, tails: list[float]) -> dict[str, Floats]:
    logs, posterior = fit.estimate.warps.logs, fit.found.stretches
    found = [posterior @ logs, *(_quantile(posterior, logs, tail) for tail in tails)]
    return dict(zip(("stretch", "stretch_lower", "stretch_upper"), np.exp(found), strict=True))


def _quantile(posterior: Floats, grid: Floats, tail: float, modes: Floats | None = None) -> Floats:
    """An interval's end, with each grid point standing for those within half a step of it.

    With ``modes`` the grid is a circle. It is cut opposite each, so ends may lie outside it.
    """
    first, rows, size = np.full(len(posterior), grid[0]), np.arange(len(posterior)), len(grid)
    if size == 1:
        return first
    step = grid[1] - grid[0]
    if modes is not None:
        first = modes - size // 2 * step
        starts = np.rint((first - grid[0]) / step).astype(np.intp)
        posterior = np.take_along_axis(posterior, (starts[:, None] + np.arange(size)) % size, 1)
    cumulative = np.cumsum(posterior, axis=1)
    at = np.minimum(np.sum(cumulative < tail, axis=1), size - 1)
    within = 0.5 - (cumulative[rows, at] - tail) / posterior[rows, at]
    # Never inside the last grid point, where delays that are whole steps would sit.
    return first + step * (at + (within.clip(max=0) if tail < 0.5 else within.clip(min=0)))
