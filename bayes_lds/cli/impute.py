"""``bayes-lds impute`` and ``bayes-lds draw``."""

import re
from pathlib import Path

import xarray as xr

from bayes_lds import verbs
from bayes_lds.cli.console import print_facts, progress_bars
from bayes_lds.cli.options import Modelling, Output, Reading
from bayes_lds.core.scale import ScaleOption
from bayes_lds.interop.frames import to_frame
from bayes_lds.io.atomic import check_writable
from bayes_lds.io.results import as_result, save, template_of
from bayes_lds.io.tables import table_suffix, write_tables
from bayes_lds.report.facts import imputation_facts, note_facts


def impute(
    file: Path,
    /,
    *,
    output: Output,
    report: Path | None = None,
    intervals: bool = False,
    draws: int = 0,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    denoise: bool = False,
    seed: int | None = None,
    modelling: Modelling | None = None,
    reading: Reading | None = None,
) -> None:
    """Fill the gaps in a genes x arrays table.

    Parameters
    ----------
    file
        One gene per row, as text, Excel, Parquet, GEO, PCL, CDT, GCT or h5ad; or a long table.
    output
        A table in the input's layout (.tsv, .csv, .xlsx, .parquet), or .nc for the whole result.
    report
        Also write a self-contained HTML page, with a self-check on your data.
    intervals
        Also write the interval's ends, as OUT.lower.tsv and OUT.upper.tsv.
    draws
        Also write this many completed tables for multiple imputation, as OUT.draw1.tsv and so on.
    ci_prob
        The probability that an interval holds the missing measurement.
    scale
        The scale on which to model the values.
    denoise
        Also write each condition's noise-free profile with its band, as OUT.profiles.tsv, and each
        subject's own curve, as OUT.denoised.tsv.
    seed
        Fixes the draws.
    """
    model = (modelling or Modelling()).build()
    if draws < 0:
        raise ValueError(f"--draws cannot be negative; got {draws}.")
    whole = output.suffix.lower() == ".nc"
    extras = (
        ["lower", "upper"] * intervals + ["denoised", "profiles"] * denoise + _draw_names(draws)
    )
    paths = {"estimate": output} | ({} if whole else _beside(output, extras))
    reading, written = reading or Reading(), paths | ({"report": report} if report else {})
    check_writable(written.values(), [file, *reading.files()])
    with progress_bars():
        options = reading.options()
        result = verbs.impute(
            file, model, ci_prob=ci_prob, scale=scale, denoise=denoise, seed=seed, **options
        )
        tables = {name: result["imputed"][name] for name in ("estimate", "lower", "upper")}
        if denoise and not whole:
            tables["denoised"] = result["denoised"]["estimate"]
            if "profiles" in result.children:
                tables["profiles"] = to_frame(result, "profiles")
            else:
                del paths["profiles"], written["profiles"]
        if draws:
            completed = verbs.draw(result, draws, seed=result.attrs["seed"])
            result["draws"] = xr.DataTree(completed.to_dataset(name="completed"))
            tables |= dict(zip(_draw_names(draws), completed, strict=True))
        if whole:
            save(result, output)
        else:
            write_tables(
                {path: tables[name] for name, path in paths.items()},
                result.attrs,
                template_of(result),
            )
        if report:
            from bayes_lds.report.page import write_report  # Matplotlib is slow to import

            write_report(result, report)
    facts = imputation_facts(result) | ({"Seed": str(result.attrs["seed"])} if draws else {})
    print_facts(facts | {"Wrote": _listed(written)} | ({} if whole else _older(output, paths)))


def draw(file: Path, /, *, output: Output, draws: int = 20, seed: int | None = None) -> None:
    """Draw completed tables from a saved result.

    Parameters
    ----------
    file
        A .nc file written by impute.
    output
        Names the tables: OUT.tsv gives OUT.draw1.tsv and so on.
    draws
        How many tables to write.
    seed
        Fixes the draws.
    """
    paths = _beside(output, _draw_names(draws))
    check_writable(paths.values(), [file])
    result = as_result(file)
    with progress_bars():
        completed = verbs.draw(result, draws, seed=seed)
        write_tables(
            dict(zip(paths.values(), completed, strict=True)), result.attrs, template_of(result)
        )
    print_facts(
        note_facts(result)
        | {"Seed": str(completed.attrs["seed"]), "Wrote": _listed(paths)}
        | _older(output, paths, "draw[0-9]+")
    )


def _draw_names(n_draws: int) -> list[str]:
    return [f"draw{number}" for number in range(1, n_draws + 1)]


def _beside(output: Path, names: list[str]) -> dict[str, Path]:
    suffix = table_suffix(output)
    return {n: output.with_name(f"{output.name.removesuffix(suffix)}.{n}{suffix}") for n in names}


def _older(
    output: Path, written: dict[str, Path], kinds: str = "lower|upper|denoised|profiles|draw[0-9]+"
) -> dict[str, str]:
    """Side files of an earlier run, which would pass for this one's."""
    suffix = table_suffix(output)
    side = re.compile(
        rf"{re.escape(output.name.removesuffix(suffix))}\.({kinds}){re.escape(suffix)}"
    )
    found = {
        p.name: p
        for p in sorted(output.parent.iterdir())
        if side.fullmatch(p.name) and p not in written.values()
    }
    return {"Older files": f"{_listed(found)} remain from an earlier run"} if found else {}


def _listed(paths: dict[str, Path]) -> str:
    names = list(map(str, paths.values()))
    return ", ".join(names if len(names) <= 5 else [*names[:4], "...", names[-1]])
