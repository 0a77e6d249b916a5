"""Pictures of a screen: its top genes, all its hits, its unwanted factors and its null."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.rows import evenly
from bayes_lds.core.scale import Scale
from bayes_lds.io.results import Result, as_result
from bayes_lds.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    label_arrays,
    panels,
    plain,
    time_label,
)

_MOST_ROWS, _MOST_SHAPES, _MOST_FACTORS = 600, 6, 8


def top_genes(hits: Result, genes: Any = None) -> Figure:
    """Fitted profiles with their bands, over the normalised values.

    Parameters
    ----------
    hits
        A result of :func:`screen`, or its file.
    genes
        Their names. By default the nine most probable.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.2, r=0.1), 200, seed=0)["data"]
    >>> bl.plots.top_genes(bl.screen(data)).savefig("top.png")
    """
    result = _screen(hits)
    screened, data, scale = result["screened"], result["data"], Scale.from_attrs(result.attrs)
    rows = _ranks(result)[:9]
    if genes is not None:
        rows = screened["gene"].to_index().get_indexer_for(np.atleast_1d(genes))
        if (rows < 0).any() or not len(rows):
            raise ValueError(f"Not all of {genes!r} are genes of this screen.")
    n_columns = min(len(rows), 3)
    n_rows = -(-len(rows) // n_columns)
    figure, axes = panels(n_rows, n_columns, 3.2 * n_columns + 0.6, 2.2 * n_rows + 0.6)
    profiles = result["profiles"].to_dataset()
    conditions, times = profiles["condition"].values, profiles["time"].values
    for axis, row in zip(axes, rows, strict=False):
        for k, name in enumerate(conditions):
            colour, own = COLOURS[k % len(COLOURS)], data["condition"].values == name
            curves = np.array([profiles[n].values[row, k] for n in ("estimate", "lower", "upper")])
            (estimate, *band), at = (
                scale.forward(curves[:, known := ~np.isnan(curves[0])]),
                times[known],
            )
            axis.fill_between(at, *band, color=colour, alpha=0.2, linewidth=0)
            axis.plot(at, estimate, color=colour, label=plain(name, 16))
            values = scale.forward(data["normalised"].values[row, own])
            axis.plot(data["time"].values[own], values, "o", color=colour, ms=3)
        q_value = screened["q_value"].values[row]
        title = f"q = {q_value:.1g}" if q_value > 1e-6 else "q < 1e-6"
        axis.set_title(f"{plain(screened['gene'].values[row], 22)}, {title}", fontsize=9)
    for axis in axes[len(rows) :]:
        axis.set_visible(False)
    figure.supxlabel(time_label(result.attrs), fontsize=10)
    figure.supylabel("value" if scale.name == "linear" else str(scale), fontsize=10)
    if len(conditions) > 1:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
        )
    return figure


def heat_map(hits: Result) -> Figure:
    """The called genes' fitted responses, in the order of their peak times or phases.

    Parameters
    ----------
    hits
        A result of :func:`screen`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.2, r=0.1), 200, seed=0)["data"]
    >>> bl.plots.heat_map(bl.screen(data)).savefig("heat.png")
    """
    result = _screen(hits)
    (rows, responses, conditions), screened = _responses(result), result["screened"]
    keys = ["phase"] if "phase" in screened else ["peak_time", "direction"]
    order = np.lexsort([screened[name].values[rows] for name in keys])
    shown, times = responses[order[evenly(len(order), _MOST_ROWS)]], result["profiles/time"].values
    figure, axes = panels(1, len(conditions), min(4 + 2.2 * len(conditions), 11), 4.6, sharey=True)
    for k, axis in enumerate(axes):
        image = axis.imshow(
            shown[:, k], "RdBu_r", aspect="auto", interpolation="nearest", vmin=-1, vmax=1
        )
        at = evenly(len(times), max(12 // len(axes), 3))
        axis.set_xticks(at, [f"{each:g}" for each in times[at]])
        axis.set(title=conditions[k], xlabel=time_label(result.attrs), yticks=[])
    axes[0].set_ylabel(f"{len(rows):,} genes, by {' and '.join(keys[::-1]).replace('_', ' ')}")
    figure.colorbar(image, label="response, over its largest")
    return figure


def shapes(hits: Result) -> Figure:
    """The called genes in up to six groups of like response, each with its first genes.

    Parameters
    ----------
    hits
        A result of :func:`screen`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.2, r=0.1), 200, seed=0)["data"]
    >>> bl.plots.shapes(bl.screen(data)).savefig("shapes.png")
    """
    from scipy.cluster.vq import kmeans, vq  # slow to import

    result = _screen(hits)
    rows, responses, conditions = _responses(result)
    flat, times = np.nan_to_num(responses.reshape(len(rows), -1)), result["profiles/time"].values
    n_groups = int(np.clip(np.sqrt(len(rows) / 4), 1, _MOST_SHAPES))
    labels = vq(flat, kmeans(flat[evenly(len(flat), 2000)], n_groups, 5, rng=0)[0])[0]
    groups = sorted((np.flatnonzero(labels == k) for k in np.unique(labels)), key=len, reverse=True)
    n_columns = min(len(groups), 3)
    n_rows = -(-len(groups) // n_columns)
    figure, axes = panels(n_rows, n_columns, 3.2 * n_columns + 0.6, 2.5 * n_rows + 0.6, sharey=True)
    for axis, members in zip(axes, groups, strict=False):
        for k, name in enumerate(conditions):
            colour, own = COLOURS[k % len(COLOURS)], responses[members, k]
            axis.plot(times, own[evenly(len(own), 30)].T, color=colour, alpha=0.12, linewidth=0.7)
            axis.plot(times, np.median(own, axis=0), color=colour, linewidth=2, label=name)
        names = list(map(str, result["screened/gene"].values[rows[members[:3]]]))
        names = names[: max(int(np.sum(np.cumsum([len(each) + 2 for each in names]) <= 36)), 1)]
        count = f"{len(members):,} genes, led by" if len(members) > 1 else "One gene,"
        axis.set_title(f"{count}\n{plain(', '.join(names), 34)}", fontsize=9)
    for axis in axes[len(groups) :]:
        axis.set_visible(False)
    figure.supxlabel(time_label(result.attrs), fontsize=10)
    figure.supylabel("response, over its largest", fontsize=10)
    if conditions != [""]:
        figure.legend(
            *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
        )
    return figure


def unwanted(hits: Result) -> Figure:
    """Each array's own noise, and its part in the factors that were allowed for.

    Parameters
    ----------
    hits
        A result of :func:`screen`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.2, r=0.1), 200, seed=0)["data"]
    >>> bl.plots.unwanted(bl.screen(data)).savefig("unwanted.png")
    """
    found = _screen(hits)["unwanted"]
    scores = found["score"].values
    scores = scores[:, np.argsort(-np.sum(scores**2, axis=0))[:_MOST_FACTORS]]
    figure, axes = panels(1 + bool(scores.size), 1, 9, 3 + 1.8 * bool(scores.size), sharex=True)
    axes[0].bar(range(len(scores)), found["noise"].values, color=BLUE)
    axes[0].axhline(1, color=GREY, linewidth=1)
    axes[0].set_ylabel("noise, over\na usual array's")
    if scores.size:
        most = np.abs(scores).max()
        image = axes[1].imshow(scores.T, "RdBu_r", aspect="auto", vmin=-most, vmax=most)
        axes[1].set_yticks(range(scores.shape[1]), range(1, scores.shape[1] + 1))
        axes[1].set_ylabel("factor")
        figure.colorbar(image, label="in sds of the noise")
    label_arrays(axes[-1], found["array"].values)
    return figure


def null_check(hits: Result) -> Figure:
    """The genes' p-values. Those of quiet genes should be level, so the right half should be.

    Parameters
    ----------
    hits
        A result of :func:`screen`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=0.2, r=0.1), 200, seed=0)["data"]
    >>> bl.plots.null_check(bl.screen(data)).savefig("null.png")
    """
    screened = _screen(hits)["screened"]
    values, called = screened["p_value"].values, screened["called"].values
    known = ~np.isnan(values)
    figure, (axis,) = panels(1, 1, 6, 3.2)
    style = {
        "range": (0, 1),
        "stacked": True,
        "color": [GREY, ORANGE],
        "label": ["not called", "called"],
    }
    axis.hist([values[known & ~called], values[known & called]], 20, **style)
    quiet = np.sum(1 - screened["probability"].values[known]) / 20
    axis.axhline(quiet, color=BLUE, linestyle="--", label="expected of the quiet genes")
    axis.set(xlabel="p-value under the learned noise", ylabel="genes")
    axis.legend(frameon=False)
    return figure


def _screen(hits: Result) -> Any:
    if "unwanted" not in (result := as_result(hits)).children:
        raise ValueError("This plot takes a result of screen() for a change, difference or rhythm.")
    return result


def _ranks(result: Any) -> Ints:
    screened = result["screened"]
    return np.lexsort((-screened["log_bayes_factor"].values, screened["q_value"].values))


def _responses(result: Any) -> tuple[Ints, Floats, list[str]]:
    """The called rows, best first; their (gene, curve, time) responses; and the curves' names."""
    if not len(rows := _ranks(result)[: int(result["screened/called"].sum())]):
        raise ValueError("No gene was called, so there are no responses to draw.")
    curves = Scale.from_attrs(result.attrs).forward(result["profiles/estimate"].values[rows])
    names = [plain(each, 16) for each in result["profiles/condition"].values]
    known = np.ma.masked_invalid(curves)
    if result.attrs["question"] == "difference":
        known, names = (
            known[:, 1:] - known[:, :1],
            [f"{each} less {names[0]}" for each in names[1:]],
        )
    elif result.attrs["question"] == "rhythm":
        known = known - known.mean(axis=2, keepdims=True)
    else:
        known = known - np.take_along_axis(known, np.isnan(curves).argmin(axis=2)[..., None], 2)
    known = known / np.abs(known).max(axis=(1, 2), keepdims=True)
    return rows, known.filled(np.nan), names if curves.shape[1] > 1 else [""]
