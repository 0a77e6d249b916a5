"""The commands, and how they fail."""

import sys
import warnings

from cyclopts import App, Parameter

from bayes_lds.cli.align import align
from bayes_lds.cli.bayes import compare, sample
from bayes_lds.cli.check import check
from bayes_lds.cli.console import errors
from bayes_lds.cli.demo import demo
from bayes_lds.cli.impute import draw, impute
from bayes_lds.core.notes import ResultWarning
from bayes_lds.io.results import LIBRARY_VERSION

app = App(
    name="bayes-lds",
    help="Fill the gaps in gene-expression time courses, with honest uncertainty.",
    version=LIBRARY_VERSION,
    default_parameter=Parameter(negative=()),
    result_action="return_none",
)
for command in (demo, impute, draw, check, align, sample, compare):
    app.command(command)


def main(arguments: list[str] | None = None) -> None:
    try:
        with warnings.catch_warnings(action="ignore", category=ResultWarning):  # summaries say them
            app(arguments)
    except (ValueError, OSError, MemoryError) as error:
        errors.print(f"Error: {error}")
        sys.exit(1)
