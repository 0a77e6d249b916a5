"""One self-contained HTML page about a result."""

import base64
import functools
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from bayes_lds import plots
from bayes_lds.core.notes import ResultWarning
from bayes_lds.evaluate.self_check import beside_baselines, check_table
from bayes_lds.evaluate.suspect import suspects, worst_cells
from bayes_lds.io.atomic import atomically
from bayes_lds.io.results import Result, as_result, observed_course
from bayes_lds.report import facts, methods, screening
from bayes_lds.verbs.tables import Reopened

_SHORTFALL = 0.05  # in coverage, beyond which the reader is warned
_TRUST = "How far can I trust it?"
_WRONG = "What looks wrong?"
_METHODS = "For your methods section"


@dataclass
class Section:
    title: str
    facts: dict[str, str] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)
    figures: dict[str, Figure] = field(default_factory=dict)  # by caption
    table: pd.DataFrame | None = None


def write_report(
    fit: Result, path: str | os.PathLike[str], *, data: xr.DataArray | None = None
) -> None:
    """Write a page on a result of :func:`impute`, :func:`screen` or :func:`align`.

    Parameters
    ----------
    fit
        The result, or its file.
    path
        The HTML file to write. It needs no other file, and no network.
    data
        The table that was aligned, needed only after one of the poster's methods.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> data = bl.simulate(bl.ProfileMixture(), 50, missing_rate=0.1, seed=0)["data"]
    >>> bl.write_report(bl.impute(data), "report.html")
    """
    result = as_result(fit)
    kind = next((name for name in ("screened", "aligned") if name in result), "imputed")
    if kind == "imputed" and result["imputed/estimate"].chunks:
        raise ValueError("A report needs a table in memory. Write it for the fit of a part.")
    writers: dict[str, tuple[str, Callable[[xr.DataTree], list[Section]]]] = {
        "imputed": ("Imputation report", _imputation),
        "screened": ("Screening report", _screening),
        "aligned": ("Alignment report", functools.partial(_alignment, data=data)),
    }
    title, write = writers[kind]
    with warnings.catch_warnings(action="ignore", category=ResultWarning):  # the page shows them
        sections = write(result)
    loader = jinja2.PackageLoader("bayes_lds", "report")
    templates = jinja2.Environment(loader=loader, autoescape=True)
    templates.filters["png"] = _png
    page = templates.get_template("page.html").render(
        title=title,
        notes=result.attrs["notes"].splitlines(),
        sections=sections,
    )
    with atomically(Path(path).expanduser()) as (scratch,):
        scratch.write_text(page, encoding="utf-8")


def _opening(all_facts: dict[str, str]) -> tuple[Section, Section]:
    read = {label: text for label, text in all_facts.items() if label in facts.READING}
    done = {
        label: text for label, text in all_facts.items() if label not in (*facts.READING, "Note")
    }
    return Section("What was read", read), Section("What was done", done)


def _imputation(result: xr.DataTree) -> list[Section]:
    (read, done), trust = _opening(facts.imputation_facts(result)), Section(_TRUST)
    if has_gaps := bool(result["imputed"].attrs["n_missing"]):
        read.figures["Where the gaps are."] = plots.missingness(result)
    if "chance" in result.children.get("detection", {}):
        caption = "The chance that a value is detected, and where each array's limit lies."
        done.figures[caption] = plots.detection(result)
    if "periods" in result.children:
        done.figures["The evidence for each period."] = plots.periods(result)
    done.figures[f"Some genes that move much{', with their gaps filled' * has_gaps}."] = (
        plots.profiles(result)
    )
    if "absent" in result["imputed"] and result["imputed/absent"].any():
        caption = "Some genes that are absent for a while, or from a condition."
        done.figures[caption] = plots.profiles(result, _most_clearly_absent(result))
    (_, model, table), attrs, ours = Reopened.of(result), result["imputed"].attrs, None
    try:
        scores = check_table(table, beside_baselines(model), attrs["ci_prob"], result.attrs["seed"])
    except ValueError as error:
        trust.texts.append(f"The self-check could not run. {error}")
    else:
        trust.table, ours = scores, scores.loc[[str(model).removesuffix("()")]].iloc[0]
        trust.texts.append(
            f"We hid {ours['cells']:,} values that you measured, {methods.hiding(result, ours)}, "
            f"and filled them. The typical error was {ours['rmse']:.3g} {table.scale.phrase}, "
            f"and the {attrs['ci_prob']:.0%} intervals held {ours['coverage']:.1%} of them. "
            f"The most accurate method was {scores.index[0]}."
        )
        if ours["coverage"] < attrs["ci_prob"] - _SHORTFALL:
            trust.texts.append(
                "So on your table the intervals are too narrow. Read them with care."
            )
        if ours["gaps"] == "low":
            trust.texts.append(
                "For that, the curve was raised to the level of your best-measured genes. Weak "
                "genes are often noisier, so expect their errors to be somewhat larger. The rows "
                "marked cells are for values that were detected, and hidden at random."
            )
        trust.figures["Error and coverage beside the usual methods."] = plots.comparison(scores)
    if model.has_leave_one_out:  # without it, this would take ten more fits
        caption = "Calibration: the closer to the dashed line, the more honest the intervals."
        trust.figures[caption] = plots.calibration(result)
    paragraph = Section(_METHODS, texts=[methods.imputation_methods(result, ours)])
    return [read, done, trust, _suspects(result), paragraph]


def _most_clearly_absent(result: xr.DataTree) -> np.ndarray:
    imputed = result["imputed"].to_dataset()
    absent, seen = imputed["absent"].values, imputed["estimate"].where(~imputed["missing"])
    rows = np.flatnonzero(absent.any(axis=1))
    ranks = [
        pd.Series(each[rows]).rank() for each in (seen.mean("array").values, absent.sum(axis=1))
    ]
    return imputed["gene"].values[rows[np.argsort(-np.minimum(*ranks))[:3]]]


def _suspects(result: xr.DataTree) -> Section:
    section = Section(_WRONG)
    flags = suspects(result)
    arrays, cells = flags["arrays"].to_dataset(), worst_cells(flags)
    odd = ", ".join(map(str, arrays["array"].values[arrays["suspect"].values]))
    section.facts = {
        "Suspect arrays": odd or "none",
        "Suspect values": f"{len(cells):,}" + ", of which the worst are below" * (len(cells) > 10),
    }
    section.texts.append(
        "These stand out from what the rest of the table predicts, with about 5% of false "
        "alarms. A sharp real response can stand out too. Nothing was changed."
    )
    if arrays["p_value"].notnull().any():
        caption = "Each array against its prediction from the others; suspect ones are orange."
        section.figures[caption] = plots.suspect_arrays(flags)
    section.table = cells.head(10) if len(cells) else None
    return section


def _screening(result: xr.DataTree) -> list[Section]:
    (read, done), trust = _opening(screening.screen_facts(result)), Section(_TRUST)
    found = Section("What was found", table=screening.top_table(result, 25))
    paragraph = Section(_METHODS, texts=[screening.screen_methods(result)])
    if "unwanted" not in result.children:
        return [read, done, found, paragraph]
    if "periods" in result.children:
        done.figures["The evidence for each period."] = plots.periods(result)
    found.figures["The most probable genes, with their profiles and values."] = plots.top_genes(
        result
    )
    if result["screened/called"].any():
        found.figures["The responses of all called genes."] = plots.heat_map(result)
        found.figures["The shapes that many of them share."] = plots.shapes(result)
    else:
        found.texts.append("No gene was called. Those below are only the least improbable.")
    trust.texts.append(
        "Genes that do not respond should have evenly spread p-values, at about the dashed line. "
        "Bars well under it in the right half mean that the noise is larger than was learned, and "
        "that some calls may be false."
    )
    trust.figures["A check of the null."] = plots.null_check(result)
    caption = "Noisy arrays count for less. A factor that follows a batch should be a covariate."
    trust.figures[caption] = plots.unwanted(result)
    return [read, done, found, trust, paragraph]


def _alignment(result: xr.DataTree, data: xr.DataArray | None) -> list[Section]:
    if data is None:
        data = observed_course(result).to_xarray()
    (read, done), table = _opening(facts.alignment_facts(result, data)), facts.delay_table(result)
    done.figures["Before and after alignment."] = plots.aligned_series(result)
    trust, wrong = Section(_TRUST, table=table.head(40).round(3)), Section(_WRONG)
    caption = "Delays: later is larger, and only differences mean anything."
    trust.figures[caption] = plots.delays(result)
    if "delay_lower" in table:
        width = table["delay_upper"] - table["delay_lower"]
        trust.texts.append(
            f"A typical {result['aligned'].attrs['ci_prob']:.0%} interval for a delay is "
            f"{width.median():.3g} {result.attrs.get('time_unit', 'time units')} wide."
        )
        vague = table.index[width > np.ptp(np.asarray(result["aligned/shift"])) / 2]
        listed = f": {', '.join(map(str, vague))}" if 0 < len(vague) <= 20 else ""
        wrong.facts["No clear delay"] = f"{len(vague):,} {table.index.name}s{listed}"
        if len(vague):
            wrong.texts.append("These show too little of the signature to be timed.")
    else:
        trust.texts.append(
            "This method gives no intervals, and no test for pure noise. The default does."
        )
        wrong.texts.append("This method has no checks.")
    return [read, done, trust, wrong, Section(_METHODS, texts=[methods.alignment_methods(result)])]


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=140)
    return base64.b64encode(buffer.getvalue()).decode()
