"""The one validated table that every verb and model works on."""

from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayes_lds._numerics.compiled import Bools, Floats, Ints, frozen
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds._numerics.places import runs, true_places
from bayes_lds.core.design import Design
from bayes_lds.core.normalisation import Normalisation

DIMS = ("gene", "array")


class Kind(IntEnum):
    """How a cell was observed. Only seen and counted cells have a value."""

    SEEN = 0
    COUNTED = 1
    MISSING = 2  # for no known reason
    UNDETECTED = 3
    HIDDEN = 4  # it was seen, and is withheld so that a model can be scored on it


class Cells(NamedTuple):
    """Some cells of a table, gene by gene. ``table[cells]`` gives their entries."""

    rows: Ints
    columns: Ints

    @classmethod
    def where(cls, mask: Bools, first_row: int = 0) -> Self:
        return cls(*true_places(np.ascontiguousarray(mask), first_row))

    def by_gene(self) -> tuple[Ints, "Cells"]:
        """The genes that have any of these cells, and the cells' places in a table of those."""
        genes, rows = runs(self.rows)
        return genes, Cells(rows, self.columns)


@dataclass(frozen=True, eq=False)
class TimeCourse:
    """A read-only genes x arrays matrix with NaN at the gaps, and its labels.

    Attributes
    ----------
    values
        The matrix, on the scale that the model works on.
    design
        Each array's ``times``, ``subjects`` and ``conditions``.
    genes, arrays
        The labels of the rows and columns.
    extra_variance
        Each cell's known variance on top of the model's noise, if any has one.
    """

    values: Floats
    design: Design
    genes: pd.Index
    arrays: pd.Index
    annotations: dict[str, Any] = field(default_factory=dict)  # further coordinates
    attrs: dict[str, str] = field(default_factory=dict)  # how the source was laid out
    stated_kinds: NDArray[np.uint8] | None = None  # None, to save memory, if NaN says it all
    extra_variance: Floats | None = None

    @cached_property
    def gaps(self) -> Bools:
        gaps, (n_genes, n_arrays) = np.empty(self.values.shape, bool), self.values.shape
        map_chunks(lambda rows: np.isnan(self.values[rows], gaps[rows]), n_genes, n_arrays // 8)
        return gaps

    @property
    def kinds(self) -> NDArray[np.uint8]:
        """Each cell's :class:`Kind`."""
        if self.stated_kinds is None:
            return np.where(self.gaps, np.uint8(Kind.MISSING), np.uint8(Kind.SEEN))
        return self.stated_kinds

    @cached_property
    def normalisation(self) -> Normalisation:
        return Normalisation.detect(self.values, self.design)

    def with_values(self, values: Floats) -> Self:
        return self if values is self.values else replace(self, values=frozen(values))

    def hide(self, cells: Bools) -> Self:
        kinds = np.where(cells & ~self.gaps, np.uint8(Kind.HIDDEN), self.kinds)
        values = frozen(np.where(cells, np.nan, self.values))
        return replace(self, values=values, stated_kinds=kinds)

    def take(self, rows: Ints | slice = slice(None), columns: Ints | slice = slice(None)) -> Self:
        def part(table: Any) -> Any:
            return None if table is None else table[rows][:, columns]

        return replace(
            self,
            values=frozen(part(self.values)),
            design=self.design.take(columns),
            genes=self.genes[rows],
            arrays=self.arrays[columns],
            annotations={
                name: (dim, labels[rows if dim == "gene" else columns])
                for name, (dim, labels) in self.annotations.items()
            },
            stated_kinds=part(self.stated_kinds),
            extra_variance=part(self.extra_variance),
        )

    def with_empty_arrays(self, design: Design, labels: list[str]) -> Self:
        def padded(table: Any, entry: float) -> Any:
            widths = ((0, 0), (0, len(design)))
            return None if table is None else np.pad(table, widths, constant_values=entry)

        return replace(
            self,
            values=frozen(padded(self.values, np.nan)),
            design=self.design.join(design),
            arrays=pd.Index([*map(str, self.arrays), *labels], dtype=object),
            annotations={n: each for n, each in self.annotations.items() if each[0] == "gene"},
            stated_kinds=padded(self.stated_kinds, Kind.MISSING),
            extra_variance=padded(self.extra_variance, 0.0),
        )

    def first_values(self) -> Bools:
        """Each subject's earliest observed cell, on which a model with a flat level conditions."""
        first = np.zeros(self.values.shape, bool)
        for columns in self.design.series_columns:
            seen = ~self.gaps[:, columns]
            first[:, columns] = seen & (np.cumsum(seen, axis=1) == 1)
        return first

    def place(self, row: int, column: int) -> str:
        return place(self.genes, row, self.arrays[column])

    def coords(self) -> dict[str, Any]:
        labels = {"gene": self.genes, "array": self.arrays}
        return labels | self.design.coords() | self.annotations

    def to_xarray(self) -> xr.DataArray:
        return xr.DataArray(self.values.copy(), self.coords(), DIMS, "expression", self.attrs)


def place(genes: Any, row: int, header: Any) -> str:
    """A cell, for a message."""
    return f"gene {str(genes[row])!r} (row {row + 1}), column {str(header)!r}"
