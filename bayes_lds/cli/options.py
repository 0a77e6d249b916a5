"""Options that several commands share."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from bayes_lds.baselines.low_rank import BPCA, SVDImpute
from bayes_lds.baselines.neighbours import KNNImpute
from bayes_lds.baselines.per_gene import GeneAverage, Interpolation
from bayes_lds.data.course import InputOptions
from bayes_lds.lds.local_level import LocalLevel
from bayes_lds.mixture.profile_mixture import ProfileMixture
from bayes_lds.model import Model

Output = Annotated[Path, Parameter(name=["--output", "-o"])]


@Parameter(name="*", group="Reading the input")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read the input.

    Parameters
    ----------
    times
        One time per column, separated by commas, where the headers do not give them.
    subjects
        One subject per column, separated by commas.
    conditions
        One condition per column, separated by commas.
    missing
        A further number or text that marks a missing value, such as 0 or inf. May be repeated.
    """

    times: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    subjects: str | None = None
    conditions: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None

    def options(self) -> InputOptions:
        return InputOptions(
            times=split(self.times),
            subjects=split(self.subjects),
            conditions=split(self.conditions),
            missing=self.missing,
        )


MODELS: dict[str, type[Model]] = {
    "mixture": ProfileMixture,
    "level": LocalLevel,
    "bpca": BPCA,
    "knn": KNNImpute,
    "svd": SVDImpute,
    "interpolation": Interpolation,
    "average": GeneAverage,
}


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Modelling:
    """Which model to use.

    Parameters
    ----------
    model
        mixture (the default), level (a Kalman smoother, implied by the next three options), or a
        baseline: bpca, knn, svd, interpolation or average.
    q
        Variance of a gene's random walk per unit of time. Learned if left out.
    r
        Variance of a measurement. Learned if left out.
    pooling
        Learn parameters for all genes together (shared), or for each, shrunk together (partial).
    """

    model: str | None = None
    q: Annotated[float | None, Parameter(name=["--q", "-q"])] = None
    r: Annotated[float | None, Parameter(name=["--r", "-r"])] = None
    pooling: Literal["shared", "partial"] | None = None

    def build(self) -> Model | None:
        settings = {
            name: value
            for name in ("q", "r", "pooling")
            if (value := getattr(self, name)) is not None
        }
        if self.model is None and not settings:
            return None
        if (kind := MODELS.get((self.model or "level").lower())) is None:
            raise ValueError(f"There is no model {self.model!r}. Choose from {', '.join(MODELS)}.")
        if unknown := set(settings) - {each.name for each in fields(kind)}:
            raise ValueError(f"--{min(unknown)} does not apply to the model {self.model}.")
        return kind(**settings)


def split(listed: str | None) -> list[str] | None:
    return None if listed is None else [item.strip() for item in listed.split(",")]
