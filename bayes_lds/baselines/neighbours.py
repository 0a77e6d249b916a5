"""KNNimpute (Troyanskaya et al. 2001)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_chunks, single_threaded_blas
from bayes_lds.baselines.base import Baseline
from bayes_lds.baselines.kernels import average_nearest
from bayes_lds.core.design import Design
from bayes_lds.core.settings import whole_number


@dataclass(frozen=True, kw_only=True)
class KNNImpute(Baseline):
    """Average the ``k`` nearest genes that have a value there, weighted by inverse distance.

    Distance is the root mean square over the arrays that both genes have. Time grows with the
    square of the number of genes.

    Parameters
    ----------
    k
        How many neighbours.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> table = [[1, 2, 3], [1, 2, None], [9, 9, 9]]
    >>> fit = bl.impute(table, bl.KNNImpute(k=1), scale="linear")
    >>> float(fit["imputed/estimate"][1, 2].round())
    3.0
    """

    command_name: ClassVar[str] = "knn"

    k: int = 10

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", whole_number(self.k, "k"))

    @single_threaded_blas
    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        seen, estimates = ~np.isnan(values), values.copy()
        centred = np.nan_to_num(values - np.nanmean(values))
        terms = np.hstack([seen, centred, centred**2])
        partners, present = np.hstack([centred**2, -2 * centred, seen]), seen.astype(float)
        gappy, columns = np.flatnonzero((~seen & seen.any(axis=0)).any(axis=1)), values.T.copy()

        def fill(chunk: slice) -> None:
            rows = gappy[chunk]
            squares, shared = partners[rows] @ terms.T, present[rows] @ present.T
            average_nearest(squares, shared, columns, rows, self.k, estimates)

        if len(gappy):
            # Each chunk reads the whole table, so chunks must not shrink as the table grows.
            map_chunks(fill, len(gappy), min(len(values), 8192), "Finding neighbours")
        return estimates, True
