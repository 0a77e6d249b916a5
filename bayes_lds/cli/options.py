"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from bayes_lds.data.course import InputOptions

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


def split(listed: str | None) -> list[str] | None:
    return None if listed is None else [item.strip() for item in listed.split(",")]
