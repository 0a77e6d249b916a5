"""Take a user's own PyMC fit of ``bl.Profiles`` for a result."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from bayes_lds._numerics.rows import evenly
from bayes_lds.core.model import Model
from bayes_lds.core.posterior import DRAW_DIMS, Findings
from bayes_lds.io.reading import as_course
from bayes_lds.io.results import Result
from bayes_lds.lds.fit import KalmanFit
from bayes_lds.lds.per_gene import Population
from bayes_lds.lds.record import records_in
from bayes_lds.lds.shared import Shared
from bayes_lds.lds.state_space import StateSpace
from bayes_lds.verbs.building import finish, predictions, provenance
from bayes_lds.verbs.tables import Table

_NODES = 64


def adopted(fit: Result) -> Result:
    """Anything else comes back as it is. Parameters by gene are summed up by their population."""
    if not isinstance(fit, xr.DataTree) or not (records := records_in(fit)):
        return fit
    (record, *others), model = records, Model.from_json(records[0]["model"])
    if others or record["has_mean"]:
        raise ValueError("Only a PyMC model with one bl.Profiles, and no mu=, can stand for a fit.")
    if unnamed := [n for n, each in record["variables"].items() if each not in fit["posterior"]]:
        raise ValueError(
            f"The trace has no draws of {unnamed[0]!r}. Give bl.Profiles a variable of the model "
            "for it, such as a pm.Deterministic, or set it in the dynamics."
        )
    observed = np.asarray(fit["observed_data"][record["name"]])
    if record["counts"]:
        raise ValueError("A trace of counts does not hold them. Use bl.sample for such a table.")
    labels = {"gene": record["genes"], "array": record["arrays"]}
    data = xr.DataArray(
        observed,
        labels | {n: ("array", each) for n, each in record["design"].items()},
        ("gene", "array"),
    )
    draws = {
        name: fit["posterior"].to_dataset()[each] for name, each in record["variables"].items()
    }
    by_gene = any(each.ndim > 2 for each in draws.values())
    dynamics: Any = replace(model, **dict[str, Any](pooling="partial" if by_gene else "shared"))
    table = Table.prepare(as_course(data, keep=True), "linear", {"gaps": record["gaps"]}, dynamics)
    lens, space = table.see(dynamics), StateSpace(dynamics, table.original.design, record["nested"])
    columns = [draws[name].values.reshape(-1, draws[name][0, 0].size) for name in space.free]
    logs = np.log(np.stack(np.broadcast_arrays(*(c[evenly(len(c), _NODES)] for c in columns)), -1))
    logs = logs.reshape(-1, len(columns))
    spread = np.atleast_2d(np.cov(logs.T)) + 1e-6 * np.eye(len(columns))
    nodes = (
        Population(logs.mean(axis=0), spread)
        if by_gene
        else Shared(logs, np.full(len(logs), 1 / len(logs)))
    )
    latent = KalmanFit(
        lens.course, space, nodes, np.zeros(observed.shape[1]) if space.nested else None
    )
    posterior = {
        name: ((*DRAW_DIMS, "gene")[: each.ndim], each.values) for name, each in draws.items()
    }
    groups = latent.groups(np.random.default_rng(0)) | {"posterior": xr.Dataset(posterior)}
    found = predictions(lens.wrap(latent), table, 0.9) | provenance(dynamics, table, lens, 0)
    return finish(found | Findings(groups, {"converged": 1}))
