"""Genes over time: their values, filled gaps and profiles. And the evidence for a period."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator

from bayes_lds._numerics.compiled import Ints
from bayes_lds._numerics.rows import evenly, row_moments
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.scale import Scale
from bayes_lds.io.results import Result, as_result, observed_course
from bayes_lds.plots.style import BLUE, COLOURS, GREY, ORANGE, panels, plain, time_label

_MOST_SUBJECTS = 4  # of each condition


def profiles(fit: Result, genes: Any = None) -> Figure:
    """Observed values as dots, and filled ones as rings with their intervals.

    A fit made with ``denoise=True`` also gets each condition's profile and its band. Of a condition
    with many subjects, the four with most gaps are shown, and the legend says so.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or its file.
    genes
        Their names. By default, six genes that move much and have gaps.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 50, missing_rate=0.1, seed=0)["data"]
    >>> bl.plots.profiles(bl.impute(data, denoise=True), genes=[0, 1]).savefig("profiles.png")
    """
    result = as_result(fit)
    course = observed_course(result)
    design, rows = course.design, _lively(result, course) if genes is None else _rows(course, genes)
    n_columns = min(len(rows), 3)
    n_rows = -(-len(rows) // n_columns)
    figure, axes = panels(n_rows, n_columns, max(3.2 * n_columns, 5.2) + 0.3, 2.3 * n_rows + 0.9)
    conditions = list(dict.fromkeys(design.conditions))[: len(COLOURS)]
    shown, has_profiles = _shown_series(course, rows, conditions), "profiles" in result.children
    by_condition = has_profiles or len(conditions) > 1 or len(shown) > _MOST_SUBJECTS
    names = [(design.conditions if by_condition else design.subjects)[at[0]] for at in shown]
    colours = dict(zip(conditions if by_condition else names, COLOURS, strict=False))
    for axis, row in zip(axes, rows, strict=False):
        for name, at in zip(names, shown, strict=True):
            _draw_series(axis, result, course, row, at, colours[name])
        for name in conditions * has_profiles:
            profile = result["profiles"].to_dataset().isel(gene=row).sel(condition=name)
            times, (estimate, *band) = profile["time"], _interval(profile.sortby("time"), ...)
            axis.fill_between(np.sort(times), *band, color=colours[name], alpha=0.2, linewidth=0)
            axis.plot(np.sort(times), estimate, color=colours[name], linewidth=2)
        axis.set_title(plain(course.genes[row]), fontsize=10)
        axis.set_xlabel(time_label(result.attrs))
    for axis in axes[len(rows) :]:
        axis.set_visible(False)
    n_series, n_conditions = len(design.series_columns), len(set(design.conditions))
    part = f"{len(shown)} of {n_series} subjects are shown"
    part += f", from {len(conditions)} of {n_conditions} conditions" * (
        len(conditions) < n_conditions
    )
    figure.legend(
        handles=_keys(result, course, colours, "" if by_condition else "subject "),
        title=part * (len(shown) < n_series),
        loc="outside upper center",
        ncols=2 * n_columns,
        frameon=False,
        fontsize=9,
    )
    return figure


def _lively(result: Any, course: TimeCourse) -> Ints:
    """By how their replicates' means vary on the modelled scale, and not by their level."""
    values = Scale.from_attrs(result.attrs).forward(course.values)
    count = row_moments(values)[0]
    variance = pd.DataFrame(values.T).groupby(course.design.points).mean().var().fillna(0).values
    gappy = course.gaps.any(axis=1) & (count >= count.max() / 2)
    lively = np.lexsort((variance, count >= count.max() * 0.7, gappy))[::-1]
    rows = lively[: max(6, gappy.sum() // 20)]
    return rows[evenly(len(rows), 6)]


def _rows(course: TimeCourse, genes: Any) -> Ints:
    rows = course.genes.get_indexer_for(np.atleast_1d(genes))
    if (rows < 0).any() or not len(rows):
        raise ValueError(f"Not all of {genes!r} are genes of this fit.")
    return rows


def _shown_series(course: TimeCourse, rows: Ints, conditions: list[str]) -> list[Ints]:
    """Their columns. Animals that were sampled once make no tangle of lines, so all are shown."""
    design, gaps, shown = course.design, course.gaps[rows].sum(axis=0), []
    for name in conditions:
        own = [at for at in design.series_columns if design.conditions[at[0]] == name]
        gappiest = np.argsort([-gaps[at].sum() for at in own], kind="stable")
        most = len(own) if max(map(len, own)) == 1 else _MOST_SUBJECTS
        shown += [own[k] for k in np.sort(gappiest[:most])]
    return shown


def _draw_series(
    axis: Any, result: Any, course: TimeCourse, row: int, at: Ints, colour: str
) -> None:
    times, filled = course.design.times[at], course.gaps[row, at]
    line = estimate, lower, upper = _interval(result["imputed"], (row, at))
    if "denoised" in result.children:
        line = _interval(result["denoised"], (row, at))
        if "profiles" not in result.children:
            axis.fill_between(times, *line[1:], color=colour, alpha=0.18, linewidth=0)
    axis.plot(times, line[0], color=colour, linewidth=0.8, alpha=0.5)
    axis.plot(times[~filled], estimate[~filled], "o", color=colour, ms=3.5)
    if course.gaps.all(axis=0).mean() > 0.5:  # a fine grid of new times is a curve, and not gaps
        filled = filled & ~course.gaps[:, at].all(axis=0)
    mark = colour if course.design.series.any() else ORANGE
    axis.vlines(times[filled], lower[filled], upper[filled], mark)
    axis.plot(times[filled], estimate[filled], "o", color=mark, mfc="white", ms=5)


def _interval(group: Any, at: Any) -> list[Any]:
    return [group[name].values[at] for name in ("estimate", "lower", "upper")]


def _keys(result: Any, course: TimeCourse, colours: dict[str, str], prefix: str) -> list[Any]:
    probability = f"{result['imputed'].attrs['ci_prob']:.0%}"
    ink = GREY if len(colours) > 1 else BLUE
    ring = ink if course.design.series.any() else ORANGE
    keys: list[Any] = [Line2D([], [], color=ink, marker="o", ms=3.5, ls="", label="observed")]
    if course.gaps.any():
        label = f"filled, {probability} interval"
        keys.append(Line2D([], [], color=ring, marker="o", mfc="white", ls="", label=label))
    if "denoised" in result.children:
        keys.append(Patch(color=ink, alpha=0.3, linewidth=0, label=f"profile, {probability} band"))
    if "profiles" in result.children and course.design.has_subjects:
        keys.append(Line2D([], [], color=ink, linewidth=0.8, alpha=0.5, label="a subject"))
    named = [Line2D([], [], color=each, label=prefix + plain(n, 16)) for n, each in colours.items()]
    return keys + named * (len(named) > 1)


def periods(fit: Result) -> Figure:
    """How well each period explains the table, beside the one that was learned.

    Parameters
    ----------
    fit
        A result of :func:`impute`, :func:`sample` or :func:`screen` with a learned period.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.Oscillator(q=0.1, period=8, r=0.2), 50, seed=0)["data"]
    >>> bl.plots.periods(bl.impute(data, bl.LocalLevel() + bl.Oscillator())).savefig("p.png")
    """
    result = as_result(fit)
    if "periods" not in result.children:
        raise ValueError(
            "This fit learned no period. Use a model such as LocalLevel() + Oscillator()."
        )
    curves = result["periods"].data_vars
    figure, axes = panels(1, len(curves), 5.5 * len(curves), 3.4)
    for axis, curve in zip(axes, curves.values(), strict=True):
        learned = curve.attrs["learned"]
        axis.plot(curve[curve.dims[0]], curve, ".-", color=BLUE)
        axis.axvline(learned, color=ORANGE, linewidth=1, label=f"learned: {learned:.3g}")
        axis.set(xscale="log", ylim=(least := min(1.05 * float(curve.min()), -20), -0.05 * least))
        axis.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        axis.set(xlabel=time_label(result.attrs, "period"), ylabel="log evidence, against the best")
        axis.legend(frameon=False)
    return figure
