"""Combine analyses of multiply imputed tables."""

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from bayes_lds.core.settings import probability


def pool(
    estimates: ArrayLike, variances: ArrayLike, *, df: ArrayLike = np.inf, ci_prob: float = 0.9
) -> xr.Dataset:
    """Rubin's rules, with Barnard and Rubin's (1999) degrees of freedom.

    Parameters
    ----------
    estimates, variances
        An estimate and its squared standard error from each completed table, along the dimension
        ``draw`` or, for plain arrays, the first axis.
    df
        The degrees of freedom that the analysis would have on a complete table.
    ci_prob
        The probability of the interval.

    Returns
    -------
    Dataset
        ``estimate``, ``se``, ``df``, ``lower``, ``upper``, ``p_value`` (two-sided, against zero)
        and ``missing_information``, the share of information that the gaps cost.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> float(bl.pool([1.0, 2.0, 3.0], [0.5, 0.5, 0.5], df=10)["se"].round(3))
    1.354
    """
    ci_prob, values = probability(ci_prob), _labelled(estimates, None)
    squares, m = _labelled(variances, values), values.sizes["draw"]
    if m < 2:
        raise ValueError("Pooling needs at least two imputations.")
    if (squares < 0).any() or not (np.asarray(df) > 0).all():
        raise ValueError("variances cannot be negative, and df must be above zero.")
    estimate, within = values.mean("draw", skipna=False), squares.mean("draw", skipna=False)
    added = (1 + 1 / m) * values.var("draw", ddof=1, skipna=False)
    added = added.where(~(added <= 1e-20 * within), 0.0)  # rounding in draws that are all alike
    se, complete = np.sqrt(within + added), xr.zeros_like(estimate) + df
    with np.errstate(divide="ignore", invalid="ignore"):
        lost = (added / se**2).where(added != 0, 0.0)
        observed = complete * (1 - 2 / (complete + 3)) * (1 - lost)
        pooled = (1 / (lost**2 / (m - 1) + 1 / observed)).where(lost != 1, m - 1)
        p_value = 2 * stdtr(pooled, -abs(estimate / se))
    reach = stdtrit(pooled, 0.5 + ci_prob / 2) * se
    pooled_results = {
        "estimate": estimate,
        "se": se,
        "df": pooled,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "p_value": p_value,
        "missing_information": lost + (1 - lost) * 2 / (pooled + 3) * (lost > 0),
    }
    return xr.Dataset(pooled_results, attrs={"ci_prob": ci_prob, "n_imputations": m})


def _labelled(values: ArrayLike, like: xr.DataArray | None) -> xr.DataArray:
    if not isinstance(values, xr.DataArray):
        plain = np.atleast_1d(np.asarray(values, dtype=float))
        values = xr.DataArray(plain, dims=["draw", *(f"dim_{k}" for k in range(plain.ndim - 1))])
    elif "draw" not in values.dims:
        raise ValueError(f"Expected a dimension 'draw', but got {values.dims}.")
    elif like is not None and set(values.dims) == set(like.dims):
        values = values.transpose(*like.dims)
    values = values.transpose("draw", ...)
    if like is None:
        return values
    if values.shape != like.shape:
        raise ValueError(f"estimates have shape {like.shape} but variances {values.shape}.")
    return like.copy(data=values.values)
