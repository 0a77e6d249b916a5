"""The input table with the places of its values, so that all else can be written back untouched."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Ints
from bayes_lds.io.grid.table import Grid, first_rows, is_text


@dataclass(frozen=True, eq=False)
class Template:
    grid: Grid  # which may not have been read whole yet
    gene_of: Ints  # for each row, or for each column if transposed; -1 where it is set aside
    array_of: Ints  # for each row, or for each column if wide
    names_at: int  # the column that names the rows
    orientation: str = "wide"
    value_at: int = -1  # the column of a long table's values

    def loaded(self) -> Self:
        return replace(self, grid=self.grid.loaded())

    def holds(self, genes: np.ndarray) -> bool:
        """Whether these are its genes, in its order."""
        places = np.flatnonzero(self.gene_of >= 0)
        places = places[first_rows(self.gene_of[places])]
        if self.orientation == "transposed":
            return [self.grid.headers[k] for k in places] == list(genes)
        return list(self.grid.labels(self.names_at, places)) == list(map(str, genes))

    def only(self, arrays: Ints) -> Self:
        new = np.append(positions(np.isin(range(self.array_of.max() + 1), arrays)), -1)
        return replace(self, array_of=new[self.array_of])

    def to_dataset(self) -> xr.Dataset:
        """As a compressed Arrow stream, less a wide table's values, which a result holds."""
        columns = list(self.grid.loaded().columns)
        for k in np.flatnonzero(self.array_of >= 0) if self.orientation == "wide" else ():
            columns[k] = pc.if_else(
                pc.and_(self.gene_of >= 0, _is_number(columns[k])), None, columns[k]
            )
        table, sink = (
            pa.table(columns, list(map(str, range(len(columns))))),
            pa.BufferOutputStream(),
        )
        options = pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
            stream.write_table(table)
        variables = {
            "cells": ("byte", np.frombuffer(sink.getvalue(), np.uint8)),
            "gene_of": ("gene_place", self.gene_of.astype(np.int32)),
            "array_of": ("array_place", self.array_of.astype(np.int32)),
        }
        layout = {
            "orientation": self.orientation,
            "names_at": self.names_at,
            "value_at": self.value_at,
        }
        return xr.Dataset(variables, attrs=layout | {"headers": json.dumps(self.grid.headers)})

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        columns = pa.ipc.open_stream(stored["cells"].values.tobytes()).read_all().columns
        return cls(
            Grid(json.loads(stored.attrs["headers"]), columns),
            stored["gene_of"].values,
            stored["array_of"].values,
            int(stored.attrs["names_at"]),
            stored.attrs["orientation"],
            int(stored.attrs["value_at"]),
        )


def _is_number(cells: Any) -> Any:
    return pc.match_substring_regex(cells, r"^[-+.\d]") if is_text(cells) else pc.is_valid(cells)


def positions(chosen: Bools) -> Ints:
    """Each chosen item's place among them, and -1 for the others."""
    return np.where(chosen, np.cumsum(chosen) - 1, -1)
