"""``bayes-lds sample`` and ``bayes-lds compare``."""

import warnings
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from bayes_lds import verbs
from bayes_lds.cli.console import print_facts, print_table, progress_bars
from bayes_lds.cli.options import Modelling, Output, Reading, parse_model
from bayes_lds.core.notes import ResultWarning
from bayes_lds.core.scale import ScaleOption
from bayes_lds.evaluate import comparison
from bayes_lds.io.atomic import check_writable
from bayes_lds.io.results import Result, save
from bayes_lds.report.facts import imputation_facts

_USUAL_MODELS = ["mixture", "factor", "level", "ar", "trend", "oscillator"]


def sample(
    file: Path,
    /,
    *,
    output: Output,
    draws: int | None = None,
    tune: int = 400,
    chains: int = 4,
    nuts: bool = False,
    ci_prob: float = 0.9,
    scale: ScaleOption = "auto",
    seed: int | None = None,
    modelling: Modelling | None = None,
    reading: Reading | None = None,
) -> None:
    """Draw from a model's posterior (by default level's), for ArviZ.

    Parameters
    ----------
    file
        A table with one gene per row.
    output
        A .nc file for the whole result.
    draws
        Kept per chain: by default 1000, or 500 with parameters per gene.
    tune
        Discarded per chain.
    chains
        How many chains.
    nuts
        Use NUTS even where a quicker sampler would do.
    ci_prob
        The probability of the imputations' intervals.
    scale
        The scale on which to model the values.
    seed
        Fixes the draws.
    """
    import arviz as az  # takes seconds to import

    if output.suffix.lower() != ".nc":
        raise ValueError(f"A posterior is saved as netCDF, so {output} must end in .nc.")
    reading, model = reading or Reading(), (modelling or Modelling()).build()
    check_writable([output], [file, *reading.files()])
    chosen: dict[str, Any] = {
        "draws": draws,
        "tune": tune,
        "chains": chains,
        "nuts": nuts,
        "seed": seed,
    }
    with progress_bars():
        result = verbs.sample(
            file, model, ci_prob=ci_prob, scale=scale, **chosen, **reading.options()
        )
        save(result, output)
    print_facts(imputation_facts(result) | {"Wrote": str(output)})
    if names := [
        name for name, each in result["posterior"].data_vars.items() if "gene" not in each.dims
    ]:
        summary = az.summary(result, names, ci_prob=ci_prob, round_to="none")
        print_table(summary.drop(columns=["ess_tail", "mcse_mean", "mcse_sd"]), "Posterior")


def compare(
    *files: Path,
    models: Annotated[list[str] | None, Parameter(name=["--model", "-m"])] = None,
    leave_out: Literal["cell", "future"] = "cell",
    scale: ScaleOption = "auto",
    reading: Reading | None = None,
) -> None:
    """Rank models by how well they predict values that they have not seen.

    Parameters
    ----------
    files
        One table, to fit the models to; or several .nc results of the same table.
    models
        A model, as for impute. May be repeated. By default mixture, factor and the four dynamics.
    leave_out
        Predict each cell from all others, or each time from the past.
    scale
        The scale on which to model the values.
    """
    fits: dict[str, Result] = {str(file): file for file in files}
    with progress_bars():
        if len(files) == 1 and files[0].suffix.lower() != ".nc":
            chosen = {name: parse_model(name, {}) for name in models or _USUAL_MODELS}
            reading = reading or Reading()
            data = reading.read(files[0])
            results = {
                name: verbs.impute(data, model, scale=scale, seed=0, **reading.observing())
                for name, model in chosen.items()
            }
            facts, fits = imputation_facts(next(iter(results.values()))), dict(results)
            print_facts({label: facts[label] for label in ("Read", "Times")})
        elif models:
            raise ValueError("--model needs one table to fit; saved results have their own models.")
        with warnings.catch_warnings(record=True, action="always", category=ResultWarning) as notes:
            table = comparison.compare(fits, leave_out=leave_out)
    if notes:
        print_facts({"Note": "\n".join(str(each.message) for each in notes)})
    title = f"Predictive log density of {table.attrs['n_cells']:,} values, leaving out each "
    columns = table[["elpd", "se", "elpd_diff", "dse", "weight"]]
    print_table(columns.round(3).rename_axis("model"), title + leave_out)
