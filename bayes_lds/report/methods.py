"""A paragraph for the user's methods section."""

import pandas as pd
import xarray as xr

from bayes_lds.core.model import Model
from bayes_lds.core.scale import Scale

_HIDING = {
    "low": "by the learned detection curve",
    "cells": "in the pattern of the real gaps",
    "arrays": "a whole array at a time",
}


def hiding(result: xr.DataTree, scores: pd.Series) -> str:
    return _HIDING[scores["gaps"]] if result["imputed"].attrs["n_missing"] else "at random"


def _software(result: xr.DataTree) -> str:
    model = Model.from_json(result.attrs["model"])
    return f"bayes_lds {result.attrs['library_version']}, using {model}: {model.description}"


def imputation_methods(result: xr.DataTree, ours: pd.Series | None) -> str:
    imputed, counts = result["imputed"], result["imputed"].attrs
    text = (
        f"We imputed {counts['n_missing'] - counts['n_unfilled']:,} missing values in "
        f"{imputed.sizes['gene']:,} genes and {imputed.sizes['array']:,} arrays with "
        f"{_software(result)}. Values were modelled "
        f"{Scale.from_attrs(result.attrs).phrase}. {observation_methods(result)}"
    )
    if ours is not None:
        text += (
            f" On {ours['cells']:,} observed values hidden {hiding(result, ours)}, the "
            f"root mean square error was {ours['rmse']:.3g}, and {counts['ci_prob']:.0%} intervals "
            f"held {ours['coverage']:.1%} of them."
        )
    return text


def observation_methods(result: xr.DataTree) -> str:
    aligned = "Each subject's times were first aligned, and then taken as known. "
    return aligned * ("aligned_times" in result.attrs) + _observation(result)


def _observation(result: xr.DataTree) -> str:
    if "arrays" in result.children:
        return "Counts were taken to be Poisson about a latent rate times a size factor."
    if "observation" not in result.children:
        return "Any gaps were taken to be missing at random."
    if result["observation"].attrs["assumed"]:
        return "Genes absent from a whole condition were taken to lie below the lowest value."
    return (
        "The chance of detection was modelled as a probit function of the value, learned from the "
        f"table, which accounted for {result['detection/explained'].item():.0%} of the gaps."
    )


def alignment_methods(result: xr.DataTree) -> str:
    aligned = result["aligned"].to_dataset()
    how = (
        "posterior modes, with all shifts and any stretches summed over"
        if result.attrs["method"] == "bayes"
        else f"estimates of the {result.attrs['method']} method"
    )
    return (
        f"We aligned {aligned['delay'].size:,} {aligned['delay'].dims[0]}s in time with "
        f"{_software(result)}. Values were modelled "
        f"{Scale.from_attrs(result.attrs).phrase}. Delays are {how}; only their "
        "differences are identified."
    )
