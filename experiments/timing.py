"""What the benchmarks share: timing, memory, and writing a result table."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

QUICK = bool(os.environ.get("QUICK"))  # small sizes, written apart from the committed tables
RESULTS = Path(__file__).parent / ("quick" if QUICK else "results")


class Unavailable(Exception):
    """A table or a peer that a study needs cannot be had here."""


def median_seconds(call, repeats=7):
    """The median time of a warm call."""
    call()
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds))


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


def publish(name, rows):
    """Print a table, and write it to results/NAME.tsv, unless its rows cannot be had."""
    try:
        table = pd.DataFrame(rows)
    except Unavailable as reason:
        print(f"Skipping {name}, whose committed table stands. {reason}")
        return
    print(table.to_string(index=False, float_format="{:.4g}".format))
    RESULTS.mkdir(exist_ok=True)
    table.to_csv(RESULTS / f"{name}.tsv", sep="\t", index=False, float_format="%.4g")
