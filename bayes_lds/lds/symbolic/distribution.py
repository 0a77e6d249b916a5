"""Gene profiles as a PyMC distribution, with their paths and levels integrated out."""

from typing import Any, Unpack

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_lds.core.scale import COUNTS
from bayes_lds.io.reading import Data, InputOptions, as_course, keeping_zeros
from bayes_lds.lds.dynamics import Dynamics
from bayes_lds.lds.kalman import replicate, rows_of, series_of
from bayes_lds.lds.record import PREFIX, as_numbers
from bayes_lds.lds.state_space import Matrix, StateSpace
from bayes_lds.lds.symbolic.ops import LogLikelihood
from bayes_lds.lds.system import System
from bayes_lds.observation.observer import GapsOption, Observer

_TRACE = 1e-10


def Profiles(
    name: str,
    dynamics: Dynamics,
    parameters: dict[str, Any] | None = None,
    *,
    observed: Data,
    mu: Any = 0.0,
    dims: tuple[str, str] | None = None,
    gaps: GapsOption = "learn",
    counts: bool = False,
    size_factors: Any = None,
    **options: Unpack[InputOptions],
) -> Any:
    """Add a table of gene profiles to the current ``pm.Model``.

    The log density has one term per gene, given each subject's first observed value. Predictive
    draws keep that value, and fill every other cell.

    Parameters
    ----------
    name
        The variable's name.
    dynamics
        Such as ``LocalLevel()`` or ``LocalLevel() + Oscillator(period=24)``.
    parameters
        A tensor for each parameter that ``dynamics`` leaves out: a scalar, or one value per gene.
        Add ``subject_variance`` and ``subject_ratio`` for subjects that share their condition's
        profile. The density is then given each condition's first value.
    observed
        Genes x arrays, in any form that :func:`read` takes. It is used as it is, with no change of
        scale.
    mu
        The mean that covariates give each cell; it broadcasts against the table. The flat level
        absorbs whatever is constant within a subject.
    dims
        Names for the two dimensions. Those the model lacks are added, with the table's labels.
    gaps, size_factors
        As in :func:`impute`. The detection curve is learned first, and then held fixed.
    counts
        Whether the table holds counts. The variable is then their log2 over the size factors, and
        its density allows for each count's own noise.
    times, subjects, conditions, missing
        As in :func:`read`.

    Returns
    -------
    TensorVariable
        The observed variable, registered in the model.

    Examples
    --------
    >>> import bayes_lds as bl, pymc as pm
    >>> with pm.Model():
    ...     q = pm.HalfNormal("q")
    ...     y = bl.Profiles("y", bl.LocalLevel(r=0.1), {"q": q}, observed=[[1.0, None, 2.0]])
    """
    course = as_course(observed, **keeping_zeros(options, counts, size_factors))
    observer = Observer.of(course, gaps, counts or size_factors is not None, size_factors)
    table = course.with_values(COUNTS.forward(course.values)) if observer.counts else course
    course = observer.see(table, dynamics).course
    named = {
        n
        for n, each in dynamics.subject_parameters.items()
        if each is not None or n in (parameters or {})
    }
    nested = bool(named) or dynamics.replicates == "shared"
    space, values = StateSpace(dynamics, course.design, nested), np.array(course.values)
    batch = _check_shapes(parameters or {}, space, len(values))
    model = pm.modelcontext(None)
    for dim, labels in zip(dims or (), (course.genes, course.arrays), strict=False):
        if dim not in model.dim_lengths:
            model.add_coord(dim, labels)

    variables = {n: getattr(each, "name", None) or "" for n, each in (parameters or {}).items()}
    record: dict[str, Any] = {
        "name": model.name_for(name),
        "model": dynamics.to_json(),
        "variables": variables,
    }
    record |= {"has_mean": not (np.isscalar(mu) and mu == 0), "nested": nested}
    record |= {"gaps": gaps, "counts": observer.counts, "genes": course.genes.tolist()}
    record |= {"arrays": course.arrays.tolist(), "design": course.design.to_frame().to_dict("list")}
    pm.Data(PREFIX + name, as_numbers(record))

    unscored = ~(~course.gaps & ~course.first_values(series_of(space.schedule))).any(axis=1)

    def logp(value: Any, mean: Any, *matrices: Any) -> Any:
        found = terms(value, mean, *matrices)
        # az.loo cannot take a term that is the same in every draw, as an empty gene's would be.
        return found + _TRACE * unscored * found.mean() if unscored.any() else found

    def terms(value: Any, mean: Any, *matrices: Any) -> Any:
        if course.sites is None:
            return log_likelihood(space, value - mean, list(matrices))
        sites, extra = np.hsplit(rows_of(course, space.schedule), 2)
        moved = pt.switch(course.gaps, 0, value) + (sites - np.nan_to_num(values))
        return log_likelihood(space, pt.concatenate([moved - mean, extra], axis=1), list(matrices))

    def random(mean: Any, *matrices: Any, rng: np.random.Generator, size: Any) -> Any:
        dense = (np.array(each, float, order="C") for each in matrices)
        system = System._make([*dense, dynamics.observe])
        first = course.first_values(series_of(space.schedule))
        return mean + replicate(values - mean, first, space.schedule, system, rng)

    return pm.CustomDist(
        name,
        pt.broadcast_to(pt.as_tensor(mu).astype("float64"), values.shape),
        *step_matrices(space, parameters or {}, batch),
        logp=logp,
        random=random,
        signature="(t),(u,d,d),(u,d,d),(d,d),()->(t)",
        observed=pt.constant(values),  # as a tensor, so that PyMC does not impute the gaps itself
        dims=dims,
    )


def log_likelihood(space: StateSpace, values: Any, matrices: list[Any]) -> Any:
    """(gene,) from a tensor of values with NaN at the gaps."""
    return LogLikelihood(space.model.observe, space.nested)(values, *space.schedule, *matrices)[0]


def step_matrices(space: StateSpace, parameters: dict[str, Any], batch: int) -> list[Any]:
    """The system's four arrays as tensors."""
    named = space.parameters | {n: pt.as_tensor(each) for n, each in parameters.items()}
    transition, process, initial = space.matrices(named)
    d = len(transition)

    def stack(matrix: Matrix, n_kinds: int) -> Any:
        zeros = np.zeros((n_kinds, 1)) if batch == 1 else pt.zeros((n_kinds, batch), "float64")
        entries = [(pt.as_tensor(entry) + zeros).T for row in matrix for entry in row]
        return pt.stack(entries, axis=-1).reshape((batch, n_kinds, d, d))

    kinds = len(space.steps)
    noise = pt.as_tensor(named["r"]) + pt.zeros(batch, "float64")
    return [stack(transition, kinds), stack(process, kinds), stack(initial, 1)[:, 0], noise]


def _check_shapes(parameters: dict[str, Any], space: StateSpace, n_genes: int) -> int:
    """Returns how many systems the parameters make."""
    if set(parameters) != set(space.free):
        raise ValueError(
            f"{space.model} needs the parameters {space.free}, not {list(parameters)}."
        )
    tensors = {name: pt.as_tensor(each) for name, each in parameters.items()}
    for name, tensor in tensors.items():
        if tensor.ndim > 1 or tensor.type.shape not in ((), (None,), (1,), (n_genes,)):
            raise ValueError(
                f"{name} must be a scalar, or hold one value for each of {n_genes} genes."
            )
    return n_genes if any(tensor.ndim for tensor in tensors.values()) else 1
