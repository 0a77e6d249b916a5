"""How many genes respond, in what shapes and how strongly: a mixture of normal priors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.lanes import WIDTH, lane_arrays
from bayes_lds._numerics.newton import normalise
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.screening import kernels
from bayes_lds.screening.genes import by_gene, to_lanes

# What a response adds to the chi-square of the effects, in sds of the null's. A smaller one could
# not be told from none, and any number of genes could then be said to respond.
SIZES = np.array([3.0, 12, 48, 240, 3000])
LEARNED_SHAPES = 3
NULL_GENES = 10  # the prior on the shares, as in ashr (Stephens 2017)
# Noise that no residual shows is at most as large as the error that they do; more is response.
_LEAST_EXCESS, MOST_EXCESS = 1e-3, 1.0
# It shows only in quiet genes. As they become a minority it would take up responses instead.
# Without replicates far more of it goes unseen, so it is allowed for down to a smaller share.
QUIET_SHARES = {True: (0.5, 0.8), False: (0.2, 0.5)}
_EXCESS_GENES = 100  # with fewer, it stays near its start


class Belief(NamedTuple):
    """About each gene's response. All but the first two assume that it has one."""

    log_bayes_factor: Floats
    probability: Floats
    shapes: Floats  # (gene, shape) the chance of each
    mean: Floats  # (gene, effect)
    covariance: Floats
    classes: Floats  # (gene, class) the chance of each class of noise
    variance: Floats  # of the gene's noise


@dataclass(frozen=True, eq=False)
class Responses:
    """Variances are over the gene's own. Shapes and excess are also over a usual gene's error."""

    root: Floats  # (effect, effect) of that error's covariance
    sharing: Floats  # (class,) how much its genes share with others, which scales the excess
    shapes: Floats  # (shape, effect, effect) each of trace 1; any learned ones come last
    excess: Floats  # (effect, effect) noise that all genes have, and that no residual shows
    shares: Floats  # (component,) the null, and then each shape at each size
    replicated: bool
    n_learned: int = 0

    @classmethod
    def start(cls, error: Floats, sharing: Floats, shapes: Floats, replicated: bool) -> Self:
        root, m = np.linalg.cholesky(error), len(error)
        shapes = _unit(np.linalg.solve(root, np.linalg.solve(root, shapes).mT))
        return cls(
            root, sharing, shapes, 0.1 * np.eye(m), _even_shares(len(shapes), 0.8), replicated
        )

    @cached_property
    def sizes(self) -> Floats:
        return np.sqrt(2 * len(self.root)) * SIZES

    @cached_property
    def _responses(self) -> Floats:
        sized = (self.shapes[:, None] * self.sizes[:, None, None]).reshape(-1, *self.root.shape)
        return np.concatenate([0 * sized[:1], sized])

    @cached_property
    def _totals(self) -> Floats:
        """Genes that share much noise also respond more, though less than in proportion."""
        sharing = self.sharing[:, None, None, None]
        return np.sqrt(sharing) * self._responses + sharing * self.excess

    @cached_property
    def covariances(self) -> Floats:
        """(class, component, effect, effect) of the response and the excess together."""
        return self.root @ self._totals @ self.root.T

    def weigh(
        self, reduced: kernels.Reduced, shifts: Floats | None = None, say: float = 1.0
    ) -> kernels.Weighed:
        """With (gene, effect) ``shifts`` of the prior, for learning. Otherwise for a summary.

        ``say`` is the weight of a gene that responds, in the slope by the shifts.
        """
        n_blocks, (n_classes, n, m, _) = len(reduced.df), self.covariances.shape
        precisions, summary = np.linalg.inv(self.covariances), shifts is None
        logs = np.log(self.shares) - np.linalg.slogdet(self.covariances)[1] / 2
        shapes = (n,), (m + 1,), (n_classes,), (n * summary, m), (m * summary, m)
        tables = [np.zeros((n_blocks, *each, WIDTH)) for each in shapes]
        about = np.zeros((n_blocks, m, WIDTH)) if shifts is None else to_lanes(shifts)

        def fill(part: slice) -> Floats:
            work = lane_arrays((n, n_classes, m + 1, m + 1), (n, n_classes), (2, n + m + 1))
            moments = np.zeros((n_classes, 0 if summary else n, m + 1, m + 1, WIDTH))
            evidence, pulls, *rest = (each[part] for each in tables)
            out = kernels.Weighed(evidence, pulls, moments, *rest)
            own = kernels.Reduced(*(each[part] for each in reduced))
            kernels.weigh(
                own,
                about[part],
                precisions,
                np.append(1, [say] * (n - 1)),
                logs,
                work[0],
                work[1],
                work[2],
                out,
            )
            return moments.sum(axis=-1)

        lower = np.sum(map_chunks(fill, n_blocks, min(n * n_classes * m**2, 2000)), axis=0)
        return kernels.Weighed(tables[0], tables[1], _symmetric(lower), *tables[2:])

    def believe(self, reduced: kernels.Reduced, n_genes: int) -> Belief:
        weighed = self.weigh(reduced)
        logs, pulls, classes, means, squares = (
            by_gene(each, n_genes) for each in (*weighed[:2], *weighed[3:])
        )
        chances = normalise(logs[:, 1:])
        odds = logs[:, 1:].max(axis=1) - np.log(chances.max(axis=1)) - logs[:, 0]
        means = means[:, 1:] * chances[..., None]
        whole, variance = means.sum(axis=1), 1 / pulls[:, -1]
        # Of what the data show, the excess takes its share, and adds its doubt.
        kept = self._responses[1:] @ np.linalg.inv(self._responses[1:] + self.excess)
        kept = self.root @ kept @ np.linalg.inv(self.root)
        excess = self.root @ self.excess @ self.root.T
        covariance = _symmetric(squares) - whole[:, None] * whole[..., None]
        return Belief(
            odds - np.log(1 / self.shares[0] - 1),
            expit(odds),
            chances.reshape(n_genes, len(self.shapes), -1).sum(axis=2),
            np.tensordot(means, kept, ((1, 2), (0, 2))),
            covariance + (variance * (classes @ self.sharing))[:, None, None] * excess,
            classes,
            variance,
        )

    def improved(self, weighed: kernels.Weighed, settled: bool = True) -> Self:
        """EM for the shapes and shares, and Fisher scoring for the excess."""
        m, n_sizes, shapes = len(self.root), len(SIZES), self.shapes.copy()
        counts, precisions = weighed.moments[..., m, m], np.linalg.inv(self._totals)
        moments = (white := np.linalg.inv(self.root)) @ weighed.moments[..., :m, :m] @ white.T
        slopes = precisions @ (moments - counts[..., None, None] * self._totals) @ precisions
        for at in range(len(shapes) - self.n_learned, len(shapes)):
            own, shape = slice(1 + at * n_sizes, 1 + (at + 1) * n_sizes), shapes[at]
            slope = np.tensordot(np.outer(np.sqrt(self.sharing), self.sizes), slopes[:, own])
            # Beside one gene of any shape, which keeps a shape that few genes have from closing up.
            shapes[at] = counts[:, own].sum() * shape + shape @ slope @ shape + np.eye(m) / m
        reach = self.sharing / (1 + self.sharing * np.trace(self.excess) / m)
        step = np.tensordot(self.sharing, slopes[:, 0], 1) / (
            reach**2 @ counts[:, 0] + _EXCESS_GENES
        )
        sizes, axes = np.linalg.eigh(self.excess + step)
        most = np.interp(
            self.shares[0] if settled else 1,
            QUIET_SHARES[self.replicated],
            [_LEAST_EXCESS, MOST_EXCESS],
        )
        excess = (axes * sizes.clip(_LEAST_EXCESS, most)) @ axes.T
        return replace(self.with_better_shares(weighed), shapes=_unit(shapes), excess=excess)

    def with_better_shares(self, weighed: kernels.Weighed, n_steps: int = 5) -> Self:
        shares = self.shares
        likelihood = normalise(by_gene(weighed.log_evidence)) / shares
        prior = np.append(NULL_GENES, np.full(len(shares) - 1, 1 / (len(shares) - 1)))
        for _ in range(n_steps):
            shares = shares * (1 / (likelihood @ shares) @ likelihood) + prior
            shares /= shares.sum()
        return replace(self, shares=shares)

    def with_learned_shapes(self, belief: Belief) -> Self:
        """They start from the main axes of the responses that were found."""
        white = np.linalg.solve(self.root, belief.mean.T)
        white /= np.linalg.norm(white, axis=0) + 1e-300
        whole = _unit((white * belief.probability) @ white.T + np.eye(len(white)) / len(white))
        axes = np.linalg.eigh(whole)[1].T[::-1][: min(LEARNED_SHAPES, len(white)) - 1]
        learned = np.array([whole, *(np.outer(each, each) + 0.2 * whole for each in axes)])
        shapes = np.concatenate([self.shapes, _unit(learned)])
        shares = _even_shares(len(shapes), self.shares[0])
        return replace(self, shapes=shapes, shares=shares, n_learned=len(learned))


def _even_shares(n_shapes: int, null: float) -> Floats:
    n = n_shapes * len(SIZES)
    return np.append(null, np.full(n, (1 - null) / n))


def _unit(shapes: Floats) -> Floats:
    return shapes / np.trace(shapes, axis1=-2, axis2=-1)[..., None, None]


def _symmetric(lower: Floats) -> Floats:
    return lower + np.tril(lower, -1).mT
