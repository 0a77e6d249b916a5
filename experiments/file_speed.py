"""Reading and writing 60,000 x 48 beside pandas alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import median_seconds, publish

import bayes_lds as bl
from bayes_lds.io.tables import write_tables


def timings(path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(8, 2, (60_000, 48)).round(4),
        [f"gene{n}" for n in range(60_000)],
        [f"{t}h" for t in range(48)],
    )
    frame.mask(rng.random(frame.shape) < 0.1).to_csv(path)
    data = bl.read(path)
    pairs = {
        "read": (lambda: bl.read(path), lambda: pd.read_csv(path, index_col=0)),
        "write": (lambda: write_tables({path: data}, data.attrs), lambda: frame.to_csv(path)),
    }
    for task, calls in pairs.items():
        ours, theirs = (median_seconds(call, 3) for call in calls)
        yield {"task": task, "seconds": ours, "pandas_seconds": theirs, "ratio": ours / theirs}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        publish("file_speed", timings(Path(folder) / "table.csv"))
