"""What the benchmarks share: timing, and writing a result table."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

RESULTS = Path(__file__).parent / "results"
DATA = Path(__file__).parents[2] / "shared" / "data"


def median_seconds(call, repeats=7):
    """The median time of a warm call."""
    call()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


def publish(name, rows):
    """Print a table, and write it to results/NAME.tsv."""
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    table.to_csv(RESULTS / f"{name}.tsv", sep="\t", index=False, float_format="%.4g")
