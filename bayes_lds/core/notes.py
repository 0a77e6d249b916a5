"""What a user should know about a table before trusting its imputations."""

import os
import warnings
from collections.abc import Iterable

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments
from bayes_lds.core.posterior import Findings

_SAMPLE_GENES = 20_000
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class ResultWarning(UserWarning):
    """Something in a result needs attention. The result keeps the same words in its ``notes``.

    Examples
    --------
    >>> import warnings, bayes_lds as bl
    >>> with warnings.catch_warnings(action="error", category=bl.ResultWarning):
    ...     fit = bl.impute([[1.0, None, 3.0]])  # raises if anything needs attention
    """


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, ResultWarning, stacklevel=2, skip_file_prefixes=(_PACKAGE,))


def convergence(converged: bool) -> Findings:
    note = "The fit did not converge, so its estimates and intervals may be off."
    return Findings(attrs={"converged": int(converged)}, notes=[] if converged else [note])


def table_notes(values: Floats) -> list[str]:
    return list(filter(None, [_zero_note(values)]))


def _zero_note(values: Floats) -> str | None:
    """A warning if exact zeros are far commoner than the values beside zero."""
    values = values[:: len(values) // _SAMPLE_GENES + 1]
    if not (values == 0).any():
        return None
    # Rows and arrays that are all zeros (silent genes, a reference) have another explanation.
    variance, other = row_moments(values).variance, (values != 0) & ~np.isnan(values)
    sizes = np.abs(values[variance > 0][:, other.any(axis=0)])
    if (zeros := np.count_nonzero(sizes == 0)) < max(5, 0.002 * sizes.size):
        return None
    near = max(1.01 * sizes[sizes > 0].min(), 0.05 * np.sqrt(np.median(variance[variance > 0])))
    if zeros < 5 * np.count_nonzero((sizes > 0) & (sizes <= near)):
        return None
    return (
        f"{zeros / sizes.size:.1%} of the values are exactly 0, far more than lie near it. They "
        "were kept as data; if they mean missing, pass missing=0 (--missing 0 on the command line)."
    )
