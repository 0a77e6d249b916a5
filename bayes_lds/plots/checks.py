"""Calibration, comparison of methods, and suspect arrays."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayes_lds.evaluate.left_out import leave_one_out
from bayes_lds.io.results import Result
from bayes_lds.plots.style import BLUE, GREY, ORANGE, label_arrays, panels, plain


def calibration(fit: Result) -> Figure:
    """How often intervals of each probability hold an observed value that was left out.

    Parameters
    ----------
    fit
        A result of :func:`impute`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 50, missing_rate=0.1, seed=0)["data"]
    >>> bl.plots.calibration(bl.impute(data)).savefig("calibration.png")
    """
    pit = leave_one_out(fit)["pit"].values
    distances, nominal = np.sort(np.abs(2 * pit[np.isfinite(pit)] - 1)), np.linspace(0, 1, 101)
    figure, (axis,) = panels(1, 1, 3.8, 3.5)
    axis.plot([0, 100], [0, 100], "--", color=GREY, linewidth=1, label="ideal")
    inside = np.searchsorted(distances, nominal, "right") / max(len(distances), 1)
    axis.plot(100 * nominal, 100 * inside, color=BLUE, label="this fit")
    axis.set(xlabel="interval's probability (%)", ylabel="left-out values inside (%)")
    axis.legend(frameon=False)
    return figure


def comparison(table: pd.DataFrame) -> Figure:
    """Methods side by side, best at the top.

    Parameters
    ----------
    table
        From :func:`self_check` or :func:`compare`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 50, missing_rate=0.1, seed=0)["data"]
    >>> bl.plots.comparison(bl.self_check(data, seed=0)).savefig("methods.png")
    """
    names = [plain(name) for name in table.index]
    if "gaps" in table and table["gaps"].nunique() > 1:
        names = [f"{name} ({gaps})" for name, gaps in zip(names, table["gaps"], strict=True)]
    places, checked = np.arange(len(table))[::-1], "rmse" in table
    figure, axes = panels(1, 1 + checked, 5 + 2.5 * checked, 0.9 + 0.32 * len(table), sharey=True)
    axes[0].set_yticks(places, names)
    if checked:
        axes[0].barh(places, table["rmse"], color=[BLUE] + [GREY] * (len(table) - 1))
        axes[0].set_xlabel("error on hidden values (RMSE)")
        ideal, coverage = 100 * table.attrs.get("ci_prob", 0.9), 100 * table["coverage"]
        axes[1].axvline(ideal, linestyle="--", color=GREY, linewidth=1)
        axes[1].plot(coverage, places, "o", color=BLUE)
        axes[1].set(xlabel="inside their intervals (%)", xlim=(min(70, coverage.min() - 5), 100))
    else:
        axes[0].errorbar(table["elpd_diff"], places, xerr=2 * table["dse"], fmt="o", color=BLUE)
        axes[0].set_xlabel("predictive log density less the best's (± 2 se)")
    return figure


def suspect_arrays(flags: xr.DataTree) -> Figure:
    """Each array's three checks, with the flagged arrays in orange.

    Parameters
    ----------
    flags
        The result of :func:`suspects`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 50, missing_rate=0.1, seed=0)["data"]
    >>> bl.plots.suspect_arrays(bl.suspects(data)).savefig("arrays.png")
    """
    arrays = flags["arrays"].to_dataset()
    figure, axes = panels(3, 1, 9, 4.4, sharex=True)
    places, colours = np.arange(arrays.sizes["array"]), np.where(arrays["suspect"], ORANGE, BLUE)
    for axis, name, usual in zip(axes, ["excess_noise", "shift", "slope"], [1, 0, 1], strict=True):
        axis.axhline(usual, color=GREY, linewidth=1)
        axis.vlines(places, usual, arrays[name], colours, linewidth=1)
        axis.scatter(places, arrays[name], 14, colours)
        axis.set_ylabel(name.replace("_", " "))
    label_arrays(axes[-1], arrays["array"].values)
    return figure
