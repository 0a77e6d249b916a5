"""From anything that holds a table to the validated ``TimeCourse``."""

import json
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import frozen
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design, as_moments
from bayes_lds.io import limits, sources
from bayes_lds.io.cells import Missing, MissingOption, check_numbers
from bayes_lds.io.headers import design_from_headers, refuse_renamed_repeats
from bayes_lds.io.marks import KeepOption, as_numbers
from bayes_lds.io.sheets import describe_arrays

_LAYOUT_ATTRS = ("label_columns", "orientation", "unused_columns", "separator", "decimal", "marks")
_CLOCK_ATTRS = ("time_unit", "time_origin")

type Data = Any  # a DataArray, DataFrame, NumPy or masked array, nested list, or path


class InputOptions(TypedDict, total=False):
    """Keywords that every verb takes to describe its data; ``read`` documents them."""

    times: Any
    subjects: Any
    conditions: Any
    missing: MissingOption
    keep: KeepOption
    samples: Any
    transpose: bool
    sheet: str | None


def read(source: Data, **options: Unpack[InputOptions]) -> xr.DataArray:
    """Read a time course into a ``(gene, array)`` DataArray, with NaN at its gaps.

    Parameters
    ----------
    source
        A file (text, Excel, Parquet, GEO, PCL, CDT, GCT or h5ad) with one gene per row under
        headers such as ``30``, ``30min`` or ``30_r2``, or a long table. Also a DataFrame,
        DataArray, AnnData, or a NumPy or masked array, whose columns are evenly spaced unless
        ``times`` is given.
    times, subjects, conditions
        One entry per column, overriding the headers. Each subject has its own path, and a time
        repeated within a subject is a replicate measurement.
    missing
        Further numbers or texts that mean "no value", such as ``0``, ``"inf"`` or ``[-999, "?"]``.
    keep
        Numbers that are data, such as ``0``, or True for all. Otherwise zeros far below the
        smallest positive value are missing, and so is a code such as -999 far outside the data.
    samples
        A sample sheet (file or DataFrame): a row per array, with ``time``, ``subject``,
        ``condition``.
    transpose
        Whether genes are the columns.
    sheet
        Which sheet of a workbook to read.

    Returns
    -------
    DataArray
        With the coordinates ``time``, ``subject`` and ``condition`` along ``array``. Dates
        become hours since the first, which the attribute ``time_origin`` gives.

    Examples
    --------
    >>> import bayes_lds as bl, pandas as pd
    >>> bl.read(pd.DataFrame({"30min": [1.0], "2h": [None]}))["time"].values
    array([ 30., 120.])
    """
    return as_course(source, **options).to_xarray()


def as_course(
    data: Data,
    *,
    times: Any = None,
    subjects: Any = None,
    conditions: Any = None,
    missing: MissingOption = None,
    keep: KeepOption = None,
    samples: Any = None,
    transpose: bool = False,
    sheet: str | None = None,
) -> TimeCourse:
    """Validate anything that ``read`` accepts. The caller's data is never written to."""
    marks = Missing.of(missing)
    source = sources.load(data, marks, transpose, sheet)
    limits.check_shape(*source.values.shape)
    genes = _plain(source.genes, source.values.shape[0])
    arrays = _plain(source.arrays, source.values.shape[1])
    described = {} if samples is None else describe_arrays(samples, list(map(str, arrays)))
    titles = described.get("time", source.titles)
    overridden = times is not None or "time" in described
    kept = _LAYOUT_ATTRS + _CLOCK_ATTRS * (not overridden)
    attrs = {name: str(source.attrs[name]) for name in kept if name in source.attrs}
    if not overridden and source.times is not None:
        times = source.times
    elif not overridden and titles is not None and source.may_be_renamed:
        refuse_renamed_repeats(titles)
    if (moments := as_moments(titles if times is None else times)) is not None:
        times, attrs["time_unit"] = moments, "h"
        attrs |= {"time_origin": moments.min().isoformat()} if moments.dtype.kind == "M" else {}
    subjects = described.get("subject", source.subjects) if subjects is None else subjects
    conditions = described.get("condition", source.conditions) if conditions is None else conditions
    if titles is None:
        times = np.arange(len(arrays)) if times is None else times
        design = Design.of(times, subjects, conditions, len(arrays))
    else:
        design, unit = design_from_headers(titles, times, subjects, conditions)
        attrs |= {"time_unit": unit} if unit else {}
    if keep is None:
        keep = json.loads(source.attrs.get("kept", "null"))
    attrs |= {} if keep is None else {"kept": json.dumps(keep is True or as_numbers(keep))}
    values, found = check_numbers(source.values, genes, arrays, marks, keep)
    attrs |= {"marks": json.dumps(list(found.items()))} if found else {}
    return TimeCourse(frozen(values), design, genes, arrays, source.annotations, attrs)


def keeping_zeros(options: InputOptions, counts: bool | None, size_factors: Any) -> InputOptions:
    """In a table that is said to hold counts, zeros are data."""
    if (counts or size_factors is not None) and options.get("keep") is None:
        return options | {"keep": 0}
    return options


def is_bare(data: Data) -> bool:
    """Whether the data come without labels."""
    return isinstance(data, np.ndarray | list | tuple)


def _plain(labels: pd.Index | None, length: int) -> pd.Index:
    """Labels that netCDF can hold: numbers or text."""
    if labels is None:
        return pd.RangeIndex(length)
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iuf":
        return labels.rename(None)
    if isinstance(labels, pd.MultiIndex):
        return pd.Index(["_".join(map(str, label)) for label in labels], dtype=object)
    labels = pd.Index(labels.to_numpy(dtype=object), dtype=object)
    is_text = pd.api.types.infer_dtype(labels, skipna=False) == "string"
    return labels if is_text else pd.Index(list(map(str, labels)), dtype=object)
