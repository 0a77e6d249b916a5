"""What a model's sampler is asked, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds.core.fit import Fit

DRAW_DIMS = ("chain", "draw")
INDEPENDENT_DRAWS = 1000


class Sampling(NamedTuple):
    """The options of :func:`sample`."""

    chains: int
    draws: int
    tune: int
    seed: int
    priors: Mapping[str, Any] = {}
    nuts: bool = False
    ci_prob: float = 0.9

    def coords(self) -> dict[str, Any]:
        return {"chain": np.arange(self.chains), "draw": np.arange(self.draws)}

    def refuse_priors(self, model: object) -> None:
        if self.priors:
            raise ValueError(
                f"The priors of {model} are learned or conjugate, and cannot be replaced."
            )


@dataclass(frozen=True)
class Findings:
    """Parts of a result: its groups, its attributes, and what needs attention."""

    groups: dict[str, xr.Dataset] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __or__(self, other: Findings) -> Findings:
        groups, attrs = self.groups | other.groups, self.attrs | other.attrs
        return Findings(groups, attrs, self.notes + other.notes)


class Posterior(NamedTuple):
    fit: Fit  # averaged over the draws
    findings: Findings  # with the group posterior, and any others such as sample_stats
    # (chain, draw, gene or subject) on the modelled scale. Genes are all there, and unlabelled.
    log_likelihood: xr.DataArray
    scored: Bools | None  # the cells whose density the genes' terms are; None for subjects' terms
    replicate: Callable[[int], Floats] | None = None  # a new table, from a draw's overall number


def independent_draws(draws: dict[str, Floats], method: str) -> xr.Dataset:
    """A few named parameters, laid out as chains because ArviZ expects them."""
    return xr.Dataset(
        {name: (DRAW_DIMS, each.reshape(4, -1)) for name, each in draws.items()},
        {"chain": np.arange(4), "draw": np.arange(INDEPENDENT_DRAWS // 4)},
        {"method": method, "inference_library": "bayes_lds"},
    )
