"""What the verbs ask of a model, and how a result names the model that made it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.normalisation import Normalisation
from bayes_lds.core.posterior import Findings, Posterior, Sampling

_BUILT_IN, _SCRIPT = "bayes_lds", "__main__"
_CLASSES: dict[str, dict[str, type[Model]]] = {}  # by name, then by where each was defined


class Simulated(NamedTuple):
    profiles: Floats  # (gene, array) about a level of zero
    measurements: Floats
    parameters: dict[str, Any]  # as variables of a Dataset


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """An immutable description of how data arise. Its fields are its settings.

    Only ``fit`` must be written. Each other method opens a verb, which otherwise refuses the model.
    ``docs/code.md`` shows a whole one.

    Attributes
    ----------
    description
        A phrase for the report's methods paragraph.
    command_name
        What ``--model`` calls it.
    has_leave_one_out
        Whether the restored fit can leave a cell out. Otherwise checks fit the model again.
    has_profiles
        Whether the restored fit can denoise at new times, which gives the group ``profiles``.
    has_evidence
        Whether the restored fit has ``log_evidence``, so that ``screen`` can compare it to another.
    takes
        ``"measurements"`` gets the table as it is. Otherwise the model describes latent values, and
        the library adds detection limits and counting noise. With ``"sites"`` the table carries
        what is known of each latent value, and with ``"estimates"`` it holds a guess at it.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> isinstance(bl.LocalLevel(q=0.1), bl.Model), str(bl.LocalLevel(q=0.1))
    (True, 'LocalLevel(q=0.1)')
    """

    description: ClassVar[str] = "a model of our own"
    command_name: ClassVar[str | None] = None
    has_leave_one_out: ClassVar[bool] = False
    has_profiles: ClassVar[bool] = False
    has_evidence: ClassVar[bool] = False
    takes: ClassVar[Literal["measurements", "sites", "estimates"]] = "measurements"

    def __init_subclass__(cls) -> None:
        _CLASSES.setdefault(cls.__name__, {})[_home(cls)] = cls

    @abstractmethod
    def fit(self, course: TimeCourse) -> Fit:
        """Learn whatever the settings leave out."""

    def restore(self, fitted: xr.Dataset, course: TimeCourse) -> Fit:
        """Apply what a fit kept in its group ``fitted`` to a table, for draws and predictions."""
        raise ValueError(
            f"A fit of {self} cannot be drawn from or applied elsewhere, as no baseline or "
            "alignment can. Use ProfileMixture, FactorLDS or a Kalman model."
        )

    def simulate(self, design: Design, n_genes: int, rng: np.random.Generator) -> Simulated:
        raise ValueError(f"{self} does not say how data arise, as no baseline does.")

    def sample(self, course: TimeCourse, sampling: Sampling) -> Posterior:
        raise ValueError(
            f"{self} has no parameters to sample. Use impute(); compare() takes its result."
        )

    def align(
        self,
        course: TimeCourse,
        method: str,
        over: Any,
        restarts: int,
        ci_prob: float,
        rng: np.random.Generator,
    ) -> tuple[Fit | None, Findings]:
        raise ValueError(f"align takes a MisPCA model, not {self}.")

    def log_likelihood(self, course: TimeCourse) -> Floats:
        raise ValueError(f"Give dynamics with every parameter set, not {self}.")

    def prior_sampler(self, design: Design) -> Callable[[TimeCourse, Sampling], xr.Dataset] | None:
        """A sampler under the priors that ``simulate`` draws from, and by its names for them."""
        return None

    @property
    def fixes_scale(self) -> bool:
        """Whether a variance is given, which only has meaning for the values as they are."""
        return False

    def shares_profiles(self, fitted: xr.Dataset) -> bool:
        """Whether this fit's subjects vary about one profile, which ``Design.is_profile`` marks."""
        return False

    @property
    def usual_draws(self) -> int:
        return 500

    def is_blind_to(self, normalisation: Normalisation) -> bool:
        """Whether normalising rows in this way tells the model nothing about a left-out value."""
        return normalisation.centre is None

    def facts(self, result: xr.DataTree) -> dict[str, str]:
        """Lines for the summary of a result, by label."""
        return {}

    def __str__(self) -> str:
        pairs = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        given = [f"{name}={value!r}" for name, value, default in pairs if value != default]
        return f"{type(self).__name__}({', '.join(given)})"

    def to_json(self) -> str:
        def plain(value: Any) -> Any:
            if isinstance(value, np.generic | np.ndarray):
                return value.tolist()
            home = {} if _home(type(value)) == _BUILT_IN else {"defined_as": _home(type(value))}
            settings = {each.name: getattr(value, each.name) for each in fields(value)}
            return {"name": type(value).__name__, **home, **settings}

        return json.dumps(self, default=plain)

    @staticmethod
    def from_json(text: str) -> Model:
        def build(settings: dict[str, Any]) -> Model:
            return _find(settings.pop("name"), settings.pop("defined_as", _BUILT_IN))(**settings)

        return json.loads(text, object_hook=build)


def as_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise ValueError(f"Expected a model, such as bayes_lds.LocalLevel(), but got {model!r}.")
    return model


def by_command_name() -> dict[str, type[Model]]:
    classes = (kind for homes in _CLASSES.values() for kind in homes.values())
    return {name: kind for kind in classes if (name := vars(kind).get("command_name"))}


def _home(kind: type) -> str:
    built_in = kind.__module__.startswith(f"{_BUILT_IN}.")  # whose modules are free to move
    return _BUILT_IN if built_in else f"{kind.__module__}.{kind.__qualname__}"


def _find(name: str, home: str) -> type[Model]:
    """Among the classes defined so far. Nothing is imported on a file's word."""
    homes = _CLASSES.get(name, {})
    if home in homes:
        return homes[home]
    # A script is __main__ only while it is the one being run, and format 1 stored no home at all.
    unplaced = home.startswith((_SCRIPT, _BUILT_IN))
    found = [each for each in homes if each != _BUILT_IN and (unplaced or each.startswith(_SCRIPT))]
    if len(found) > 1:
        raise ValueError(f"The result's {name} could be {' or '.join(found)}. Import only one.")
    if not found:
        wanted = name if unplaced else home
        raise ValueError(f"The result is of a {wanted} model. Define or import it first.")
    return homes[found[0]]
