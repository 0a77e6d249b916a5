"""The poster's estimators: whole circular shifts that maximise the aligned top eigenvalue."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayes_lds.numerics.compiled import Floats, Ints
from bayes_lds.numerics.parallel import map_threads

MOST_COMBINATIONS = 10**8
_RESTART_CELLS, _MOST_STEPS, _MOST_POWER_STEPS = 60_000, 200, 30
_BATCH = 4096


class Hard(NamedTuple):
    shifts: Ints  # (series,) from 0 to the largest
    signature: Floats  # of unit length
    objective: list[float]  # the top eigenvalue after each step


def unshifted(x: Floats, shifts: Ints) -> Floats:
    """Each row moved earlier by its shift."""
    return sliding_window_view(np.hstack([x, x]), x.shape[1], axis=1)[
        np.arange(len(x)), shifts % x.shape[1]
    ]


def at_shifts(x: Floats, shifts: Ints) -> Hard:
    aligned = unshifted(x, shifts)
    if len(x) < x.shape[1]:
        values, vectors = np.linalg.eigh(aligned @ aligned.T)
        signature = vectors[:, -1] @ aligned / np.sqrt(values[-1])
    else:
        values, vectors = np.linalg.eigh(aligned.T @ aligned)
        signature = vectors[:, -1]
    return Hard(shifts, signature, [float(values[-1]) / len(x)])


def _copies(signature: Floats, shifts: Ints) -> Floats:
    return signature[(np.arange(len(signature)) - shifts[:, None]) % len(signature)]


def alternating(x: Floats, most: int, restarts: int, rng: np.random.Generator) -> Hard:
    """A-MisPCA, from plain PCA and from single series. A sample chooses the start."""
    some = x[rng.permutation(len(x))[: max(_RESTART_CELLS // x.shape[1], 200)]]
    strongest = np.argsort(-np.sum(some**2, axis=1))[: restarts - 1]
    starts = [at_shifts(some, np.zeros(len(some), np.intp)).signature, *some[strongest]]
    runs = map_threads(
        lambda start: _alternate(some, most, start), [each for each in starts if each.any()]
    )
    climbed = _alternate(x, most, max(runs, key=lambda run: run.objective[-1]).signature)
    final = at_shifts(x, climbed.shifts)
    return final._replace(objective=climbed.objective + final.objective)


def _alternate(x: Floats, most: int, signature: Floats) -> Hard:
    (n, p), objective, shifts = x.shape, list[float](), np.full(len(x), -1)
    windows, signature = (
        sliding_window_view(np.hstack([x, x]), p, axis=1),
        signature / np.linalg.norm(signature),
    )
    slide = True
    for _ in range(_MOST_STEPS):
        if slide and most < p - 1:
            signature = np.roll(
                signature, _best_window((x @ _copies(signature, np.arange(p)).T) ** 2, most)
            )
        before, shifts = (
            shifts,
            np.argmax(np.abs(x @ _copies(signature, np.arange(most + 1)).T), axis=1),
        )
        # Once the shifts settle, see whether their whole window should move, and stop if not.
        # Among very many series a few always flip, and waiting for them would cost ever more steps.
        settled = bool(np.count_nonzero(before != shifts) * 100 < n)
        if settled and slide:
            break
        slide, aligned, value = settled, windows[np.arange(n), shifts], 0.0
        for _ in range(_MOST_POWER_STEPS):  # each raises the objective, like the full eigenvector
            pulled = (aligned @ signature) @ aligned
            previous, value = value, float(np.linalg.norm(pulled))
            signature = pulled / value
            if value - previous < 1e-5 * value:
                break
        objective.append(float(np.sum((aligned @ signature) ** 2)) / n)
    return Hard(shifts, signature, objective)


def _best_window(scores: Floats, most: int) -> int:
    """Where ``most + 1`` neighbouring shifts hold the greatest sum of the rows' best scores."""
    best, width = np.hstack([scores, scores[:, :most]]), 1
    while width <= most:
        reach = min(width, most + 1 - width)
        best, width = np.maximum(best[:, :-reach], best[:, reach:]), width + reach
    totals = best.sum(axis=0)
    return int(np.argmax(totals)) if totals.max() > totals[0] * (1 + 1e-12) else 0


def sequential(x: Floats, most: int) -> Hard:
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
        shifts[at], running = (
            allowed[best],
            running + scores[best] * np.roll(series, -allowed[best]),
        )
        low, high = min(low, int(shifts[at])), max(high, int(shifts[at]))
    return at_shifts(x, shifts - low)


def exact(x: Floats, most: int) -> Hard:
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
        return at_shifts(x, np.zeros(n, np.intp))
    order = np.argsort(-np.sum(x**2, axis=1))
    spectra = np.fft.rfft(x[order])
    products = np.fft.irfft(spectra[:, None] * spectra.conj(), p)  # by the difference in shift
    optima, best = np.zeros(n + 1), np.empty(0, np.intp)
    for first in range(n - 1, -1, -1):

        def top(shifts: Ints, first: int = first) -> Floats:
            rows = np.arange(first, first + shifts.shape[1])
            return np.linalg.eigvalsh(
                products[rows[:, None], rows, shifts[..., None] - shifts[:, None]]
            )[:, -1]

        guesses = np.column_stack([np.arange(choices), np.tile(best, (choices, 1))])
        best, optima[first] = guesses[np.argmax(top(guesses))], top(guesses).max()
        waiting = [np.arange(1 if choices == p else choices)[:, None]]
        while waiting and first < n - 1:
            parents = waiting.pop()
            children = np.column_stack(
                [parents.repeat(choices, axis=0), np.tile(np.arange(choices), len(parents))]
            )
            bounds = top(children) + optima[first + children.shape[1]]
            if children.shape[1] < n - first:
                alive = children[bounds > optima[first]]
                waiting += (
                    np.array_split(alive, len(alive) * choices // _BATCH + 1) if len(alive) else []
                )
            elif bounds.max() > optima[first]:
                best, optima[first] = children[np.argmax(bounds)], bounds.max()
    return at_shifts(x, best[np.argsort(order)])
