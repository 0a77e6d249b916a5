"""Public time courses, downloaded once and checked by hash.

Files are cached in the folder that ``BAYES_LDS_DATA`` names, or else in the user's cache folder.
"""

import os
import re
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.io.extras import extra
from bayes_lds.io.reading import read

_PTEST = "https://raw.githubusercontent.com/cran/ptest/7e9599c577f9cd8486c1a8d5369f28d6d1905c96"
_QUSAGE = "https://raw.githubusercontent.com/bioc/qusage/6d6b8f8e6a744ab5221de31ca24bd02a3c161751"
_GITHUB = "https://raw.githubusercontent.com"
_LONGITUDINAL = f"{_GITHUB}/cran/longitudinal/c02cb0afa83cd2a022894af49110bad1ddab6232"
_RHYTHMS = f"{_GITHUB}/bharathananth/compareRhythms/0188a333229880f29e9832959998ce64efe377a7"
_FILES = {
    "tcell.rda": (
        _LONGITUDINAL,
        "35b963c82e684af90ee0403c3f562e8631e145e372a6cb536357af4843f0c94e",
    ),
    "high_fat_diet_rnaseq.rda": (
        _RHYTHMS,
        "7eabc413dba1447cc9ddf7484c9b89c21e42bdfd777a35bb072a880fd2e3958b",
    ),
    "cdc15.rda": (_PTEST, "5b98c35946637af64ac1319e54ac309c9a45f2a6033ef6273a7fbe3e2249e472"),
    "alpha.rda": (_PTEST, "0a25a9144e19650b43bae194c23381516fea5d3013461292b8338bad234c25d5"),
    "Cc.rda": (_PTEST, "51ce232b69e96d2b79731c025454c4f074fda59b91fc78eabdf6c64a9dfc3c6f"),
    "fluExample.RData": (
        _QUSAGE,
        "606e9f9a97111799290df5be4328239f1ce7430bd75f5ca29d324f0ec82ca1ba",
    ),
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
    table = _objects(f"{series}.rda")[series].to_pandas()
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
    table = _objects("Cc.rda")["Cc"].to_pandas()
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
    objects = _objects("fluExample.RData")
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
    table = _objects("tcell.rda")["tcell.10"].to_pandas().T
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
    table = _objects("high_fat_diet_rnaseq.rda")["high_fat_diet_rnaseq"].to_pandas()
    citation = "Quagliarini et al. 2019 (GSE108688); from the R package compareRhythms"
    return _described(table, "h", citation)


def _described(table: pd.DataFrame, unit: str, citation: str, **design: Any) -> xr.DataArray:
    return read(table.rename_axis("gene"), **design).assign_attrs(time_unit=unit, citation=citation)


def _objects(name: str) -> dict[str, Any]:
    pooch, (repository, digest) = extra("pooch", "datasets"), _FILES[name]
    folder = Path(os.environ.get("BAYES_LDS_DATA") or pooch.os_cache("bayes_lds")).expanduser()
    url = f"{repository}/data/{name}"
    if (folder / name).exists() and pooch.file_hash(folder / name) != digest:
        raise ValueError(
            f"{folder / name} is not the published file: its hash differs. Move it away, or "
            f"replace it with {url}."
        )
    try:
        path = pooch.retrieve(url, f"sha256:{digest}", name, folder)
    except OSError as error:
        raise ValueError(
            f"Could not fetch {name} ({type(error).__name__}). Download {url} and save it as "
            f"{folder / name}, or set BAYES_LDS_DATA to the folder that holds it."
        ) from None
    with warnings.catch_warnings(action="ignore"):  # about the R files' text encoding
        return extra("rdata", "datasets").read_rda(path)
