"""What genes do without responding, learned from what no answer to the question could explain.

A gene's noise has its own variance, drawn about a trend in its level. Over that variance it is the
sum of each array's own noise, the random terms, and factors that many genes share. Classes of genes
differ in the sizes of these.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import digamma, polygamma

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.lanes import WIDTH, lane_arrays
from bayes_lds._numerics.parallel import map_chunks, report
from bayes_lds.screening import kernels
from bayes_lds.screening.genes import (
    FEWEST_DF,
    FLAT,
    Measured,
    by_gene,
    in_blocks,
    reduce,
    to_lanes,
)
from bayes_lds.screening.terms import Terms

FEWEST_GENES = 100  # fewer cannot tell what the arrays do from what the genes do
MOST_FACTORS = 20
FACTOR_SHARE = 0.5  # of the residual degrees of freedom, at most; the rest show a gene's variance
LEAST_EXCESS = 1.2  # of a factor's variance over the noise's; a weaker one would change little
# Real variances have a heavier tail than their bulk suggests, and the genes in it pass for hits.
MOST_DF = 10.0
CLASSES = 4
_PLAIN_STEPS, _STEPS = 5, 11  # before any factor is sought, so that subjects have the first claim
_KNOTS, _LEFT = 5, 0.5
_LEVELS_APART = 3.0  # a typical gene's sds, between the quartiles
_UNSEEN = 0.5  # genes with little of the learned factors may have others of their own


@dataclass(frozen=True, eq=False)
class Noise:
    terms: Terms
    knots: Floats  # levels, between which the next two are interpolated
    log_variances: Floats  # (knot,) of a typical gene
    offsets: Floats  # (2, array) what each array adds to every gene, and to it by its level
    array_variances: Floats
    factors: Floats  # (array, factor)
    shares: Floats  # (class,)
    variances: Floats  # (class, random term or factor)
    scales: Floats  # (class,) of the trend
    df: float = 4.0  # of the prior on a gene's variance

    @classmethod
    def learn(cls, terms: Terms, genes: Measured, with_factors: bool = True) -> Self:
        n, many = len(terms.asked), len(genes.levels) >= FEWEST_GENES
        knots = np.unique(np.quantile(genes.levels, np.linspace(0.01, 0.99, _KNOTS if many else 1)))
        n_classes = CLASSES if many or terms.random else 1
        sizes = np.geomspace(0.01, 10, n_classes)[:, None] * np.ones(len(terms.random))
        noise = cls(
            terms,
            knots,
            np.zeros(len(knots)),
            np.zeros((2, n)),
            np.ones(n),
            np.empty((n, 0)),
            np.full(n_classes, 1 / n_classes),
            sizes,
            np.ones(n_classes),
        )
        df = genes.residual_df(np.hstack([terms.fixed, terms.asked]))
        genes, df = genes.without_limits().take(np.flatnonzero(df > 0)), df[df > 0]
        many = len(df) >= FEWEST_GENES
        # Among few residuals a factor may show in one pair of arrays, and pass for their noise.
        # Among many it cannot, and noisy arrays would use up the factors.
        factors_first = with_factors and FACTOR_SHARE * terms.residual_df < MOST_FACTORS
        for step in range(_STEPS if len(df) else 0):
            report("Learning the noise", step, _STEPS)
            expected = noise._expect(genes, df)
            before, noise = noise, noise._improved(genes, df, expected, many)
            if factors_first and step < _PLAIN_STEPS:
                noise = replace(noise, array_variances=before.array_variances)
            if many and with_factors and step == _PLAIN_STEPS - 1:
                noise = noise._with_factors(genes, expected)
        return noise

    def usual_variance(self, levels: Floats) -> Floats:
        return np.exp(np.interp(levels, self.knots, self.log_variances))

    def traits(self, levels: Floats) -> Floats:
        """(gene, 2) what the offsets multiply."""
        held = np.clip(levels, self.knots[0], self.knots[-1]) - np.median(self.knots)
        # Levels that lie close together are those of ratios, and are made by the responses.
        are_amounts = np.ptp(np.quantile(self.knots, [0.25, 0.75])) > _LEVELS_APART
        return np.column_stack(
            [np.ones(len(levels)), are_amounts * held / (np.ptp(self.knots) or 1)]
        )

    def weights(self, genes: Measured) -> Floats:
        return 1 / (self.array_variances + genes.extra / self.usual_variance(genes.levels)[:, None])

    def in_blocks(self, genes: Measured, df: Floats) -> kernels.Genes:
        return in_blocks(
            genes.values - self.traits(genes.levels) @ self.offsets,
            self.weights(genes),
            self.df * np.outer(self.usual_variance(genes.levels), self.scales),
            self.df + df,
            np.tile(
                np.log(self.shares * self.scales ** (self.df / 2)) - self._log_determinants / 2,
                (len(df), 1),
            ),
        )

    @cached_property
    def columns(self) -> kernels.Columns:
        """The random terms, the factors, the fixed terms and the effects."""
        flat = np.hstack([self.terms.fixed, self.terms.asked])
        precisions = np.full((len(self.shares), flat.shape[1]), FLAT)
        precisions = np.hstack([1 / self.random_variances, precisions])
        return kernels.Columns.of(np.hstack([self.random, flat]), precisions)

    @property
    def random(self) -> Floats:
        return np.hstack([*self.terms.random.values(), self.factors])

    @property
    def random_variances(self) -> Floats:
        return self.variances[:, self._owners]

    @property
    def sharing(self) -> Floats:
        """(class,) how much of the factors its genes have, beside the average."""
        sizes = self.variances[:, len(self.terms.random) :] @ np.sum(self.factors**2, axis=0) + 1e-9
        return (sizes / (self.shares @ sizes) + _UNSEEN) / (1 + _UNSEEN)

    def reduce(self, genes: Measured, more: int = 0) -> kernels.Reduced:
        """What each gene says of its effects, with the regression on them of ``more`` terms."""
        df, m = genes.residual_df(self.terms.fixed), self.terms.effect.shape[1]
        reduced = reduce(blocks := self.in_blocks(genes, df), self.columns, m, more)
        if (np.isfinite(genes.extra) & ~genes.seen).any():
            # A limit of detection bears on the effects, but says nothing of the gene's variance.
            plain = blocks._replace(weights=to_lanes(self.weights(genes.without_limits())))
            with_limits, without = (
                reduce(each, self.columns, 0).products for each in (blocks, plain)
            )
            reduced.products[:, :, -1, -1] -= (with_limits - without)[:, :, 0, 0]
        return reduced

    def loadings(self, genes: Measured) -> Floats:
        """(gene, factor) from the residuals alone."""
        genes = genes.without_limits()
        df = genes.residual_df(np.hstack([self.terms.fixed, self.terms.asked]))
        moments = by_gene(self._expect(genes, df).moments, len(df))
        return moments[:, -1, :-1] / moments[:, -1, -1:]

    @cached_property
    def _owners(self) -> np.ndarray:
        """Which variance each random column has."""
        widths = [each.shape[1] for each in self.terms.random.values()]
        return np.repeat(np.arange(self.variances.shape[1]), widths + [1] * self.factors.shape[1])

    @cached_property
    def _log_determinants(self) -> Floats:
        return np.log(self.random_variances).sum(axis=1)

    def _expect(self, genes: Measured, df: Floats) -> kernels.Residuals:
        blocks, columns, (n, r) = self.in_blocks(genes, df), self.columns, self.factors.shape
        n_classes, q = columns.precisions.shape
        shapes = (n_classes,), (n_classes, q), (r + 1, r + 1), (n, r + 2), (n_classes,)
        out = kernels.Residuals(*(np.empty((len(blocks.df), *each, WIDTH)) for each in shapes))

        def fill(part: slice) -> None:
            work = lane_arrays((n_classes + 1, q + 1, q + 1), (q + 1,))
            own = kernels.Genes(*(each[part] for each in blocks))
            into = kernels.Residuals(*(each[part] for each in out))
            kernels.residuals(own, columns, len(self._owners) - r, work[0], work[1], into)

        map_chunks(fill, len(blocks.df), min(n_classes * q**3 // 8, 4000))
        return out

    def _improved(
        self, genes: Measured, df: Floats, expected: kernels.Residuals, many: bool
    ) -> Self:
        n_genes, r = len(df), self.factors.shape[1]
        shares = by_gene(expected.shares, n_genes).sum(axis=0)
        squares = by_gene(expected.by_class, n_genes).sum(axis=0)[:, : len(self._owners)]
        members = np.eye(self.variances.shape[1])[self._owners]
        wanted = (squares @ members / members.sum(axis=0) + self.variances) / (shares[:, None] + 1)
        # EM creeps towards a variance near zero, so it is given a longer step.
        power = np.where(np.arange(members.shape[1]) < len(self.terms.random), 2, 1)
        each, sums = by_gene(expected.shares, n_genes), by_gene(expected.squares, n_genes)
        prior = self.df * np.outer(self.usual_variance(genes.levels), self.scales)
        sure = np.sum(each * prior * (self.df + df[:, None]) / (prior + sums), axis=0) / self.df
        scales = self.scales * ((shares + 1) / (sure + 1)) ** 2
        better = replace(
            self,
            scales=scales / np.exp(np.average(np.log(scales), weights=shares)),
            shares=(shares + 1) / (shares + 1).sum(),
            variances=self.variances * (wanted / self.variances) ** power,
        )._with_trend(genes.levels, df, np.sum(each * sums / self.scales, axis=1))
        if not many:
            return better
        weights, cells = self.weights(genes), by_gene(expected.cells, n_genes)
        moments, traits = by_gene(expected.moments, n_genes), self.traits(genes.levels)
        # Each array's regression on the genes' loadings and traits.
        lift = np.zeros((n_genes, r + 2, r + 1))
        lift[:, :r, :r], lift[:, r:, r] = np.eye(r), traits
        gram = (weights.T @ (lift @ moments @ lift.mT).reshape(n_genes, -1)).reshape(
            -1, r + 2, r + 2
        )
        weighted = cells[..., :-1] * weights[..., None]
        cross = np.hstack([weighted[..., :r].sum(axis=0), weighted[..., r].T @ traits])
        moves = np.linalg.solve(gram + np.eye(r + 2), cross[..., None])[..., 0]
        sure = weights * genes.seen
        ratios = (np.sum(sure * weights * cells[..., -1], axis=0) + 10) / (sure.sum(axis=0) + 10)
        variances = self.array_variances * ratios**1.5
        return replace(
            better,
            factors=self.factors + moves[:, :r],
            offsets=self.offsets + moves[:, r:].T,
            array_variances=variances / np.exp(np.log(variances).mean()),
        )

    def _with_trend(self, levels: Floats, df: Floats, squares: Floats) -> Self:
        """By the moments of the log variances, as in Smyth (2004)."""
        from scipy.optimize import brentq  # slow to import

        hats = np.array([np.interp(levels, self.knots, each) for each in np.eye(len(self.knots))])
        logs = np.log(np.maximum(squares, 1e-4 * df * self.usual_variance(levels)) / 2)
        chance = polygamma(1, np.arange(1, df.max() + 1) / 2)[df.astype(int) - 1]
        logs, sure = logs - digamma(df / 2), 1 / (chance + polygamma(1, self.df / 2))
        trend = np.linalg.solve(
            (hats * sure) @ hats.T + 1e-6 * np.eye(len(hats)), hats @ (sure * logs)
        )
        # Beside ten genes' worth of a usual spread, so that a few genes do not seem all alike.
        excess = np.append((logs - trend @ hats) ** 2 - chance, [1.0] * 10)
        excess = np.average(excess, weights=np.append(sure**2, [np.mean(sure**2)] * 10))
        excess = np.clip(excess, polygamma(1, MOST_DF / 2), polygamma(1, FEWEST_DF / 2))
        half = brentq(lambda half: polygamma(1, half) - excess, 0.1, MOST_DF)
        return replace(self, df=2 * half, log_variances=trend + digamma(half) - np.log(half))

    def _left_over(self) -> Floats:
        """The covariance that the standardised residuals should have."""
        matrix = np.hstack([self.random, self.terms.fixed, self.terms.asked])
        matrix = matrix / np.sqrt(self.array_variances)[:, None]
        grams = matrix.T @ matrix + self.columns.precisions[:, None] * np.eye(matrix.shape[1])
        inverse = np.tensordot(self.shares, np.linalg.inv(grams), 1)
        return np.eye(len(matrix)) - matrix @ inverse @ matrix.T

    def _with_factors(self, genes: Measured, expected: kernels.Residuals) -> Self:
        """Those of the residuals' principal components that stand out."""
        n_genes = len(genes.levels)
        sure = by_gene(expected.moments, n_genes)[:, -1, -1:]
        scores = by_gene(expected.cells, n_genes)[..., 0] * np.sqrt(self.weights(genes) / sure)
        # Where the other terms take up most of the noise, too little is left to show a factor.
        left, frame = np.linalg.eigh(self._left_over())
        frame, room = (
            (frame / np.sqrt(left.clip(_LEFT)))[:, left > _LEFT],
            int(np.sum(left > _LEFT)),
        )
        if not (most := min(MOST_FACTORS, int(FACTOR_SHARE * room))):
            return self
        sizes, axes = np.linalg.eigh(frame.T @ (scores.T @ scores / n_genes) @ frame)
        sizes, axes = sizes[::-1], frame @ axes[:, ::-1]
        # Chance alone spreads a sample's eigenvalues this far (Marchenko and Pastur).
        edge, r = max((1 + np.sqrt(room / n_genes)) ** 2, LEAST_EXCESS), 0
        while r < most and sizes[r] > edge * sizes[r:].mean():
            r += 1
        rest = sizes[r:].mean()
        factors = axes[:, :r] * np.sqrt(np.outer(self.array_variances, sizes[:r] / rest - 1))
        starts = np.geomspace(0.3, 2.5, len(self.shares))[:, None] * np.ones(r)
        return replace(
            self,
            factors=factors,
            variances=np.hstack([self.variances, starts]),
            log_variances=self.log_variances + np.log(min(rest, 1)),
        )
