"""What was read and what was done, for the terminal and the page alike."""

import json

import numpy as np
import pandas as pd
import xarray as xr

from bayes_lds.core.model import Model
from bayes_lds.core.scale import Scale
from bayes_lds.interop.frames import to_frame

_SET_ASIDE = {
    "unused_rows": "Rows set aside",
    "unused_columns": "Columns set aside",
    "unused_arrays": "Arrays set aside",
    "unused_descriptions": "Not in the design",
    "absent_arrays": "Only in the sheet",
}
READING = {"Read", "Times", "Conditions", "Subjects", "Annotations", "Layout", "Taken as missing"}
READING |= set(_SET_ASIDE.values())


def reading_facts(table: xr.DataArray, attrs: dict) -> dict[str, str]:
    n_series = len(set(zip(table["subject"].values, table["condition"].values, strict=True)))
    times = [f"{time:g}" for time in np.unique(table["time"])]
    shown = times if len(times) <= 60 else [*times[:30], "...", *times[-3:]]
    subjects = f"{n_series} subject{'s' * (n_series > 1)}"
    facts = {
        "Read": f"{table.shape[0]:,} genes x {table.shape[1]:,} arrays, {subjects}",
        "Times": f"{', '.join(shown)} {attrs.get('time_unit', '')}".strip(),
    }
    if "aligned_times" in attrs:
        facts["Times"] = f"aligned to {facts['Times']}"
    if len(conditions := dict.fromkeys(table["condition"].values)) > 1:
        facts["Conditions"] = ", ".join(conditions)
    if len(names := dict.fromkeys(table["subject"].values)) > 1:
        facts["Subjects"] = _some(list(names))
    labels = json.loads(attrs.get("label_columns", "[]"))
    kept = [header for _, header, name in labels if name != "gene"]
    if kept and "orientation" not in attrs:
        facts["Annotations"] = _some(kept)
    if "layout" in attrs:
        named = {name: header for _, header, name in labels}
        values = named.get("value") or f"{table['array'].values[0]} and the like"
        facts["Layout"] = (
            f"{attrs['layout']}, with names from {named['gene']} and values from {values}"
        )
    facts |= {label: attrs[name] for name, label in _SET_ASIDE.items() if name in attrs}
    if marks := json.loads(attrs.get("marks", "[]")):
        listed = " and ".join(f"{mark:g} ({count:,} cells)" for mark, count in marks)
        facts["Taken as missing"] = f"{listed}; --keep or keep= undoes this"
    return facts


def _some(labels: list[str]) -> str:
    return ", ".join(labels[:20]) + f" and {len(labels) - 20} more" * (len(labels) > 20)


def observation_facts(result: xr.DataTree) -> dict[str, str]:
    if "arrays" in result.children:
        least, most = np.nanquantile(result["arrays/size_factor"], [0, 1])
        return {"Counts": f"Poisson, with size factors from {least:.2g} to {most:.2g}"}
    if "screened" in result.children and result["data/value"].isnull().any():
        return (
            {"Gaps": result["detection"].attrs["summary"].replace("filled", "taken as")}
            if "detection" in result
            else {}
        )
    if (
        not {"detection", "imputed"} <= set(result.children)
        or not result["imputed"].attrs["n_missing"]
    ):
        return {}
    facts = {"Gaps": result["detection"].attrs["summary"]}
    if n := int(result["imputed/absent"].any("array").sum()):
        facts["Absent"] = (
            f"{n:,} genes have no value in a whole condition or stretch of time. They were filled "
            "low there, so those fills rest on the detection curve more than on any measurement."
        )
    return facts


def imputation_facts(result: xr.DataTree) -> dict[str, str]:
    imputed = result["imputed"].to_dataset()
    counts, facts = imputed.attrs, reading_facts(imputed["estimate"], result.attrs)
    model = Model.from_json(result.attrs["model"])
    facts["Model"] = f"{model} {Scale.from_attrs(result.attrs).phrase}"
    draws = result["posterior"].data_vars if "posterior" in result.children else {}
    if medians := {name: np.median(each) for name, each in draws.items() if each.ndim == 2}:
        facts["Learned"] = ", ".join(f"{name} = {each:.2g}" for name, each in medians.items())
    facts |= model.facts(result) | observation_facts(result)
    facts["Filled"] = (
        f"{counts['n_missing'] - counts['n_unfilled']:,} of {counts['n_missing']:,} missing cells "
        f"({counts['n_missing'] / imputed['estimate'].size:.1%} of the table)"
    )
    if counts["n_empty_genes"]:
        facts["Left empty"] = f"{counts['n_empty_genes']:,} genes with no values"
    return facts | note_facts(result)


def alignment_facts(result: xr.DataTree, table: xr.DataArray | None) -> dict[str, str]:
    aligned = result["aligned"].to_dataset()
    facts = {} if table is None else reading_facts(table, result.attrs)
    facts["Model"] = (
        f"{Model.from_json(result.attrs['model'])} by {result.attrs['method']}, "
        f"{Scale.from_attrs(result.attrs).phrase}"
    )
    facts["Aligned"] = (
        f"{aligned['delay'].size:,} {aligned['delay'].dims[0]}s, with rank "
        f"{aligned.sizes.get('component', 1)} "
        f"explaining {aligned['explained_variance'].item():.0%} of the variance"
    )
    facts |= observation_facts(result) | _what_moved(result, aligned)
    if result.attrs.get("signal"):
        p_value = result.attrs["signal_p_value"]
        facts["Signal"] = (
            f"found (p = {p_value:.2g})" if p_value <= 0.01 else "found, by its evidence"
        )
        by_signature = np.nan_to_num(aligned["loading"].values).reshape(aligned.sizes["gene"], -1).T
        names = (aligned["gene"].values[np.argsort(-np.abs(each))[:8]] for each in by_signature)
        facts["Driven by"] = "\n".join(", ".join(map(str, each)) for each in names)
    return facts | note_facts(result)


def _what_moved(result: xr.DataTree, aligned: xr.Dataset) -> dict[str, str]:
    why = (
        "since the table has several" if "subject" in aligned.dims else "since there is one subject"
    )
    why = "as was asked" if json.loads(result.attrs["model"]).get("over") else why
    facts = {"Shifted": f"the {aligned['delay'].dims[0]}s, {why}"}
    if "period" in aligned.attrs:
        facts["Cycle"] = (
            f"the signature repeats every {aligned.attrs['period']:.3g}; delays are times of peaks"
        )
    if "stretch" in aligned and np.ptp(stretches := aligned["stretch"].values):
        facts["Stretched"] = (
            f"from {stretches.min():.2g} to {stretches.max():.2g} times as slow as the signature; "
            f"delays are those of its time {aligned.attrs['pivot']:.3g}"
        )
    return facts


def delay_table(result: xr.DataTree) -> pd.DataFrame:
    over = result["aligned/delay"].dims[0]
    table = to_frame(result).drop(columns="component", errors="ignore").set_index(over)
    unstretched = "stretch" in table and (table["stretch"] == 1).all()
    return table.drop(columns=list(table.filter(like="stretch"))) if unstretched else table


def note_facts(result: xr.DataTree) -> dict[str, str]:
    return {"Note": result.attrs["notes"]} if result.attrs["notes"] else {}
