"""The poster's estimators: whole circular shifts that maximise the aligned top eigenvalue."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

from bayes_lds._numerics.compiled import Floats, Ints, frozen
from bayes_lds._numerics.parallel import SERIAL_CELLS, map_threads, single_threaded_blas
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.settings import Seed
from bayes_lds.mispca.kernels import climb
from bayes_lds.mispca.loadings import signs
from bayes_lds.mispca.signature import Lattice

MOST_COMBINATIONS = 10**8
_RESTART_CELLS = 60_000
_BATCH = 4096


class Aligned(NamedTuple):
    shifts: Ints  # (series,) from 0 to the largest
    signature: Floats  # of unit length
    objective: list[float]  # the top eigenvalue after each step


@single_threaded_blas
def align(
    course: TimeCourse, max_shift: float | None, method: str, restarts: int, seed: Seed
) -> xr.Dataset:
    """The group ``aligned`` for complete, evenly spaced series."""
    design, order = course.design, np.argsort(course.design.times)
    Lattice.of(design, max_shift, True)  # refuses a max_shift beyond the window
    reach = design.span if max_shift is None else min(max_shift, design.span)
    x, most = np.ascontiguousarray(course.values[:, order]), int(reach / design.step + 1e-9)
    match method:
        case "alternating":
            fit = alternating(x, most, restarts, np.random.default_rng(seed))
        case "exact":
            fit = exact(x, most)
        case "sequential":
            fit = sequential(x, most)
        case _:
            fit = _at_shifts(x, np.zeros(len(x), np.intp))
    aligned = _unshifted(x, fit.shifts)
    loadings = aligned @ fit.signature
    variables = {
        "delay": ("gene", fit.shifts * design.step),
        "signature": ("aligned_time", signs(loadings) * fit.signature),
        "loading": ("gene", signs(loadings) * loadings),
        "data": (("gene", "aligned_time"), aligned),
        "explained_variance": np.sum(loadings**2) / np.sum(aligned**2),
        "objective": ("step", fit.objective),
    }
    return xr.Dataset(variables, {"gene": course.genes, "aligned_time": design.times[order]})


def _unshifted(x: Floats, shifts: Ints) -> Floats:
    """Each row moved earlier by its shift."""
    return _rotations(x)[np.arange(len(x)), shifts % x.shape[1]]


def _rotations(x: Floats) -> Floats:
    return sliding_window_view(np.hstack([x, x]), x.shape[1], axis=1)


def _at_shifts(x: Floats, shifts: Ints) -> Aligned:
    aligned = _unshifted(x, shifts)
    if len(x) < x.shape[1]:
        values, vectors = np.linalg.eigh(aligned @ aligned.T)
        signature = vectors[:, -1] @ aligned / np.sqrt(values[-1])
    else:
        values, vectors = np.linalg.eigh(aligned.T @ aligned)
        signature = vectors[:, -1]
    return Aligned(shifts, signature, [float(values[-1]) / len(x)])


def _copies(signature: Floats, shifts: Ints) -> Floats:
    return signature[(np.arange(len(signature)) - shifts[:, None]) % len(signature)]


def alternating(x: Floats, most: int, restarts: int, rng: np.random.Generator) -> Aligned:
    """A-MisPCA, from plain PCA and from single series. A sample chooses the start."""
    some = x[rng.permutation(len(x))[: max(_RESTART_CELLS // x.shape[1], 200)]]
    strongest = np.argsort(-np.sum(some**2, axis=1))[: restarts - 1]
    starts = [_at_shifts(some, np.zeros(len(some), np.intp)).signature, *some[strongest]]
    starts = [start for start in starts if start.any()]

    def run(start: Floats) -> Aligned:
        return _alternate(some, most, start)

    runs = map_threads(run, starts) if some.size > SERIAL_CELLS // 4 else map(run, starts)
    climbed = _alternate(x, most, max(runs, key=lambda run: run.objective[-1]).signature)
    final = _at_shifts(x, climbed.shifts)
    return final._replace(objective=climbed.objective + final.objective)


def _alternate(x: Floats, most: int, signature: Floats) -> Aligned:
    shifts, signature, objective = climb(frozen(x), most, signature / np.linalg.norm(signature))
    return Aligned(shifts, signature, objective.tolist())


def sequential(x: Floats, most: int) -> Aligned:
    """One pass, aligning each series to the running estimate."""
    running, shifts, low, high = np.zeros(x.shape[1]), np.zeros(len(x), np.intp), 0, 0
    for at, series in enumerate(x):
        if not running.any():
            running = series * np.linalg.norm(series)
            continue
        # The first series' own shift is unknown, so only the spread of the shifts is bounded.
        allowed = np.arange(high - most, low + most + 1)[: x.shape[1]]
        scores = _copies(running / np.linalg.norm(running), allowed) @ series
        best = np.argmax(np.abs(scores))
        shifts[at] = allowed[best]
        running += scores[best] * np.roll(series, -allowed[best])
        low, high = min(low, int(shifts[at])), max(high, int(shifts[at]))
    return _at_shifts(x, shifts - low)


def exact(x: Floats, most: int) -> Aligned:
    """The maximum-likelihood shifts, by branch and bound.

    A top eigenvalue is at most the sum of its parts', so the optimum for the last few series,
    found first, bounds what they can add to any choice for the others (Russian-doll search).
    """
    (n, p), choices = x.shape, most + 1
    if (n - (choices == p)) * np.log10(choices) > np.log10(MOST_COMBINATIONS) + 1e-9:
        raise ValueError(
            f"method='exact' would search {choices}^{n} combinations of shifts, and its limit is "
            f"{MOST_COMBINATIONS:.0e}. Use fewer series, a smaller max_shift, or 'alternating'."
        )
    if not most:
        return _at_shifts(x, np.zeros(n, np.intp))
    order = np.argsort(-np.sum(x**2, axis=1))
    spectra = np.fft.rfft(x[order])
    products = np.fft.irfft(spectra[:, None] * spectra.conj(), p)  # by the difference in shift

    def top(shifts: Ints, first: int) -> Floats:
        """The top eigenvalue for each row of shifts, which are of the series from ``first`` on."""
        rows = np.arange(first, first + shifts.shape[1])
        grams = products[rows[:, None], rows, shifts[..., None] - shifts[:, None]]
        return np.linalg.eigvalsh(grams)[:, -1]

    optima, best = np.zeros(n + 1), np.empty(0, np.intp)
    for first in range(n - 1, -1, -1):
        guesses = np.column_stack([np.arange(choices), np.tile(best, (choices, 1))])
        reached = top(guesses, first)
        best, optima[first] = guesses[np.argmax(reached)], reached.max()
        waiting = [np.arange(1 if choices == p else choices)[:, None]]
        while waiting and first < n - 1:
            parents = waiting.pop()
            added = np.tile(np.arange(choices), len(parents))
            children = np.column_stack([parents.repeat(choices, axis=0), added])
            bounds = top(children, first) + optima[first + children.shape[1]]
            if children.shape[1] < n - first:
                if len(alive := children[bounds > optima[first]]):
                    waiting += np.array_split(alive, len(alive) * choices // _BATCH + 1)
            elif bounds.max() > optima[first]:
                best, optima[first] = children[np.argmax(bounds)], bounds.max()
    return _at_shifts(x, best[np.argsort(order)])
