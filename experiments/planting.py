"""Tables in which it is known which genes respond, made of a real study's noise and profiles.

Differences between replicates carry no signal, but keep each gene's variance and tails, and what
genes share. They become the noise of new arrays. Some genes then get their own measured profile
back, at a size that makes it hard to find.
"""

import numpy as np
from scipy.linalg import null_space

import bayes_lds as bl

RESPONDING = 0.15
TYPICAL_SIZE, SIZE_SD = 20, 0.5  # of a response's sum of squares over the noise's variance


def profiles_and_noise(table):
    """Means by (gene, condition, time), and orthonormal contrasts by (gene, contrast)."""
    table = table - (table - table.mean("array")).median("gene")
    cells = table.groupby(["condition", "time"])
    noise = [cell.values @ null_space(np.ones((1, cell.sizes["array"]))) for _, cell in cells]
    return cells.mean().transpose("gene", "condition", "time"), np.hstack(noise)


def layout(means, n_contrasts, question):
    """The design, what every gene does, and what a responding one adds."""
    first, times = means.values[:, 0], means["time"].values
    flat = 0 * first + first.mean(axis=1, keepdims=True)
    if question == "rhythm":  # two days, with one animal at each time
        parts, times = [np.tile(each, 2) for each in (flat, first - flat)], [*times, *times + 24]
        return {"times": times, "conditions": ["a"] * len(times)}, *parts
    groups, parts = ["a"], [flat, first - flat]
    if question == "difference":
        gap = means.values[:, 1] - first
        groups, parts = ["a", "b"], [np.tile(first, 2), np.hstack([-gap, gap])]
    n = min(3, n_contrasts // parts[0].shape[1])
    design = {
        "times": np.tile(times, len(groups)).repeat(n),
        "conditions": np.repeat(groups, n * len(times)),
    }
    return design, *(each.repeat(n, axis=1) for each in parts)


def planted(means, noise, question, form, rng):
    """A table, and which of its genes respond. ``form`` is log, counts, gaps or none."""
    design, usual, response = layout(means, noise.shape[1], question)
    n_genes, n_arrays = usual.shape
    asked_about = response
    if question == "rhythm":
        angles = np.multiply(design["times"], np.pi / 12)
        asked_about = response @ np.linalg.qr(np.c_[np.cos(angles), np.sin(angles)])[0]
    measured = np.sum(asked_about**2, axis=1) / np.mean(noise**2, axis=1)
    clear = np.argsort(-measured)[: n_genes // 3]  # the others' profiles are mostly noise
    chosen = rng.choice(clear, int(RESPONDING * n_genes) * (form != "none"), replace=False)
    sizes = rng.lognormal(np.log(TYPICAL_SIZE), SIZE_SD, len(chosen))
    values = usual + rng.permutation(noise, axis=1)[:, :n_arrays] * rng.choice([-1, 1], n_arrays)
    values[chosen] += response[chosen] * np.sqrt(sizes / measured[chosen])[:, None]
    if form == "counts":
        values = rng.poisson(2**values * rng.lognormal(-0.7, 0.4, n_arrays)).astype(float)
    if form == "gaps":
        blurred = values + rng.logistic(0, 0.4 * values.std(), values.shape)
        values[blurred < np.quantile(blurred, 0.2)] = np.nan
    kept = np.sum(values > 0 if form == "counts" else ~np.isnan(values), axis=1) > 2
    data = bl.read(values[kept], subjects=np.arange(n_arrays), **design)
    return data, np.isin(np.arange(n_genes), chosen)[kept]
