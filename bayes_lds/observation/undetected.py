"""A table whose gaps are low values: what they tell a model, and what is then predicted there."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtr, ndtri

from bayes_lds._numerics.compiled import Bools, Floats, frozen
from bayes_lds._numerics.parallel import map_chunks, single_threaded_blas
from bayes_lds.core.course import Cells, Limits, Sites, TimeCourse, Trend
from bayes_lds.core.fit import Fit
from bayes_lds.core.posterior import Findings
from bayes_lds.core.predictive import Predictive, StudentT
from bayes_lds.core.scale import Scale
from bayes_lds.observation import summary
from bayes_lds.observation.absence import FALL_DF
from bayes_lds.observation.curve import DIP, Propagation
from bayes_lds.observation.detection import Detection
from bayes_lds.observation.lens import Lens, Wrapped
from bayes_lds.observation.sketch import SCALE_DF
from bayes_lds.observation.tilted import Tilted

_STEPS = 4
_COST = 8  # of a cell, beside one of the Kalman smoother
# Of a gene's gaps where only the sketch can fill them, which is in whole subjects.
_SKETCHED_CORRELATION = 0.5


class Tails(NamedTuple):
    """Why else a value may be missing than by being as low as its profile."""

    dip_chance: float
    drop_chance: float
    drop_depth: float
    loss: float


@dataclass(frozen=True, eq=False)
class Undetected(Lens):
    table: TimeCourse
    limits: Limits
    tails: Tails
    probit: Floats  # (2, gene, array) the offset and slope of each cell's chance of detection
    sketched: Floats  # (2, gene, array) the sketch's mean and sd
    absent: Bools
    switched_off: Bools
    detection: Detection | None = None
    n_low: float = 0  # how many of the gaps the curve accounts for

    @classmethod
    @single_threaded_blas
    def of(cls, detection: Detection, course: TimeCourse) -> Self:
        shape, unit, curve = course.values.shape, detection.unit, detection.curve
        limits, sites = Limits(*np.empty((3, *shape))), Sites(*np.empty((2, *shape)))
        (probit, sketched), flags = np.empty((2, 2, *shape)), np.empty((2, *shape), bool)

        trend = Trend(np.empty(shape[0]), detection.sketch.mean * unit)

        def fill(rows: slice) -> float:
            seen = detection.seen(course, rows)
            own = Propagation(*seen)
            own.step(detection.sketch, curve)
            absent, off, sizes = detection.absences(seen, own.scale)
            own.heed(seen.lost & ~off)
            for _ in range(_STEPS - 1):
                found = own.step(detection.sketch, curve)
            trend.spreads[rows] = np.sqrt(detection.sketch.usual_scale(found.beliefs.state[0]))
            softness = np.sqrt(1 + found.gene_variance)
            slope = curve.within / unit / softness
            slope[off] *= min(curve.between / curve.within, 1)  # its level falls with it
            at = detection.origin + unit * (found.away + found.beliefs.state[0])
            offset = found.probit / softness - slope * at
            # To go undetected in n arrays, a gene must be lower than to go undetected in one.
            offset[off] += ndtri(0.5 ** (1 / sizes[off]))
            sign = (seen.detected & ~own.known) * 1.0 - own.lost
            values, extra = own.sites
            values = np.where(np.isinf(extra), np.nan, detection.origin + unit * values)
            parts = (
                *(sign * offset, sign * slope, found.floor),
                np.where(own.known, course.values[rows].T, values),
                np.where(np.isinf(extra), 0, extra * unit**2),
                *(
                    offset,
                    slope,
                    np.where(
                        own.known.any(axis=0), detection.origin + unit * found.beliefs.mean, np.nan
                    ),
                ),
                *(unit * np.sqrt(found.beliefs.variance), absent, off),
            )
            for table, part in zip(
                (*limits, *sites, *probit, *sketched, *flags), parts, strict=True
            ):
                table[rows] = part.T
            return np.sum(1 - curve.loss / found.tilt.chance[own.lost]) + np.sum(off & seen.lost)

        n_low = sum(map_chunks(fill, shape[0], _COST * shape[1], "Weighing the gaps"))
        observed = course.with_sites(sites, limits, trend)
        tails = Tails(curve.dip_chance, curve.drop_chance, unit * curve.drop_depth, curve.loss)
        return cls(
            observed, course, limits, tails, probit, sketched, flags[0], flags[1], detection, n_low
        )

    def wrap(self, fit: Fit) -> Fit:
        return UndetectedFit(self.table, fit, self, converged=fit.converged)

    def findings(self, scale: Scale) -> Findings:
        assert self.detection is not None
        return summary.with_curve(self.detection, self.table, scale, self.n_low)

    def all_sites(self) -> Sites:
        """A gene that is switched off is put just low enough to go undetected."""
        sites, off = Sites(*map(np.copy, super().all_sites())), self.switched_off & self.table.gaps
        offset, slope = self.probit[:, off]
        sites.value[off], sites.variance[off] = -offset / slope, slope**-2.0
        return sites

    def completed(self) -> Self:
        values, lost = self.course.values.copy(), (self.limits.slope < 0) | self.switched_off

        def fill(rows: slice) -> None:
            cells = Cells.where(lost[rows], rows.start)
            values[cells] = self.tilted(self.sketch_at(cells), cells).mean

        map_chunks(fill, len(values), _COST * values.shape[1])
        return replace(self, course=replace(self.table, values=frozen(values)))

    def tilted(self, belief: StudentT, cells: Cells, heed: Bools | bool = True) -> Tilted:
        """The belief, given how each cell turned out."""
        tails, off = self.tails, self.switched_off[cells]
        sign = (np.sign(self.limits.slope[cells]) + ~self.table.gaps[cells] - off) * heed
        lost, (offset, slope) = (sign < 0) & ~off, sign * self.probit[:, *cells]
        chances = np.array([[tails.dip_chance], [tails.drop_chance]]) * lost
        fallen = (offset + slope * belief.mean) / np.where(off, slope, -1)  # to reach the limit
        drop = np.where(off, np.maximum(fallen / (FALL_DF - 1), belief.sd), np.inf)
        drop = np.minimum(drop, tails.drop_depth)
        depths = np.array([DIP * self.sketched[1][cells], drop])
        # The model's mean already allows for the falls that were seen.
        belief = replace(belief, mean=belief.mean + np.sum(chances * depths, axis=0))
        chances[1] += off
        at_random = lost & ~self.absent[cells]
        if self.table.below is not None:
            at_random &= np.isnan(self.table.below[cells])
        return Tilted(belief, offset, slope, tails.loss * at_random, chances, depths)

    def sketch_at(self, cells: Cells) -> StudentT:
        mean, sd = self.sketched[:, *cells]
        return StudentT(mean, sd, SCALE_DF + 1)

    def or_sketched(self, belief: Predictive, cells: Cells) -> StudentT:
        """Where a model has no answer, as for a subject with no values, the sketch has one."""
        own, other = belief.as_student(), self.sketch_at(cells)
        pairs = (other.mean, own.mean), (other.sd, own.sd), (other.df, own.df)
        return StudentT(*(np.where(np.isnan(own.mean), *pair) for pair in pairs))


@dataclass(frozen=True, eq=False)
class UndetectedFit(Wrapped):
    lens: Undetected

    def predict(self, cells: Cells) -> Predictive:
        return self.lens.tilted(self.lens.or_sketched(self.latent.predict(cells), cells), cells)

    def leave_one_out(self, cells: Cells) -> Predictive:
        return self.lens.tilted(self.latent.leave_one_out(cells).as_student(), cells)

    def denoise(self, cells: Cells) -> Predictive:
        profile = self.latent.denoise(cells)
        untold = self.lens.switched_off[cells] | np.isnan(profile.mean)  # of the cell's limit
        return self.lens.tilted(self.lens.or_sketched(profile, cells), cells, untold)

    def flags(self) -> dict[str, Bools]:
        return {"absent": self.lens.absent}

    def draw(self, n_draws: int, rng: np.random.Generator) -> Floats:
        """Each gap has its own predictive distribution, and the model ties them together.

        The ties are those that the gaps would have if they were random: a Gaussian copula.
        """
        unaware = replace(self.latent, course=self.course)
        draws, entropy = unaware.draw(n_draws, rng), rng.integers(2**63)

        def fill(rows: slice) -> None:
            if not len((cells := Cells.where(self.course.gaps[rows], rows.start)).rows):
                return
            own_rng = np.random.default_rng([entropy, rows.start])
            plain, wanted = unaware.predict(cells), self.predict(cells)
            none, off = np.isnan(plain.mean), self.lens.switched_off[cells]
            shared = np.where(off, np.clip(1 - (plain.sd / wanted.sd) ** 2, 0, 1), 0)
            shared[none] = _SKETCHED_CORRELATION
            for completed in draws:
                scores = ndtri(plain.cdf(completed[cells]).clip(1e-9, 1 - 1e-9))
                scores = np.where(np.isnan(scores), own_rng.standard_normal(len(scores)), scores)
                common = own_rng.standard_normal(rows.stop - rows.start)[cells.rows - rows.start]
                scores = np.sqrt(shared) * common + np.sqrt(1 - shared) * scores
                completed[cells] = wanted.quantile(ndtr(scores))

        self.in_blocks(fill, "Drawing")
        return draws
