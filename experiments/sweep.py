"""Every verb and model at a tenth of, at, and at ten times the usual size.

"python" is a warm call. "command" is a new process with compiled code cached, and "cold" one
that has to compile first.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from timing import publish

import bayes_lds as bl
from bayes_lds.core.model import by_command_name

SIZES, TIMES = (
    (500, 5000, 50_000),
    np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24, 28, 32, 36, 42, 48]),
)
IMPUTERS = {name: kind() for name, kind in by_command_name().items()} | {
    "level, partial": bl.LocalLevel(pooling="partial")
}
COMMANDS = [
    "impute IN -o OUT.tsv",
    "impute IN -o OUT.tsv --report OUT.html",
    "sample IN -o OUT.nc --draws 500",
    "screen IN -o OUT.tsv",
    "align IN -o OUT.tsv",
]


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def python_calls(data):
    fit, level = bl.impute(data), bl.impute(data, bl.LocalLevel())
    return {
        f"impute, {name}": lambda model=model: bl.impute(data, model)
        for name, model in IMPUTERS.items()
    } | {
        "draw 20": lambda: bl.draw(fit, 20),
        "predict": lambda: bl.predict(fit, times=[5, 30]),
        "suspects": lambda: bl.suspects(fit),
        "self_check": lambda: bl.self_check(data),
        "compare": lambda: bl.compare({"default": fit, "level": level}),
        "sample, level": lambda: bl.sample(data, draws=500),
        "denoise": lambda: bl.predict(fit, denoise=True),
        "screen": lambda: bl.screen(data),
        "align": lambda: bl.align(data),
        "simulate": lambda: bl.simulate(bl.ProfileMixture(), len(data), times=TIMES),
    }


def command(words, folder, cache=None):
    words = words.replace("IN", f"{folder}/in.csv").replace("OUT", f"{folder}/out").split()
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    program = Path(sys.executable).with_name("bayes-lds")
    return seconds(
        lambda: subprocess.run([program, *words], check=True, capture_output=True, env=environment)
    )


def sweep(folder):
    table = {}
    for size in SIZES:
        data = bl.simulate(bl.FactorLDS(p=4), size, times=TIMES, missing_rate=0.08, seed=size)[
            "data"
        ]
        data.to_pandas().set_axis(TIMES, axis=1).round(4).to_csv(f"{folder}/in.csv")
        for name, call in python_calls(data).items():
            if size < SIZES[-1]:  # the middle size can take a path that is not yet compiled
                call()
            table.setdefault(("python", name), {})[size] = seconds(call)
        for words in COMMANDS:
            table.setdefault(("command", words), {})[size] = command(words, folder)
            if size == SIZES[1]:
                with tempfile.TemporaryDirectory() as cache:
                    table["cold", words] = {size: command(words, folder, cache)}
    return [
        {"through": through, "task": task, **times}
        for (through, task), times in sorted(table.items(), key=lambda row: row[0][0], reverse=True)
    ]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        publish("sweep", sweep(folder))
