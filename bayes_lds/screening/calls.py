"""From each gene's probability to a list with a stated share of false calls."""

import numpy as np

from bayes_lds._numerics.compiled import Floats

# Where most genes respond, the prior alone would put a gene with no data on the list.
LEAST_BAYES_FACTOR = 2.0


def q_values(probability: Floats, log_bayes_factor: Floats) -> Floats:
    """The expected share of false calls among the genes that are at least as probable."""
    eligible = log_bayes_factor > np.log(LEAST_BAYES_FACTOR)
    doubts, found = np.sort(1 - probability[eligible]), np.ones(len(probability))
    means = np.cumsum(doubts) / np.arange(1, len(doubts) + 1)
    found[eligible] = means[np.searchsorted(doubts, 1 - probability[eligible], "right") - 1]
    return found
