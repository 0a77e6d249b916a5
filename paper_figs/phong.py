"""Phong and Singh's figures."""

from common import table

from bayes_lds.plots.style import BLUE, COLOURS, GREY, ORANGE, panels

COLOUR = {"gene average": GREY, "Kalman": COLOURS[1], "BPCA": COLOURS[2], "default": BLUE}


def errors():
    scores = table("phong_singh_figure_1")
    figure, axes = panels(2, 2, 8, 6.2)
    for axis, (name, rows) in zip(axes, scores.groupby("dataset", sort=False), strict=True):
        for (protocol, method), line in rows.groupby(["protocol", "method"], sort=False):
            style = (
                {"linestyle": "-", "marker": "o"} if protocol == "paper" else {"linestyle": "--"}
            )
            label = (
                method
                if protocol == "paper"
                else "the same, without the leak" * (method == "gene average")
            )
            axis.errorbar(
                100 * line["rate"],
                line["nrmse"],
                line["nrmse_sd"] * (protocol == "paper"),
                color=COLOUR[method],
                markersize=3,
                label=label,
                **style,
            )
        axis.set(title=name, xlabel="values hidden (%)", ylabel="NRMSE", ylim=0)
    figure.legend(
        *axes[-1].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


def profiles():
    figure, axes = panels(3, 3, 10, 7)
    for axis, ((number, panel, gene), rows) in zip(
        axes,
        table("phong_singh_profiles").groupby(["figure", "panel", "gene"], sort=False),
        strict=True,
    ):
        seen, gaps = rows[~rows["missing"]], rows[rows["missing"]]
        axis.plot(rows["time"], rows["estimate"], color=BLUE, linewidth=1)
        axis.plot(seen["time"], seen["estimate"], "o", color=BLUE, markersize=4, label="observed")
        axis.vlines(gaps["time"], gaps["lower"], gaps["upper"], ORANGE)
        axis.plot(
            gaps["time"],
            gaps["estimate"],
            "o",
            color=ORANGE,
            markerfacecolor="white",
            label="Kalman estimate, 90% interval",
        )
        axis.plot(gaps["time"], gaps["truth"], "x", color="black", label="hidden truth")
        axis.set_title(f"Figure {number}: {gene}, {panel}", fontsize=10)
        axis.set(xlabel="time (min)", ylabel="ratio" if number == 3 else "log2 ratio")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return figure


FIGURES = [errors, profiles]
