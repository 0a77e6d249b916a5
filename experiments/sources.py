"""The public tables behind the studies, which ``bl.datasets`` downloads for anyone."""

import numpy as np
from timing import Unavailable

import bayes_lds as bl

HOLD_OUT = {
    "heat shock": ("gasch", "heat shock"),
    "stationary phase": ("gasch", "stationary"),
    "Caulobacter": ("laub",),
    "fission yeast": ("leong",),
    "LPS proteome": ("mulvey",),
    "T cells": ("rangel",),
    "alpha": ("spellman", "alpha"),
    "cdc15": ("spellman", "cdc15"),
    "liver": ("quagliarini",),
}
LABEL_FREE = {"lung proteins": ("wang",), "CHO phosphosites": ("cho",), "E. coli": ("ropers",)}


def public(name, *arguments):
    try:
        return getattr(bl.datasets, name)(*arguments)
    except ValueError as error:
        raise Unavailable(error) from None


def complete_logs(source, most_genes=None):
    """A table's genes that have no gaps, on a log scale, since the peers take nothing else."""
    table = public(*source).dropna("array", how="all")
    if source[0] in ("leong", "quagliarini"):
        table = table[table.mean("array") >= 10]
        table = np.log2(1 + table)
    if source[0] == "laub":
        table = np.log2(table.where(table > 0))
    table = table.dropna("gene").drop_duplicates("gene")
    # A row that is listed twice would give its twin's hidden values away.
    table = table[~table.to_pandas().duplicated().values]
    return table[np.sort(np.random.default_rng(0).permutation(len(table))[:most_genes])]


def first_condition(table):
    return table[:, table["condition"] == table["condition"][0]]


def cycling_genes(series):
    table = public("spellman", series)
    return table[table["gene"].isin(public("spellman_cycling"))]
