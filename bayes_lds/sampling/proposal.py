"""A Student-t fitted to a posterior over a few parameters, to weight or to accept draws from."""

from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats

_KEPT = (
    0.15  # of the last covariance when refitting, so that a few heavy weights cannot collapse it
)


class Proposal(NamedTuple):
    centre: Floats
    root: Floats  # root @ root.T is the scale matrix
    df: float

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        scales = np.sqrt(rng.chisquare(self.df, (n, 1)) / self.df)
        steps = (rng.standard_normal((n, len(self.centre))) / scales) @ self.root.T
        return self.centre + steps.clip(-60, 60)  # these are logarithms, which must not overflow

    def log_density(self, points: Floats) -> Floats:
        """Up to a constant."""
        squares = np.sum(np.linalg.solve(self.root, (points - self.centre).T) ** 2, axis=0)
        return -(self.df + len(self.centre)) / 2 * np.log1p(squares / self.df)

    def refitted(self, points: Floats, weights: Floats) -> Proposal:
        centre = weights @ points
        covariance = (weights * (points - centre).T) @ (points - centre)
        root = np.linalg.cholesky(covariance + _KEPT * self.root @ self.root.T)
        return Proposal(centre, root, self.df)
