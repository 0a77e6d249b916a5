"""Measure error and coverage on the user's own table, by hiding values that are known."""

from collections.abc import Iterator, Mapping
from typing import Unpack

import numpy as np
import pandas as pd

from bayes_lds.baselines.low_rank import BPCA, SVDImpute
from bayes_lds.baselines.neighbours import KNNImpute
from bayes_lds.baselines.per_gene import GeneAverage, Interpolation
from bayes_lds.data.course import Data, InputOptions, TimeCourse, as_course
from bayes_lds.data.hiding import FEWEST_LEFT, hideable, like_real_gaps
from bayes_lds.data.normalisation import detect_normalisation
from bayes_lds.data.results import Seed, fix_seed
from bayes_lds.data.scale import ScaleOption, choose_scale
from bayes_lds.model import Model, as_model
from bayes_lds.numerics.compiled import Bools, Floats
from bayes_lds.numerics.parallel import report
from bayes_lds.numerics.rows import row_moments
from bayes_lds.verbs.fitted import check_ci_prob
from bayes_lds.verbs.imputation import default_model

BASELINES = (BPCA(), KNNImpute(), SVDImpute(), Interpolation(), GeneAverage())
_MOST_GENES = 10_000
_ENOUGH_CELLS, _MOST_TRIALS, _ARRAY_TRIALS = 1000, 8, 3
_LEAST_RATE = 0.03


def self_check(
    data: Data,
    models: Model | Mapping[str, Model] | None = None,
    *,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: Seed = None,
    **options: Unpack[InputOptions],
) -> pd.DataFrame:
    """Hide observed values in the pattern of the real gaps, fill them, and score each method.

    Rows that were centred or scaled are so again after hiding; otherwise their sums would give
    the hidden values away. At most 10,000 genes are used.

    Parameters
    ----------
    data
        As in :func:`impute`.
    models
        One model, to be set beside the baselines, or every model by name. By default, the default.
    ci_prob, scale, seed, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataFrame
        One row per ``method`` and kind of ``gaps`` (``cells``, and ``arrays`` if the table has
        empty ones), best first: ``rmse`` on the modelled scale, the intervals' ``coverage`` and
        mean ``width``, and how many hidden ``cells`` were scored.
    """
    check_ci_prob(ci_prob)
    rng, course = np.random.default_rng(fix_seed(seed)), as_course(data, **options)
    if not isinstance(models, Mapping):
        first = default_model(course) if models is None else as_model(models)
        models = {str(each).removesuffix("()"): each for each in (first, *BASELINES)}
    fixed = any(as_model(model).fixes_scale for model in models.values())
    chosen = choose_scale(course.values, scale, fixed)
    usable = np.flatnonzero(row_moments(course.values)[0] > 0)
    course = course.take(np.sort(rng.permutation(usable)[:_MOST_GENES]))
    values = chosen.forward(course.values)
    normalisation, trials = detect_normalisation(values, course.design), list(_trials(values, rng))
    if not trials:
        raise ValueError(f"Nothing can be hidden: no gene has more than {FEWEST_LEFT} values.")
    scores: list[pd.DataFrame] = []
    for gaps, hidden in trials:
        shown, truth = normalisation.redo(np.where(hidden, np.nan, values), values)
        for name, model in models.items():
            report("Self-check", len(scores), len(trials) * len(models))
            cells = _score(model, course.with_values(shown), truth, hidden, ci_prob)
            scores.append(cells.assign(method=name, gaps=gaps))
    grouped = pd.concat(scores).groupby(["gaps", "method"], sort=False)
    table = grouped.mean().assign(cells=grouped.size())
    table["rmse"] **= 0.5
    table = table.reset_index("gaps").sort_values(["gaps", "rmse"], ascending=[False, True])
    table.attrs = {"scale": str(chosen), "ci_prob": ci_prob}
    return table


def _score(
    model: Model, shown: TimeCourse, truth: Floats, hidden: Bools, ci_prob: float
) -> pd.DataFrame:
    estimate, _, lower, upper = model.fit(shown).predict(shown, ci_prob).cells[:, hidden]
    known = truth[hidden]
    inside = (lower <= known) & (known <= upper)
    scores = {"rmse": (estimate - known) ** 2, "coverage": inside, "width": upper - lower}
    return pd.DataFrame(scores).dropna()


def _trials(values: Floats, rng: np.random.Generator) -> Iterator[tuple[str, Bools]]:
    live, n_hidden = np.flatnonzero(~np.isnan(values).all(axis=0)), 0
    for _ in range(_MOST_TRIALS if len(values) else 0):
        if (hidden := like_real_gaps(values, _LEAST_RATE, rng)).any():
            yield "cells", hidden
        if (n_hidden := n_hidden + int(hidden.sum())) >= _ENOUGH_CELLS:
            break
    for column in rng.permutation(live)[:_ARRAY_TRIALS] if len(live) < values.shape[1] else []:
        if (hidden := hideable(values, np.arange(values.shape[1]) == column)).any():
            yield "arrays", hidden
