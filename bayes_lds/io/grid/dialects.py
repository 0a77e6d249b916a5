"""Text formats that describe their own columns: GEO, GCT, PCL, CDT and Perseus."""

import csv
import re
from collections import defaultdict
from dataclasses import replace

from bayes_lds.io.grid.table import Described, Grid
from bayes_lds.io.grid.text import Content, split_text

_CLUSTER_ROWS = ("AID", "EWEIGHT", "EORDER")
_MOST_PREAMBLE = 100


def from_text(content: Content) -> Grid:
    begin = rb"^!(series_matrix|dataset)_table_begin\s*\n"
    if content[:1] in b"!^" and (table := re.search(begin, content, re.M)):
        return _geo(content[:], table.end())
    return _gct(content[:]) if content[:4] in (b"#1.2", b"#1.3") else annotated(split_text(content))


def annotated(grid: Grid) -> Grid:
    """With the rows under the header that Cluster or Perseus write marked as theirs."""
    firsts = grid.columns[0][:_MOST_PREAMBLE].to_pylist()
    if marked := [row for row, cell in enumerate(firsts) if cell.startswith("#!{")]:
        return _perseus(grid, marked[-1] + 1)
    if not {"GWEIGHT", "GID"} & set(grid.headers) and "EWEIGHT" not in firsts[:3]:
        return grid
    # A gene may be called AID, so only rows with nothing between their name and values count.
    n = next(
        (
            row
            for row, cell in enumerate(firsts)
            if cell not in _CLUSTER_ROWS or (cell == "AID" and (row or grid.headers[0] != "GID"))
        ),
        len(firsts),
    )
    return replace(grid, preamble=n, names_at=int(grid.headers[0] == "GID"))


def _perseus(grid: Grid, n: int) -> Grid:
    rows = {}
    for first, *rest in zip(*(each[:n].to_pylist() for each in grid.columns), strict=True):
        name, _, cell = first.removeprefix("#!{").partition("}")
        rows[name] = [cell, *rest]
    measured = [k for k, kind in enumerate(rows.get("Type", [])) if kind in ("E", "Main")]
    described = {name[2:]: cells for name, cells in rows.items() if name[:2] in ("C:", "N:")}
    return replace(grid, preamble=n, measured=measured or None, described=described)


def _geo(content: bytes, start: int) -> Grid:
    end = content.find(b"\n!", start)
    if end < 0:
        raise ValueError("the table has no end marker, so the file seems to be cut short.")
    grid, notes = split_text(content[start:end]), content[:start].decode()
    found = defaultdict[str, dict[str, str]](dict)  # by what is described, and then by sample
    samples = [each for each in grid.headers if each.startswith("GSM")] or grid.headers[1:]
    for key, line in re.findall(r"^!Sample_(title|characteristics_ch1)\t(.*)$", notes, re.M):
        for sample, cell in zip(
            samples, next(csv.reader([line.strip()], delimiter="\t")), strict=False
        ):
            name, colon, text = (key, ":", cell) if key == "title" else cell.partition(":")
            if colon:
                found[name.strip()][sample] = text.strip()
    for subset in notes.split("^SUBSET")[1:]:
        fields = dict(re.findall(r"^!subset_(\w+) = (.*?)\s*$", subset, re.M))
        for sample in fields.get("sample_id", "").split(","):
            found[fields.get("type", "")][sample] = fields.get("description", "")
    described: Described = {n: [each.get(h, "") for h in grid.headers] for n, each in found.items()}
    measured = [k for k, header in enumerate(grid.headers) if header in set(samples)]
    return replace(
        grid, titles=described.pop("title", None), described=described, measured=measured
    )


def _gct(content: bytes) -> Grid:
    _, sizes, header, body = [*content.split(b"\n", 3), b"", b""][:4]
    if len(numbers := [int(each) for each in re.findall(rb"\d+", sizes)]) < 2:
        raise ValueError("the second line of a GCT file must give its numbers of genes and arrays.")
    (n_genes, n_arrays), n_described = numbers[:2], sum(numbers[3:4])
    *lines, body = body.split(b"\n", n_described)
    grid = split_text(header + b"\n" + body).loaded()
    if len(grid) != n_genes:
        raise ValueError(f"it promises {n_genes} genes but holds {len(grid)}.")
    rows = csv.reader([line.decode().rstrip("\r") for line in lines], delimiter="\t")
    width = len(grid.headers)
    described = {row[0]: (row + [""] * width)[:width] for row in rows if row}
    return replace(grid, described=described, measured=list(range(max(width - n_arrays, 1), width)))
