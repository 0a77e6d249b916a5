"""What the verbs ask of a model that has been fitted to a table."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.parallel import map_chunks
from bayes_lds.core.course import Cells, TimeCourse
from bayes_lds.core.predictive import Predictive

if TYPE_CHECKING:
    from bayes_lds.core.posterior import Findings

type Predictor = Callable[[Cells], Predictive]
type Scorer = Callable[[Predictive, Floats], dict[str, Floats]]  # from beliefs and true values


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """What a model has learned, applied to one table. Only ``predict`` must be written.

    Parameters
    ----------
    course
        The table, on the modelled scale.
    converged
        Whether learning settled. If not, the result says so.

    Examples
    --------
    >>> import bayes_lds as bl, numpy as np
    >>> class Zeros(bl.Fit):
    ...     def predict(self, cells):
    ...         return bl.Normal(np.zeros(len(cells.rows)), np.ones(len(cells.rows)))
    """

    course: TimeCourse
    converged: bool = field(default=True, kw_only=True)

    @abstractmethod
    def predict(self, cells: Cells) -> Predictive:
        """The measurements at these gaps, each given all the other cells."""

    def denoise(self, cells: Cells) -> Predictive:
        """The noise-free profile at these cells."""
        raise ValueError("This model has no noise-free profile, so it cannot denoise.")

    def parts(self, cells: Cells) -> dict[str, Floats]:
        """By name, the terms whose sum is the profile at these cells, if it is a sum."""
        return {}

    def leave_one_out(self, cells: Cells) -> Predictive:
        """What ``predict`` would say of each of these observed cells, had it been a gap."""
        raise NotImplementedError("A model that sets has_leave_one_out must write this method.")

    def log_evidence(self) -> tuple[Floats, Bools]:
        """Each gene's log marginal likelihood, and the cells that it is conditional on."""
        raise NotImplementedError("A model that sets has_evidence must write this method.")

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Completed tables (draw, gene, array), whose gaps are drawn jointly."""
        raise ValueError("This model has no joint distribution of the gaps to draw from.")

    def groups(self, rng: np.random.Generator) -> dict[str, xr.Dataset]:
        """Further groups for the result. ``Model.restore`` is given the one named ``fitted``."""
        return {}

    def checks(self) -> Findings | None:
        """Groups and notes from the model's checks of its own fit."""
        return None

    def gene_parameters(self) -> dict[str, Floats]:
        """One value per gene by name, for the result's group ``genes``."""
        return {}

    def flags(self) -> dict[str, Bools]:
        """Further (gene, array) masks by name, for the result's group ``imputed``."""
        return {}

    @property
    def components(self) -> int | None:
        """If given, genes are predicted in blocks on all cores, at this many numbers a cell."""
        return None

    def in_blocks[T](self, work: Callable[[slice], T], task: str = "") -> list[T]:
        n_genes, n_arrays = self.course.values.shape
        if self.components is None:
            return [work(slice(0, n_genes))]
        return map_chunks(work, n_genes, n_arrays * self.components, task)

    def score(
        self, predictor: Predictor, cells: Bools, truth: Floats, scorer: Scorer
    ) -> dict[str, Floats]:
        """Named scores of one of this fit's predictors, in the order of ``truth[cells]``."""

        def of(rows: slice) -> dict[str, Floats]:
            block = Cells.where(cells[rows], rows.start)
            return scorer(predictor(block), truth[block])

        blocks = self.in_blocks(of, "Scoring")
        return {name: np.concatenate([each[name] for each in blocks]) for name in blocks[0]}
