"""What the verbs ask of a model, and of a model fitted to data."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats, Ints

POSTERIOR_SHAPE = (4, 250)  # independent draws, laid out as chains because ArviZ expects them


@dataclass(frozen=True)
class Prediction:
    """Beliefs about every cell, on the modelled scale."""

    cells: Floats  # (4, gene, array): estimate, sd, lower, upper
    per_gene: dict[str, Floats] = field(default_factory=dict)


class Fit(ABC):
    """A model whose parameters are settled."""

    @abstractmethod
    def predict(self, course: TimeCourse, ci_prob: float, denoise: bool = False) -> Prediction:
        """The missing measurements or, to ``denoise``, the noise-free profile at every cell."""

    @property
    @abstractmethod
    def converged(self) -> bool: ...

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        """What was learned, as groups for the result."""
        return {}


class GenerativeFit(Fit):
    """A fit with a joint distribution over the gaps. It applies to any genes and times."""

    @abstractmethod
    def draw(self, course: TimeCourse, n_draws: int, rng: np.random.Generator) -> Floats:
        """Completed matrices, (draw, gene, array)."""

    @abstractmethod
    def leave_cells_out(self, course: TimeCourse) -> Floats:
        """Predict each observed cell from all others, allowing for its part in the fit.

        Returns (4, gene, array): the mean, sd, log density and probability of a lower value; NaN
        where there is no value, or nothing to predict it from.
        """


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """An immutable description of a way to fill gaps."""

    _classes: ClassVar[dict[str, type["Model"]]] = {}

    def __init_subclass__(cls) -> None:
        Model._classes[cls.__name__] = cls

    @property
    def fixes_scale(self) -> bool:
        """Whether a variance is given, which only has meaning for the values as they are."""
        return False

    @abstractmethod
    def fit(self, course: TimeCourse) -> Fit:
        """Learn whatever was left out."""

    def __str__(self) -> str:
        pairs = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        given = [f"{name}={value!r}" for name, value, default in pairs if value != default]
        return f"{type(self).__name__}({', '.join(given)})"

    def to_json(self) -> str:
        def describe(model: Model) -> dict[str, Any]:
            settings = {each.name: getattr(model, each.name) for each in fields(model)}
            return {"name": type(model).__name__, **settings}

        return json.dumps(self, default=describe)

    @staticmethod
    def from_json(text: str) -> "Model":
        def build(settings: dict[str, Any]) -> Model:
            if (name := settings.pop("name")) not in Model._classes:
                raise ValueError(f"The result is of a {name} model. Define or import it first.")
            return Model._classes[name](**settings)

        return json.loads(text, object_hook=build)


@dataclass(frozen=True, kw_only=True)
class Simulating(Model):
    """A model that says how data arise."""

    @abstractmethod
    def simulate(
        self, design: Design, n_genes: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        """Profiles about a level of zero, their measurements, and the parameters used."""


@dataclass(frozen=True, kw_only=True)
class Generative(Simulating):
    """One whose fit can be drawn from, and applied to other data."""

    @abstractmethod
    def restore(self, result: xr.DataTree) -> GenerativeFit:
        """The fit behind a result."""


class Chains(NamedTuple):
    number: int
    draws: int
    tune: int
    seed: int


@dataclass(frozen=True)
class Posterior:
    """What a sampler returns. Draws are numbered chain by chain."""

    fit: GenerativeFit
    draws: xr.Dataset
    log_likelihood: Floats  # (draw, gene) given each series' first value
    replicate: Callable[[int], Floats]  # a new table from one draw
    groups: dict[str, xr.Dataset]  # ArviZ's others


def evenly(total: int, most: int) -> Ints:
    """Up to ``most`` positions, spread over ``range(total)``."""
    return np.arange(min(most, total)) * total // min(most, total)


def as_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise ValueError(f"Expected a model, such as bayes_lds.LocalLevel(), but got {model!r}.")
    return model


def as_generative(model: object) -> Generative:
    if not isinstance(as_model(model), Generative):
        raise ValueError(
            f"A fit of {model} cannot be drawn from or applied elsewhere, as no baseline or "
            "alignment "
            "can. Use ProfileMixture, FactorLDS or a Kalman model."
        )
    return cast(Generative, model)


def posterior_group(draws: dict[str, Floats], method: str) -> xr.Dataset:
    """Independent draws of a few named parameters, as ArviZ reads them."""
    chains, length = POSTERIOR_SHAPE
    return xr.Dataset(
        {name: (("chain", "draw"), each.reshape(POSTERIOR_SHAPE)) for name, each in draws.items()},
        {"chain": np.arange(chains), "draw": np.arange(length)},
        {"method": method, "inference_library": "bayes_lds"},
    )
