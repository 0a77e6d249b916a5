"""Loops whose small steps would otherwise be mostly NumPy's overhead."""

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, kernel

_MOST_STEPS, _MOST_POWER_STEPS = 200, 30


@kernel
def weighted_reads(
    points: Ints, weights: Floats, masses: Floats, size: int
) -> tuple[Floats, Floats]:
    """R' diag(masses) R, and each warp's sum of those rows, where R reads two points a row."""
    gram, totals, at = np.zeros((size, size)), np.zeros((len(masses), size)), 0
    for warp in range(len(masses)):
        for mass in masses[warp]:
            for i in range(at, at + 2 * (mass > 1e-12)):
                totals[warp, points[i]] += mass * weights[i]
                for j in range(at, at + 2):
                    gram[points[i], points[j]] += mass * weights[i] * weights[j]
            at += 2
    return gram, totals


@kernel
def climb(x: Floats, most: int, signature: Floats) -> tuple[Ints, Floats, Floats]:
    """A-MisPCA's shifts, its signature, and the objective after each step."""
    (n, p), objective, n_steps, slide = x.shape, np.empty(_MOST_STEPS), 0, True
    shifts, aligned = np.full(n, -1), np.empty((n, p))
    while n_steps < _MOST_STEPS:
        sliding, moved = slide and most < p - 1, 0
        copies = np.empty((p if sliding else most + 1, p))
        for shift in range(len(copies)):
            for t in range(p):
                copies[shift, t] = signature[t - shift]
        scores = np.dot(x, copies.T)
        first = _best_window(scores, most) if sliding else 0
        signature = copies[first].copy()
        for row in range(n):
            best, top = 0, -1.0
            for shift in range(most + 1):
                score = abs(scores[row, first + shift - p * (first + shift >= p)])
                if score > top:
                    best, top = shift, score
            if best != shifts[row]:
                shifts[row], moved = best, moved + 1
                for t in range(p):
                    aligned[row, t - best] = x[row, t]
        # Once the shifts settle, see whether their whole window should move, and stop if not.
        # Among very many series a few always flip, and waiting for them would cost ever more steps.
        if moved * 100 < n and slide:
            break
        slide, value, loadings = moved * 100 < n, 0.0, np.dot(aligned, signature)
        for _ in range(_MOST_POWER_STEPS):  # each raises the objective, like the full eigenvector
            signature = np.dot(loadings, aligned)
            previous, value = value, np.sqrt(np.dot(signature, signature))
            for t in range(p):
                signature[t] /= value
            loadings = np.dot(aligned, signature)
            if value - previous < 1e-5 * value:
                break
        objective[n_steps], n_steps = np.dot(loadings, loadings) / n, n_steps + 1
    return shifts, signature, objective[:n_steps]


@kernel
def _best_window(scores: Floats, most: int) -> int:
    """Where ``most + 1`` neighbouring shifts hold the greatest sum of the rows' best squares."""
    p = scores.shape[1]
    totals, best, spare = np.zeros(p), np.empty(p + most), np.empty(p + most)
    for row in scores:
        for t in range(p + most):
            best[t] = row[t - p * (t >= p)] ** 2
        width = 1
        while width <= most:
            reach = min(width, most + 1 - width)
            for t in range(p + most - reach):
                spare[t] = max(best[t], best[np.uintp(t + reach)])
            best, spare, width = spare, best, width + reach
        for t in range(p):
            totals[t] += best[t]
    first = 0
    for t in range(p):
        first = t if totals[t] > totals[first] * (1 + 1e-12) else first
    return first
