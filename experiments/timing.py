"""What the benchmarks share: timing, memory, the hold-out tasks, and writing a result table."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_lds as bl

QUICK = bool(os.environ.get("QUICK"))  # small sizes, written apart from the committed tables
RESULTS = Path(__file__).parent / ("quick" if QUICK else "results")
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


def public(name, *arguments):
    """One of bl.datasets, or None (and a word on why) if it cannot be had."""
    if (DATA / "originals").exists():
        os.environ.setdefault("BAYES_LDS_DATA", str(DATA / "originals"))
    try:
        return getattr(bl.datasets, name)(*arguments)
    except ValueError as error:
        print(f"Skipping a study; its committed table stands. {error}")
        return None


_MEMORY_PROBE = """
import pickle, re, sys, bayes_lds as bl
def kilobytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
whole = pickle.load(open(sys.argv[1], "rb"))
data = whole[:200]
{call}
data, before = whole, kilobytes("VmRSS")
open("/proc/self/clear_refs", "w").write("5")
{call}
print(1024 * (kilobytes("VmHWM") - before))
"""


def extra_memory(data, call):
    """The peak bytes that a warm call on ``data`` adds, in a fresh process (Linux only)."""
    with tempfile.NamedTemporaryFile() as file:
        pickle.dump(data, file, protocol=5)
        file.flush()
        probe = _MEMORY_PROBE.format(call=call)
        return float(subprocess.check_output([sys.executable, "-c", probe, file.name]).split()[-1])


def holdout_tasks():
    """Each hold-out task's data set, kind of gap, trials, and the peers' recorded errors."""
    folder = DATA.parent / "holdout"
    if not folder.exists():
        print(f"{folder} is absent, so the hold-out tasks are skipped.")
        return
    sys.path.insert(0, str(folder))
    from tasks import make_task

    peers = pd.read_csv(folder / "peers.tsv", sep="\t", index_col="peer")
    for (name, prepare, gaps), rows in peers.groupby(["dataset", "prepare", "gaps"], sort=False):
        yield name, gaps, make_task(DATA, name, prepare, gaps), rows["rmse"]


def publish(name, rows):
    """Print a table, and write it to results/NAME.tsv."""
    table = pd.DataFrame(rows)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.tsv", sep="\t", index=False, float_format="%.4g")
