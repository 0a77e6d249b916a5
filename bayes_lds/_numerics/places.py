"""Find and fill scattered cells of a table. In NumPy this would take as long as smoothing it."""

import numpy as np

from bayes_lds._numerics.compiled import Bools, Floats, Ints, kernel

type Parts = tuple[Floats, ...]


@kernel
def true_places(mask: Bools, first_row: int) -> tuple[Ints, Ints]:
    """Like ``np.nonzero``, with rows counted from ``first_row``."""
    n = 0
    for each in mask.flat:
        n += int(each)
    rows, columns, at = np.empty(n + 1, np.intp), np.empty(n + 1, np.intp), 0
    for row in range(len(mask)):
        for column in range(mask.shape[1]):  # without a branch, which would often be mispredicted
            rows[np.uintp(at)], columns[np.uintp(at)] = first_row + row, column
            at += mask[row, column]
    return rows[:n], columns[:n]


@kernel
def runs(ordered: Ints) -> tuple[Ints, Ints]:
    """Like ``np.unique`` with its inverse, for numbers that are in order."""
    distinct, which, n = np.empty(len(ordered), np.intp), np.empty(len(ordered), np.intp), 0
    for at in range(len(ordered)):
        n += at == 0 or ordered[at] != ordered[at - 1]
        distinct[np.uintp(n - 1)], which[at] = ordered[at], n - 1
    return distinct[:n], which


@kernel
def put(
    values: Floats, block: tuple[int, int], rows: Ints, columns: Ints, parts: Parts, tables: Floats
) -> None:
    """Fill a block of the estimates, sds, lower and upper ends: ``parts`` at the cells, and
    ``values`` elsewhere. Going row by row writes each table once."""
    at = 0
    for row in range(*block):
        estimate, sd, lower, upper = tables[0, row], tables[1, row], tables[2, row], tables[3, row]
        for column in range(len(sd)):
            value = values[row, column]
            estimate[column], sd[column], lower[column], upper[column] = value, 0.0, value, value
        while at < len(rows) and rows[at] == row:
            place = np.uintp(columns[at])
            estimate[place], sd[place] = parts[0][at], parts[1][at]
            lower[place], upper[place] = parts[2][at], parts[3][at]
            at += 1
