"""The MisPCA poster's figures."""

from common import table

from bayes_lds.plots.style import BLUE, COLOURS, GREY, panels

COLOUR = {
    "pca": GREY,
    "sequential": COLOURS[1],
    "alternating": COLOURS[2],
    "bayes": BLUE,
    "oracle": "black",
}


def theory():
    figure, (value, overlap, loss) = panels(1, 3, 10, 3.3)
    for colour, (most, rows) in zip(
        COLOURS, table("mispca_phase_transition").groupby("max_shift"), strict=False
    ):
        for axis, name in [(value, "eigenvalue"), (overlap, "overlap")]:
            axis.plot(rows["snr"], rows[f"{name}_theory"], color=colour, label=f"shifts to {most}")
            axis.plot(rows["snr"], rows[name], "o", color=colour, markersize=3)
    value.set(
        xscale="log",
        yscale="log",
        xlabel="SNR",
        ylabel="top eigenvalue",
        title="Theory (lines), simulation (dots)",
    )
    value.set_yticks([3, 10, 30], [3, 10, 30])
    value.tick_params(which="minor", labelleft=False)
    overlap.set(xscale="log", xlabel="SNR", ylabel="squared overlap", title="The phase transition")
    for colour, (name, rows) in zip(
        COLOURS, table("mispca_loss").groupby("signature", sort=False), strict=False
    ):
        loss.plot(rows["max_shift"], rows["gamma"], color=colour, label=name)
    loss.set(xlabel="largest shift (of 100)", ylabel=r"$\gamma$", title="Loss from misalignment")
    for axis in (value, loss):
        axis.legend(frameon=False, fontsize=8)
    return figure


def estimators():
    scores, labels = (
        table("mispca_estimators"),
        {"snr": "SNR", "n": "series", "max_shift": "largest shift"},
    )
    figure, axes = panels(1, 3, 10, 3.4, sharey=True)
    for axis, (varied, label) in zip(axes, labels.items(), strict=True):
        rows = scores[scores["varied"] == varied]
        for method, colour in COLOUR.items():
            name = {"pca": "PCA", "oracle": "PCA with the true shifts", "bayes": "Bayesian"}.get(
                method, method
            )
            axis.plot(
                rows[varied],
                rows[method],
                "--" if method == "oracle" else "o-",
                color=colour,
                markersize=3,
                label=name,
            )
        axis.set(xlabel=label, ylim=(0, 1.02), xscale="linear" if varied == "max_shift" else "log")
        axis.set_xticks(rows[varied], rows[varied])
        axis.minorticks_off()
    axes[0].set_ylabel("squared overlap with the signature")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    return figure


def influenza():
    figure, (before, after, onset, clusters) = panels(2, 2, 9, 6.4)
    curves, delays = table("influenza_signatures"), table("influenza_delays")
    for at, (_, rows) in enumerate(curves.groupby("subject")):
        style = {"color": COLOURS[at % 6], "linewidth": 1}
        before.plot(rows["time"], rows["programme"], **style)
        after.plot(rows["aligned_time"], rows["programme"], **style)
    after.plot(
        curves.groupby("aligned_time")["signature"].first(),
        color="black",
        linewidth=2,
        label="signature",
    )
    before.set(
        title="Nine symptomatic subjects",
        xlabel="time (h)",
        ylabel="genes projected on the loadings",
    )
    after.set(title="Aligned", xlabel="aligned time (h)", ylim=before.get_ylim())
    onset.vlines(delays["onset"], delays["delay_lower"], delays["delay_upper"], BLUE)
    onset.plot(delays["onset"], delays["delay"], "o", color=BLUE)
    onset.set(
        title=f"Spearman correlation {delays['delay'].corr(delays['onset'], 'spearman'):.2f}",
        xlabel="interferon onset (h)",
        ylabel="delay, with 90% interval (h)",
    )
    for colour, ((n, names), rows) in zip(
        COLOURS, table("influenza_clusters").groupby(["genes", "strongest"]), strict=False
    ):
        clusters.plot(rows["time"], rows["mean"], color=colour, label=f"{n}: {names}")
        clusters.fill_between(
            rows["time"],
            rows["mean"] - rows["sd"],
            rows["mean"] + rows["sd"],
            color=colour,
            alpha=0.2,
            linewidth=0,
        )
    clusters.set(
        title="Clusters of the 600 liveliest genes",
        xlabel="aligned time (h)",
        ylabel="standardised mean ± sd",
        ylim=(-2.6, 4.2),
    )
    for axis in (after, clusters):
        axis.legend(frameon=False, fontsize=8, loc="upper left")
    return figure


def cell_cycle():
    rows, (figure, (axis, image)) = table("cell_cycle_delays"), panels(1, 2, 9, 3.8)
    wave = table("cell_cycle_wave")
    mesh = image.pcolormesh(
        wave.columns.astype(float), 10 * wave.index, wave, cmap="RdBu_r", vmin=-2, vmax=2
    )
    figure.colorbar(mesh, label="standardised value, mean of ten genes")
    image.set(title="In the order of their phases", xlabel="time (min)", ylabel="genes")
    axis.plot(rows["peak"] % 66, rows["delay"], "o", color=BLUE, markersize=2.5, alpha=0.5)
    axis.set(
        title="Spellman's 800 genes",
        xlabel="peak of a 66-minute cosine (min)",
        ylabel="phase from align (min)",
    )
    return figure


FIGURES = [theory, estimators, influenza, cell_cycle]
