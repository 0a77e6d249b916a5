"""The base of all gene-profile models: a level, a path that follows dynamics, and noise."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.model import Model, Simulated
from bayes_lds.core.normalisation import Normalisation
from bayes_lds.core.posterior import Posterior, Sampling
from bayes_lds.lds import sample, system
from bayes_lds.lds.fit import KalmanFit, refuse_disagreeing_replicates
from bayes_lds.lds.per_gene import draw_from_prior
from bayes_lds.lds.state_space import LogNormal, Matrix, StateSpace

POOLINGS = ("shared", "partial", "separate")
MOST_SHARED_TIMES = 60  # sharing costs their cube, and a subject with so many says much by itself
# The settings of a whole model, which the parts of a sum leave to it.
_WHOLE: dict[str, Any] = {"r": None, "pooling": "shared", "replicates": "auto"}
_WHOLE |= {"subject_variance": None, "subject_ratio": None}


@dataclass(frozen=True, kw_only=True)
class Dynamics(Model):
    """A gene's measurement is its level, plus the first state of a linear system, plus noise.

    A subclass adds its parameters as fields, which are positive or None (to be learned), and
    writes ``step``, ``start`` and ``priors``. Filter, smoother, gradient and simulator follow;
    ``docs/kalman.md`` shows one. Dynamics add with ``+``.

    Parameters
    ----------
    r
        Variance of a measurement. None learns it.
    pooling
        ``"shared"`` learns one value of each parameter for all genes. ``"partial"`` learns one per
        gene, shrunk towards the others' by as much as the data say that genes are alike.
        ``"separate"`` learns each gene's on its own.
    replicates
        With ``"shared"``, a condition has one level and path, and each subject deviates from them.
        With ``"separate"``, each subject has its own. ``"auto"`` is ``"shared"`` unless a path's
        variance is given, ``r`` is 0, subjects were centred, or there are over 60 times.
    subject_variance, subject_ratio
        The variance of a subject's own level, and that of its own path over the condition's.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> list((bl.LocalLevel() + bl.Oscillator(period=24)).parameters)
    ['level_q', 'oscillator_q', 'oscillator_period', 'oscillator_timescale', 'r']
    """

    description: ClassVar[str] = (
        "a Kalman smoother for each gene, averaged over its learned parameters"
    )
    has_leave_one_out: ClassVar[bool] = True
    has_profiles: ClassVar[bool] = True
    has_evidence: ClassVar[bool] = True
    takes: ClassVar = "sites"

    r: float | None = None
    pooling: Literal["shared", "partial", "separate"] = "shared"
    replicates: Literal["auto", "shared", "separate"] = "auto"
    subject_variance: float | None = None
    subject_ratio: float | None = None

    @abstractmethod
    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        """The transition and noise covariance over a time ``dt``, as nested lists.

        Arguments are arrays that broadcast, and may be complex, which gives their derivatives.
        """

    @abstractmethod
    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        """Weak priors, given a typical gene's variance, the usual time step and the whole span."""

    @abstractmethod
    def start(self, **parameters: Any) -> Matrix:
        """The covariance of the state at a subject's first array."""

    def __post_init__(self) -> None:
        if self.pooling not in POOLINGS:
            raise ValueError(f"pooling must be one of {POOLINGS}, not {self.pooling!r}.")
        if self.replicates not in ("auto", "shared", "separate"):
            raise ValueError(
                f"replicates must be 'auto', 'shared' or 'separate', not {self.replicates!r}."
            )
        if self._asks_to_share and (self.r == 0 or self.replicates == "separate"):
            raise ValueError("Subjects cannot share a profile with r=0 or replicates='separate'.")
        for name, value in (self.parameters | self.subject_parameters).items():
            if value is None:
                continue
            number = np.asarray(value)[()]
            if not isinstance(number, Real) or not 0 <= float(number) < np.inf:
                raise ValueError(f"{name} must be one finite number, zero or more, not {value!r}.")
            if hasattr(self, name):  # a sum's parts hold their own
                object.__setattr__(self, name, float(number))
        zeros = {name for name, value in self.parameters.items() if value == 0}
        if zeros and (not_variances := zeros - set(self.variances)):
            raise ValueError(f"{min(not_variances)} must be above zero.")
        if len(zeros) > 1 and zeros == set(self.variances):
            raise ValueError(f"{' and '.join(self.variances)} cannot all be zero.")

    def __add__(self, other: Dynamics) -> Sum:
        if not isinstance(other, Dynamics):
            return NotImplemented
        shared: dict[str, Any] = {}
        for name, default in _WHOLE.items():
            if len(given := {getattr(self, name), getattr(other, name)} - {default}) > 1:
                raise ValueError(f"A model has one {name}, but its parts give {sorted(given)}.")
            shared[name] = given.pop() if given else default
        parts = [part for each in (self, other) for part in getattr(each, "parts", [each])]
        return Sum(parts=tuple(replace(part, **_WHOLE) for part in parts), **shared)

    @cached_property
    def observe(self) -> tuple[float, ...]:
        """How the states add up to the profile."""
        return (1.0,) + (0.0,) * (len(self.start(**self._probe)) - 1)

    @property
    def parameters(self) -> dict[str, float | None]:
        """Every parameter by name, with None for those to be learned."""
        names = [each.name for each in fields(self) if each.name not in _WHOLE]
        return {name: getattr(self, name) for name in [*names, "r"]}

    @property
    def subject_parameters(self) -> dict[str, float | None]:
        return {"subject_variance": self.subject_variance, "subject_ratio": self.subject_ratio}

    def nests(self, design: Design) -> bool:
        """Whether these subjects share their conditions' profiles."""
        if not design.has_subjects or self.replicates == "separate":
            return False
        firsts = np.unique(design.points, return_index=True)[1]
        short = np.bincount(design.condition_codes[firsts]).max() <= MOST_SHARED_TIMES
        learned = all(self.parameters[name] is None for name in self.variances[:-1]) and self.r != 0
        return self._asks_to_share or bool(learned and short)

    @property
    def _asks_to_share(self) -> bool:
        given = any(each is not None for each in self.subject_parameters.values())
        return given or self.replicates == "shared"

    @property
    def terms(self) -> dict[str, Dynamics]:
        """The parts of a sum, by the prefixes of their parameters."""
        return {}

    @cached_property
    def variances(self) -> list[str]:
        """The parameters that set the size of the path or the noise, and not how it moves."""
        usual = self.step(0.37, **self._probe)[0]
        return [
            name
            for name, value in self._probe.items()
            if np.array_equal(self.step(0.37, **self._probe | {name: 0.83 * value})[0], usual)
        ] + ["r"]

    @property
    def _probe(self) -> dict[str, Any]:
        """Values to try a model with. They differ and are not 1, or it might divide by zero."""
        names = [name for name in self.parameters if name != "r"]
        return {name: 1 / np.sqrt(at + 2.3) for at, name in enumerate(names)}

    def covariance(self, times: Floats, **parameters: Any) -> Floats:
        """(..., time, time) of the path. Parameters, in arrays of shape (..., 1), replace ours."""
        named: dict[str, Any] = {
            n: each for n, each in self.parameters.items() if n != "r"
        } | parameters

        def dense(matrix: Matrix, dt: Floats) -> Floats:
            entries = np.broadcast_arrays(dt, *named.values(), *(a for row in matrix for a in row))
            stacked = np.stack(entries[1 + len(named) :], axis=-1, dtype=float)
            return stacked.reshape(*stacked.shape[:-1], len(matrix), len(matrix))

        times, places = np.unique(times, return_inverse=True)
        elapsed, h = times - times[0], np.array(self.observe)
        carry, gained = (dense(matrix, elapsed) for matrix in self.step(elapsed, **named))
        with_state = (carry @ dense(self.start(**named), elapsed) @ carry.mT + gained) @ h
        lags, which = np.unique(np.abs(times[:, None] - times), return_inverse=True)
        forecast = np.einsum("i,...ij->...j", h, dense(self.step(lags, **named)[0], lags))
        forward = np.einsum("...ijs,...is->...ij", forecast[..., which, :], with_state)
        return np.where(times[:, None] <= times, forward, forward.mT)[..., places[:, None], places]

    @property
    def fixes_scale(self) -> bool:
        return bool(self.r or self.subject_variance) or self._has_given_variance

    @cached_property
    def _has_given_variance(self) -> bool:
        """Whether a given variance moves the path by itself, which a given ratio does not."""
        given = {name: np.float64(self.parameters[name] or 0) for name in self.variances[:-1]}
        if not any(given.values()):
            return False
        with np.errstate(all="ignore"):
            named = self._probe | given
            return bool(np.any(np.array([self.step(1.0, **named)[1], self.start(**named)]) > 0))

    @property
    def usual_draws(self) -> int:
        return 1000 if self.pooling == "shared" else 500

    def is_blind_to(self, normalisation: Normalisation) -> bool:
        # A flat level absorbs any centring,
        return not (normalisation.scaled or (normalisation.groups.any() and self._asks_to_share))

    def shares_profiles(self, fitted: xr.Dataset) -> bool:
        return bool(fitted.attrs.get("nested"))

    def fit(self, course: TimeCourse) -> KalmanFit:
        return KalmanFit.learn(self._on(course), course)

    def restore(self, fitted: xr.Dataset, course: TimeCourse) -> KalmanFit:
        # A fit keeps the form that it was learned in, whatever times are asked for now.
        nested = bool(fitted.attrs.get("nested")) if fitted else None
        return KalmanFit.restore(self._on(course, nested), fitted, course)

    def sample(self, course: TimeCourse, sampling: Sampling) -> Posterior:
        return sample.sample(self._on(course), course, sampling)

    def prior_sampler(self, design: Design) -> Callable[[TimeCourse, Sampling], xr.Dataset] | None:
        space = StateSpace(self, design)
        return sample.under_simulation_priors(space) if space.free else None

    def log_likelihood(self, course: TimeCourse) -> Floats:
        space, rows = self._on(course), np.arange(len(course.values))
        if space.free:
            return super().log_likelihood(course)

        def of(chunk: slice) -> Floats:
            return space.log_likelihood(course.values, rows[chunk], np.empty((1, 0)))

        return np.concatenate(map_chunks(of, *course.values.shape))

    def simulate(self, design: Design, n_genes: int, rng: np.random.Generator) -> Simulated:
        space = StateSpace(self, design)
        points, population = draw_from_prior(space, n_genes, rng)
        paths = system.simulate(space.schedule, space.system(points, anchored=True), n_genes, rng)
        truth = {
            name: ("gene", value) if np.size(value) > 1 else np.squeeze(value)
            for name, value in space.named(points).items()
        }
        return Simulated(
            *paths, truth | {f"population_{n}": each for n, each in population.items()}
        )

    def _on(self, course: TimeCourse, nested: bool | None = None) -> StateSpace:
        if self.r == 0:
            refuse_disagreeing_replicates(course)
        design = course.design
        if nested is None and not self._asks_to_share and self.nests(design):
            # Subjects that were centred one by one no longer have a level in common.
            nested = len(set(course.normalisation.groups)) <= len(set(design.conditions))
        return StateSpace(self, design, nested)


@dataclass(frozen=True, kw_only=True)
class Sum(Dynamics):
    """Independent dynamics about one level, seen through one noise. Make one with ``+``.

    A part's parameters are prefixed with its name: ``level_q``, ``oscillator_period``.
    """

    parts: tuple[Dynamics, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", tuple(self.parts))
        super().__post_init__()

    def __str__(self) -> str:
        first = replace(self.parts[0], **{name: getattr(self, name) for name in _WHOLE})
        return " + ".join(map(str, [first, *self.parts[1:]]))

    @cached_property
    def terms(self) -> dict[str, Dynamics]:
        names = [type(part).__name__.removeprefix("Local").lower() for part in self.parts]
        return {
            f"{name}{names[: at + 1].count(name) if names.count(name) > 1 else ''}_": part
            for at, (name, part) in enumerate(zip(names, self.parts, strict=True))
        }

    @property
    def parameters(self) -> dict[str, float | None]:
        named = {
            p + name: value
            for p, part in self.terms.items()
            for name, value in part.parameters.items()
            if name != "r"
        }
        return named | {"r": self.r}

    @cached_property
    def observe(self) -> tuple[float, ...]:
        return sum((part.observe for part in self.parts), ())

    def step(self, dt: Any, **parameters: Any) -> tuple[Matrix, Matrix]:
        steps = [part.step(dt, **share) for part, share in self._split(parameters)]
        transitions, noises = zip(*steps, strict=True)
        return _block_diagonal(transitions), _block_diagonal(noises)

    def start(self, **parameters: Any) -> Matrix:
        return _block_diagonal([part.start(**share) for part, share in self._split(parameters)])

    def priors(self, variance: float, step: float, span: float) -> dict[str, LogNormal]:
        return {
            prefix + name: prior
            for prefix, part in self.terms.items()
            for name, prior in part.priors(variance / len(self.parts), step, span).items()
        }

    def _split(self, parameters: dict[str, Any]) -> list[tuple[Dynamics, dict[str, Any]]]:
        return [
            (part, {name: parameters[prefix + name] for name in part.parameters if name != "r"})
            for prefix, part in self.terms.items()
        ]


def _block_diagonal(blocks: Sequence[Matrix]) -> Matrix:
    size, rows = sum(map(len, blocks)), list[list[Any]]()
    for block in blocks:
        before = len(rows)
        rows += [[0] * before + list(row) + [0] * (size - before - len(row)) for row in block]
    return rows
