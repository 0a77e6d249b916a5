"""Invert small positive definite matrices, one in each lane."""

from bayes_lds._numerics.compiled import inlined
from bayes_lds._numerics.lanes import Lanes, fill, if_greater, log


@inlined
def sweep(matrix: Lanes, size: int, column: Lanes) -> Lanes:
    """Replace a lower triangle by minus its inverse, and return the log determinant."""
    return sweep_first(matrix, size, size, column, 0)


@inlined
def sweep_first(matrix: Lanes, n: int, size: int, column: Lanes, kept: int) -> Lanes:
    """Only the first ``n`` pivots. The other rows get their regression on those, and what is left.

    Rows before ``kept`` are not kept up to date.
    """
    log_determinant, product = fill(0.0), fill(1.0)
    for k in range(n):
        pivot, first = if_greater(matrix[k, k], 1e-30, matrix[k, k], 1e-30), min(k, kept)
        reciprocal, product = 1.0 / pivot, product * pivot
        if k % 8 == 7 or k == n - 1:
            log_determinant, product = log_determinant + log(product), fill(1.0)
        for i in range(first, size):
            column[i] = matrix[i, k] if i > k else matrix[k, i]
        for i in range(first, size):
            factor = column[i] * reciprocal
            for j in range(first, i + 1):
                matrix[i, j] -= factor * column[j]
        for i in range(first, size):
            matrix[max(i, k), min(i, k)] = column[i] * reciprocal
        matrix[k, k] = 0.0 - reciprocal
    return log_determinant


@inlined
def invert(matrix: Lanes, size: int, column: Lanes) -> Lanes:
    """From its lower triangle to its whole inverse, in place. Returns the log determinant."""
    log_determinant = sweep(matrix, size, column)
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = matrix[j, i] = 0.0 - matrix[i, j]
    return log_determinant


@inlined
def dot(one: Lanes, other: Lanes, size: int) -> Lanes:
    running = fill(0.0)
    for i in range(size):
        running += one[i] * other[i]
    return running
