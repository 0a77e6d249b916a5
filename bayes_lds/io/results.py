"""Stamp, save and reopen results."""

import io
import os
import warnings
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.model import Model
from bayes_lds.io.atomic import atomically
from bayes_lds.io.migration import FORMAT_VERSION, migrate
from bayes_lds.io.reading import as_course
from bayes_lds.io.template import Template

LIBRARY_VERSION = version("bayes-lds")

type Result = xr.DataTree | str | os.PathLike[str]


def stamp(model: Model | None, seed: int) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "library": "bayes_lds",
        "library_version": LIBRARY_VERSION,
        "seed": seed,
    } | ({"model": model.to_json()} if model else {})


def save(result: xr.DataTree, path: str | os.PathLike[str]) -> None:
    """Write a whole result to a netCDF file, which appears only once it is complete.

    Parameters
    ----------
    result
        From :func:`impute`, :func:`sample` or another verb.
    path
        The file to write or replace, usually ending in ``.nc``.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.save(bl.impute([1.0, None, 3.0]), "fit.nc")
    """
    if not isinstance(result, xr.DataTree | xr.Dataset | xr.DataArray):
        raise ValueError(f"save takes a result, not a {type(result).__name__}.")
    with atomically(Path(path).expanduser()) as (scratch,), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "coordinate .* has a space")  # load() restores those
        # HDF5 crashes the process if a write of its own fails, as on a full disk.
        result.to_netcdf(content := io.BytesIO(), engine="h5netcdf")
        scratch.write_bytes(content.getvalue())


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Reopen a saved result, of this or any earlier release.

    Parameters
    ----------
    path
        A file written by :func:`save`. ``xarray.open_datatree`` reads the same files.

    Returns
    -------
    DataTree
        The whole result, in memory and in the current format. The file is not changed.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.save(bl.impute([1.0, None, 3.0]), "fit.nc")
    >>> bl.load("fit.nc")["imputed/missing"].values
    array([[False,  True, False]])
    """
    Path(path).expanduser().stat()
    try:
        tree = xr.load_datatree(Path(path).expanduser(), engine="h5netcdf")
    except OSError as error:
        raise ValueError(f"{path} is not a saved result (a netCDF file): {error}") from None
    for node in tree.subtree:
        if spaced := [name for name in node.data_vars if " " in str(name)]:
            node.dataset = node.to_dataset(inherit=False).set_coords(spaced)
    return as_result(tree) if tree.attrs.get("library") == "bayes_lds" else tree


def as_result(result: Result) -> xr.DataTree:
    """A result or its file, checked to be one that this version understands."""
    if isinstance(result, str | os.PathLike):
        result = load(result)
    if not isinstance(result, xr.DataTree) or result.attrs.get("library") != "bayes_lds":
        raise ValueError("Expected a whole result of bayes_lds, such as impute() returns.")
    if result.attrs["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"This result has format version {result.attrs['format_version']}, written by "
            f"bayes_lds {result.attrs['library_version']}. Upgrade bayes-lds to open it."
        )
    return migrate(result)


def template_of(result: xr.DataTree) -> Template | None:
    return Template.from_dataset(result["source"].to_dataset()) if "source" in result else None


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
    data = imputed["estimate"].where(~imputed["missing"]).assign_attrs(result.attrs)
    return replace(
        course := as_course(data, keep=True),
        attrs={n: each for n, each in course.attrs.items() if n != "kept"},
    )
