"""Priors on how strongly a series shows the signature, integrated out at every shift.

Both take the data's ``pull`` on the loadings (series, shift, rank) and its ``precision``.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds.numerics.compiled import Floats

_SIZES = np.array([0.0, *np.geomspace(0.3, 3, 15)])


class Integrated(NamedTuple):
    log_evidence: Floats  # (series, shift), against no signal
    mean: Floats  # (series, shift, rank)
    second: Floats  # (series, shift, rank, rank)


class Gaussian(NamedTuple):
    """For genes, whose loadings may have either sign. Their second moment is held near 1."""

    mean: Floats
    covariance: Floats

    def integrate(self, pull: Floats, precision: Floats) -> Integrated:
        prior = np.linalg.inv(self.covariance)
        total, pulled = precision + prior, pull + prior @ self.mean
        if len(prior) == 1:  # the usual case, where LAPACK's overhead would be nearly all the time
            spread, log_determinant = 1 / total, np.log(total[..., 0, 0])
        else:
            spread, log_determinant = np.linalg.inv(total), np.linalg.slogdet(total)[1]
        mean = np.einsum("...kl,...l->...k", spread, pulled)
        constant = np.linalg.slogdet(prior)[1] - self.mean @ prior @ self.mean
        evidence = 0.5 * (np.einsum("...k,...k->...", mean, pulled) - log_determinant + constant)
        return Integrated(evidence, mean, spread + mean[..., None] * mean[..., None, :])

    def learn(self, posterior: Floats, loadings: Integrated) -> "Gaussian":
        n = len(posterior)
        mean = np.einsum("sd,sdk->k", posterior, loadings.mean) / (n + 2)
        second = (np.einsum("sd,sdkl->kl", posterior, loadings.second) + 2 * np.eye(len(mean))) / (
            n + 2
        )
        scale = np.sqrt(np.diag(second))
        return Gaussian(mean / scale, (second - np.outer(mean, mean)) / np.outer(scale, scale))


class Responders(NamedTuple):
    """For subjects, whose response is absent, or of a log-normal size about 1."""

    silent: float = 0.2

    @property
    def log_prior(self) -> Floats:
        sizes = np.exp(-0.5 * (np.log(_SIZES[1:]) / 0.45) ** 2)
        return np.log(np.append(self.silent, (1 - self.silent) * sizes / sizes.sum()))

    def terms(self, pull: Floats, precision: Floats) -> Floats:
        """(series, shift, size) log evidence; PyTensor's variables work too."""
        return pull * _SIZES - precision[..., 0] * (_SIZES**2 / 2) + self.log_prior

    def integrate(self, pull: Floats, precision: Floats) -> Integrated:
        terms = self.terms(pull, precision)
        top = terms.max(axis=-1, keepdims=True)
        weights = np.exp(terms - top)
        total = weights.sum(axis=-1, keepdims=True)
        mean, second = (weights @ _SIZES[:, None] ** power / total for power in (1, 2))
        return Integrated((top + np.log(total))[..., 0], mean, second[..., None])

    def chance_silent(self, posterior: Floats, loadings: Integrated) -> Floats:
        return np.sum(posterior * np.exp(np.log(self.silent) - loadings.log_evidence), axis=1)

    def learn(self, posterior: Floats, loadings: Integrated) -> "Responders":
        return Responders(
            (self.chance_silent(posterior, loadings).sum() + 1) / (len(posterior) + 5)
        )
