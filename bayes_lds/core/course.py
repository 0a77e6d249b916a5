"""The one validated table that every verb and model works on."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Floats, Ints, frozen
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds._numerics.places import runs, true_places
from bayes_lds.core.design import Design
from bayes_lds.core.normalisation import Normalisation

DIMS = ("gene", "array")


class Cells(NamedTuple):
    """Some cells of a table, gene by gene. ``table[cells]`` gives their entries."""

    rows: Ints
    columns: Ints

    @classmethod
    def where(cls, mask: Bools, first_row: int = 0) -> Self:
        return cls(*true_places(np.ascontiguousarray(mask), first_row))

    def by_gene(self) -> tuple[Ints, Cells]:
        """The genes that have any of these cells, and the cells' places in a table of those."""
        genes, rows = runs(self.rows)
        return genes, Cells(rows, self.columns)


class Sites(NamedTuple):
    """For each cell, the Gaussian measurement that says most nearly what is known of it."""

    value: Floats  # NaN where nothing is known
    variance: Floats  # on top of the model's noise; 0 for a plain measurement


class Limits(NamedTuple):
    """What each gap says of its value y, by having been undetected, or detected and then hidden.

    That had the chance ``floor + (1 - floor) Phi(offset + slope y)``. The slope is 0 where a gap
    says nothing.
    """

    offset: Floats
    slope: Floats
    floor: Floats


class Trend(NamedTuple):
    """Weak genes vary more than strong ones, and have too few good values to show it themselves."""

    spreads: Floats  # (gene,) the sd that is usual at its level, over a typical gene's
    means: Floats  # (array,) what the array adds to every gene, whatever its spread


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
    below
        Where the table marks a gap as undetected, its limit, or infinity if none is stated. NaN
        elsewhere.
    hidden
        The gaps that were seen, and are withheld so that a model can be scored on them.
    sites
        For counts, and for gaps that say something of their values. A model may ignore them.
    limits
        What the sites at such gaps stand for, for a model that can use it exactly.
    trend
        Given with the sites.
    """

    values: Floats
    design: Design
    genes: pd.Index
    arrays: pd.Index
    annotations: dict[str, Any] = field(default_factory=dict)  # further coordinates
    attrs: dict[str, str] = field(default_factory=dict)  # how the source was laid out
    below: Floats | None = None
    template: Any = None  # of the input table, for writing back what was set aside
    hidden: Bools | None = None
    sites: Sites | None = None
    limits: Limits | None = None
    trend: Trend | None = None

    @cached_property
    def gaps(self) -> Bools:
        gaps, (n_genes, n_arrays) = np.empty(self.values.shape, bool), self.values.shape
        map_chunks(lambda rows: np.isnan(self.values[rows], gaps[rows]), n_genes, n_arrays // 8)
        return gaps

    @cached_property
    def normalisation(self) -> Normalisation:
        return Normalisation.detect(self.values, self.design)

    def with_values(self, values: Floats) -> Self:
        return self if values is self.values else replace(self, values=frozen(values))

    def with_sites(self, sites: Sites, limits: Limits, trend: Trend | None) -> Self:
        new = replace(self, sites=sites, limits=limits, trend=trend)
        vars(new).update(gaps=self.gaps, normalisation=self.normalisation)  # they still hold
        return new

    def hide(self, cells: Bools) -> Self:
        withheld, sites = cells & ~self.gaps, self.sites
        return replace(
            self,
            values=frozen(np.where(cells, np.nan, self.values)),
            hidden=withheld if self.hidden is None else withheld | self.hidden,
            sites=sites and sites._replace(value=np.where(withheld, np.nan, sites.value)),
        )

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
            below=part(self.below),
            template=None,
            hidden=part(self.hidden),
            sites=self.sites and Sites(*map(part, self.sites)),
            trend=self.trend and Trend(self.trend.spreads[rows], self.trend.means[columns]),
            limits=self.limits and Limits(*map(part, self.limits)),
        )

    def with_empty_arrays(self, design: Design, labels: list[str]) -> Self:
        """Of a table as it was read, before anything was hidden or observed."""
        widths = ((0, 0), (0, len(design)))
        return replace(
            self,
            values=frozen(np.pad(self.values, widths, constant_values=np.nan)),
            design=self.design.join(design),
            arrays=pd.Index([*map(str, self.arrays), *labels], dtype=object),
            annotations={n: each for n, each in self.annotations.items() if each[0] == "gene"},
            below=None
            if self.below is None
            else np.pad(self.below, widths, constant_values=np.nan),
        )

    def first_values(self, series: list[Ints] | None = None) -> Bools:
        """The earliest observed cell of each subject, or other series: a flat level rests on it."""
        first = np.zeros(self.values.shape, bool)
        for columns in series or self.design.series_columns:
            seen = ~self.gaps[:, columns]
            first[:, columns] = seen & (np.cumsum(seen, axis=1) == 1)
        return first

    def place(self, row: int, column: int) -> str:
        return place(self.genes, row, self.arrays[column])

    def coords(self) -> dict[str, Any]:
        labels = {"gene": self.genes, "array": self.arrays}
        marked = {} if self.below is None else {"below": (DIMS, self.below)}
        return labels | self.design.coords() | self.annotations | marked

    def to_xarray(self) -> xr.DataArray:
        return xr.DataArray(self.values.copy(), self.coords(), DIMS, "expression", self.attrs)


def place(genes: Any, row: int, header: Any) -> str:
    """A cell, for a message."""
    return f"gene {str(genes[row])!r} (row {row + 1}), column {str(header)!r}"
