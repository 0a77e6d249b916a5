"""Find each series' delay."""

from typing import Literal, Unpack, get_args

import numpy as np
import xarray as xr

from bayes_lds.core.model import as_model
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability, whole_number
from bayes_lds.io.reading import Data
from bayes_lds.mispca.model import MisPCA
from bayes_lds.verbs.building import finish, predictions, provenance
from bayes_lds.verbs.tables import Table, TableOptions, read_course

type Method = Literal["bayes", "pca", "alternating", "exact", "sequential"]
METHODS = get_args(Method.__value__)


def align(
    data: Data,
    model: MisPCA | None = None,
    *,
    method: Method = "bayes",
    over: Literal["subject", "gene"] | None = None,
    restarts: int = 8,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: Seed = None,
    **options: Unpack[TableOptions],
) -> xr.DataTree:
    """Estimate a common signature, and how much earlier or later each series shows it.

    Parameters
    ----------
    data
        As in :func:`impute`.
    model
        By default ``MisPCA()``, or a circular one for the poster's methods.
    method
        ``"bayes"`` sums over the shifts. The others are the poster's, for complete, evenly spaced,
        circular series of rank one: plain ``"pca"``, ``"alternating"`` (A-MisPCA), ``"exact"`` and
        ``"sequential"``.
    over
        What has a delay. By default subjects if there are several, and otherwise genes.
    restarts
        How many starts ``"alternating"`` tries.
    ci_prob, scale, seed, gaps, counts, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataTree
        The group ``aligned`` holds ``delay`` (later is larger; only differences mean anything),
        ``signature``, ``loading``, the aligned ``data`` and ``explained_variance``; and for
        ``"bayes"`` each series' ``stretch``, and intervals. ``docs/alignment.md`` lists the rest.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.MisPCA(max_shift=5), 40, times=range(24), snr=50, seed=0)["data"]
    >>> fit = bl.align(data)
    >>> fit.attrs["signal"], fit["aligned/delay"].shape
    (1, (40,))
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
    model = MisPCA(boundary="open" if method == "bayes" else "circular") if model is None else model
    ci_prob = probability(ci_prob)
    restarts = whole_number(restarts, "restarts")
    seed = fix_seed(seed)
    table = Table.prepare(read_course(data, options), scale, options, as_model(model))
    rng, lens = np.random.default_rng(seed), table.see(model)
    fit, found = model.align(lens.course, method, over, restarts, ci_prob, rng)
    found.groups["aligned"].attrs["scale"] = str(table.scale)
    found |= Findings(attrs={"method": method}, notes=table.notes())
    cells = Findings() if fit is None else predictions(lens.wrap(fit), table, ci_prob)
    return finish(provenance(model, table, lens, seed) | cells | found)
