"""A screen in words."""

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.core.scale import Scale
from bayes_lds.interop.frames import to_frame
from bayes_lds.report.facts import note_facts, observation_facts, reading_facts
from bayes_lds.report.methods import observation_methods

_MOST_PROBABLE = ("q_value", "effect", "peak_time", "phase", "peak_condition")


def screen_facts(result: xr.DataTree) -> dict[str, str]:
    screened, facts = (
        result["screened"],
        reading_facts(result["data"].to_dataset()["value"], result.attrs),
    )
    facts.pop("Not in the design", None)
    facts["Question"] = f"which genes {_asked(result)}, {Scale.from_attrs(result.attrs).phrase}"
    facts |= observation_facts(result)
    if "unwanted" in result.children:
        facts["Allowed for"] = _allowed_for(result)
    used = result.attrs.get("covariates", "").split(", ")
    described = (name for name, each in result["data"].coords.items() if each.dims == ("array",))
    if unused := [
        n for n in described if n not in ("array", "time", "subject", "condition", *used)
    ]:
        facts["Not in the design"] = (
            f"{', '.join(map(str, unused))}; --covariates or covariates= adds them"
        )
    facts["Called"] = (
        f"{screened.attrs['n_called']:,} of {screened.sizes['gene']:,} genes, of which about "
        f"{100 * screened.attrs['fdr']:g}% may be false"
    )
    return facts | note_facts(result)


def top_table(result: xr.DataTree, n_genes: int) -> pd.DataFrame:
    ranked = to_frame(result).head(n_genes).set_index("gene")
    return ranked[[name for name in _MOST_PROBABLE if name in ranked]]


def screen_methods(result: xr.DataTree) -> str:
    screened, data = result["screened"], result["data"]
    how = f"comparing {result.attrs['question']} for each gene"
    if "unwanted" in result.children:
        how = (
            "comparing for each gene a model with a response to one without, under priors on its "
            f"shape, size and noise that were learned from all genes, and allowing for "
            f"{_allowed_for(result)}"
        )
    return (
        f"We asked of {data.sizes['gene']:,} genes on {data.sizes['array']:,} arrays whether they "
        f"{_asked(result)}, with bayes_lds {result.attrs['library_version']}, by {how}. Values "
        f"were modelled {Scale.from_attrs(result.attrs).phrase}. {observation_methods(result)} "
        "We called "
        f"{screened.attrs['n_called']:,} genes at a Bayesian false discovery rate of "
        f"{100 * screened.attrs['fdr']:g}%."
    )


def _asked(result: xr.DataTree) -> str:
    question, attrs = result.attrs["question"], result.attrs
    if "unwanted" not in result.children:
        return f"follow {question}"
    first, *others = map(str, np.asarray(result["profiles/condition"]))
    unit = f" {attrs.get('time_unit', '')}".rstrip() + " (learned)" * ("periods" in result.children)
    phrases = {
        "change": "change over time",
        "difference": f"differ in {' or '.join(others)} from {first}",
        "rhythm": f"cycle with a period of {attrs.get('period', 0):.3g}{unit}",
    }
    least = result["screened"].attrs["min_effect"]
    return phrases[question] + f" by more than {least:g}" * bool(least)


def _allowed_for(result: xr.DataTree) -> str:
    n = result["unwanted"].sizes["factor"]
    named = [result.attrs[name] for name in ("covariates", "random_terms")]
    return (
        ", ".join(filter(None, named))
        + " and " * any(named)
        + f"{n or 'no'} unwanted factor{'s' * (n != 1)}"
    )
