"""Bring results of earlier formats to the current one.

Format 2 changed the group ``fitted``. Format 3 added how values were observed.
"""

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import row_moments
from bayes_lds.core.course import TimeCourse
from bayes_lds.core.design import Design

FORMAT_VERSION = 3


def migrate(result: xr.DataTree) -> xr.DataTree:
    """The given tree is never changed."""
    if result.attrs["format_version"] == FORMAT_VERSION:
        return result
    result = result.copy()
    fitted = result.children.get("fitted", xr.DataTree()).to_dataset()
    if "own_weight" in fitted:
        result["fitted"] = xr.DataTree(_mixture_from_1(fitted))
    elif "pull" in fitted:
        result["fitted"] = xr.DataTree(fitted.rename(pull="information"))
    result.attrs |= {"format_version": FORMAT_VERSION, "gaps": "random", "scale_ceiling": np.inf}
    return result


def _mixture_from_1(old: xr.Dataset) -> xr.Dataset:
    """Format 1 packed the mixtures into blocks, and kept only a hash of each gene's values."""
    old = old.assign(member=old["member"] + old["block"] * old.sizes["profile_class"])
    new = old.drop_vars(["own_weight", "scatter"]).rename(profile_class="lane", member="mixture")
    new = new.stack(profile_class=("block", "lane"), create_index=False)
    new = new.transpose("profile_class", ...)
    new.attrs = {name: old.attrs[name] for name in ("origin", "unit", "scaled")}
    n_genes, n_classes = old.sizes["learned_gene"], new.sizes["profile_class"]
    weights = old["own_weight"].transpose("learned_gene", "route", "block", "profile_class").values
    # Format 1 widened its intervals by a factor. Larger covariances widen a typical gene's as much:
    # its variance goes as (size * df + n) / (df + n), since its n values take back the rest.
    df, widened = old.attrs["scale_df"], max(old.attrs["error_spread"] ** 2 - 1, 0)
    size = 1 + widened * (df + old.sizes["live"]) / df
    return new.assign(
        covariance=size * new["covariance"],
        scale_df=xr.full_like(new["dof"], df),
        contribution=(
            ("learned_gene", "route", "profile_class"),
            float(size) * weights.reshape(n_genes, 2, n_classes),
        ),
        learned_name=("learned_gene", np.arange(n_genes)),
        learned_values=(("learned_gene", "live"), np.full((n_genes, old.sizes["live"]), np.nan)),
    )


def with_genes_from(fitted: xr.Dataset, course: TimeCourse) -> xr.Dataset:
    """Give a migrated mixture the values of those of its genes whose hashes a table holds."""
    if "fingerprint" not in fitted:
        return fitted
    columns = Design.from_stored(fitted).find_in(course.design)[fitted["position"].values]
    values = np.where(columns >= 0, course.values[:, columns], np.nan)
    rows = dict(zip(_hashes(values), range(len(values)), strict=True))
    found = np.array([rows.get(each, -1) for each in fitted["fingerprint"].values], np.intp)
    learned = fitted["learned_values"].copy()
    learned.values[found >= 0] = values[found[found >= 0]]
    return fitted.assign(learned_values=learned)


def _hashes(values: Floats) -> np.ndarray:
    _, mean, variance = row_moments(values)
    standard = (values - mean[:, None]) / np.sqrt(np.where(variance > 0, variance, 1))[:, None]
    mantissas = np.frexp(np.nan_to_num([mean, variance]))[0]
    parts = np.column_stack([np.nan_to_num(standard, nan=1e9), *mantissas])
    odd = np.random.default_rng(0).integers(2**62, size=parts.shape[1]) * 2 + 1
    return parts.astype(np.float32).view(np.int32) @ odd
