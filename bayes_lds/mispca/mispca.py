"""The model. ``docs/alignment.md`` gives its equations."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayes_lds.data.course import TimeCourse
from bayes_lds.data.design import Design
from bayes_lds.mispca.alignment import Alignment, check_alignable, choose_rank
from bayes_lds.mispca.signature import DEFAULT_REACH, Lattice
from bayes_lds.mispca.summary import subject_labels
from bayes_lds.model import Simulating
from bayes_lds.numerics.compiled import Floats


@dataclass(frozen=True, kw_only=True)
class MisPCA(Simulating):
    """Series show one signature, each at its own delay and strength: x = a h(t - d) + noise.

    Parameters
    ----------
    max_shift
        The most by which two series' delays differ, in the input's time unit. By default 60% of
        the window, or the whole cycle if circular. 0 gives the unshifted model.
    boundary
        ``"open"``: a response may start before the window or outlast it. ``"circular"``: what
        leaves one end of the window enters at the other.
    rank
        The number of signatures, or ``"auto"`` to choose it by the fit to held-out values.
    over
        What has a delay: ``"subject"`` or ``"gene"``. By default subjects, if there are several.
    """

    max_shift: float | None = None
    boundary: Literal["open", "circular"] = "open"
    rank: int | Literal["auto"] = 1
    over: Literal["subject", "gene"] | None = None

    def __post_init__(self) -> None:
        for name, allowed in {
            "boundary": ("open", "circular"),
            "over": ("subject", "gene", None),
        }.items():
            if getattr(self, name) not in allowed:
                raise ValueError(
                    f"{name} must be {allowed[0]!r} or {allowed[1]!r}, not {getattr(self, name)!r}."
                )
        if self.rank != "auto":
            if not isinstance(self.rank, int | np.integer) or self.rank < 1:
                raise ValueError(
                    f"rank must be a whole number, 1 or more, or 'auto'; got {self.rank!r}."
                )
            object.__setattr__(self, "rank", int(self.rank))
        if self.max_shift is not None:
            if isinstance(self.max_shift, str) or not 0 <= self.max_shift < np.inf:
                raise ValueError(
                    f"max_shift must be a finite time, zero or more; got {self.max_shift!r}."
                )
            object.__setattr__(self, "max_shift", float(self.max_shift))

    def shifts_subjects(self, design: Design) -> bool:
        return bool(design.series.any()) if self.over is None else self.over == "subject"

    def fit(self, course: TimeCourse) -> Alignment:
        subjects = self.shifts_subjects(course.design)
        check_alignable(course, 1, subjects)
        lattice = Lattice.of(course.design, self.max_shift, self.boundary == "circular")
        rank = choose_rank(course, lattice, subjects) if self.rank == "auto" else self.rank
        return Alignment.of(course, lattice, rank, subjects)

    def simulate(
        self,
        design: Design,
        n_genes: int,
        rng: np.random.Generator,
        snr: float = 10.0,
        signature: ArrayLike | None = None,
    ) -> tuple[Floats, Floats, dict[str, Any]]:
        """Noise has variance 1, and loadings variance ``snr``. Delays are whole steps from zero.

        ``signature`` holds one value per distinct time (a row of them for each component), and is
        scaled to unit length. By default it is a smooth pulse.
        """
        times, circular, subjects = (
            np.unique(design.times),
            self.boundary == "circular",
            self.shifts_subjects(design),
        )
        window = design.span + design.step * circular
        if signature is None:
            away = (times - times[0]) / window - 0.25
            signature = [
                (away / 0.06) ** k * np.exp(-0.5 * (away / 0.06) ** 2)
                for k in range(1 if self.rank == "auto" else self.rank)
            ]
        shapes = np.atleast_2d(np.asarray(signature, float))
        if shapes.shape[1] != len(times) or not shapes.any(axis=1).all() or not snr >= 0:
            raise ValueError(
                f"Give snr of zero or more, and a signature with {len(times)} values, not all zero."
            )
        shapes = shapes / np.linalg.norm(shapes, axis=1, keepdims=True)
        reach = (
            (design.span if circular else DEFAULT_REACH * window)
            if self.max_shift is None
            else self.max_shift
        )
        delays = design.step * rng.integers(
            int(reach / design.step + 1e-9) + 1,
            size=design.series.max() + 1 if subjects else n_genes,
        )
        shifted = design.times - (delays[design.series][None] if subjects else delays[:, None])
        loadings = np.sqrt(snr) * rng.standard_normal((n_genes, len(shapes)))
        profiles = np.zeros((n_genes, len(design)))
        for loading, shape in zip(loadings.T, shapes, strict=True):
            profiles += loading[:, None] * np.interp(
                shifted, times, shape, period=window if circular else None
            )
        one = len(shapes) == 1
        truth = {
            "delay": ("delayed_subject" if subjects else "gene", delays),
            "signature": ("aligned_time", shapes[0])
            if one
            else (("component", "aligned_time"), shapes),
            "loading": ("gene", loadings[:, 0]) if one else (("gene", "component"), loadings),
        }
        truth |= (
            {"delayed_subject": ("delayed_subject", subject_labels(design))} if subjects else {}
        )
        return profiles, profiles + rng.standard_normal(profiles.shape), truth
