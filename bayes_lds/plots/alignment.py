"""Series before and after alignment, and their delays."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from bayes_lds._numerics.rows import evenly
from bayes_lds.io.results import Result, as_result
from bayes_lds.plots.style import BLUE, COLOURS, GREY, panels, plain, time_label

_MOST_LINES, _MOST_ROWS, _MOST_NAMED = 20, 300, 30


def _first_component(result: xr.DataTree) -> xr.Dataset:
    if "aligned" not in result.children:
        raise ValueError("Expected a result of align().")
    return result["aligned"].to_dataset().isel(component=0, missing_dims="ignore")


def aligned_series(fit: Result) -> Figure:
    """The strongest genes, or each subject's genes projected on the loadings, and the signature.

    Parameters
    ----------
    fit
        A result of :func:`align`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.MisPCA(max_shift=5), 20, times=range(24), snr=50, seed=0)["data"]
    >>> bl.plots.aligned_series(bl.align(data)).savefig("aligned.png")
    """
    result = as_result(fit)
    aligned = _first_component(result)
    data, times = aligned["data"].values, aligned["aligned_time"].values
    loadings = np.nan_to_num(aligned["loading"])
    if "subject" in aligned.dims:
        rows = np.arange(aligned.sizes["subject"])
        series = np.tensordot(loadings, np.nan_to_num(data), 1) / (loadings @ loadings)
        series[np.isnan(data).all(axis=0)] = np.nan
    else:
        rows = np.argsort(-np.abs(loadings))[:_MOST_LINES]
        series = data[rows] / loadings[rows, None]
    signature, circular = aligned["signature"].values, '"circular"' in result.attrs["model"]
    figure, (before, after) = panels(1, 2, 10, 3.3, sharey=True)
    circular, pivot = circular or "period" in aligned.attrs, aligned.attrs.get("pivot", 0)
    names = aligned[aligned["delay"].dims[0]].values[rows]
    stretches = aligned.get("stretch", xr.ones_like(aligned["delay"])).values[rows]
    for at, (curve, delay) in enumerate(zip(series, aligned["delay"].values[rows], strict=True)):
        curve = curve - np.nanmean(curve - signature) if np.isfinite(curve).any() else curve
        clock = pivot + delay + (times - pivot) * stretches[at]
        if circular:
            clock = times[0] + (clock - times[0] + 1e-9) % (len(times) * (times[1] - times[0]))
        style = {
            "color": COLOURS[at % 6],
            "linewidth": 1,
            "alpha": 0.7,
            "ls": ["-", "--", ":", "-."][at // 6 % 4],
        }
        before.plot(np.sort(clock), curve[np.argsort(clock)], **style)
        after.plot(times, curve, label=plain(names[at], 14) * (len(rows) <= _MOST_LINES), **style)
    reached = np.where(np.isfinite(series).any(axis=0), 1, np.nan)
    if "signature_lower" in aligned:
        band = reached * aligned["signature_lower"], reached * aligned["signature_upper"]
        after.fill_between(times, *band, color=GREY, alpha=0.3, linewidth=0)
    after.plot(times, reached * signature, color="black", linewidth=2, label="signature")
    figure.legend(loc="outside right upper", frameon=False, fontsize=8, ncols=1 + (len(rows) > 12))
    before.set(title="As measured", xlabel=time_label(result.attrs))
    before.set_ylabel("on the signature's scale")
    after.set(title="Aligned", xlabel=time_label(result.attrs, "aligned time"))
    return figure


def delays(fit: Result) -> Figure:
    """Each series' posterior over delays, with its mode and, for a few series, its interval.

    Parameters
    ----------
    fit
        A result of :func:`align`, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.MisPCA(max_shift=5), 20, times=range(24), snr=50, seed=0)["data"]
    >>> bl.plots.delays(bl.align(data)).savefig("delays.png")
    """
    result = as_result(fit)
    aligned = _first_component(result)
    over = aligned["delay"].dims[0]
    order = np.argsort(aligned["delay"].values, kind="stable")
    shown = aligned.isel({over: order[evenly(len(order), _MOST_ROWS)]})
    places = np.arange(shown.sizes[over])
    named = len(places) <= _MOST_NAMED
    figure, (axis,) = panels(1, 1, 7, 1.2 + 0.22 * len(places) if named else 4)
    if "delay_probability" in shown and shown.sizes["shift"] > 1:
        mesh = shown["shift"], places, shown["delay_probability"]
        figure.colorbar(axis.pcolormesh(*mesh, cmap="Blues", vmin=0), label="posterior probability")
        if named:
            axis.hlines(places, shown["delay_lower"], shown["delay_upper"], "black", linewidth=1)
    if named or "delay_probability" not in shown:
        colour, size = ("black", 4) if named else (BLUE, 1.5)
        axis.plot(shown["delay"], places, "o", color=colour, markersize=size)
    if named:
        axis.set_yticks(places, [plain(name) for name in shown[over].values])
    else:
        axis.set_yticks([])
    axis.set(xlabel=time_label(result.attrs, "delay"), ylabel=f"{over}s, by delay")
    return figure
