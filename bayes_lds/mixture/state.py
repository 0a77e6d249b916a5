"""Everything that a profile mixture has learned, and its form in a result."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_lds.data.design import Design
from bayes_lds.mixture.calibration import Calibration
from bayes_lds.mixture.classes import Classes
from bayes_lds.mixture.frame import Frame
from bayes_lds.numerics.compiled import Floats

_CLASS_DIMS = {
    "mean": ("live",),
    "covariance": ("live", "other_live"),
    "dof": (),
    "mean_weight": (),
    "share": (),
    "member": (),
}


@dataclass(frozen=True, eq=False)
class State:
    frame: Frame
    blocks: list[Classes]
    fingerprints: NDArray[np.int64]  # of the rows learned from, sorted
    own: NDArray[np.float32]  # (block, learned row, 2, class) their weights in the classes
    scatter: Floats  # (live, live) of the rows learned from, about their mean
    calibration: Calibration
    converged: bool

    @property
    def shares(self) -> Floats:
        """(block, class), summing to one."""
        shares = np.array([block.share for block in self.blocks])
        return shares / shares.sum()

    @property
    def array_means(self) -> Floats:
        return np.einsum("bik,bk->i", np.array([block.mean for block in self.blocks]), self.shares)

    def own_weights(self, fingerprints: NDArray[np.int64]) -> Floats:
        """(block, row, 2, class): zero for rows that were not learned from."""
        own = np.zeros((len(self.blocks), len(fingerprints), *self.own.shape[2:]))
        if len(self.fingerprints):
            at = np.searchsorted(self.fingerprints, fingerprints) % len(self.fingerprints)
            known = self.fingerprints[at] == fingerprints
            own[:, known] = self.own[:, at[known]]
        return own

    def to_dataset(self) -> xr.Dataset:
        frame, first = self.frame, self.blocks[0]
        variables: dict[str, Any] = {
            name: (
                ("block", *dims, "profile_class"),
                np.array([getattr(b, name) for b in self.blocks]),
            )
            for name, dims in _CLASS_DIMS.items()
        }
        variables |= frame.experiment.stored()
        variables |= {
            "level_group": ("fitted_array", frame.level_groups),
            "scatter": (("live", "other_live"), self.scatter),
            "position": ("live", frame.live),
            "fingerprint": ("learned_gene", self.fingerprints),
            "own_weight": (("block", "learned_gene", "route", "profile_class"), self.own),
        }
        attrs = {
            "origin": frame.origin,
            "unit": frame.unit,
            "scaled": int(frame.scaled),
            "scale_df": first.df,
            "error_spread": self.calibration.spread,
            "error_df": self.calibration.df,
        }
        return xr.Dataset(variables, attrs=attrs)

    @classmethod
    def from_dataset(cls, fitted: xr.Dataset, converged: bool) -> Self:
        arrays, attrs = {str(name): each.values for name, each in fitted.items()}, fitted.attrs
        frame = Frame(
            Design.from_stored(arrays),
            arrays["position"],
            float(attrs["origin"]),
            float(attrs["unit"]),
            arrays["level_group"],
            bool(attrs["scaled"]),
        )
        shared = {"df": float(attrs["scale_df"]), "free_levels": len(frame.free_levels)}
        blocks = [
            Classes(**{name: arrays[name][block] for name in _CLASS_DIMS}, **shared)  # type: ignore[arg-type]
            for block in range(fitted.sizes["block"])
        ]
        calibration = Calibration(float(attrs["error_spread"]), float(attrs["error_df"]))
        return cls(
            frame,
            blocks,
            arrays["fingerprint"],
            arrays["own_weight"],
            arrays["scatter"],
            calibration,
            converged,
        )
