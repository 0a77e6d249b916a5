"""Where tables are read from and figures go."""

import os
from pathlib import Path

import pandas as pd

HERE = Path(__file__).parent
QUICK = bool(os.environ.get("QUICK"))


def table(name):
    """A quick run's table if there is one, and otherwise the committed one."""
    folders = ["quick"] * QUICK + ["results"]
    paths = [HERE.parent / "experiments" / folder / f"{name}.tsv" for folder in folders]
    return pd.read_csv(next(path for path in paths if path.exists()), sep="\t")


def save(figure, name):
    folder = HERE / "quick" if QUICK else HERE
    folder.mkdir(exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=200)
    figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
