"""Measure error and coverage on the user's own table, by hiding values that are known."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.parallel import report
from bayes_lds.baselines.low_rank import BPCA, SVDImpute
from bayes_lds.baselines.neighbours import KNNImpute
from bayes_lds.baselines.per_gene import GeneAverage, Interpolation
from bayes_lds.core.holdout import Holdout, intervals
from bayes_lds.core.model import Model
from bayes_lds.core.notes import warn
from bayes_lds.core.patterns import FEWEST_LEFT, hideable, like_real_gaps
from bayes_lds.core.scale import ScaleOption
from bayes_lds.core.settings import Seed, fix_seed, probability
from bayes_lds.evaluate.methods import Method, as_method
from bayes_lds.io.reading import Data
from bayes_lds.mixture.model import ProfileMixture
from bayes_lds.observation.trials import trials_by_curve
from bayes_lds.verbs.tables import Table, TableOptions, read_course

BASELINES = (BPCA(), KNNImpute(), SVDImpute(), Interpolation(), GeneAverage())
_MOST_GENES = 10_000
_ENOUGH_CELLS, _MOST_TRIALS, _ARRAY_TRIALS = 1000, 8, 3
_LEAST_RATE = 0.03


def self_check(
    data: Data,
    models: Method | Mapping[str, Method] | None = None,
    *,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: Seed = None,
    **options: Unpack[TableOptions],
) -> pd.DataFrame:
    """Hide observed values in the pattern of the real gaps, fill them, and score each method.

    Rows that were centred or scaled are so again after hiding; otherwise their sums would give
    the hidden values away. At most 10,000 genes are used.

    Parameters
    ----------
    data
        As in :func:`impute`.
    models
        One method, to be set beside the baselines, or every method by name, in any form that
        :func:`run_study` takes. By default, the default model.
    ci_prob, scale, seed, gaps, counts, times, subjects, conditions, missing
        As in :func:`impute`.

    Returns
    -------
    DataFrame
        One row per ``method`` and kind of ``gaps``, best first: ``rmse`` on the modelled scale, the
        intervals' ``coverage`` and mean ``width``, and how many hidden ``cells`` were scored; one
        that is left empty counts as the gene's average. The
        kinds are ``low`` (hidden by the detection curve, if there is one), ``cells``, and
        ``arrays`` (if the table has empty ones).

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=1, r=0.1), 100, missing_rate=0.1, seed=0)["data"]
    >>> models = {"mean": bl.GeneAverage(), "walk": bl.LocalLevel()}
    >>> list(bl.self_check(data, models, seed=0).index)
    ['walk', 'mean']
    """
    seed, ci_prob, course = fix_seed(seed), probability(ci_prob), read_course(data, options)
    if isinstance(models, Mapping):
        models = {name: as_method(name, each) for name, each in models.items()}
    elif models is None or isinstance(models, Model):
        models = beside_baselines(models or ProfileMixture())
    else:
        models = {"yours": as_method("yours", models)} | beside_baselines(ProfileMixture())
    table = Table.prepare(course, scale, options, *models.values())
    return check_table(table, models, ci_prob, seed)


def beside_baselines(model: Model) -> dict[str, Model]:
    return {str(each).removesuffix("()"): each for each in (model, *BASELINES)}


def check_table(
    table: Table, models: Mapping[str, Model], ci_prob: float, seed: int
) -> pd.DataFrame:
    rng, scorer = np.random.default_rng(seed), partial(intervals, ci_prob=ci_prob)
    usable = np.flatnonzero(~table.modelled.gaps.all(axis=1))
    part = table.modelled.take(np.sort(rng.permutation(usable)[:_MOST_GENES]))
    if not (
        trials := [(gaps, Holdout.of(part, hidden)) for gaps, hidden in _trials(part.values, rng)]
    ):
        raise ValueError(f"Nothing can be hidden: no gene has more than {FEWEST_LEFT} values.")
    if table.observer.gaps == "learn" and not table.observer.counts:
        trials += [
            ("low", each) for each in trials_by_curve(part, _ENOUGH_CELLS, _MOST_TRIALS, rng)
        ]
    scores: list[pd.DataFrame] = []
    for gaps, holdout in trials:
        for name, model in models.items():
            report("Self-check", len(scores), len(trials) * len(models))
            fit = table.observer.fit(model, holdout.shown)
            cells = pd.DataFrame(holdout.score(fit, scorer))
            # Or a method could gain by leaving out the hard ones.
            plain = (
                holdout.score(GeneAverage().fit(holdout.shown), scorer)["error"]
                if cells["error"].isna().any()
                else 0
            )
            cells["error"] = cells["error"].where(cells["error"].notna(), plain)
            cells.insert(0, "rmse", cells.pop("error") ** 2)
            scores.append(cells.assign(method=name, gaps=gaps))
    grouped = pd.concat(scores).groupby(["gaps", "method"], sort=False)
    means = grouped.mean().assign(cells=grouped.size())
    means["rmse"] **= 0.5
    means.loc[~(means["width"] > 0), "coverage"] = np.nan  # the method gave no intervals
    means = means.reset_index("gaps").sort_values(["gaps", "rmse"], ascending=[False, True])
    means.attrs = {"scale": str(table.scale), "ci_prob": ci_prob}
    warn(table.notes())
    return means


def _trials(values: Floats, rng: np.random.Generator) -> Iterator[tuple[str, Bools]]:
    live, n_hidden = np.flatnonzero(~np.isnan(values).all(axis=0)), 0
    for _ in range(_MOST_TRIALS if len(values) else 0):
        if (hidden := hideable(values, like_real_gaps(values, _LEAST_RATE, rng))).any():
            yield "cells", hidden
        if (n_hidden := n_hidden + int(hidden.sum())) >= _ENOUGH_CELLS:
            break
    for column in rng.permutation(live)[:_ARRAY_TRIALS] if len(live) < values.shape[1] else []:
        if (hidden := hideable(values, np.arange(values.shape[1]) == column)).any():
            yield "arrays", hidden
