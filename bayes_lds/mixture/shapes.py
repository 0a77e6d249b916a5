"""Patterns over the arrays that many genes share, beyond what the dynamics explain."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import eigh

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.newton import normalise
from bayes_lds.core.design import Design
from bayes_lds.mixture.basis import LEVEL, NOISE, Basis, Part, any_path, clocks, own_sds
from bayes_lds.mixture.standard import FLAT_VARIANCE, StandardForm, contrast_variance
from bayes_lds.mixture.wishart import WishartPrior, invert

MOST_SHAPES = 40
LEAST_EXCESS = 1.2  # over the variance that is explained; a weaker shape would change little
_ROUNDS, _STEPS = 4, 5
# With few times, noise cannot be told from a rough profile. It is then taken to be most of the
# least variance in any direction, as it is if the times resolve the profiles. This prior is worth
# so much of one direction in every gene.
NOISE_SHARE, NOISE_FIRMNESS = 0.9, 0.4
TRUSTED_GENES = 300  # the dynamics never fit exactly, so more genes leave the split no surer
ARRAY_ODDS = 0.02  # that a shape with no replicates is its arrays' doing, and no profile
MIXED_ODDS = 0.2  # that a shape belongs to two parts alike


class Split(NamedTuple):
    """The genes' covariance, as a weighted sum of the dynamics plus some shapes."""

    basis: Basis  # and last, any unknown levels
    weights: Floats
    shapes: Floats  # (live, shape); the first holds the genes' level, and what goes with it
    doubt: Floats  # the covariance of the weights' logarithms

    @classmethod
    def of(cls, moments: Floats, n_genes: int, form: StandardForm) -> Self:
        basis, n, n_genes = (
            form.basis().with_levels(form.free_levels),
            len(moments),
            max(n_genes, 1),
        )
        usual, sds = basis.usual * contrast_variance(moments), own_sds(form.design)
        usual[NOISE], usual[-1] = (
            NOISE_SHARE * np.linalg.eigvalsh(moments / np.outer(sds, sds))[0],
            FLAT_VARIANCE,
        )
        usual[LEVEL] += moments.mean() * (not len(form.free_levels))
        if len(levels := form.free_levels):  # what those would hide cannot be learned
            rest = np.eye(n) - np.linalg.pinv(levels) @ levels
            hidden = np.tensordot(basis.matrices, rest, 2) < 1e-6
            usual[hidden & (basis.parts == Part.SUBJECT)] *= 1e-9
        firmness = 0.1 / n_genes + NOISE_FIRMNESS * (np.arange(len(usual)) == NOISE)
        # Chance alone spreads a sample's eigenvalues this far (Marchenko and Pastur).
        least = max((1 + np.sqrt(n / n_genes)) ** 2, LEAST_EXCESS)

        def fitted(weights: Floats, fixed: Floats | float) -> WishartPrior:
            prior = WishartPrior(basis.matrices, weights[None], np.inf, fixed)
            for _ in range(_STEPS):
                prior = prior.with_better_weights(moments[None], np.ones(1), usual, firmness)
            return prior

        # Subjects have the first claim, then noise and shapes, and the profile's dynamics the last.
        weights = fitted(usual, 0).weights[0] if form.design.has_subjects else usual.copy()
        dynamics = np.flatnonzero(basis.parts == Part.PROFILE)[1:-1]
        usual[dynamics] *= 0.1
        weights[dynamics] = usual[dynamics]
        for _ in range(_ROUNDS):
            explained = np.tensordot(weights, basis.matrices, 1)
            most = [n - int(np.clip(n - 3, 1, MOST_SHAPES)), n - 1]
            excess, axes = eigh(moments, explained, subset_by_index=most)
            kept = (excess > least) & (n > 3)
            shapes = explained @ axes[:, kept] * np.sqrt(excess[kept] - 1)
            weights = (prior := fitted(weights, shapes @ shapes.T)).weights[0]
        # What the shapes could take up says nothing of the weights.
        taken = (precision := invert(prior.centre)[0][0]) @ shapes
        precision -= taken @ np.linalg.solve(shapes.T @ taken, taken.T)
        scores = (precision @ basis.matrices) * weights[:, None, None]
        information = np.tensordot(scores, scores.mT, ((1, 2), (1, 2))) / 2
        doubt = np.linalg.inv(information * min(n_genes, TRUSTED_GENES) + np.eye(len(weights)))
        shapes = np.column_stack([np.full(n, np.sqrt(0.9 * weights[LEVEL])), shapes])
        weights[LEVEL] *= 0.1
        return cls(basis, weights, _unmixed(shapes, form.design, weights[NOISE]), doubt)

    def draw_sds(
        self, design: Design, means: Floats, n_draws: int, rng: np.random.Generator
    ) -> dict[str, Floats]:
        """Each part's sd about a gene's level, in standard units."""
        logs = rng.multivariate_normal(
            np.zeros(len(self.doubt)), self.doubt, n_draws, method="cholesky"
        )
        variances = (
            self.weights
            * contrast_variance(self.basis.matrices)
            * np.exp(logs - np.diag(self.doubt) / 2)
        )
        parts = variances[:, :-1] @ (self.basis.parts[:-1, None] == list(Part))
        shapes = np.column_stack([self.shapes, means])
        whole, n_points = shapes.var(axis=0).sum(), int(design.points.max()) + 1
        within, members = _within(shapes, design), np.eye(design.series.max() + 1)[design.series]
        apart = min(np.sum(within**2) / max(len(design) - n_points, 1), whole)
        kept = np.sum((members.T @ within) ** 2 / members.sum(axis=0)[:, None])
        chance = members.shape[1] / len(design)  # the share that subjects' means take anyway
        kept = np.clip((kept / (np.sum(within**2) + 1e-300) - chance) / (1 - chance + 1e-9), 0, 1)
        kept *= chance < 1
        sampled = rng.chisquare(TRUSTED_GENES, (n_draws, 3)) / TRUSTED_GENES
        parts[:, : Part.NOISE] += sampled * [whole - apart, kept * apart, (1 - kept) * apart]
        return {
            f"{part.name.lower()}_sd": np.sqrt(parts[:, part])
            for part in Part
            if parts[:, part].min() > 1e-6 * parts.mean()
        }


def _within(shapes: Floats, design: Design) -> Floats:
    """Less the replicates' means."""
    members = np.eye(design.points.max() + 1)[design.points]
    return shapes - members @ (members.T @ shapes / members.sum(axis=0)[:, None])


def _unmixed(shapes: Floats, design: Design, noise: float) -> Floats:
    """Turned so that one holds all of the level, and those that replicates agree on stand apart."""
    first, shapes = np.hsplit(shapes @ np.linalg.svd(shapes.sum(axis=0)[None])[2].T, [1])
    within = _within(shapes, design)
    sizes, turn = np.linalg.eigh(within.T @ within)
    agreed = shapes @ turn[:, sizes < noise / 2]
    agreed = agreed @ np.linalg.eigh(agreed.T @ agreed)[1]
    return np.hstack([first, agreed, shapes @ turn[:, sizes >= noise / 2]])


class Carried(NamedTuple):
    """Patterns at some targets, as far as they belong to the parts that the targets hold."""

    mean: Floats  # (target, pattern)
    covariance: Floats  # (pattern, target, target)

    @classmethod
    def of(cls, patterns: Floats, form: StandardForm, targets: Design, held: Floats) -> Self:
        """Each is taken for a gene, whose parts have unknown sizes. ``held`` is (part, array)."""
        n, centred, found = len(patterns), patterns - patterns.mean(axis=0), []
        for joint, odds in _candidates(form, targets, held):
            (precision,), (log_determinant,) = invert(joint[None, :n, :n])
            gain = joint[n:, :n] @ precision
            squares = np.sum(precision @ centred * centred, axis=0) + 1e-12
            evidence = np.log(odds) - (log_determinant + n * np.log(squares)) / 2
            found.append((evidence, gain @ centred, joint[n:, n:] - gain @ joint[:n, n:], squares))
        evidence, guesses, residuals, squares = map(np.array, zip(*found, strict=True))
        belief = normalise(evidence.T)
        mean = np.vecdot(guesses.T, belief[:, None])
        spread = guesses.T - mean[..., None]
        within = np.tensordot(belief * squares.T / max(n - 3, 1), residuals, 1)
        return cls(mean.T + patterns.mean(axis=0), within + (belief[:, None] * spread) @ spread.mT)


def _candidates(
    form: StandardForm, targets: Design, held: Floats
) -> Iterator[tuple[Floats, float]]:
    """Covariances over the live arrays and the targets, with their prior odds."""
    arrays, sampled = form.design.join(targets), np.unique(form.experiment.times)
    clock, held = clocks(arrays.times, sampled)[-1], held * own_sds(arrays)
    lags, lengths = np.abs(clock[:, None] - clock), np.geomspace(1, max(len(sampled), 2), 4)
    paths = [
        *np.exp(-0.5 * (lags / lengths[:, None, None]) ** 2),
        np.exp(-lags / lengths[1]),
        any_path(clock),
    ]
    alike = 0.5 + 0.5 * (arrays.conditions[:, None] == arrays.conditions)
    same = (arrays.series[:, None] == arrays.series) * np.outer(*[held[Part.SUBJECT]] * 2)
    subjects, white = same * (1 + paths[-2]) / 2, np.diag(held[Part.ARRAY] ** 2)
    # Of profile, subject and array, and the odds.
    sizes: list[tuple[float, ...]] = [(1, 0, 0, 1), (1e-3, 0, 1, ARRAY_ODDS)]
    if form.design.points.max() + 1 < len(form.design):
        pure = [(1, 1e-3, 1), (1, 0.01, 1), (1, 0.1, 1), (1, 1, MIXED_ODDS), (1e-4, 1, 3)]
        own = (0, 0.3, 10) if form.design.has_subjects else (0,)
        sizes = [(p, s, a, odds * MIXED_ODDS ** (s > 0)) for p, a, odds in pure for s in own]
    steady = 1e-7 * np.eye(len(white))
    if form.design.has_subjects:  # such as sex or a batch, which a subject keeps throughout
        for rest in (1e-3, 1e-2, 0.1):
            yield same + rest * (white + paths[-2] * alike) + FLAT_VARIANCE + steady, 1.0
    for path in paths:
        profile = (path + 1e-4 * paths[-1]) * alike
        for p, s, a, odds in sizes:
            flat = FLAT_VARIANCE * (p + s + a)
            yield p * profile + s * subjects + a * white + flat + steady, odds
