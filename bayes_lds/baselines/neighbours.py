"""KNNimpute (Troyanskaya et al. 2001)."""

from dataclasses import dataclass

import numpy as np

from bayes_lds.baselines.base import Baseline, check_whole
from bayes_lds.data.design import Design
from bayes_lds.numerics.compiled import Floats, Ints, kernel
from bayes_lds.numerics.parallel import map_chunks, single_threaded_blas


@dataclass(frozen=True, kw_only=True)
class KNNImpute(Baseline):
    """Average the ``k`` nearest genes that have a value there, weighted by inverse distance.

    Distance is the root mean square over the arrays that both genes have. Time grows with the
    square of the number of genes.
    """

    k: int = 10

    def __post_init__(self) -> None:
        check_whole(self.k, "k")

    @single_threaded_blas()
    def complete(self, values: Floats, design: Design) -> tuple[Floats, bool]:
        seen, estimates = ~np.isnan(values), values.copy()
        centred = np.nan_to_num(values - np.nanmean(values))
        terms = np.hstack([seen, centred, centred**2])
        partners, present = np.hstack([centred**2, -2 * centred, seen]), seen.astype(float)
        gappy, columns = np.flatnonzero((~seen & seen.any(axis=0)).any(axis=1)), values.T.copy()

        def fill(chunk: slice) -> None:
            rows = gappy[chunk]
            squares, shared = partners[rows] @ terms.T, present[rows] @ present.T
            _average_nearest(squares, shared, columns, rows, self.k, estimates)

        if len(gappy):
            # Each chunk reads the whole table, so chunks must not shrink as the table grows.
            map_chunks(fill, len(gappy), min(len(values), 8192), "Finding neighbours")
        return estimates, True


@kernel
def _average_nearest(
    squares: Floats, shared: Floats, columns: Floats, rows: Ints, k: int, estimates: Floats
) -> None:
    nearest, found = np.empty(k), np.empty(k)
    for i, row in enumerate(rows):
        distances = squares[i]
        for other in range(len(distances)):  # infinite or NaN where no array is shared
            distances[other] = (abs(distances[other]) + 1e-300) / shared[i, other]
        for j, column in enumerate(columns):
            if not np.isnan(column[row]):
                continue
            nearest.fill(np.inf)
            found.fill(0.0)
            worst, limit = 0, np.inf
            for other in range(len(column)):
                if distances[other] < limit and not np.isnan(column[other]):
                    nearest[worst], found[worst] = distances[other], column[other]
                    worst = int(np.argmax(nearest))
                    limit = nearest[worst]
            total = weights = 0.0
            for at in range(k):
                total += found[at] / np.sqrt(nearest[at])
                weights += 1 / np.sqrt(nearest[at])
            estimates[row, j] = total / weights
