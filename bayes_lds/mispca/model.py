"""The model. ``docs/alignment.md`` gives its equations."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design
from bayes_lds.core.fit import Fit
from bayes_lds.core.model import Model, Simulated
from bayes_lds.core.notes import convergence
from bayes_lds.core.posterior import Findings, Posterior, Sampling
from bayes_lds.core.settings import whole_number
from bayes_lds.mispca import poster, summary
from bayes_lds.mispca.fit import Freedom, MisPCAFit, check_alignable, choose_rank
from bayes_lds.mispca.sides import subject_labels
from bayes_lds.mispca.signature import DEFAULT_REACH, Lattice

USUAL_STRETCH, MOST_STRETCH = 2.0, 5.0


@dataclass(frozen=True, kw_only=True)
class MisPCA(Model):
    """Series show one signature, each at its own delay and strength: x = a h(t - d) + noise.

    If the evidence is for it, each series also has its own stretch of time.

    Parameters
    ----------
    max_shift
        The most by which two series' delays differ, in the input's time unit. By default 60% of
        the window, and all of it if they need that or it is circular. 0 gives the unshifted model.
    max_stretch
        The most by which a series is slower or faster than the signature. By default 2, or 1 if
        the boundary is circular or ``max_shift`` is 0. With 1 there are only shifts.
    boundary
        ``"open"``: a response may start before the window or outlast it. ``"circular"``: what
        leaves one end of the window enters at the other.
    rank
        The number of signatures, or ``"auto"`` to choose it by the fit to held-out values.
    over
        What has a delay: ``"subject"`` or ``"gene"``. By default subjects, if there are several.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> model = bl.MisPCA(max_shift=5, boundary="circular")
    >>> data = bl.simulate(model, 40, times=range(24), snr=50, seed=0)["data"]
    >>> bl.align(data, model)["aligned/delay"].shape
    (40,)
    """

    description: ClassVar[str] = "misaligned principal component analysis"
    takes: ClassVar = "estimates"

    max_shift: float | None = None
    max_stretch: float | None = None
    boundary: Literal["open", "circular"] = "open"
    rank: int | Literal["auto"] = 1
    over: Literal["subject", "gene"] | None = None

    def __post_init__(self) -> None:
        if self.boundary not in ("open", "circular"):
            raise ValueError(f"boundary must be 'open' or 'circular', not {self.boundary!r}.")
        if self.over not in ("subject", "gene", None):
            raise ValueError(f"over must be 'subject' or 'gene', not {self.over!r}.")
        if self.rank != "auto":
            object.__setattr__(self, "rank", whole_number(self.rank, "rank, unless 'auto',"))
        if self.max_shift is not None:
            if isinstance(self.max_shift, str) or not 0 <= self.max_shift < np.inf:
                raise ValueError(
                    f"max_shift must be a finite time, zero or more; got {self.max_shift!r}."
                )
            object.__setattr__(self, "max_shift", float(self.max_shift))
        if self.max_stretch is not None:
            if isinstance(self.max_stretch, str) or not 1 <= self.max_stretch <= MOST_STRETCH:
                raise ValueError(
                    f"max_stretch must be from 1 to {MOST_STRETCH:g}; got {self.max_stretch!r}."
                )
            object.__setattr__(self, "max_stretch", float(self.max_stretch))

    def shifts_subjects(self, design: Design) -> bool:
        return bool(design.series.any()) if self.over is None else self.over == "subject"

    def fit(self, course: TimeCourse) -> MisPCAFit:
        subjects = self.shifts_subjects(course.design)
        check_alignable(course, 1, subjects)
        lattice = Lattice.of(course.design, self.max_shift, self.boundary == "circular")
        rigid = lattice.circular or self.max_shift == 0
        most = self.max_stretch or (1.0 if rigid else USUAL_STRETCH)
        widest = Lattice.of(course.design, course.design.span, lattice.circular)
        freedom = Freedom(lattice, subjects, most, widest if self.max_shift is None else None)
        return MisPCAFit.of(
            course, freedom, choose_rank(course, freedom) if self.rank == "auto" else self.rank
        )

    def align(
        self,
        course: TimeCourse,
        method: str,
        over: Any,
        restarts: int,
        ci_prob: float,
        rng: np.random.Generator,
    ) -> tuple[Fit | None, Findings]:
        model, design = replace(self, over=over or self.over), course.design
        stamped = Findings(attrs={"model": model.to_json()})
        if method == "bayes":
            fit = model.fit(course)
            return fit, stamped | summary.findings(fit, ci_prob, model.over is None)
        steps = np.diff(np.sort(design.times)) / design.step
        needs = {
            "boundary='circular'": self.boundary == "circular" or method == "pca",
            "no stretch": self.max_stretch in (None, 1),
            "rank 1": self.rank == 1,
            "one subject": not design.series.any() and model.over != "subject",
            "distinct, evenly spaced times": np.allclose(steps, 1),
            "a table without gaps": not course.gaps.any(),
        }
        if unmet := " and ".join(need for need, met in needs.items() if not met):
            raise ValueError(f"method={method!r} needs {unmet}. The default, 'bayes', does not.")
        check_alignable(course, 1, subjects=False)
        aligned = poster.align(course, self.max_shift, method, restarts, rng)
        return None, stamped | convergence(True) | Findings({"aligned": aligned})

    def sample(self, course: TimeCourse, sampling: Sampling) -> Posterior:
        from bayes_lds.mispca.sample import sample  # nutpie takes seconds to import

        sampling.refuse_priors(self)
        return sample(self.fit(course), sampling, self.over is None)

    def simulate(
        self,
        design: Design,
        n_genes: int,
        rng: np.random.Generator,
        snr: float = 10.0,
        signature: ArrayLike | None = None,
    ) -> Simulated:
        """Noise has variance 1, and loadings variance ``snr``. Delays are whole steps from zero.

        ``signature`` holds one value per distinct time (a row of them for each component), and is
        scaled to unit length. By default it is a smooth pulse. Series are stretched only if
        ``max_stretch`` is given.
        """
        times, circular = np.unique(design.times), self.boundary == "circular"
        subjects, window = self.shifts_subjects(design), design.span + design.step * circular
        if signature is None:
            away = ((times - times[0]) / window - 0.25) / 0.06
            rank = 1 if self.rank == "auto" else self.rank
            signature = [away**k * np.exp(-0.5 * away**2) for k in range(rank)]
        shapes = np.atleast_2d(np.asarray(signature, float))
        if shapes.shape[1] != len(times) or not shapes.any(axis=1).all() or not snr >= 0:
            raise ValueError(
                f"Give snr of zero or more, and a signature with {len(times)} values, not all zero."
            )
        shapes = shapes / np.linalg.norm(shapes, axis=1, keepdims=True)
        reach = design.span if circular else DEFAULT_REACH * window
        reach = reach if self.max_shift is None else self.max_shift
        n_series = len(design.series_columns) if subjects else n_genes
        delays = design.step * rng.integers(int(reach / design.step + 1e-9) + 1, size=n_series)
        shifted = design.times - (delays[design.series][None] if subjects else delays[:, None])
        stretches = np.ones(n_series)
        if self.max_stretch and self.max_stretch > 1:
            stretches = self.max_stretch ** rng.uniform(-1, 1, n_series)
            pivot = np.average(times, weights=np.gradient(shapes[0]) ** 2 + 1e-300)
            shifted = pivot + (shifted - pivot) / (
                stretches[design.series] if subjects else stretches[:, None]
            )
        loadings = np.sqrt(snr) * rng.standard_normal((n_genes, len(shapes)))
        profiles, period = np.zeros((n_genes, len(design))), window if circular else None
        for loading, shape in zip(loadings.T, shapes, strict=True):
            profiles += loading[:, None] * np.interp(shifted, times, shape, period=period)
        truth: dict[str, Any] = {
            "delay": ("delayed_subject" if subjects else "gene", delays),
            "stretch": ("delayed_subject" if subjects else "gene", stretches),
            "signature": (("component", "aligned_time"), shapes),
            "loading": (("gene", "component"), loadings),
        }
        if len(shapes) == 1:
            truth |= {"signature": ("aligned_time", shapes[0]), "loading": ("gene", loadings[:, 0])}
        if subjects:
            truth["delayed_subject"] = ("delayed_subject", subject_labels(design))
        return Simulated(profiles, profiles + rng.standard_normal(profiles.shape), truth)
