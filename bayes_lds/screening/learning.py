"""Learn the noise and the responses from all genes, and then judge each gene."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import expm
from scipy.special import fdtrc, logit

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.newton import normalise
from bayes_lds._numerics.parallel import report
from bayes_lds._numerics.rows import evenly
from bayes_lds.screening import kernels
from bayes_lds.screening.calls import q_values
from bayes_lds.screening.genes import FEWEST_DF, FLAT, Measured, by_gene, only
from bayes_lds.screening.noise import FEWEST_GENES, Noise
from bayes_lds.screening.responses import Belief, Responses
from bayes_lds.screening.terms import Terms

# Of steps, with the noise reduced anew before each. Until the first has shown what the factors do,
# many quiet genes seem to respond, so nothing is decided by it. Shapes are learned after two.
_ROUNDS = (6, 3, 4, 4)
_PART_STEPS = 6
NOISE_GENES = 1200  # every gene shows the noise, so fewer are needed than for the responses
FEWEST_HITS = 25  # shapes learned from fewer follow some small group's shared noise
LIKELY = 0.25  # the q-value of such a hit; weak responses reach 0.05 only once their shape is known
RESPONDERS_SAY = 0.1  # in what the arrays do; responses that lean one way would drag it along
SURE = 0.99  # that a factor responds, before it is left in the effects


class Verdict(NamedTuple):
    belief: Belief
    parts: dict[str, Belief]
    p_value: Floats
    profile: Floats  # (gene, point) about the gene's level
    profile_variance: Floats


@dataclass(frozen=True, eq=False)
class Screen:
    noise: Noise
    responses: Responses
    parts: dict[str, Responses]

    @classmethod
    def learn(cls, terms: Terms, genes: Measured) -> Self:
        some = evenly(len(genes.levels), NOISE_GENES)
        noise, n, m = Noise.learn(terms, genes.take(some)), len(genes.levels), terms.effect.shape[1]
        many = n >= FEWEST_GENES
        traits = np.hstack([noise.traits(genes.levels), noise.loadings(genes)]) * many
        responses = start(noise, reduced := noise.reduce(genes), terms.shapes)
        total = np.zeros((noise.factors.shape[1], m))  # what the factors do along the effects
        for done, n_steps in enumerate(_ROUNDS):
            report("Learning the responses", done, len(_ROUNDS))
            if done == 2 and terms.learns_shapes:
                belief = responses.believe(reduced, n)
                if (
                    np.sum(q_values(belief.probability, belief.log_bayes_factor) < LIKELY)
                    >= FEWEST_HITS
                ):
                    responses = responses.with_learned_shapes(belief)
            slopes, information = (
                np.zeros((traits.shape[1], m)),
                _information(reduced, responses, n),
            )
            say = RESPONDERS_SAY if done else 1.0
            for _ in range(n_steps):
                weighed = responses.weigh(reduced, traits @ slopes, say)
                slopes += _regression_step(traits, weighed, responses, information, say)
                responses = responses.improved(weighed, settled=done > 0)
            moves, total = slopes @ terms.asked.T, total + slopes[2:]
            noise = replace(
                noise, offsets=noise.offsets + moves[:2], factors=noise.factors + moves[2:].T
            )
            if done and (biology := _responding_factors(noise, 1 - responses.shares[0])).any():
                noise = replace(noise, factors=noise.factors - terms.asked @ total.T * biology)
                total[biology], traits[:, 2:][:, biology] = 0, 0
            reduced = noise.reduce(genes)
        parts = {
            name: _learn_part(noise, only(reduced, at), at) for name, at in terms.parts.items()
        }
        return cls(noise, responses, parts)

    def judge(self, genes: Measured) -> Verdict:
        terms, n = self.noise.terms, len(genes.levels)
        p = terms.baseline.shape[1]
        whole = self.noise.reduce(genes, p)
        reduced = whole._replace(products=np.ascontiguousarray(whole.products[:, :, p:, p:]))
        belief = self.responses.believe(reduced, n)
        parts = {
            name: each.believe(only(reduced, terms.parts[name]), n)
            for name, each in self.parts.items()
        }
        # The baseline's rows hold minus its covariance, and its regression on effects and values.
        swept = np.einsum("gk,gkij->gij", belief.classes, by_gene(whole.products[:, :, :p], n))
        leaning = terms.effect - terms.baseline @ swept[..., p:-1]
        moved, chance = np.matvec(leaning, belief.mean), belief.probability[:, None]
        variance = chance * (
            np.vecdot(leaning @ belief.covariance, leaning) + (1 - chance) * moved**2
        )
        variance -= belief.variance[:, None] * np.vecdot(
            terms.baseline @ swept[..., :p], terms.baseline
        )
        profile = swept[..., -1] @ terms.baseline.T + chance * moved
        unknown = variance > 0.01 / FLAT * belief.variance[:, None] / len(terms.baseline)
        return Verdict(
            belief, parts, self._p_values(reduced, n), np.where(unknown, np.nan, profile), variance
        )

    def _p_values(self, reduced: kernels.Reduced, n_genes: int) -> Floats:
        """Of an F test under the learned noise, which ignores the shapes, and so can check them."""
        m, none = len(self.responses.root), np.empty(0, np.intp)
        null = reduced.products.copy()
        null[:, :, :m, :m] += np.linalg.inv(self.responses.covariances[:, 0])[..., None]
        full = only(reduced, none)
        with_effects, without = (
            by_gene(each.products, n_genes)[..., 0, 0]
            for each in (full, only(reduced._replace(products=null), none))
        )
        df, whole = (by_gene(each.df, n_genes)[:, None] for each in (full, reduced))
        classes = normalise(by_gene(full.log_weights, n_genes) - df / 2 * np.log(with_effects))
        asked = np.maximum(whole - df, 1e-9)
        tails = fdtrc(asked, df, np.maximum(without / with_effects - 1, 0) * df / asked)
        return np.where(asked[:, 0] > 0.5, np.vecdot(classes, tails), np.nan)


def start(noise: Noise, reduced: kernels.Reduced, shapes: Floats) -> Responses:
    """About a usual gene's error, which is the geometric mean of the classes'."""
    sizes, axes = np.linalg.eigh(reduced.products.mean(axis=(0, -1))[:, :-1, :-1])
    sizes = sizes + 1e-3 * sizes.mean() + 1e-9  # the design may say nothing of some effects
    logs = np.tensordot(noise.shares, axes * np.log(sizes)[:, None] @ axes.mT, 1)
    places = noise.terms.grid.places
    return Responses.start(expm(-logs), noise.sharing, shapes, len(set(places)) < len(places))


def _learn_part(noise: Noise, reduced: kernels.Reduced, at: Ints) -> Responses:
    shapes = noise.terms.shapes[:, at[:, None], at]
    shapes = shapes[np.trace(shapes, axis1=1, axis2=2) > 1e-9][-1 if len(at) < 3 else 0 :]
    responses, none = start(noise, reduced, shapes), np.zeros((reduced.df.size, len(at)))
    for _ in range(_PART_STEPS):
        responses = responses.improved(responses.weigh(reduced, none))
    return responses


def _information(reduced: kernels.Reduced, responses: Responses, n_genes: int) -> Floats:
    """Each gene's about its effects, beside a usual gene's."""
    error = responses.root @ responses.root.T
    by_class = np.einsum("bkijl,ij->bkl", reduced.products[:, :, :-1, :-1], error)
    return (information := by_gene(by_class.mean(axis=1), n_genes)) / (information.mean() + 1e-300)


def _regression_step(
    traits: Floats, weighed: kernels.Weighed, responses: Responses, information: Floats, say: float
) -> Floats:
    """What unwanted factors do along the effects shows in the genes that have them and are quiet.

    Only the mean is fitted. By the whole likelihood, a factor could turn to take up real responses.
    """
    n, m = len(traits), len(responses.root)
    chances, pulls = normalise(by_gene(weighed.log_evidence, n)), by_gene(weighed.pulls, n)
    # A response is narrow in some directions, so its gene says more than its whole size suggests.
    sizes = np.append(0, np.tile(responses.sizes, len(responses.shapes))) / (3 * m)
    weights = pulls[:, m] * (chances @ (np.where(sizes, say, 1) / (1 + sizes))) * information
    weights /= 1 + information * np.trace(responses.excess) / m
    gram = (traits.T * weights) @ traits + 1e-6 * np.eye(traits.shape[1])
    return np.linalg.solve(gram, traits.T @ pulls[:, :m]) @ responses.root @ responses.root.T


def _responding_factors(noise: Noise, share: float) -> np.ndarray:
    """Each factor is screened like a gene. One that follows the design is not unwanted."""
    scores, n_random = noise.factors.T, len(noise.terms.random)
    if not len(scores):
        return np.zeros(0, bool)
    scores = scores / scores.std(axis=1, keepdims=True)
    genes = Measured(scores, 0 * scores, np.ones(scores.shape, bool), np.zeros(len(scores)))
    sizes = np.geomspace(0.01, 30, 6)
    plain = replace(
        noise,
        knots=np.zeros(1),
        log_variances=np.log([0.1]),
        offsets=0 * noise.offsets,
        factors=noise.factors[:, :0],
        shares=np.full(len(sizes), 1 / len(sizes)),
        variances=np.outer(sizes, np.ones(n_random)),
        scales=np.ones(len(sizes)),
        df=FEWEST_DF,
    )
    reduced = plain.reduce(genes)
    belief = start(plain, reduced, noise.terms.shapes).believe(reduced, len(scores))
    return belief.log_bayes_factor + logit(share) - np.log(len(scores)) > logit(SURE)
