"""Everything that a profile mixture has learned, and its form in a result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.design import Design
from bayes_lds.core.identity import KnownGenes
from bayes_lds.mixture.classes import BY_CLASS, Mixture, Rows
from bayes_lds.mixture.shapes import Split
from bayes_lds.mixture.standard import StandardForm

_CLASS_DIMS = {"mean": ("live",), "covariance": ("live", "other_live")}


@dataclass(frozen=True, eq=False)
class Parameters:
    form: StandardForm
    mixtures: list[Mixture]  # whose predictions are averaged
    genes: KnownGenes  # that were learned from, over the live arrays
    contributions: list[NDArray[np.float32]]  # for each mixture, (known gene, 2, class)
    sample: Rows | None  # some of those genes in standard form, from which profiles are learned

    @cached_property
    def mean(self) -> Floats:
        """(live array,) over all genes."""
        return np.mean([each.share @ each.mean for each in self.mixtures], axis=0)

    @cached_property
    def class_moments(self) -> list[Floats]:
        """For each mixture, the classes' second moments about ``mean``."""
        aways = [each.mean - self.mean for each in self.mixtures]
        return [
            m.covariance + a[:, None] * a[..., None]
            for m, a in zip(self.mixtures, aways, strict=True)
        ]

    @cached_property
    def covariance(self) -> Floats:
        """(live array, live array) over all genes."""
        pairs = zip(self.mixtures, self.class_moments, strict=True)
        return np.mean([np.tensordot(each.share, moments, 1) for each, moments in pairs], axis=0)

    @cached_property
    def split(self) -> Split:
        """Of the genes' mean covariance, which their uncertain scales and classes widen."""
        first, n = self.mixtures[0], len(self.mean)
        widening = (
            first.share
            @ (first.dof / (first.dof - n + 1))
            * first.df
            / max(first.df - 2, first.df / 2)
        )
        return Split.of(widening * self.covariance, len(self.genes.names), self.form)

    def to_dataset(self) -> xr.Dataset:
        form, sizes = self.form, [len(each.share) for each in self.mixtures]
        variables: dict[str, Any] = {}
        for name in BY_CLASS:
            values = np.concatenate([getattr(each, name) for each in self.mixtures])
            variables[name] = (("profile_class", *_CLASS_DIMS.get(name, ())), values)
        variables |= form.experiment.stored() | {
            "mixture": ("profile_class", np.arange(len(sizes)).repeat(sizes)),
            "scale_df": ("profile_class", np.repeat([each.df for each in self.mixtures], sizes)),
            "level_group": ("fitted_array", form.level_groups),
            "position": ("live", form.live),
            "learned_name": ("learned_gene", self.genes.names.to_numpy()),
            "learned_values": (("learned_gene", "live"), self.genes.values),
            "contribution": (
                ("learned_gene", "route", "profile_class"),
                np.dstack(self.contributions),
            ),
        }
        if self.sample is not None:
            variables["sample_values"] = ("sample_gene", "live"), self.sample.values
            variables["sample_hints"] = ("sample_gene", "hint", "live"), self.sample.hints
        attrs = {"origin": form.origin, "unit": form.unit, "scaled": int(form.scaled)}
        return xr.Dataset(variables, attrs=attrs)

    @classmethod
    def from_dataset(cls, fitted: xr.Dataset) -> Self:
        arrays, attrs = {str(name): each.values for name, each in fitted.items()}, fitted.attrs
        form = StandardForm(
            Design.from_stored(arrays),
            arrays["position"],
            float(attrs["origin"]),
            float(attrs["unit"]),
            arrays["level_group"],
            bool(attrs["scaled"]),
        )
        members = [arrays["mixture"] == label for label in np.unique(arrays["mixture"])]
        mixtures = [
            Mixture(
                **{name: arrays[name][at] for name in BY_CLASS},
                df=arrays["scale_df"][at][0],
                free_levels=len(form.free_levels),
            )
            for at in members
        ]
        return cls(
            form,
            mixtures,
            KnownGenes(pd.Index(arrays["learned_name"]), arrays["learned_values"]),
            [arrays["contribution"][..., at] for at in members],
            Rows(arrays["sample_values"], arrays["sample_hints"])
            if "sample_values" in arrays
            else None,
        )
