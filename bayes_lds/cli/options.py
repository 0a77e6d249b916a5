"""Options that several commands share."""

import functools
import operator
import re
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import xarray as xr
from cyclopts import Parameter

from bayes_lds.core.model import Model, by_command_name
from bayes_lds.observation.observer import GapsOption
from bayes_lds.verbs.tables import TableOptions, read_course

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
    keep
        A number that is data though it looks like a mark for missing, such as 0. May be repeated.
    gaps
        learn whether values are missing because they are low, or take them to be random.
    counts
        Whether the values are counts. By default they are if whole, with some near zero.
    size_factors
        For counts: one per column, separated by commas. By default they are estimated.
    samples
        A sample sheet: a row per array or subject, with columns such as time and condition.
    values
        The columns of measurements: words in their headers, such as "LFQ intensity", or a regular
        expression. Repeat it to list whole headers.
    names
        The column that names the genes.
    roles
        What a column of a long table or sample sheet is, as in time=hpi. The roles are array, time,
        subject, condition and ignore. May be repeated.
    transpose
        Genes are the columns.
    sheet
        The sheet of a workbook to read.
    layer
        The layer of an h5ad file to read.
    """

    times: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    subjects: str | None = None
    conditions: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    keep: Annotated[list[float] | None, Parameter(allow_leading_hyphen=True)] = None
    gaps: GapsOption = "learn"
    counts: Annotated[bool | None, Parameter(negative="--no-counts")] = None
    size_factors: str | None = None
    samples: Path | None = None
    values: list[str] | None = None
    names: str | None = None
    roles: list[str] | None = None
    transpose: bool = False
    sheet: str | None = None
    layer: str | None = None

    def files(self) -> list[Path]:
        return [self.samples] if self.samples else []

    def options(self) -> TableOptions:
        roles = dict[str, list[str]]()
        for role, _, header in (each.partition("=") for each in self.roles or []):
            roles.setdefault(role, []).append(header)
        return TableOptions(
            times=split(self.times),
            subjects=split(self.subjects),
            conditions=split(self.conditions),
            missing=self.missing,
            keep=self.keep,
            samples=self.samples,
            transpose=self.transpose,
            sheet=self.sheet,
            layer=self.layer,
            values=self.values[0] if self.values and len(self.values) == 1 else self.values,
            names=self.names,
            roles=roles,
            gaps=self.gaps,
            counts=self.counts,
            size_factors=split(self.size_factors),
        )

    def read(self, file: Path) -> xr.DataArray:
        return read_course(file, self.options()).to_xarray()

    def observing(self) -> Any:
        """The options for a table that has been read, and whose marks are settled."""
        return {
            "gaps": self.gaps,
            "counts": self.counts,
            "size_factors": split(self.size_factors),
            "keep": True,
        }


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Modelling:
    """Which model to use.

    Parameters
    ----------
    model
        mixture or factor; the dynamics level (implied by --q, --r or --pooling), ar, trend and
        oscillator, which add as in level+oscillator; or a baseline: bpca, knn, svd, interpolation
        or average. Settings go in brackets, as in "oscillator(period=24)" or "factor(p=4)".
    q
        Variance of a gene's random walk per unit of time. Learned if left out.
    r
        Variance of a measurement. Learned if left out.
    pooling
        Learn parameters for all genes (shared), or for each (partial, which shrinks, or separate).
    """

    model: str | None = None
    q: Annotated[float | None, Parameter(name=["--q", "-q"])] = None
    r: Annotated[float | None, Parameter(name=["--r", "-r"])] = None
    pooling: Literal["shared", "partial", "separate"] | None = None

    def build(self) -> Model | None:
        named = {"q": self.q, "r": self.r, "pooling": self.pooling}
        settings = {name: value for name, value in named.items() if value is not None}
        if self.model is None and not settings:
            return None
        return parse_model(self.model or "level", settings)


def parse_model(text: str, settings: dict[str, Any]) -> Model:
    """From such as ``level+oscillator(period=24)``. ``settings`` go to the first part."""
    parts, models = list[Any](), by_command_name()
    for part in re.split(r"\+(?![^(]*\))", text.lower().replace(" ", "")):
        match = re.fullmatch(r"(\w+)(?:\(((?:\w+=[\w.+-]+,?)*)\))?", part)
        if not match or match[1] not in models:
            raise ValueError(f"There is no model {part!r}. Choose from {', '.join(models)}.")
        given = {name: _number(n) for name, n in re.findall(r"(\w+)=([^,]+)", match[2] or "")}
        given |= {} if parts else settings
        if unknown := set(given) - {each.name for each in fields(models[match[1]])}:
            raise ValueError(f"The model {match[1]} has no setting {min(unknown)}.")
        parts.append(models[match[1]](**given))
    try:
        return functools.reduce(operator.add, parts)
    except TypeError:
        raise ValueError("Only level, ar, trend and oscillator can be added together.") from None


def _number(text: str) -> int | float | str:
    return text if text.isalpha() else int(text) if text.isdigit() else float(text)


def split(listed: str | None) -> list[str] | None:
    return None if listed is None else [item.strip() for item in listed.split(",")]
