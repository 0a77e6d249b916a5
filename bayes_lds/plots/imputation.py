"""Profiles with their filled gaps, and where the gaps are."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_lds.data.course import Data, as_course
from bayes_lds.data.results import Result, as_result, observed_course
from bayes_lds.model import evenly
from bayes_lds.numerics.rows import row_moments
from bayes_lds.plots.style import COLOURS, ORANGE, label_arrays, panels, plain, time_label

_MOST_SUBJECTS, _MOST_BANDS = 4, 150


def profiles(fit: Result, genes: Any = None) -> Figure:
    """Observed values as dots, and filled ones as rings with their intervals.

    A fit made with ``denoise=True`` also gets its profile's band. By default, six lively genes
    with gaps are shown; of many subjects, the four with most gaps.
    """
    result = as_result(fit)
    course, cells = observed_course(result), result["imputed"].to_dataset()
    design, gaps = course.design, np.isnan(course.values)
    if genes is None:
        count, _, variance = row_moments(course.values)
        gappy = gaps.any(axis=1) & (count >= count.max() / 2)
        lively = np.lexsort((variance, count >= count.max() * 0.7, gappy))[::-1]
        rows = lively[: max(6, gappy.sum() // 20)]
        rows = rows[evenly(len(rows), 6)]
    else:
        rows = course.genes.get_indexer_for(np.atleast_1d(genes))
        if (rows < 0).any() or not len(rows):
            raise ValueError(f"Not all of {genes!r} are genes of this fit.")
    n_columns = min(len(rows), 3)
    n_rows = -(-len(rows) // n_columns)
    figure, axes = panels(n_rows, n_columns, 3.2 * n_columns + 0.3, 2.3 * n_rows + 0.4)
    for axis, row in zip(axes, rows, strict=False):
        gappiest = np.argsort(-np.bincount(design.series, gaps[row]), kind="stable")[
            :_MOST_SUBJECTS
        ]
        for colour, code in zip(COLOURS, np.sort(gappiest), strict=False):
            at = np.flatnonzero(design.series == code)
            at = at[np.argsort(design.times[at])]
            times, filled = design.times[at], gaps[row, at]
            estimate, lower, upper = (
                cells[name].values[row, at] for name in ("estimate", "lower", "upper")
            )
            line = estimate
            if "denoised" in result.children:
                line, *band = (
                    np.asarray(result["denoised"][name])[row, at]
                    for name in ("estimate", "lower", "upper")
                )
                axis.fill_between(times, *band, color=colour, alpha=0.18, linewidth=0)
            axis.plot(times, line, color=colour, linewidth=1, alpha=0.7)
            axis.plot(
                times[~filled],
                estimate[~filled],
                "o",
                color=colour,
                markersize=3.5,
                label="observed",
            )
            mark = ORANGE if len(gappiest) == 1 else colour
            axis.vlines(times[filled], lower[filled], upper[filled], mark)
            axis.plot(
                times[filled],
                estimate[filled],
                "o",
                color=mark,
                markerfacecolor="white",
                markersize=5,
                label=f"filled, with its {cells.attrs['ci_prob']:.0%} interval",
            )
        axis.set_title(plain(course.genes[row]), fontsize=10)
        axis.set_xlabel(time_label(result.attrs))
    for axis in axes[len(rows) :]:
        axis.set_visible(False)
    handles, labels = axes[0].get_legend_handles_labels()
    figure.legend(handles[:2], labels[:2], loc="outside upper right", ncols=2, frameon=False)
    return figure


def missingness(data: Data) -> Figure:
    """The share of gaps in each array, among genes from the weakest to the strongest."""
    course = observed_course(data) if hasattr(data, "children") else as_course(data)
    count, level, _ = row_moments(course.values)
    gaps = np.isnan(course.values[np.argsort(level)[: np.count_nonzero(count)]])
    starts = evenly(max(len(gaps), 1), min(_MOST_BANDS, max(len(gaps) // 40, 60)))
    bands = (
        np.array([band.mean(axis=0) for band in np.split(gaps, starts[1:])])
        if len(gaps)
        else np.ones((1, len(course.design)))
    )
    figure, (axis,) = panels(1, 1, 9, 3.4)
    image = axis.imshow(
        100 * bands, "Oranges", aspect="auto", origin="lower", interpolation="nearest", vmin=0
    )
    figure.colorbar(image, label="% missing")
    axis.set_yticks([0, len(bands) - 1], ["lowest", "highest"])
    axis.set_ylabel("genes, by mean value")
    label_arrays(axis, course.arrays)
    return figure
