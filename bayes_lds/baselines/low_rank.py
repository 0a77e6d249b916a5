"""Baselines that regress each gene on principal components over the arrays."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayes_lds._numerics import gaussian
from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_chunks, report, single_threaded_blas
from bayes_lds._numerics.rows import row_moments
from bayes_lds.baselines.base import Baseline
from bayes_lds.core.design import Design
from bayes_lds.core.settings import store_whole_number

_MOST_BPCA_STEPS = 100  # as in pcaMethods; on small tables, more steps change the answer


@dataclass(frozen=True, kw_only=True)
class SVDImpute(Baseline):
    """SVDimpute (Troyanskaya et al. 2001): regress on the leading eigengenes, and repeat.

    Parameters
    ----------
    rank
        By default a fifth of the arrays, as its authors advise.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> table = [[1, 2, 3, 4], [2, 4, None, 8], [3, 6, 9, 12], [4, 8, 12, 16]]
    >>> fit = bl.impute(table, bl.SVDImpute(rank=1), scale="linear")
    >>> float(fit["imputed/estimate"][1, 2].round())
    6.0
    """

    command_name: ClassVar[str] = "svd"

    rank: int | None = None

    def __post_init__(self) -> None:
        store_whole_number(self, "rank")

    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        gaps = np.isnan(values)
        rank = min(self.rank or max(1, round(values.shape[1] / 5)), values.shape[1])
        completed = np.where(gaps, row_moments(values).mean[:, None], values)
        for _ in range(200):
            variances, axes = np.linalg.eigh(completed.T @ completed)
            # The variance left over acts as a ridge, or a long gap would make the regression wild.
            noise = variances[:-rank].sum() / max(len(axes) - rank, 1)
            noise += 1e-9 * variances[-1] + 1e-300
            kept, eigengenes = 1 - noise / np.maximum(variances[-rank:], noise), axes[:, -rank:]
            residual = np.eye(len(axes)) - (eigengenes * kept) @ eigengenes.T
            previous, completed = completed, _expect(values, residual, False)[0]
            if np.sum((completed - previous) ** 2) <= 0.01**2 * np.sum(previous[gaps] ** 2):
                return completed, True
        return completed, False


@dataclass(frozen=True, kw_only=True)
class BPCA(Baseline):
    """Bayesian PCA (Oba et al. 2003) by variational Bayes, with genes as the observations.

    Parameters
    ----------
    rank
        By default one less than the number of arrays; the priors switch off what is spare.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.FactorLDS(p=2), 200, missing_rate=0.1, seed=0)["data"]
    >>> bl.impute(data, bl.BPCA())["imputed"].attrs["n_unfilled"]
    0
    """

    command_name: ClassVar[str] = "bpca"

    rank: int | None = None

    def __post_init__(self) -> None:
        store_whole_number(self, "rank")

    @single_threaded_blas
    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        live, estimates = ~np.isnan(values).all(axis=0), values.copy()
        means = np.nanmean(values[:, live], axis=0)
        centred = values[:, live] - means
        unit = np.sqrt(np.nanmean(centred**2))
        if live.sum() < 2 or not unit:
            return estimates, True
        rank = min(self.rank or len(means), len(means) - 1)
        completed, converged = _variational_pca(centred / unit, rank)
        estimates[:, live] = completed * unit + means
        return estimates, converged


def _variational_pca(values: Floats, rank: int) -> tuple[Floats, bool]:
    """Oba's updates, on the expected scatter so that complete genes are summed only once."""
    (n, d), gappy, completed = values.shape, np.isnan(values).any(axis=1), np.nan_to_num(values)
    fixed, incomplete = completed[~gappy].T @ completed[~gappy], values[gappy]
    variances, axes = np.linalg.eigh(completed.T @ completed / max(n - 1, 1))
    loadings = axes[:, -rank:] * np.sqrt(np.maximum(variances[-rank:], 0))
    tau, loading_covariance = 1 / max(variances[:-rank].sum(), 1e-6), np.eye(rank)
    alpha, history = d / (tau * np.sum(loadings**2, axis=0) + 2e-10), [np.inf] * 10
    for step in range(_MOST_BPCA_STEPS):
        report("Bayesian PCA", step, _MOST_BPCA_STEPS)
        score_covariance = np.linalg.inv(
            np.eye(rank) + tau * loadings.T @ loadings + loading_covariance
        )
        projection = tau * loadings @ score_covariance
        precision = tau * (np.eye(d) - projection @ loadings.T)
        completed[gappy], scatter = _expect(incomplete, precision, True)
        scatter = (scatter + fixed) / n
        cross = scatter @ projection
        inverse = np.linalg.inv(score_covariance + cross.T @ projection + np.diag(alpha) / n)
        loadings, loading_covariance = cross @ inverse, inverse * d / n
        tau = d / max(np.trace(scatter) - np.sum(cross * loadings), 1e-8 * d)
        alpha = d / (tau * np.sum(loadings**2, axis=0) + np.diag(loading_covariance) + 2e-10)
        history.append(np.log10(tau))
        if abs(history[-1] - history[-11]) < 1e-3:
            return completed, True
    return completed, False


def _expect(values: Floats, precision: Floats, with_covariance: bool) -> tuple[Floats, Floats]:
    """Rows completed by their conditional means, and their expected scatter."""
    completed, size = np.array(values, order="C"), len(precision)

    def of(chunk: slice) -> Floats:
        covariance, nothing = np.zeros((size, size)), np.empty((0, 0))
        wanted = covariance if with_covariance else nothing
        gaussian.complete(completed[chunk], precision, nothing, wanted, nothing)
        return covariance + completed[chunk].T @ completed[chunk]

    return completed, np.sum(map_chunks(of, len(values), 4 * size), axis=0)
