"""A table as it was found."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayes_lds.io.formulas import unguarded

type Described = dict[str, list[str]]  # by what is described: a text for each column, or array


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    columns: list[Any]  # Arrow arrays, of text or of numbers
    separator: str = "\t"
    titles: list[str] | None = None  # by column, where they say more than the headers
    described: Described = field(default_factory=dict)
    measured: list[int] | None = None  # the columns of values, where the format says which
    names_at: int | None = None  # and the column of names
    preamble: int = 0  # the first rows, which are the format's own and no genes
    # If there is one, ``columns`` holds only the first rows. It takes those to read as text, and
    # those to read as numbers if they are.
    reader: Callable[[Collection[int], Collection[int]], list[Any]] | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    def texts(self, column: int, rows: np.ndarray | None = None) -> Any:
        """An Arrow array of text, empty where there is no value."""
        cells = self.columns[column] if rows is None else self.columns[column].take(rows)
        return unguarded(cells) if is_text(cells) else pc.fill_null(pc.cast(cells, pa.string()), "")

    def labels(self, column: int, rows: np.ndarray | None = None) -> np.ndarray:
        return self.texts(column, rows).to_numpy(zero_copy_only=False)

    def loaded(self, texts: Collection[int] | None = None, numbers: Collection[int] = ()) -> Self:
        """With all of its rows. Columns that were not asked for may be None."""
        if self.reader is None:
            return self
        columns = self.reader(range(len(self.headers)) if texts is None else {0, *texts}, numbers)
        grid = replace(self, columns=columns, reader=None)
        if texts is None:
            return grid.without_blanks()
        return grid if _filled(columns[0]).all() else self.loaded()

    def rows(self, kept: np.ndarray) -> Self:
        if kept.all():
            return self
        return replace(self, columns=[None if c is None else c.filter(kept) for c in self.columns])

    def without_blanks(self) -> Self:
        """Spreadsheets pad a table with blank rows, and with blank columns that have no header."""
        kept = [k for k, h in enumerate(self.headers) if h or _filled(self.columns[k]).any()] or [0]
        grid = replace(
            self, headers=[self.headers[k] for k in kept], columns=[self.columns[k] for k in kept]
        )
        grid = replace(
            grid, described={n: [each[k] for k in kept] for n, each in self.described.items()}
        )
        if _filled(grid.columns[0]).all():
            return grid
        return grid.rows(np.any([_filled(each) for each in grid.columns], axis=0))

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, index: bool) -> Self:
        headers, columns = list(map(joined, frame.columns)), [as_arrow(c) for _, c in frame.items()]
        if not index:
            return cls(headers, columns)
        names = pa.array(list(map(joined, frame.index)), pa.string())
        return cls([str(frame.index.name or "gene"), *headers], [names, *columns])


def joined(label: object) -> str:
    return "_".join(map(str, label)) if isinstance(label, tuple) else str(label)


def as_arrow(cells: pd.Series) -> Any:
    if cells.dtype.kind in "iuf":
        return pa.array(cells, from_pandas=True)
    if pd.api.types.infer_dtype(cells) in ("timedelta", "timedelta64"):
        hours = pd.to_timedelta(cells) / pd.Timedelta(hours=1)
        cells = hours.map("{:.15g}h".format).where(hours.notna())
    return pa.array(cells.astype(object).map(str).where(cells.notna().to_numpy(), ""), pa.string())


def codes_of(*columns: Any) -> np.ndarray:
    """A number for each row's combination of cells, in order of first appearance."""
    codes: np.ndarray = np.zeros(0)
    for cells in columns:
        encoded = pa.chunked_array(
            cells if hasattr(cells, "chunks") else [cells]
        ).dictionary_encode("encode")
        own = np.concatenate([each.indices for each in encoded.chunks], dtype=np.int64)
        codes = pd.factorize(codes * (own.max() + 1) + own)[0] if len(codes) else own
    return codes


def first_rows(codes: np.ndarray) -> np.ndarray:
    """Where each such number first appears."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def is_text(cells: Any) -> bool:
    return pa.types.is_string(cells.type)


def _filled(cells: Any) -> np.ndarray:
    filled = (
        pc.invert(pc.or_(pc.equal(pc.binary_length(cells), 0), pc.ascii_is_space(cells)))
        if is_text(cells)
        else pc.is_valid(cells)
    )
    return filled.to_numpy(zero_copy_only=False)
