"""From a fit's predictions to a result."""

from typing import Any

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Bools, frozen
from bayes_lds._numerics.places import put
from bayes_lds.core.course import DIMS, Cells
from bayes_lds.core.fit import Fit, Predictor
from bayes_lds.core.model import Model
from bayes_lds.core.notes import warn
from bayes_lds.core.posterior import Findings
from bayes_lds.io.results import stamp
from bayes_lds.observation.lens import Lens
from bayes_lds.verbs.tables import Table

SUMMARIES = ("estimate", "sd", "lower", "upper")


def predictions(fit: Fit, table: Table, ci_prob: float) -> Findings:
    """The groups that describe cells and genes."""
    course, attrs = table.original, {"ci_prob": ci_prob, "scale": str(table.scale)}
    missing = fit.course.gaps
    cells, n_unfilled = summaries(fit, fit.predict, missing, table, ci_prob)
    counts = count_gaps(missing, n_unfilled) | {"n_arrays": missing.shape[1]}
    cells |= {
        name: (DIMS, each)
        for name, each in (
            {"missing": missing, "absent": np.zeros(missing.shape, bool)} | fit.flags()
        ).items()
    }
    groups = {"imputed": xr.Dataset(cells, course.coords(), attrs | counts)}
    if parameters := fit.gene_parameters():
        by_gene = {name: ("gene", values) for name, values in parameters.items()}
        groups["genes"] = xr.Dataset(by_gene, {"gene": course.genes})
    return Findings(groups)


def summaries(
    fit: Fit, predictor: Predictor, wanted: Bools, table: Table, ci_prob: float
) -> tuple[dict[str, Any], int]:
    """Predictions at the wanted cells, and how many got none. Other cells come back exactly."""
    values, inverse = frozen(table.original.values), table.scale.inverse
    tables = np.empty((len(SUMMARIES), *values.shape))

    def fill(rows: slice) -> int:
        cells, parts = Cells.where(wanted[rows], rows.start), [np.empty(0)] * len(SUMMARIES)
        if len(cells.rows):
            belief = predictor(cells)
            parts = [
                belief.estimate(table.scale),
                belief.sd,
                *map(inverse, belief.interval(ci_prob)),
            ]
        whole = tuple(frozen(np.broadcast_to(part, len(cells.rows))) for part in parts)
        put(values, (rows.start, rows.stop), *cells, whole, tables)
        return int(np.count_nonzero(np.isnan(whole[0])))

    n_unfilled = sum(fit.in_blocks(fill, "Filling gaps"))
    variables = {name: (DIMS, each) for name, each in zip(SUMMARIES, tables, strict=True)}
    return variables | {"sd": (DIMS, tables[1], {"scale": str(table.scale)})}, n_unfilled


def count_gaps(missing: Bools, n_unfilled: int) -> dict[str, int]:
    n_missing, n_empty = np.count_nonzero(missing), missing[missing[:, 0]].all(axis=1).sum()
    return {"n_missing": int(n_missing), "n_unfilled": n_unfilled, "n_empty_genes": int(n_empty)}


def provenance(model: Model | None, table: Table, lens: Lens, seed: int) -> Findings:
    """Where a result came from, and how its values were found to have been observed."""
    attrs = stamp(model, seed) | table.scale.attrs() | table.original.attrs
    found = Findings(attrs=attrs | {"gaps": table.observer.gaps}) | lens.findings(table.scale)
    if table.original.template:
        found.groups["source"] = table.original.template.to_dataset()
    if "arrays" in found.groups:
        found.groups["arrays"].attrs["given"] = int(table.observer.size_factors is not None)
    return found


def finish(findings: Findings) -> xr.DataTree:
    """The result. What needs attention is both kept in it and raised as a warning."""
    warn(findings.notes)
    groups = {name: xr.DataTree(group) for name, group in findings.groups.items()}
    result = xr.DataTree(children=groups)
    result.attrs = findings.attrs | {"notes": "\n".join(findings.notes)}
    return result
