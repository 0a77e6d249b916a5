"""Find the genes that change, differ or cycle."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, Unpack

import numpy as np
import xarray as xr
from scipy.special import expit, logit

from bayes_lds._numerics.compiled import Ints
from bayes_lds._numerics.rows import spread_sample
from bayes_lds.core.course import DIMS, TimeCourse
from bayes_lds.core.model import Model, as_model
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability
from bayes_lds.io.reading import Data
from bayes_lds.io.words import show
from bayes_lds.mixture.model import ProfileMixture
from bayes_lds.screening.calls import q_values
from bayes_lds.screening.covariates import CovariatesOption, as_columns, named_covariates
from bayes_lds.screening.findings import Asked, answer, by_gene_coords
from bayes_lds.screening.rivals import compare_by_gene
from bayes_lds.verbs.building import finish, provenance
from bayes_lds.verbs.tables import Table, TableOptions, read_course

type QuestionName = Literal["change", "difference", "rhythm"]


def screen(
    data: Data,
    question: QuestionName | tuple[Model, Model] = "change",
    *,
    period: float | None = None,
    pair: Sequence[str] | None = None,
    covariates: CovariatesOption = None,
    min_effect: float = 0.0,
    fdr: float = 0.05,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: Seed = None,
    **options: Unpack[TableOptions],
) -> xr.DataTree:
    """Weigh, for every gene, a model in which it responds against one in which it does not.

    Parameters
    ----------
    data
        As in :func:`impute`. Leave gaps empty and counts as they are.
    question
        ``"change"``: its profile is not flat. ``"difference"``: the conditions have different
        profiles. ``"rhythm"``: it cycles. Or your own two Kalman models, the null first.
    period
        Of a rhythm, in the unit of the times. By default it is learned from the table.
    pair
        Two conditions to keep, the reference first. By default all are kept, and the table's first
        is the reference.
    covariates
        What to allow for: columns of the sample sheet by name, or a dictionary of values by array.
        By default, the columns that are headed like a batch, sex, age or RIN. ``[]`` is none.
    min_effect
        Count only responses larger than this, on the modelled scale: 1 is twofold on log2.
    fdr
        The share of false calls that you accept among the genes marked ``called``.
    ci_prob, scale, gaps, counts, size_factors, times, subjects, conditions, samples
        As in :func:`impute`.
    seed
        Only your own pair of models needs it.

    Returns
    -------
    DataTree
        Its group ``screened`` holds ``q_value``, ``probability``, ``log_bayes_factor`` and
        ``effect`` by gene, in the input's order, and ``profiles`` the fitted profiles.
        :func:`to_frame` gives the ranked table. ``docs/screening.md`` lists the rest.

    Examples
    --------
    >>> import bayes_lds as bl, numpy as np
    >>> values = np.random.default_rng(0).normal(8, 0.3, (300, 12))
    >>> values[7, 6:] += 3
    >>> hits = bl.screen(values, "change", times=np.repeat([0, 1, 2, 4], 3))
    >>> print(*bl.to_frame(hits).loc[0, ["gene", "called", "direction"]])
    7 True up
    """
    fdr, ci_prob, seed = probability(fdr, "fdr", 0.05), probability(ci_prob), fix_seed(seed)
    models = _checked(question, period, min_effect, covariates)
    course = read_course(data, options)
    described = {} if models else named_covariates(course, covariates)
    table = Table.prepare(course, scale, options, *(models or [ProfileMixture()]))
    kept, conditions = _kept_arrays(course, pair)
    kept, copies = _without_copies(course, kept)
    course = course.take(columns=kept)
    table = Table.on(course, table.scale, table.observer.take(kept))
    lens = table.see(models[1] if models else ProfileMixture())
    if models:
        found = _own_pair(models, lens.course, seed)
    else:
        columns = {name: as_columns(name, each.iloc[kept]) for name, each in described.items()}
        columns = {name: each for name, each in columns.items() if each.size}
        found = answer(
            Asked(str(question), period, conditions, columns, min_effect, fdr, ci_prob),
            lens,
            table.scale,
        )
    screened = found.groups["screened"]
    screened["called"] = screened["q_value"] <= fdr
    screened.attrs |= {"fdr": fdr, "ci_prob": ci_prob, "n_called": int(screened["called"].sum())}
    offsets = found.groups["unwanted"]["offset"].values if "unwanted" in found.groups else 0
    cells = {
        "value": (DIMS, course.values),
        "normalised": (DIMS, lens.natural(lens.course.values - offsets, table.scale)),
    }
    found.groups["data"] = xr.Dataset(cells, course.coords())
    return finish(
        provenance(None, table, lens, seed) | found | Findings(notes=table.notes() + copies)
    )


def _checked(
    question: Any, period: Any, min_effect: Any, covariates: Any
) -> tuple[Model, Model] | None:
    if not isinstance(min_effect, Real) or not 0 <= float(min_effect) < np.inf:
        raise ValueError(f"min_effect must be a number, zero or more; got {min_effect!r}.")
    if period is not None and question != "rhythm":
        raise ValueError("period= (--period) is for the question 'rhythm'.")
    if period is not None and (not isinstance(period, Real) or not 0 < float(period) < np.inf):
        raise ValueError(f"period must be a number above zero, in the times' unit; got {period!r}.")
    if isinstance(question, tuple | list) and len(question) == 2:
        if min_effect or covariates is not None:
            raise ValueError("min_effect= and covariates= do not apply to your own pair of models.")
        return as_model(question[0]), as_model(question[1])
    if question not in ("change", "difference", "rhythm"):
        raise ValueError(
            f"Ask 'change', 'difference' or 'rhythm', or give a pair of models; got {question!r}."
        )
    return None


def _kept_arrays(course: TimeCourse, pair: Sequence[str] | None) -> tuple[Ints, list[str]]:
    """Those of the chosen conditions that have any values, and the conditions in order."""
    labels, live = course.design.conditions, ~course.gaps.all(axis=0)
    conditions = list(dict.fromkeys(labels[live].tolist()))
    if pair is not None:
        chosen = [pair] if isinstance(pair, str) else list(map(str, pair))
        if len(chosen) != 2 or len(set(chosen) & set(conditions)) != 2:
            raise ValueError(
                f"pair must name two of the conditions {show(conditions)}; got {pair!r}."
            )
        conditions = chosen
    return np.flatnonzero(live & np.isin(labels, conditions)), conditions


def _without_copies(course: TimeCourse, kept: Ints) -> tuple[Ints, list[str]]:
    """A baseline that was pasted under each condition would pass for independent evidence."""
    sample = np.nan_to_num(course.values[spread_sample(course.values, 500)][:, kept])
    if len(sample) < 20:  # so few genes can agree by chance
        return kept, []
    firsts = np.sort(np.unique(sample, axis=1, return_index=True)[1])
    copies = course.arrays[np.delete(kept, firsts)].tolist()
    return kept[firsts], [
        f"These arrays are copies of others, and were left out: {show(copies)}."
    ] * bool(copies)


def _own_pair(models: tuple[Model, Model], course: TimeCourse, seed: int) -> Findings:
    logs, share = compare_by_gene(models, course, np.random.default_rng(seed))
    chance = expit(logs + logit(share))
    columns = {"q_value": q_values(chance, logs), "probability": chance, "log_bayes_factor": logs}
    screened = xr.Dataset(
        {name: ("gene", each) for name, each in columns.items()},
        by_gene_coords(course),
        {"share": share},
    )
    attrs = {"question": f"{models[1]} against {models[0]}"}
    return Findings({"screened": screened}, attrs)
