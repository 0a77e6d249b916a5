"""The inner loop of KNNimpute."""

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints, kernel


@kernel
def average_nearest(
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
