"""What stands between a table and a model that takes its values to be Gaussian."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.course import Sites, TimeCourse
from bayes_lds.core.fit import Fit
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import Scale


@dataclass(frozen=True, eq=False)
class Lens:
    """This plain one changes nothing. A model is fitted to ``course``, and its fit wrapped."""

    course: TimeCourse

    def completed(self) -> Self:
        """With a guess in place of each undetected value, for a model that takes no sites."""
        return self

    def wrap(self, fit: Fit) -> Fit:
        """A fit that predicts what is observed, from one that predicts the latent values."""
        return fit

    def measure(self, latent: Floats, rng: np.random.Generator) -> Floats:
        """A table as it would be recorded, on the modelled scale."""
        return latent

    def all_sites(self) -> Sites:
        """What each cell says of its latent value, for a model that never fills the gaps."""
        values = self.course.values
        return self.course.sites or Sites(values, np.broadcast_to(0.0, values.shape))

    def natural(self, latent: Floats, scale: Scale) -> Floats:
        """Latent values on the input's scale, as a typical array would show them."""
        return scale.inverse(latent)

    def findings(self, scale: Scale) -> Findings:
        """What was learned. The group ``observation`` is what it takes to apply it again."""
        return Findings()


@dataclass(frozen=True, eq=False)
class Wrapped(Fit):
    latent: Fit

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        return self.latent.groups(rng)

    def checks(self) -> Findings | None:
        return self.latent.checks()

    def gene_parameters(self) -> dict[str, Floats]:
        return self.latent.gene_parameters()

    @property
    def components(self) -> int:
        return max(self.latent.components or 0, 4)  # always in blocks, as a cell's belief is large
