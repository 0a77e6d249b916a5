"""Where the gaps are, and why."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from bayes_lds._numerics.rows import evenly, row_moments
from bayes_lds.core.scale import Scale
from bayes_lds.io.reading import Data, as_course
from bayes_lds.io.results import Result, as_result, observed_course
from bayes_lds.plots.style import (
    BLUE,
    GREY,
    label_arrays,
    panels,
)

_MOST_BANDS, _MOST_GROUPS = 150, 30


def missingness(data: Data) -> Figure:
    """The share of gaps in each array, among genes from the weakest to the strongest.

    Parameters
    ----------
    data
        A table, as for :func:`read`, or a result.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> bl.plots.missingness([[1, None, 3], [4, 5, 6]]).savefig("gaps.png")
    """
    course = observed_course(data) if hasattr(data, "children") else as_course(data)
    count, level, _ = row_moments(course.values)
    gaps = np.isnan(course.values[np.argsort(level)[: np.count_nonzero(count)]])
    starts = evenly(max(len(gaps), 1), min(_MOST_BANDS, max(len(gaps) // 40, 60)))
    gaps = gaps if len(gaps) else course.gaps
    bands = np.array([band.mean(axis=0) for band in np.split(gaps, starts[1:])])
    figure, (axis,) = panels(1, 1, 9, 3.4)
    style = {"aspect": "auto", "origin": "lower", "interpolation": "nearest", "vmin": 0}
    image = axis.imshow(100 * bands, "Oranges", vmax=max(100 * bands.max(), 1), **style)
    figure.colorbar(image, label="% missing")
    axis.set_yticks([0, len(bands) - 1], ["lowest", "highest"])
    axis.set_ylabel("genes, by mean value")
    label_arrays(axis, course.arrays)
    return figure


def detection(fit: Result) -> Figure:
    """The learned chance of detection beside what was seen, and each array's limit.

    Parameters
    ----------
    fit
        A result of :func:`impute` with ``gaps="learn"``, or its file.

    Returns
    -------
    Figure

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 300, seed=0)["data"]
    >>> bl.plots.detection(bl.impute(data.where(data > data.quantile(0.2)))).savefig("curve.png")
    """
    result = as_result(fit)
    if "detection" not in result.children:
        raise ValueError(
            "This result has no detection curve. None is learned for counts, by a baseline, or "
            "with gaps='random'."
        )
    found, imputed, scale = result["detection"], result["imputed"], Scale.from_attrs(result.attrs)
    seen = ~np.asarray(imputed["missing"])
    levels = row_moments(scale.forward(np.asarray(imputed["estimate"])[:, seen.any(axis=0)])).mean
    order = np.argsort(levels)[: np.count_nonzero(seen.any(axis=1))]
    groups = np.array_split(order, int(np.clip(len(order) // 20, 1, _MOST_GROUPS)))
    shares = [100 * seen[rows][:, seen.any(axis=0)].mean() for rows in groups]
    means, has_curve = (
        scale.inverse(np.array([levels[rows].mean() for rows in groups])),
        "chance" in found,
    )
    figure, axes = panels(1, 1 + has_curve, 9.5 if has_curve else 5.5, 3.9)
    axes[0].plot(means, shares, "o", color=GREY, ms=4, label="groups of genes")
    if has_curve:
        axes[0].plot(found["value"], 100 * found["chance"], color=BLUE, label="learned curve")
        axes[1].plot(found["limit"].values, "o", color=BLUE, ms=4)
        axes[1].set(ylabel="value at which half are detected", yscale=_axis_scale(scale))
        label_arrays(axes[1], found["array"].values)
    else:
        axes[0].axhline(np.mean(shares), color=BLUE, label="no curve")
    axes[0].set(xlabel="a gene's mean value", ylabel="% detected", ylim=(0, 102))
    axes[0].set_xscale(_axis_scale(scale))
    axes[0].legend(frameon=False, loc="lower right")
    figure.suptitle(textwrap.fill(found.attrs["summary"], 120 if has_curve else 70), fontsize=9)
    return figure


def _axis_scale(scale: Scale) -> str:
    return "log" if scale.name == "log2" and not scale.offset else "linear"
