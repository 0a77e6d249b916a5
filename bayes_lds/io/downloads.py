"""The public R files behind ``datasets``: pinned by commit and hash, and downloaded once."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_lds.io.extras import extra

_PTEST = "cran/ptest/7e9599c577f9cd8486c1a8d5369f28d6d1905c96/data"
_FILES = {  # each one's folder on GitHub, and its SHA-256
    "alpha.rda": (_PTEST, "0a25a9144e19650b43bae194c23381516fea5d3013461292b8338bad234c25d5"),
    "Cc.rda": (_PTEST, "51ce232b69e96d2b79731c025454c4f074fda59b91fc78eabdf6c64a9dfc3c6f"),
    "cdc15.rda": (_PTEST, "5b98c35946637af64ac1319e54ac309c9a45f2a6033ef6273a7fbe3e2249e472"),
    "fission.RData": (
        "bioc/fission/38746010e76fb1a24b3ec9257c27aba12406df4c/data",
        "33d85d0c8f5f1394e2e1041479280b6b04f12f607b8a76f711a3c960f803ae34",
    ),
    "fluExample.RData": (
        "bioc/qusage/6d6b8f8e6a744ab5221de31ca24bd02a3c161751/data",
        "606e9f9a97111799290df5be4328239f1ce7430bd75f5ca29d324f0ec82ca1ba",
    ),
    "gaschYHS.rda": (
        "bioc/gaschYHS/06aa4e87d1a9ea8964636ea8657ac876182a9ed2/data",
        "f61cf42ed7a11f989bc82724571275305ae345076eba8ede393a50be193098f9",
    ),
    "high_fat_diet_rnaseq.rda": (
        "bharathananth/compareRhythms/0188a333229880f29e9832959998ce64efe377a7/data",
        "7eabc413dba1447cc9ddf7484c9b89c21e42bdfd777a35bb072a880fd2e3958b",
    ),
    "lpsTimecourse_mulvey2021.RData": (
        "lgatto/pRolocdata/2571b3031c11d05c332e8ba0aa812824678baa43/data",
        "22b07240d87ca79965fbca1263a439743a0800f54cab8b7151745b0bf26f477e",
    ),
    "orf800.rda": (
        "bioc/yeastCC/ce926aed47334bea8a4fdee3d54d5bda10f66421/data",
        "ca092d9ea7fef5d17025ba65d3aa9b7c5deac2ce3d02a532b1c861deb07d9081",
    ),
    "phosphoproteomics_data.rds.xz": (
        "csbg/SplineOmics/8a42b0edb0ff5e1751a73b74537c47f12b3cde95/inst/extdata",
        "c7c58ebc8b0270f5598c18a1aa724892653dddb3e643e8e5260547444ab457b3",
    ),
    "ropers.RData": (
        "bioc/Pirat/d00d34343f9ccf406f54e19862b1d23641a71463/data",
        "408606ffc8734589d0153c2f4cc308ef3bd872640a923c64010816c48e717e87",
    ),
    "Silicosis_pg.rda": (
        "mildpiggy/DEP2/fbc71b5dc499fd6114fd8705a2f73e4b429e60f5/data",
        "dbf263fc47332060c1dc37cc2f26155e53403f150c94cfec764f02cb3dd1101a",
    ),
    "tcell.rda": (
        "cran/longitudinal/c02cb0afa83cd2a022894af49110bad1ddab6232/data",
        "35b963c82e684af90ee0403c3f562e8631e145e372a6cb536357af4843f0c94e",
    ),
}


def contents(name: str) -> Any:
    """The objects of an R file by name, or the one object of an ``rds`` file."""
    with warnings.catch_warnings(action="ignore"):  # about the R files' text encoding
        return extra("rdata", "datasets").read_rda(_fetch(name))


def largest_matrix(name: str) -> pd.DataFrame:
    """The values of a Bioconductor container, which holds R code that rdata cannot convert."""
    rdata = extra("rdata", "datasets")
    with warnings.catch_warnings(action="ignore"):
        arrays = _arrays(rdata.parser.parse_file(_fetch(name)).object)
        return rdata.conversion.convert(max(arrays, key=lambda each: each.value.size)).to_pandas()


def _arrays(root: Any) -> Iterator[Any]:
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(getattr(node, "value", None), np.ndarray):
            yield node
        elif isinstance(node, list | tuple):
            waiting += node
        elif node is not None:
            parts = ("value", "attributes", "frame", "hash_table")
            waiting += [getattr(node, part, None) for part in parts]


def _fetch(name: str) -> str:
    pooch, (source, digest) = extra("pooch", "datasets"), _FILES[name]
    folder = Path(os.environ.get("BAYES_LDS_DATA") or pooch.os_cache("bayes_lds")).expanduser()
    url = f"https://raw.githubusercontent.com/{source}/{name}"
    if (folder / name).exists() and pooch.file_hash(folder / name) != digest:
        raise ValueError(
            f"{folder / name} is not the published file: its hash differs. Move it away, or "
            f"replace it with {url}."
        )
    try:
        return pooch.retrieve(url, f"sha256:{digest}", name, folder)
    except OSError as error:
        raise ValueError(
            f"Could not fetch {name} ({type(error).__name__}). Download {url} and save it as "
            f"{folder / name}, or set BAYES_LDS_DATA to the folder that holds it."
        ) from None
