"""The priors of gene-profile dynamics by name: the defaults, with the user's in their place."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.lds import per_gene
from bayes_lds.lds.state_space import LogNormal, Prior, StateSpace


class Priors:
    def __init__(self, space: StateSpace, variance: float, given: Mapping[str, Any]) -> None:
        plain = {name: prior for name, prior in given.items() if isinstance(prior, LogNormal)}
        for name, prior in plain.items():
            if not 0 < min(prior[:2]) <= max(prior[:2]) < np.inf:
                raise ValueError(f"The prior for {name} needs a median and an sd above zero.")
        self.space = space
        self.normal = space.prior(variance, plain)  # of the logs; the default where not log-normal
        self.loadings = per_gene.factor_loadings(self.normal)
        partial = space.model.pooling == "partial"
        self.spreads = per_gene.spread_names(space.free)[: len(self.loadings) * partial]
        defaults = map(LogNormal, np.exp(self.normal.mean), self.normal.sd, strict=True)
        self.by_name: dict[str, Any] = dict(zip(space.free, defaults, strict=True))
        self.by_name |= dict.fromkeys(self.spreads, per_gene.SPREAD_PRIOR)
        if unknown := set(given) - set(self.by_name):
            raise ValueError(
                f"There is no parameter {min(unknown)!r} to sample; priors may be given for "
                f"{list(self.by_name)}."
            )
        self.by_name |= given

    @property
    def all_log_normal(self) -> bool:
        return all(isinstance(prior, LogNormal) for prior in self.by_name.values())

    def covariances(self, spreads: Floats) -> Floats:
        """Of a gene's log parameters, for spreads along the last axis."""
        return (self.loadings.T * spreads[..., None, :] ** 2) @ self.loadings

    def log_density(self, name: str, values: Any) -> Any:
        if isinstance(prior := self.by_name[name], LogNormal):
            white = np.log(values / prior.median) / prior.sd
            return -0.5 * white**2 - np.log(values * prior.sd * np.sqrt(2 * np.pi))
        import pymc as pm

        return pm.logp(prior, values).eval()

    def draw(self, name: str, shape: tuple[int, ...], rng: np.random.Generator) -> Any:
        if isinstance(prior := self.by_name[name], LogNormal):
            return rng.lognormal(np.log(prior.median), prior.sd, shape)
        import pymc as pm

        return np.reshape(pm.draw(prior, int(np.prod(shape)), random_seed=rng), shape)

    def as_log_normal(self, name: str) -> LogNormal:
        """The prior itself, or one with the same central 68%."""
        if isinstance(prior := self.by_name[name], LogNormal):
            return prior
        import pymc as pm

        low, high = np.quantile(pm.draw(prior, 4000, random_seed=0), [0.159, 0.841])
        if low <= 0:
            raise ValueError(f"The prior for {name} must be on positive numbers.")
        return LogNormal(np.sqrt(low * high), np.log(high / low) / 2)

    def nearest_normal(self) -> Prior:
        return self.space.prior(1.0, {name: self.as_log_normal(name) for name in self.space.free})
