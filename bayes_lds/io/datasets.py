"""Public time courses, downloaded once and checked by hash.

Files are cached in the folder that ``BAYES_LDS_DATA`` names, or else in the user's cache folder.
"""

import re
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.io.downloads import contents, largest_matrix
from bayes_lds.io.reading import read

_GASCH = {  # how the arrays' names end, the unit, and the times
    "heat shock": ("hs.1", "min", [5, 10, 15, 20, 30, 40, 60, 80]),
    "stationary": ("ypd.1", "h", [2, 4, 8, 12, 24, 48, 72, 120, 168, 312, 528, 672]),
}


def spellman(series: Literal["cdc15", "alpha"] = "cdc15") -> xr.DataArray:
    """The yeast cell cycle: 6,178 genes' log2 ratios, with rows centred, in minutes.

    Parameters
    ----------
    series
        How the cells were synchronised.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.spellman("alpha").shape
    (6178, 18)
    """
    if series not in ("cdc15", "alpha"):
        raise ValueError(f"series must be 'cdc15' or 'alpha', not {series!r}.")
    table = contents(f"{series}.rda")[series].to_pandas()
    times = [float(re.sub(rf"{series}\.?", "", header)) for header in table.columns]
    citation = "Spellman et al. 1998, Mol. Biol. Cell 9:3273; from the CRAN package ptest"
    return _described(table, "min", citation, times=times)


def laub() -> xr.DataArray:
    """The Caulobacter cell cycle: 3,062 genes' unlogged ratios, every 15 minutes.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.laub().shape
    (3062, 11)
    """
    table = contents("Cc.rda")["Cc"].to_pandas()
    citation = "Laub et al. 2000, Science 290:2144; from the CRAN package ptest"
    return _described(table, "min", citation, times=15.0 * np.arange(11))


def huang() -> xr.DataArray:
    """An influenza challenge: 4,147 genes' log2 values in 17 subjects, in hours.

    ``condition`` is ``sx`` for the nine with symptoms, and ``asx`` for the rest.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.huang().shape
    (4147, 252)
    """
    objects = contents("fluExample.RData")
    table = objects["eset.full"].to_pandas()
    arrays = objects["flu.meta"].astype(str).set_index("SampleID").loc[table.columns]
    citation = "Huang et al. 2011, PLoS Genetics (GSE30550); from the Bioconductor package qusage"
    labels = {"times": "Hours.Numeric", "subjects": "Subject", "conditions": "Condition"}
    return _described(
        table, "h", citation, **{name: arrays[each].tolist() for name, each in labels.items()}
    )


def rangel() -> xr.DataArray:
    """T cells after activation: 58 genes' log values in ten replicates, in hours.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.rangel().shape
    (58, 100)
    """
    table = contents("tcell.rda")["tcell.10"].to_pandas().T
    citation = "Rangel et al. 2004, Bioinformatics 20:1361; from the CRAN package longitudinal"
    return _described(table.rename(columns=lambda name: name.replace("-", "h_r")), "h", citation)


def quagliarini() -> xr.DataArray:
    """Mouse livers round the clock: 37,310 genes' read counts, in hours after lights on.

    ``condition`` is ``HFD`` for a fatty diet, and ``NC`` for normal chow.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.quagliarini().shape
    (37310, 36)
    """
    table = contents("high_fat_diet_rnaseq.rda")["high_fat_diet_rnaseq"].to_pandas()
    citation = "Quagliarini et al. 2019 (GSE108688); from the R package compareRhythms"
    return _described(table, "h", citation)


def spellman_cycling() -> list[str]:
    """The 800 genes that Spellman et al. found to follow the cell cycle.

    Returns
    -------
    list
        Their names, as in :func:`spellman`. From the Bioconductor package yeastCC.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> len(bl.datasets.spellman_cycling())
    800
    """
    return contents("orf800.rda")["orf800"].tolist()


def gasch(series: Literal["heat shock", "stationary"] = "heat shock") -> xr.DataArray:
    """Yeast under stress: 6,152 genes' log2 ratios.

    Parameters
    ----------
    series
        A heat shock, in minutes, or a culture that runs out of food, in hours.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.gasch("stationary").shape
    (6152, 12)
    """
    if series not in _GASCH:
        raise ValueError(f"series must be 'heat shock' or 'stationary', not {series!r}.")
    ending, unit, times = _GASCH[series]
    citation = "Gasch et al. 2000; from the Bioconductor package gaschYHS"
    table = largest_matrix("gaschYHS.rda").filter(regex=f"{ending}$")
    return _described(table, unit, citation, times=times)


def leong() -> xr.DataArray:
    """Fission yeast under stress: 7,039 genes' read counts in three replicates, in minutes.

    ``condition`` is ``wt`` for the wild type, and ``mut`` for the mutant.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.leong().shape
    (7039, 36)
    """
    names = product(["wt", "mut"], [0, 15, 30, 60, 120, 180], [1, 2, 3])
    headers = ["{}_{}min_r{}".format(*each) for each in names]
    citation = "Leong et al. 2014; from the Bioconductor package fission"
    return _described(largest_matrix("fission.RData").set_axis(headers, axis=1), "min", citation)


def mulvey() -> xr.DataArray:
    """THP-1 cells after LPS: 4,292 proteins' log TMT intensities in three replicates, in hours.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.mulvey().shape
    (4292, 18)
    """
    table = largest_matrix("lpsTimecourse_mulvey2021.RData")
    table.columns = table.columns.str.replace(r"X(\d+).hr.rep.", r"\1h_r", regex=True)
    return _described(table, "h", "Mulvey et al. 2021; from the Bioconductor package pRolocdata")


def wang() -> xr.DataArray:
    """Mouse lungs after silica: 10,077 proteins' log2 label-free intensities, in weeks.

    Each array is another mouse, and the controls are time 0. Low values are undetected.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.wang().shape
    (10077, 20)
    """
    export = contents("Silicosis_pg.rda")["Silicosis_pg"].set_index("Protein.IDs")
    flags = export[["Only.identified.by.site", "Reverse", "Potential.contaminant"]]
    table = export[~flags.isin(["+"]).any(axis=1)].filter(like="LFQ").astype(float)
    table = np.log2(table.where(table > 0)).dropna(how="all")
    table.columns = mice = table.columns.str.removeprefix("LFQ.intensity.")
    weeks = mice.str.extract(r"W(\d+)")[0].fillna("0").astype(float).tolist()
    citation = "Wang et al. 2022; from the R package DEP2"
    return _described(table, "weeks", citation, times=weeks, subjects=mice.tolist())


def ropers() -> xr.DataArray:
    """E. coli in growth arrest: 17,472 precursors' log2 intensities. Low values are undetected.

    ``condition`` is the strain. Times are the digits in the samples' names, whose order is assumed.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.ropers().shape
    (17472, 18)
    """
    table = contents("ropers.RData")["ropers"]["peptides_ab"].to_pandas().T
    table.columns = table.columns.str.replace(r"(.)(\d)_(\d)_MS", r"\1_t\2_r\3", regex=True)
    return _described(table, "", "Ropers et al. 2021; from the Bioconductor package Pirat")


def cho() -> xr.DataArray:
    """CHO cells after a feed: 1,000 phosphosites' log2 intensities in three reactors, in minutes.

    ``condition`` is the phase of growth. Low values are undetected.

    Returns
    -------
    DataArray
        As from :func:`read`, with the attribute ``citation``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.datasets.cho().shape
    (1000, 36)
    """
    table = contents("phosphoproteomics_data.rds.xz").set_index("T..Index").filter(like="MaxLFQ")
    return _described(
        table.astype(float),
        "min",
        "From the R package SplineOmics",
        times=np.tile(np.repeat([-60, 15, 60, 90, 120, 240], 3), 2),
        subjects=table.columns.str.extract(r"_(\d+)")[0].tolist(),
        conditions=np.repeat(["exponential", "stationary"], 18),
    )


def _described(table: pd.DataFrame, unit: str, citation: str, **design: Any) -> xr.DataArray:
    table = table.mask(table.isna())  # R's NA is a NaN that makes NumPy warn
    return read(table.rename_axis("gene"), **design).assign_attrs(time_unit=unit, citation=citation)
