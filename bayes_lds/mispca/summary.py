"""An alignment as labelled arrays."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.mispca.alignment import Alignment
from bayes_lds.mispca.hard import Hard, unshifted
from bayes_lds.mispca.loadings import Responders
from bayes_lds.mispca.programmes import baselines
from bayes_lds.mispca.signature import Lattice
from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.interpolation import resample


class Axes:
    """Where the reported signature and delays lie on the lattice."""

    def __init__(self, alignment: Alignment) -> None:
        estimate, posterior, lattice = (
            alignment.estimate,
            alignment.beliefs.posterior,
            alignment.estimate.lattice,
        )
        self.order, shifts = np.arange(len(estimate.shifts)), estimate.shifts
        if lattice.whole_cycle:  # cut the circle opposite the crowd
            crowd = np.angle(posterior.sum(axis=0) @ np.exp(2j * np.pi * self.order / lattice.size))
            turn = round(float(crowd) / (2 * np.pi) * lattice.size) - lattice.size // 2
            self.order, shifts = np.roll(self.order, -turn), shifts + turn
        self.posterior = posterior[:, self.order]
        means = self.posterior @ shifts
        sharpness = 1 / (self.posterior @ shifts**2 - means**2 + 1 + len(shifts) ** 2 / 400)
        anchor = round(float(sharpness @ means / sharpness.sum()))
        self.delays: Floats = (shifts - anchor).astype(float) * lattice.step
        steps = np.arange(lattice.size)
        if not lattice.circular:
            steps = np.arange(
                anchor - shifts[-1],
                round(np.ptp(lattice.times) / lattice.step) + anchor - shifts[0] + 1,
            )
        self.times, self.points = (
            lattice.times.min() + steps * lattice.step,
            (steps - anchor) % lattice.size,
        )
        # The stretch that most series saw sets the signature's length and, if open, its zero.
        self.seen = (self.times >= lattice.times.min()) & (
            self.times <= lattice.times.max() + lattice.step * lattice.circular
        )
        self.basis = lattice.basis[self.points]
        if not np.isfinite(estimate.baseline_variance):
            self.basis = self.basis - self.basis[self.seen].mean(axis=0)


def bayesian(alignment: Alignment, ci_prob: float, wave_draws: Floats | None = None) -> xr.Dataset:
    """``wave_draws`` (draw, wave) replace the normal approximation to the signature's band."""
    course, estimate, beliefs, axes = (
        alignment.course,
        alignment.estimate,
        alignment.beliefs,
        Axes(alignment),
    )
    over, size = "gene" if alignment.programmes is None else "subject", estimate.lattice.size
    signature = estimate.waves.reshape(-1, size) @ axes.basis.T
    sd = np.sqrt(
        np.sum(
            axes.basis
            @ np.reshape(np.asarray(estimate.covariances), (-1, size, size))
            * axes.basis,
            axis=-1,
        )
    )
    tails, amplitudes = (
        [(1 - ci_prob) / 2, (1 + ci_prob) / 2],
        np.einsum("sd,sdk->sk", beliefs.posterior, beliefs.loadings.mean),
    )
    band = signature + ndtri(tails)[:, None, None] * sd
    if wave_draws is not None:
        band = np.quantile(wave_draws @ axes.basis.T, tails, axis=0)[:, None]
    loadings = (
        amplitudes * alignment.units
        if alignment.programmes is None
        else alignment.programmes.loadings
    )
    factor = _signs(loadings) / (np.linalg.norm(signature[:, axes.seen], axis=1) + 1e-300)
    lower, upper = np.sort(band * factor[:, None], axis=0)

    posterior, blank = axes.posterior.copy(), alignment.series.count == 0
    posterior[blank], amplitudes[blank] = 1 / len(axes.delays), 0
    if alignment.programmes is None:
        loadings[blank] = 0
    extras: dict[str, Any] = {}
    if isinstance(estimate.loadings, Responders) and not alignment.has_signal:
        extras = {
            "response": (over, 0 * amplitudes[:, 0]),
            "chance_of_response": (over, 0 * amplitudes[:, 0]),
        }
    elif isinstance(estimate.loadings, Responders):
        silent = estimate.loadings.chance_silent(beliefs.posterior, beliefs.loadings).clip(max=1)
        silent[blank] = 1
        # A silent subject's delay is not like the others': it has none.
        posterior = np.maximum(
            posterior + silent[:, None] * (1 / len(axes.delays) - estimate.shares[axes.order]), 0
        )
        posterior[silent > 0.99] = 1
        posterior /= posterior.sum(axis=1, keepdims=True)
        extras = {"response": (over, amplitudes[:, 0]), "chance_of_response": (over, 1 - silent)}
    # Ties, as in a flat posterior, go to the delay nearest zero.
    delays = axes.delays[
        np.argmax(posterior - 1e-12 * np.abs(axes.delays) / estimate.lattice.step, axis=1)
    ]
    ends = _interval(posterior, axes.delays, delays, tails, estimate.lattice)

    fitted = alignment.profiles()[0]
    levels = baselines(course.values, course.design.series)
    missed, total = (
        np.nansum(((course.values - each) / alignment.units) ** 2) for each in (fitted, levels)
    )
    variables = {
        "delay": (over, delays),
        "delay_lower": (over, ends[0]),
        "delay_upper": (over, ends[1]),
        "delay_probability": ((over, "shift"), posterior),
        "delay_distribution": ("shift", estimate.shares[axes.order]),
        "signature": (("component", "aligned_time"), signature * factor[:, None]),
        "signature_lower": (("component", "aligned_time"), lower),
        "signature_upper": (("component", "aligned_time"), upper),
        "loading": (
            ("gene", "component"),
            np.where(np.isnan(levels[:, :1]), np.nan, loadings / factor),
        ),
        "data": _aligned_data(
            course,
            delays,
            axes.times,
            over,
            estimate.lattice.step * size * estimate.lattice.circular,
        ),
        "explained_variance": 1 - missed / total,
    }
    coords = {"gene": course.genes, "shift": axes.delays, "aligned_time": axes.times}
    coords |= {"subject": subject_labels(course.design)} if over == "subject" else {}
    summary = xr.Dataset(variables | extras, coords, {"ci_prob": ci_prob})
    if over == "subject":  # in the table's order
        summary = summary.isel(subject=pd.unique(course.design.series))
    return summary.squeeze("component") if summary.sizes["component"] == 1 else summary


def hard(fit: Hard, course: TimeCourse, order: Ints) -> xr.Dataset:
    """``order`` puts the table's columns in time order."""
    aligned = unshifted(course.values[:, order], fit.shifts)
    loadings = aligned @ fit.signature
    sign = _signs(loadings[:, None])[0]
    variables = {
        "delay": ("gene", fit.shifts * course.design.step),
        "signature": ("aligned_time", sign * fit.signature),
        "loading": ("gene", sign * loadings),
        "data": (("gene", "aligned_time"), aligned),
        "explained_variance": np.sum(loadings**2) / np.sum(aligned**2),
        "objective": ("step", fit.objective),
    }
    return xr.Dataset(variables, {"gene": course.genes, "aligned_time": course.design.times[order]})


def subject_labels(design: Design) -> list[str]:
    """By series code; with the condition in front where subjects' names alone would repeat."""
    first = np.unique(design.series, return_index=True)[1]
    subjects, conditions = design.subjects[first].tolist(), design.conditions[first].tolist()
    return (
        subjects
        if len(set(subjects)) == len(first)
        else [f"{c}_{s}" for c, s in zip(conditions, subjects, strict=True)]
    )


def _signs(loadings: Floats) -> Floats:
    """Each component's sign is chosen so that its largest loadings are positive."""
    return np.where(np.sum(loadings**3, axis=0) < 0, -1.0, 1.0)


def _interval(
    posterior: Floats, grid: Floats, modes: Floats, tails: list[float], lattice: Lattice
) -> list[Floats]:
    """Equal tails, with each grid point standing for the delays within half a step of it."""
    first, rows, size = np.full(len(modes), grid[0]), np.arange(len(modes)), len(grid)
    if size == 1:
        return [modes, modes]
    if lattice.whole_cycle:  # cut opposite each mode, so the ends may lie outside the grid
        first = modes - size // 2 * lattice.step
        around = np.rint((first - grid[0]) / lattice.step).astype(np.intp)[:, None] + np.arange(
            size
        )
        posterior = np.take_along_axis(posterior, around % size, axis=1)
    cumulative, ends = np.cumsum(posterior, axis=1), []
    for tail in tails:
        at = np.minimum(np.sum(cumulative < tail, axis=1), size - 1)
        within = 0.5 - (cumulative[rows, at] - tail) / posterior[rows, at]
        # Never inside the last grid point, where delays that are whole steps would sit.
        ends.append(
            first + lattice.step * (at + (np.minimum if tail < 0.5 else np.maximum)(within, 0))
        )
    return ends


def _aligned_data(
    course: TimeCourse, delays: Floats, times: Floats, over: str, cycle: float
) -> tuple[Any, Floats]:
    """The values at the aligned times, by linear interpolation; NaN outside what was sampled."""
    design = course.design
    if over == "gene":
        return ("gene", "aligned_time"), resample(
            course.values, design.times, times + delays[:, None], cycle
        )
    parts = [
        resample(
            course.values[:, design.series == code],
            design.times[design.series == code],
            (times + delay)[None],
            cycle,
        )
        for code, delay in enumerate(delays)
    ]
    return ("gene", "subject", "aligned_time"), np.stack(parts, axis=1)
