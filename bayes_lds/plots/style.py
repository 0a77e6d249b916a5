"""What the pictures share."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#8a8a8a"
COLOURS = [BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", ORANGE, "#000000", GREY]


def panels(
    rows: int, columns: int, width: float, height: float, **sharing: Any
) -> tuple[Figure, list[Any]]:
    figure = Figure((width, height), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **sharing).flat)
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def plain(name: object, longest: int = 28) -> str:
    """A user's name as text: dollar signs would start a formula."""
    text = str(name)
    return (text if len(text) <= longest else text[: longest - 1] + "…").replace("$", r"\$")


def time_label(attrs: Any, what: str = "time") -> str:
    return f"{what} ({attrs['time_unit']})" if "time_unit" in attrs else what


def label_arrays(axis: Any, names: Any) -> None:
    words = [str(each).split(" ") for each in names]
    while min(map(len, words)) > 1 and len({each[0] for each in words}) == 1:
        words = [each[1:] for each in words]  # such as LFQ intensity
    names = list(map(" ".join, words))
    shown = np.arange(0, len(names), -(-len(names) // 40))
    axis.set_xticks(shown, [plain(names[at], 14) for at in shown], rotation=90, fontsize=8)
    axis.set_xlabel("array")
