"""Other people's methods, run beside ours. ``peers.R`` holds those that are written in R."""

import functools
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Unavailable


@functools.cache
def need_r(*packages):
    loading = "; ".join(f"library({each})" for each in packages)
    try:
        subprocess.run(["Rscript", "-e", loading], check=True, capture_output=True)
    except OSError, subprocess.CalledProcessError:
        raise Unavailable(f"It needs R with {', '.join(packages)}.") from None


def in_r(task, tables):
    """For each table, the data frame that ``task`` of ``peers.R`` makes of it."""
    with tempfile.TemporaryDirectory() as folder:
        stems = [f"{folder}/{at}" for at in range(len(tables))]
        for stem, table in zip(stems, tables, strict=True):
            np.savetxt(f"{stem}.values", table.values)
            table["array"].to_dataframe().to_csv(f"{stem}.design")
        script = Path(__file__).with_suffix(".R")
        subprocess.run(["Rscript", script, task, *stems], check=True, stdout=subprocess.DEVNULL)
        return [pd.read_csv(f"{stem}.answer") for stem in stems]


def filled_in_r(task):
    return lambda table: table.fillna(in_r(task, [table])[0].to_numpy())


def local_least_squares(table):
    """Kim et al. 2005: regress each gene on its most correlated ones, whose gaps hold means."""
    values, seen = table.values.copy(), table.notnull().values
    means = np.nanmean(values, axis=1, keepdims=True)
    centred, k = np.nan_to_num(values - means), max(300, 15 * values.shape[1])
    for gene in np.flatnonzero(~seen.all(axis=1)):
        known = centred[:, seen[gene]]
        likeness = np.abs(known @ known[gene]) / (1e-12 + np.linalg.norm(known, axis=1))
        order = np.argsort(-likeness)
        near = order[order != gene][:k]
        weights = np.linalg.lstsq(known[near].T, known[gene])[0]
        values[gene] = np.where(seen[gene], values[gene], means[gene] + weights @ centred[near])
    return values


def subject_plus_time(table):
    """Each gene's level in the subject, plus its mean at the time, fitted in turn."""
    values = pd.DataFrame(table.values.T)
    subjects, times = (
        [table["condition"].values, table[each].values] for each in ("subject", "time")
    )
    by_time = 0
    for _ in range(5):
        by_subject = (values - by_time).groupby(subjects).transform("mean").fillna(values.mean())
        by_time = (values - by_subject).groupby(times).transform("mean").fillna(0)
    return values.fillna(by_subject + by_time).to_numpy().T


def uncentred(fill):
    """Regressions guess zero in rows that sum to zero, unless each gene gets some level first."""

    def method(table):
        levels = np.random.default_rng(0).normal(0, 3 * float(table.std()), (len(table), 1))
        return fill(table + levels) - levels

    return method


def lowest_percentile(table):
    """Known as MinDet."""
    return table.fillna(table.quantile(0.01, "gene").drop_vars("quantile"))


def shifted_down(table):
    """The centre of the distribution from which Perseus draws."""
    return table.fillna(table.mean("gene") - 1.8 * table.std("gene"))
