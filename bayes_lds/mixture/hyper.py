"""The priors of the hierarchy, and estimates of those that the pooled genes can settle.

``experiments/ablation.py`` measures what each choice here is worth.
"""

import numpy as np
from scipy.special import gammaln

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.newton import normalise
from bayes_lds.lds.state_space import LogNormal
from bayes_lds.mixture.classes import Expectation, Mixture

# How many genes the prior on a covariance is worth. The classes' is held firmly: they are chosen to
# fit their genes, so the evidence overstates what it knows.
POOLED_STRENGTH, CLASS_STRENGTH = LogNormal(30, 1.5), LogNormal(20, 0.1)
# The same for a class's mean. Where rows were scaled they lie on a sphere, which classes with means
# of their own would learn as if it were biology.
CLASS_MEAN_WEIGHT, SCALED_MEAN_WEIGHT = 30.0, 1e4
# The degrees of freedom of genes' scales. Classes take over part of the scales' spread, which
# leaves lighter tails within each. Of a scaled row's spread, next to nothing is assumed.
POOLED_DF, CLASS_DF_FACTOR, SCALED_DF = LogNormal(5, 1.0), 4.0, 1.0


def pooled_df(expected: Expectation, df: float, counts: Ints) -> float:
    """Its posterior geometric mean, from the weights that rows with these counts got at ``df``."""
    grid = np.geomspace(2, 64, 21)
    distances = np.maximum((df + counts) / expected.weights[:, 0] - df, 0)
    tails = np.log1p(distances / grid[:, None])
    density = log_constant(grid, counts) - (grid * tails.sum(axis=1) + tails @ counts) / 2
    belief = normalise(density - 0.5 * (np.log(grid / POOLED_DF.median) / POOLED_DF.sd) ** 2)
    return float(np.exp(belief @ np.log(grid)))


def log_constant(df: Floats | float, counts: Ints) -> Floats:
    """The part of the rows' Student-t densities that depends only on the degrees of freedom."""
    times, df = np.bincount(counts), np.asarray(df)[..., None]
    sizes = np.arange(len(times))
    return (gammaln((df + sizes) / 2) - gammaln(df / 2) - sizes / 2 * np.log(df)) @ times


def pooled_mean_weight(expected: Expectation, mixture: Mixture) -> float:
    """James and Stein's weight on zero for the arrays' means, in genes."""
    weight, size = expected.products[0, -1, -1], mixture.mean.shape[1]
    average = expected.products[0, -1, :-1] / weight
    signal = average @ mixture.precision(0) @ average - size / weight
    # A handful of genes cannot tell the arrays' means from their own profiles.
    return float(np.clip(size / max(signal, 1e-9), 0.01 + 30 / expected.genes[0] ** 2, 300))
