"""From anything that holds a table to the validated ``TimeCourse``."""

import json
from dataclasses import replace
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import frozen
from bayes_lds.core.course import TimeCourse
from bayes_lds.io import limits
from bayes_lds.io.design.resolve import Resolved, resolve
from bayes_lds.io.grid.table import joined
from bayes_lds.io.layout import sources
from bayes_lds.io.layout.cells import Missing, MissingOption, check_numbers
from bayes_lds.io.layout.sheet import Matched, Sheet
from bayes_lds.io.layout.source import (
    RolesOption,
    Source,
    Stated,
    ValuesOption,
    checked_roles,
    coordinate_names,
)
from bayes_lds.io.marks import KeepOption, as_numbers
from bayes_lds.io.words import find_column, role_of, show

_LAYOUT_ATTRS = (
    *("layout", "label_columns", "orientation", "separator", "decimal", "marks"),
    *("unused_rows", "unused_columns", "unused_arrays", "unused_descriptions", "absent_arrays"),
)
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
    values: ValuesOption
    names: str | None
    roles: RolesOption
    transpose: bool
    sheet: str | None
    layer: str | None


def read(source: Data, **options: Unpack[InputOptions]) -> xr.DataArray:
    """Read a time course into a ``(gene, array)`` DataArray, with NaN at its gaps.

    Parameters
    ----------
    source
        A file (text, Excel, Parquet, GEO, PCL, CDT, GCT or h5ad) with one gene per row under
        headers such as ``30``, ``30min`` or ``WT_2h_r1``, a long table, or an export of MaxQuant,
        FragPipe, DIA-NN, Spectronaut, Perseus, featureCounts or HTSeq. Also a DataFrame,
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
        A sample sheet (file or DataFrame): a row per array or per subject, with columns such as
        ``time``, ``subject`` and ``condition``. Arrays that it does not list are set aside.
    values
        The columns that hold measurements: words that their headers have, such as
        ``"LFQ intensity"``, a regular expression, or a list of headers.
    names
        The header of the column that names the genes.
    roles
        What columns of a long table or a sample sheet are, where their headers do not say, as in
        ``{"time": "hpi", "condition": ["Strain", "Food"]}``. The others are ``array``,
        ``subject`` and ``ignore``.
    transpose
        Whether genes are the columns.
    sheet
        Which sheet of a workbook to read.
    layer
        Which layer of an AnnData to read; by default ``X``.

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
    values: ValuesOption = None,
    names: str | None = None,
    roles: RolesOption = None,
    transpose: bool = False,
    sheet: str | None = None,
    layer: str | None = None,
) -> TimeCourse:
    """Validate anything that ``read`` accepts. The caller's data is never written to."""
    by_role = checked_roles(roles)
    listed = None if samples is None else Sheet.of(samples, by_role.get("array", []))
    stated = Stated(Missing.of(missing), values, names, by_role, listed, transpose)
    source = sources.load(data, stated, sheet, layer)
    limits.check_shape(*source.values.shape)
    for header in (each for headers in by_role.values() for each in headers):
        own = [h for _, h, _ in json.loads(source.attrs.get("label_columns", "[]"))]
        find_column(
            header,
            [
                *(listed.columns if listed else ()),
                *source.described,
                *(source.template.grid.headers if source.template else own),
            ],
            "roles",
        )
    given = {"time": times, "subject": subjects, "condition": conditions}
    source, found = _designed(
        source, stated, {n: each for n, each in given.items() if each is not None}
    )
    genes = _plain(source.genes, source.values.shape[0])
    arrays = _plain(source.arrays, source.values.shape[1])
    same_clock = (
        "time" in source.known
        and np.array_equal(source.known["time"], found.design.times)
        and times is None
    )
    kept = _LAYOUT_ATTRS + _CLOCK_ATTRS * same_clock
    attrs = {name: str(source.attrs[name]) for name in kept if name in source.attrs} | found.attrs
    if keep is None:
        keep = json.loads(source.attrs.get("kept", "null"))
    attrs |= {} if keep is None else {"kept": json.dumps(keep is True or as_numbers(keep))}
    numbers, marks = check_numbers(
        source.values, genes, arrays, stated.missing, keep, source.zero_is_missing
    )
    attrs |= {"marks": json.dumps(list(marks.items()))} if marks else {}
    unused = {
        h: each
        for h, each in found.unused.items()
        if role_of(h) != "array" and each != list(arrays)
    }
    attrs |= {"unused_descriptions": show(list(unused), 12)} if unused else {}
    further = zip(coordinate_names(list(unused), "description"), unused.values(), strict=True)
    annotations = {
        name: ("array", np.array(each, object)) for name, each in further
    } | source.annotations
    return TimeCourse(
        frozen(numbers),
        found.design,
        genes,
        arrays,
        annotations,
        attrs,
        source.undetected,
        source.template,
    )


def _designed(source: Source, stated: Stated, given: dict[str, Any]) -> tuple[Source, Resolved]:
    """With only the arrays that a sample sheet lists, unless it lists subjects."""
    if (sheet := stated.sheet) is None:
        return source, resolve(source, stated, given, None)
    source = replace(source, arrays=_plain(source.arrays, source.values.shape[1]))
    headers = list(map(joined, source.arrays if source.arrays is not None else ()))
    if matched := sheet.match(headers, source.titles or headers):
        sheet.refuse_misspelt(
            matched, [h for at, h in enumerate(headers) if at not in matched.rows]
        )
        source = source.only(np.array(list(matched.rows)))
    else:
        matched = _by_subject(source, stated, given, sheet)
    if matched is None:
        raise ValueError(
            f"No column of the sample sheet lists the table's arrays ({show(headers, 4)}) or all "
            f"of their subjects. Its column {sheet.keys[0]!r} has "
            f"{show(sheet.columns[sheet.keys[0]], 4)}."
        )
    described, taken = sheet.describe(matched), set(matched.rows.values())
    if absent := [
        name for row, name in enumerate(sheet.columns[matched.key]) if name and row not in taken
    ]:
        source = replace(source, attrs=source.attrs | {"absent_arrays": show(absent)})
    if not role_of(matched.key) and not stated.role_of(matched.key):
        del described[matched.key]
    return source, resolve(source, stated, given, described)


def _by_subject(
    source: Source, stated: Stated, given: dict[str, Any], sheet: Sheet
) -> Matched | None:
    try:
        subjects = resolve(source, stated, given | {"condition": None}, None).design.subjects
    except ValueError:  # then the sheet is the thing to correct
        return None
    return sheet.match_subjects(subjects.tolist()) if len(set(subjects)) > 1 else None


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
