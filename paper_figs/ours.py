"""Accuracy, calibration, its limits, and speed."""

import numpy as np
from common import table

import bayes_lds as bl
from bayes_lds.plots.style import BLUE, COLOURS, GREY, panels


def example():
    """The README's picture: simulated, so that it needs no data."""
    times = [0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 21, 24]
    data = bl.simulate(bl.FactorLDS(p=3), 1000, times=times, missing_rate=0.2, seed=3)["data"]
    data = data.assign_coords(gene=[f"gene {n}" for n in range(1000)]).assign_attrs(time_unit="h")
    gappy = data["gene"].values[data.isnull().sum("array") == 4]
    liveliest = gappy[np.argsort(-data.sel(gene=gappy).std("array").values)]
    return bl.plots.profiles(bl.impute(data), liveliest[:3])


def accuracy():
    scores = table("accuracy")
    names, (figure, (error, coverage)) = (
        list(scores["dataset"].unique()),
        panels(1, 2, 9, 4, sharey=True),
    )
    for at, (gaps, rows) in enumerate(scores.groupby("gaps", sort=False)):
        places = -rows["dataset"].map(names.index) + (2 - at) * 0.13
        for axis, values in [(error, rows["rmse_ratio"]), (coverage, 100 * rows["coverage"])]:
            axis.plot(values, places, "osD^v"[at], color=COLOURS[at], markersize=4.5, label=gaps)
    for axis, ideal in [(error, 1), (coverage, 90)]:
        axis.axvline(ideal, color=GREY, linestyle="--", linewidth=1)
    error.set_yticks(-np.arange(len(names)), names)
    error.set_xlabel("our RMSE / the best peer's")
    coverage.set(xlabel="coverage of 90% intervals (%)", xlim=(81, 99))
    figure.legend(
        *error.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


def low_values():
    scores = table("gap_patterns").query("method == 'default'")
    figure, axes = panels(1, 3, 9, 3.3, sharey=True)
    for axis, (name, rows) in zip(axes, scores.groupby("dataset", sort=False), strict=True):
        axis.axhline(90, color=GREY, linestyle="--", linewidth=1)
        for colour, (pattern, line) in zip(
            COLOURS, rows.groupby("pattern", sort=False), strict=False
        ):
            axis.plot(
                100 * line["rate"],
                100 * line["coverage"],
                "o-",
                color=colour,
                markersize=3,
                label={"low": "low values"}.get(pattern, pattern),
            )
        axis.set(title=name, xlabel="values hidden (%)", ylim=(0, 100))
    axes[0].set_ylabel("coverage of 90% intervals (%)")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    return figure


def screening():
    scores = table("screening").query("form != 'none'")
    scores["task"] = scores["dataset"] + ", " + scores["question"] + ", " + scores["form"]
    tasks, (figure, (found, false)) = (
        list(scores["task"].unique()),
        panels(1, 2, 9, 5.2, sharey=True),
    )
    for at, (peer, rows) in enumerate(scores.groupby("peer", sort=False)):
        style = {
            "color": COLOURS[at],
            "markersize": 4 if at else 7,
            "label": peer.replace("_", " + "),
        }
        for axis, values in [(found, rows["found"]), (false, 100 * rows["false_share"])]:
            axis.plot(values, -rows["task"].map(tasks.index), "osD^v<"[at], **style)
    false.axvline(5, color=GREY, linestyle="--", linewidth=1)
    found.set_yticks(-np.arange(len(tasks)), tasks)
    found.set(xlabel="true calls at a stated 5% FDR, of about 450", xlim=(0, 450))
    false.set_xlabel("calls that are false (%)")
    figure.legend(
        *found.get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False
    )
    return figure


def speed():
    kalman = table("kalman_speed").query("target > 1")
    gains = dict(
        zip(
            kalman["task"] + " / " + kalman["peer"].str.split().str[0],
            kalman["speedup"],
            strict=True,
        )
    )
    gains["default imputer / IterativeImputer"] = table("mixture_speed")["speedup"].iloc[-1]
    gains["gradient per gene / pymc-extras"] = table("bayes_gradient")["speedup"].item()
    seconds = table("alignment_speed").query("size == '2000 x 256'").set_index("method")["seconds"]
    gains |= {
        f"A-MisPCA / {peer}": seconds[peer] / seconds["alternating"] for peer in seconds.index[2:]
    }
    figure, (axis,) = panels(1, 1, 8, 3.6)
    axis.bar_label(
        axis.barh(list(gains)[::-1], list(gains.values())[::-1], color=BLUE), fmt=" %.0f"
    )
    axis.set(xscale="log", xlim=(1, 1500), xlabel="times faster than the peer, in the same run")
    return figure


FIGURES = [example, accuracy, low_values, screening, speed]
