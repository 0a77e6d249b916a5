"""Methods side by side in a study."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayes_lds.plots.style import COLOURS, GREY, panels, plain


def study(scores: xr.Dataset) -> Figure:
    """Each method's error, coverage and time, with a mark for each pattern of gaps.

    Parameters
    ----------
    scores
        From :func:`run_study`. They are averaged over data sets, rates and repeats.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.LocalLevel(q=1, r=0.1), 100, seed=0)["data"]
    >>> methods = {"walk": bl.LocalLevel(), "mean": bl.GeneAverage()}
    >>> bl.plots.study(bl.run_study({"simulated": data}, methods, repeats=2)).savefig("study.png")
    """
    labels = {
        "nrmse": "error (NRMSE)",
        "coverage": "inside their intervals (%)",
        "seconds": "seconds",
    }
    scores = xr.Dataset(scores.data_vars, attrs=scores.attrs)  # a loaded study is a tree
    means = scores[list(labels)].mean(["dataset", "rate", "repeat"])
    means = means.sortby(means["nrmse"].mean("pattern").fillna(np.inf), ascending=False)
    means["coverage"] = 100 * means["coverage"]
    n, patterns = means.sizes["method"], means["pattern"].values
    figure, axes = panels(1, 3, 9.5, 1.3 + 0.4 * n, sharey=True)
    for axis, (name, label) in zip(axes, labels.items(), strict=True):
        for at, pattern in enumerate(patterns):
            places = np.arange(n) + 0.5 * ((at + 0.5) / len(patterns) - 0.5)
            style = {"color": COLOURS[at % len(COLOURS)], "label": plain(pattern), "ms": 5}
            axis.plot(means[name].isel(pattern=at), places, "osD^v"[at % 5], **style)
        axis.set_xlabel(label)
    flawed = ((scores["unfilled"] > 0) | (scores["failure"] != "")).any(scores["nrmse"].dims[:-1])
    names = [
        plain(name) + " (incomplete)" * bool(flawed.loc[name]) for name in means["method"].values
    ]
    axes[0].set_yticks(range(n), names)
    axes[1].axvline(100 * scores.attrs["ci_prob"], color=GREY, linestyle="--", linewidth=1)
    axes[2].set_xscale("log")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure
