"""Reading and writing 60,000 x 48, and reading a long report of 200 MB, beside pandas alone."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import median_seconds, publish

import bayes_lds as bl
from bayes_lds.io.tables import write_tables


def long_report(path, rng, n_proteins=5300, n_precursors=7):
    """As DIA-NN writes it: a row for each precursor in each run."""
    runs = [
        f"{c}_{t}h_r{s}" for c in ("WT", "KO") for t in (0, 2, 6, 12, 24, 48) for s in (1, 2, 3)
    ]
    shape = (len(runs), n_proteins, n_precursors)
    run, protein, precursor = np.nonzero(rng.random(shape) < 0.8)
    names, runs = np.array([f"P{n:05}" for n in range(n_proteins)], object), np.array(runs, object)
    columns = {"File.Name": "D:\\ms\\" + runs[run] + ".raw", "Run": runs[run]}
    columns |= dict.fromkeys(["Protein.Group", "Protein.Ids", "Genes"], names[protein])
    columns["PG.MaxLFQ"] = (2 ** rng.normal(20, 2, shape[:2])).round(1)[run, protein]
    columns["Precursor.Id"] = (
        names[protein] + np.array(list("ACDEFGH"), object)[precursor] + "PEPK2"
    )
    for name in ("Precursor.Quantity", "Q.Value", "PEP", "RT", "iRT", "IM", "CScore", *"abcdef"):
        columns[name] = rng.random(len(run)).round(6)
    pd.DataFrame(columns).to_csv(path, sep="\t", index=False)
    return path


def timings(path):
    rng = np.random.default_rng(0)
    report = long_report(path.with_name("report.tsv"), rng)
    frame = pd.DataFrame(
        rng.normal(8, 2, (60_000, 48)).round(4),
        [f"gene{n}" for n in range(60_000)],
        [f"{t}h" for t in range(48)],
    )
    frame.mask(rng.random(frame.shape) < 0.1).to_csv(path)
    data = bl.read(path)
    pairs = {
        "read": (lambda: bl.read(path), lambda: pd.read_csv(path, index_col=0)),
        f"read {report.stat().st_size / 1e6:.0f} MB long": (
            lambda: bl.read(report),
            lambda: pd.read_csv(report, sep="\t"),
        ),
        "write": (lambda: write_tables({path: data}, data.attrs), lambda: frame.to_csv(path)),
    }
    for task, calls in pairs.items():
        ours, theirs = (median_seconds(call, 3) for call in calls)
        yield {"task": task, "seconds": ours, "pandas_seconds": theirs, "ratio": ours / theirs}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        publish("file_speed", timings(Path(folder) / "table.csv"))
