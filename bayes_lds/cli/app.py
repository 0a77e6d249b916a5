"""The commands, and how they fail."""

import io
import signal
import sys
import warnings

from cyclopts import App, Parameter

from bayes_lds.cli.align import align
from bayes_lds.cli.bayes import compare, sample
from bayes_lds.cli.check import check
from bayes_lds.cli.console import errors
from bayes_lds.cli.demo import demo
from bayes_lds.cli.impute import draw, impute
from bayes_lds.cli.screen import screen
from bayes_lds.core.notes import ResultWarning
from bayes_lds.io.results import LIBRARY_VERSION

app = App(
    name="bayes-lds",
    help="Fill the gaps in omics time courses, find the genes that respond, and align subjects.",
    version=LIBRARY_VERSION,
    default_parameter=Parameter(negative=()),
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
for command in (demo, impute, screen, draw, check, align, sample, compare):
    app.command(command)


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a console may lack Greek letters
    # Stopping by an exception lets half-written files be removed.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings(action="ignore", category=ResultWarning):  # summaries say them
            app(arguments)
    except (ValueError, OSError, MemoryError) as error:
        errors.print(f"Error: {error}")
        sys.exit(1)
    except KeyboardInterrupt:
        errors.print("Stopped before the work was done.")
        sys.exit(130)
    finally:
        signal.signal(signal.SIGTERM, before)
