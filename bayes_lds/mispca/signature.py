"""A signature on a fine grid in real time, and its learned smoothness and frequency."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds.core.design import Design
from bayes_lds.lds.catalogue import Oscillator

DEFAULT_REACH = 0.6  # of the window, by which series may differ
_STEPS_PER_WAVE = 8
_FEWEST_STEPS, _MOST_STEPS, _MOST_CIRCULAR_STEPS = 48, 300, 1024


@dataclass(frozen=True, eq=False)
class Lattice:
    """The signature is periodic on ``size`` points; an open one is padded, and never wraps."""

    times: Floats  # (column,)
    step: float
    size: int
    width: int  # the largest difference between shifts, in steps
    circular: bool
    spacing: float  # the usual gap between arrays, in steps

    @classmethod
    def of(cls, design: Design, max_shift: float | None, circular: bool) -> Self:
        window = design.span + design.step * circular
        if max_shift is not None and max_shift > window:
            raise ValueError(
                f"max_shift={max_shift:g} is beyond the window, which is {window:g} long."
            )
        steps, most = round(window / design.step), _MOST_CIRCULAR_STEPS if circular else _MOST_STEPS
        steps = min(steps * -(-_FEWEST_STEPS // steps), most)
        step = window / steps
        reach = (window if circular else DEFAULT_REACH * window) if max_shift is None else max_shift
        width = min(int(reach / step + 1e-9), steps - circular)
        if reach and not width:
            raise ValueError(f"max_shift={reach:g} is below the finest shift, which is {step:.3g}.")
        size = steps if circular else int(1.25 * (steps + 1.5 * width)) + 2
        return cls(design.times, step, size, width, circular, design.step / step)

    @property
    def whole_cycle(self) -> bool:
        return self.circular and self.width == self.size - 1

    def search_shifts(self) -> Ints:
        """A range wider than ``width``, within which the true window of shifts is sought."""
        count = min(self.width + self.width // 2 + 1, self.size)
        return np.arange(count) - count // 2

    @property
    def span(self) -> int:
        return round(np.ptp(self.times) / self.step)

    def one_cycle(self, period: float) -> Lattice:
        step, size = period / _FEWEST_STEPS, _FEWEST_STEPS
        return Lattice(self.times, step, size, size - 1, True, self.spacing * self.step / step)

    def for_stretches(self, most: float, waves: Floats) -> Lattice:
        """With room for a fast series, which sees further along the signature.

        Stretches multiply the work, so it is as coarse as these waves allow.
        """
        if self.circular:
            return self
        power = np.cumsum(np.sum(waves**2, axis=(0, 1))[1:])
        highest = self.frequencies[1 + np.searchsorted(power, 0.99 * power[-1])]
        by = max(
            int(min(self.span / _FEWEST_STEPS, 1 / (_STEPS_PER_WAVE * highest), self.width)), 1
        )
        size = round(self.size * most**0.5 / by)
        return Lattice(self.times, by * self.step, size, self.width // by, False, self.spacing / by)

    def carried(self, waves: Floats, spectra: Floats, to: Lattice) -> tuple[Floats, Floats]:
        """The same signatures on a longer lattice, which is padded opposite the window."""
        if to is self:
            return waves, spectra
        by, cut = to.step / self.step, (self.size + self.span) // 2
        places = by * (
            np.arange(to.size) - to.size * (np.arange(to.size) >= (to.size + to.span) // 2)
        )
        grid = self.reader(places.clip(cut - self.size, cut - 1)) @ self.basis
        like = np.searchsorted(self.frequencies, to.frequencies / by).clip(max=self.size - 1)
        return waves @ grid.T @ to.basis, spectra[..., like] / by

    def reader(self, places: Floats) -> Any:
        """The sparse (place, grid) matrix that reads the signature between its points."""
        from scipy.sparse import csr_array  # slow to import

        below = np.floor(places + 1e-9)
        points = np.column_stack([below, below + 1]).astype(np.intp) % self.size
        weights = np.column_stack([1 - (places - below), places - below])
        starts = 2 * np.arange(len(places) + 1)
        return csr_array((weights.ravel(), points.ravel(), starts), (len(places), self.size))

    @cached_property
    def basis(self) -> Floats:
        """(grid, wave) orthonormal cosines and sines."""
        angles = 2 * np.pi * np.outer(np.arange(self.size), self.frequencies)
        sines = (np.arange(self.size) % 2 == 0) & (self.frequencies > 0)
        waves = np.cos(angles - np.pi / 2 * sines)
        return waves / np.linalg.norm(waves, axis=0)

    @cached_property
    def frequencies(self) -> Floats:
        return (np.arange(self.size) + 1) // 2 / self.size

    @cached_property
    def _spectra(self) -> Floats:
        """Matérn shapes from white to very smooth, and those of oscillators."""
        lengths = np.geomspace(0.2, self.size / 3, 14)[:, None]
        squares = (2 * np.pi * lengths * self.frequencies) ** 2
        shapes = np.concatenate([(1 + squares / (2 * nu)) ** -(nu + 0.5) for nu in (0.5, 1.5, 5)])
        lags = np.minimum(np.arange(self.size), self.size - np.arange(self.size))
        periods = np.geomspace(3 * min(self.spacing, self.size / 12), self.size / 3, 20)[:, None]
        for cycles in (0.25, 0.5, 1):  # that a phase lasts
            carry = Oscillator().step(lags, q=1, period=periods, timescale=cycles * periods)[0][0][
                0
            ]
            # Cubed, since an oscillator's own path is as rough as a random walk.
            power = np.abs(np.fft.rfft(carry))[:, (np.arange(self.size) + 1) // 2]
            shapes = np.vstack([shapes, power**3])
        # Finer than the arrays are spaced, the grid would hold several signatures, interleaved.
        if (finest := np.diff(np.unique(self.times)).min() / self.step) > 1.2:
            shapes /= 1 + (2 * finest * self.frequencies) ** 16
        return np.maximum(shapes / shapes.mean(axis=1, keepdims=True), 1e-12)

    def first_spectrum(self) -> Floats:
        """Smooth over a few steps, or from one array to the next."""
        shape = (1 + (2 * np.pi * max(3.0, self.spacing) * self.frequencies) ** 2 / 3) ** -2.0
        return shape / shape.mean()

    def learn_spectrum(self, spectrum: Floats, mean: Floats, variance: Floats) -> Floats:
        """The prior that best fits what the data alone say of each wave, given its posterior."""
        precision = np.maximum(1 / variance - 1 / spectrum, 1e-9 / spectrum)
        squares = (mean / variance) ** 2 / precision
        # Each shape's size starts where it matches the posterior, and climbs by a few steps.
        sizes = np.full((len(self._spectra), 1), np.mean(mean**2 + variance))
        for _ in range(6):
            ratio = sizes * self._spectra * precision
            share = ratio / (1 + ratio)
            observed = np.sum(share * squares / (1 + ratio), axis=1, keepdims=True)
            sizes *= (observed + 0.1) / (share.sum(axis=1, keepdims=True) + 0.1)
        ratio = sizes * self._spectra * precision
        best = np.argmax(np.sum(squares * ratio / (1 + ratio) - np.log1p(ratio), axis=1))
        return sizes[best] * self._spectra[best]
