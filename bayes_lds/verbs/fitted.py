"""Between results and fits: build a result's groups, and get the fit back from one."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayes_lds.data.course import DIMS, TimeCourse
from bayes_lds.data.results import Result, as_result, observed_course
from bayes_lds.data.scale import Scale
from bayes_lds.model import Fit, GenerativeFit, Model, as_generative
from bayes_lds.numerics.compiled import Floats


class Restored(NamedTuple):
    result: xr.DataTree
    fit: GenerativeFit
    course: TimeCourse  # on the input's scale
    scale: Scale

    @property
    def modelled(self) -> TimeCourse:
        return self.course.with_values(self.scale.forward(self.course.values))


def restore(fit: Result) -> Restored:
    result = as_result(fit)
    model = as_generative(Model.from_json(result.attrs["model"]))
    course = observed_course(result)
    return Restored(result, model.restore(result), course, Scale.from_attrs(result.attrs))


def check_ci_prob(ci_prob: float) -> None:
    if not isinstance(ci_prob, float | np.floating) or not 0 < ci_prob < 1:
        raise ValueError(f"ci_prob must lie between 0 and 1, such as 0.9; got {ci_prob!r}.")


def check_count(count: object, name: str) -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more; got {count!r}.")


def predict_groups(
    fit: Fit, course: TimeCourse, modelled: TimeCourse, scale: Scale, ci_prob: float, denoise: bool
) -> dict[str, xr.Dataset]:
    """The groups that describe cells and genes."""

    def labelled(cells: Floats, observed: Floats | None) -> dict[str, Any]:
        estimate, sd, lower, upper = cells
        return {
            "estimate": (DIMS, scale.restore(estimate, observed)),
            "sd": (DIMS, sd, {"scale": str(scale)}),
            "lower": (DIMS, scale.restore(lower, observed)),
            "upper": (DIMS, scale.restore(upper, observed)),
        }

    prediction, missing = fit.predict(modelled, ci_prob), np.isnan(course.values)
    attrs = {"ci_prob": float(ci_prob), "scale": str(scale)}
    variables = labelled(prediction.cells, course.values) | {"missing": (DIMS, missing)}
    counts = count_gaps(missing, prediction.cells[0]) | {"n_arrays": missing.shape[1]}
    groups = {"imputed": xr.Dataset(variables, course.coords(), attrs | counts)}
    if prediction.per_gene:
        own = {name: ("gene", values) for name, values in prediction.per_gene.items()}
        groups["genes"] = xr.Dataset(own, {"gene": course.genes})
    if denoise:
        profiles = fit.predict(modelled, ci_prob, denoise=True).cells
        groups["denoised"] = xr.Dataset(labelled(profiles, None), course.coords(), attrs)
    return groups


def count_gaps(missing: np.ndarray, estimate: Floats) -> dict[str, int]:
    counted = {
        "n_missing": missing,
        "n_unfilled": np.isnan(estimate),
        "n_empty_genes": missing[missing[:, 0]].all(axis=1),
    }
    return {name: int(np.count_nonzero(each)) for name, each in counted.items()}
