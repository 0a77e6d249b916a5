"""Sizes past which input is refused at once. All are far above a genome's time course."""

MOST_BYTES = 2**31  # of a file, once decompressed
MOST_CELLS = 250_000_000
MOST_ARRAYS = 100_000


def check_bytes(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"it holds over {MOST_BYTES / 2**30:g} GiB uncompressed, which is the limit."
        )


def check_shape(n_genes: int, n_arrays: int) -> None:
    if not n_genes or not n_arrays:
        raise ValueError(f"The table is empty: {n_genes} genes x {n_arrays} arrays.")
    if n_arrays > MOST_ARRAYS or n_genes * n_arrays > MOST_CELLS:
        raise ValueError(
            f"The table is {n_genes:,} x {n_arrays:,}, past the limit of {MOST_ARRAYS:,} arrays "
            f"or {MOST_CELLS:,} cells."
        )
