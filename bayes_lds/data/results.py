"""Stamp, save and reopen results."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayes_lds.data.atomic import atomically
from bayes_lds.data.course import TimeCourse, as_course

FORMAT_VERSION = 1
LIBRARY_VERSION = version("bayes-lds")

type Seed = int | np.random.Generator | None
type Result = xr.DataTree | str | os.PathLike[str]


def fix_seed(seed: Seed) -> int:
    """A seed that can be stored, so that even an unseeded run can be repeated."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**31))
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}.")
    return int(seed)


def stamp(model: str, seed: int) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "library": "bayes_lds",
        "library_version": LIBRARY_VERSION,
        "model": model,
        "seed": seed,
    }


def assemble(groups: dict[str, xr.Dataset], attrs: dict[str, Any]) -> xr.DataTree:
    result = xr.DataTree(children={name: xr.DataTree(group) for name, group in groups.items()})
    result.attrs = attrs
    return result


def save(result: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a whole result to a netCDF file, replacing ``path`` only once it is complete."""
    with atomically(Path(path).expanduser()) as (scratch,):
        result.to_netcdf(scratch, engine="h5netcdf")


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Reopen a saved result, in memory. ``xarray.open_datatree`` reads the same files."""
    Path(path).expanduser().stat()
    try:
        with xr.open_datatree(Path(path).expanduser(), engine="h5netcdf") as tree:
            return as_result(tree.load())
    except OSError as error:
        raise ValueError(f"{path} is not a saved result (a netCDF file): {error}") from None


def as_result(result: Result) -> xr.DataTree:
    """A result or its file, checked to be one that this version understands."""
    if isinstance(result, str | os.PathLike):
        return load(result)
    if not isinstance(result, xr.DataTree) or result.attrs.get("library") != "bayes_lds":
        raise ValueError("Expected a whole result of bayes_lds, such as impute() returns.")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This result has format version {result.attrs['format_version']}, written by "
            f"bayes_lds {result.attrs['library_version']}. Upgrade bayes-lds to open it."
        )
    return result


def observed_course(result: xr.DataTree) -> TimeCourse:
    """The data that a result was made from: its estimates, less the filled gaps."""
    if "imputed" not in result.children:
        raise ValueError(
            "This result does not hold its data. Use one from impute(), sample(), or align() "
            "with method='bayes'."
        )
    imputed = result["imputed"]
    if imputed.sizes.get("array") != imputed.attrs["n_arrays"] or "gene" not in imputed.sizes:
        raise ValueError(
            "This result lacks some of the arrays that it was made from. Use the whole result and "
            "select arrays afterwards; for predict(), include the sampled times in times=."
        )
    return as_course(imputed["estimate"].where(~imputed["missing"]).assign_attrs(result.attrs))
