"""Priors on how strongly a series shows the signature, integrated out at every shift.

Both take the data's ``precision`` for the loadings (series, shift, rank, rank), and their
``information`` (series, shift, rank), which is precision times mean.
"""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats

_SIZES = np.array([0.0, *np.geomspace(0.3, 3, 15)])
_SIZE_WEIGHTS = np.exp(-0.5 * (np.log(_SIZES[1:]) / 0.45) ** 2)


class Integrated(NamedTuple):
    log_evidence: Floats  # (series, shift), against no signal
    mean: Floats  # (series, shift, rank)
    second: Floats  # (series, shift, rank, rank)


def normalise(log_weights: Floats) -> tuple[Floats, Floats]:
    """The log of the weights' sum along the last axis, and their shares of it."""
    top = log_weights.max(axis=-1, keepdims=True)
    weights = np.exp(log_weights - top)
    total = weights.sum(axis=-1, keepdims=True)
    return (top + np.log(total))[..., 0], weights / total


def signs(loadings: Floats) -> Floats:
    """For each component, the sign that makes its largest loadings positive."""
    return np.where(np.sum(loadings**3, axis=0) < 0, -1.0, 1.0)


class Gaussian(NamedTuple):
    """For genes, whose loadings may have either sign. Their second moment is held near 1."""

    mean: Floats
    covariance: Floats

    def integrate(self, information: Floats, precision: Floats) -> Integrated:
        prior = np.linalg.inv(self.covariance)
        precision, information = precision + prior, information + prior @ self.mean
        if len(prior) == 1:  # the usual case, where LAPACK's overhead would be nearly all the time
            covariance, volume = 1 / precision, np.log(precision[..., 0, 0])
        else:
            covariance, volume = np.linalg.inv(precision), np.linalg.slogdet(precision)[1]
        mean = np.einsum("...kl,...l->...k", covariance, information)
        constant = np.linalg.slogdet(prior)[1] - self.mean @ prior @ self.mean
        evidence = 0.5 * (np.einsum("...k,...k->...", mean, information) - volume + constant)
        return Integrated(evidence, mean, covariance + mean[..., None] * mean[..., None, :])

    def learn(self, posterior: Floats, loadings: Integrated) -> Gaussian:
        n = len(posterior) + 2  # two more of the standard normal
        mean = np.einsum("sd,sdk->k", posterior, loadings.mean) / n
        second = (np.einsum("sd,sdkl->kl", posterior, loadings.second) + 2 * np.eye(len(mean))) / n
        scale = np.sqrt(np.diag(second))
        return Gaussian(mean / scale, (second - np.outer(mean, mean)) / np.outer(scale, scale))


class Responders(NamedTuple):
    """For subjects and cyclic genes, whose response is absent, or of a log-normal size about 1."""

    silent: float = 0.2

    def integrate(self, information: Floats, precision: Floats) -> Integrated:
        prior = np.append(self.silent, (1 - self.silent) * _SIZE_WEIGHTS / _SIZE_WEIGHTS.sum())
        terms = information * _SIZES - precision[..., 0] * (_SIZES**2 / 2) + np.log(prior)
        evidence, weights = normalise(terms)
        mean, second = weights @ _SIZES, weights @ _SIZES**2
        return Integrated(evidence, mean[..., None], second[..., None, None])

    def chance_silent(self, posterior: Floats, loadings: Integrated) -> Floats:
        return np.sum(posterior * np.exp(np.log(self.silent) - loadings.log_evidence), axis=1)

    def learn(self, posterior: Floats, loadings: Integrated) -> Responders:
        n_silent = self.chance_silent(posterior, loadings).sum()
        return Responders((n_silent + 1) / (len(posterior) + 5))
