"""Baselines that regress each gene on principal components over the arrays."""

from dataclasses import dataclass

import numpy as np

from bayes_lds.baselines.base import Baseline, check_whole
from bayes_lds.data.design import Design
from bayes_lds.numerics import gaussian
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import map_chunks, report, single_threaded_blas
from bayes_lds.numerics.rows import row_moments

_MOST_BPCA_STEPS = 100  # as in pcaMethods; on small tables, more steps change the answer


@dataclass(frozen=True, kw_only=True)
class SVDImpute(Baseline):
    """SVDimpute (Troyanskaya et al. 2001): regress on the leading eigengenes, and repeat.

    ``rank`` defaults to a fifth of the arrays, as its authors advise.
    """

    rank: int | None = None

    def __post_init__(self) -> None:
        check_whole(self.rank, "rank")

    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        gaps = np.isnan(values)
        rank = min(self.rank or max(1, round(values.shape[1] / 5)), values.shape[1])
        completed = np.where(gaps, row_moments(values)[1][:, None], values)
        for _ in range(200):
            variances, axes = np.linalg.eigh(completed.T @ completed)
            # The variance left over acts as a ridge, or a long gap would make the regression wild.
            noise = (
                variances[:-rank].sum() / max(len(axes) - rank, 1) + 1e-9 * variances[-1] + 1e-300
            )
            kept, eigengenes = 1 - noise / np.maximum(variances[-rank:], noise), axes[:, -rank:]
            residual = np.eye(len(axes)) - (eigengenes * kept) @ eigengenes.T
            previous, completed = completed, _expect(values, residual, False)[0]
            if np.sum((completed - previous) ** 2) <= 0.01**2 * np.sum(previous[gaps] ** 2):
                return completed, True
        return completed, False


@dataclass(frozen=True, kw_only=True)
class BPCA(Baseline):
    """Bayesian PCA (Oba et al. 2003) by variational Bayes, with genes as the observations.

    ``rank`` defaults to one less than the number of arrays; the priors switch off what is spare.
    """

    rank: int | None = None

    def __post_init__(self) -> None:
        check_whole(self.rank, "rank")

    @single_threaded_blas()
    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        live, estimates = ~np.isnan(values).all(axis=0), values.copy()
        means = np.nanmean(values[:, live], axis=0)
        centred = values[:, live] - means
        unit = np.sqrt(np.nanmean(centred**2))
        if live.sum() < 2 or not unit:
            return estimates, True
        completed, converged = _variational_pca(
            centred / unit, min(self.rank or len(means), len(means) - 1)
        )
        estimates[:, live] = completed * unit + means
        return estimates, converged


def _variational_pca(values: Floats, rank: int) -> tuple[Floats, bool]:
    """Oba's updates, on the expected scatter so that complete genes are summed only once."""
    (n, d), gappy, completed = values.shape, np.isnan(values).any(axis=1), np.nan_to_num(values)
    fixed, incomplete = completed[~gappy].T @ completed[~gappy], values[gappy]
    variances, axes = np.linalg.eigh(completed.T @ completed / max(n - 1, 1))
    loadings = axes[:, -rank:] * np.sqrt(np.maximum(variances[-rank:], 0))
    tau, doubt = 1 / max(variances[:-rank].sum(), 1e-6), np.eye(rank)
    alpha, history = d / (tau * np.sum(loadings**2, axis=0) + 2e-10), [np.inf] * 10
    for step in range(_MOST_BPCA_STEPS):
        report("Bayesian PCA", step, _MOST_BPCA_STEPS)
        score_covariance = np.linalg.inv(np.eye(rank) + tau * loadings.T @ loadings + doubt)
        projection = tau * loadings @ score_covariance
        completed[gappy], scatter = _expect(
            incomplete, tau * (np.eye(d) - projection @ loadings.T), True
        )
        scatter = (scatter + fixed) / n
        cross = scatter @ projection
        inverse = np.linalg.inv(score_covariance + cross.T @ projection + np.diag(alpha) / n)
        loadings, doubt = cross @ inverse, inverse * d / n
        tau = d / max(np.trace(scatter) - np.sum(cross * loadings), 1e-8 * d)
        alpha = d / (tau * np.sum(loadings**2, axis=0) + np.diag(doubt) + 2e-10)
        history.append(np.log10(tau))
        if abs(history[-1] - history[-11]) < 1e-3:
            return completed, True
    return completed, False


def _expect(values: Floats, precision: Floats, with_covariance: bool) -> tuple[Floats, Floats]:
    """Rows completed by their conditional means, and their expected scatter."""
    completed, size = np.array(values, order="C"), len(precision)

    def of(chunk: slice) -> Floats:
        covariance, nothing = np.zeros((size, size)), np.empty((0, 0))
        gaussian.complete(
            completed[chunk], precision, nothing, covariance if with_covariance else nothing
        )
        return covariance + completed[chunk].T @ completed[chunk]

    return completed, np.sum(map_chunks(of, len(values), 4 * size), axis=0)
