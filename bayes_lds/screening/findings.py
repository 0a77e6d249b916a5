"""Answer a question about a table, as the groups of a result."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import ndtri

from bayes_lds._numerics.compiled import Floats, Ints
from bayes_lds._numerics.lanes import WIDTH
from bayes_lds._numerics.parallel import map_threads, single_threaded_blas
from bayes_lds._numerics.rows import row_moments, spread_sample, typical_variance
from bayes_lds.core.course import Sites, TimeCourse
from bayes_lds.core.posterior import Findings
from bayes_lds.core.scale import Scale
from bayes_lds.observation.lens import Lens
from bayes_lds.screening.calls import q_values
from bayes_lds.screening.effects import Columns, Describer
from bayes_lds.screening.genes import Measured
from bayes_lds.screening.learning import Screen
from bayes_lds.screening.noise import FEWEST_GENES
from bayes_lds.screening.period import learn_period
from bayes_lds.screening.questions import Change, Difference, Question, Rhythm, is_replicated
from bayes_lds.screening.terms import Grid

LEARNING_GENES = 3000
_GENES_AT_ONCE = 16 * WIDTH


class Asked(NamedTuple):
    question: str
    period: float | None
    conditions: list[str]  # the reference first
    covariates: dict[str, Floats]
    min_effect: float
    fdr: float
    ci_prob: float


@single_threaded_blas
def answer(asked: Asked, lens: Lens, scale: Scale) -> Findings:
    course, sites = lens.course, lens.all_sites()
    design, grid = course.design, Grid.of(course.design, asked.conditions)
    unit, found = np.sqrt(typical_variance(row_moments(course.values))), Findings()

    def measured(rows: Ints | slice) -> Measured:
        return Measured.of(Sites(*(each[rows] for each in sites)), ~course.gaps[rows], unit)

    if not len(rows := spread_sample(course.values, LEARNING_GENES)):
        raise ValueError("No gene of this table varies, so there is nothing to screen.")
    sample = measured(rows)
    question: Question = Change() if asked.question == "change" else Difference()
    if asked.question == "rhythm":
        if (period := asked.period) is None:
            curve = learn_period(design, grid, asked.covariates, sample)
            found.groups["periods"] = xr.Dataset({"period_evidence": curve})
            period = curve.attrs["learned"]
        question, found.attrs["period"] = Rhythm(period), float(period)
    terms = question.checked_terms(design, grid, asked.covariates)
    screen = Screen.learn(terms, sample)
    describer = Describer(question, terms, unit, asked.ci_prob, asked.min_effect)
    shown = (grid.arrays > 0).ravel() | (asked.question != "change")

    def judge(first: int) -> list[Columns]:
        verdict = screen.judge(genes := measured(slice(first, first + _GENES_AT_ONCE)))
        middle = unit * np.where(shown, verdict.profile + genes.levels[:, None], np.nan)
        reach = unit * ndtri((1 + asked.ci_prob) / 2) * np.sqrt(verdict.profile_variance)
        bands = {"estimate": middle, "lower": middle - reach, "upper": middle + reach}
        profiles = {
            n: lens.natural(each, scale).reshape(-1, *grid.shape) for n, each in bands.items()
        }
        return [*describer.describe(verdict), profiles]

    blocks = map_threads(judge, list(range(0, len(course.values), _GENES_AT_ONCE)), "Screening")
    by_gene, by_condition, profiles = (
        {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        for parts in zip(*blocks, strict=True)
    )
    genes, conditions = by_gene_coords(course), {"condition": grid.conditions}
    attrs = {"share": 1 - screen.responses.shares[0], "min_effect": asked.min_effect}
    found.groups["screened"] = _dataset(_with_q_values(by_gene), ("gene",), genes).assign_attrs(
        attrs
    )
    found.groups["profiles"] = _dataset(
        profiles, ("gene", "condition", "time"), genes | conditions | {"time": grid.times}
    )
    if "change" in by_condition:
        by_condition = _with_q_values(by_condition)
        by_condition["change"] = np.where(
            by_condition["change_q_value"] <= asked.fdr, by_condition["change"], ""
        )
        found.groups["rhythms"] = _dataset(by_condition, ("gene", "condition"), genes | conditions)
    found.groups["unwanted"] = _unwanted(screen, course, unit)
    found.groups["fitted"] = _fitted(screen, unit)
    found.attrs.update(question=asked.question, covariates=", ".join(asked.covariates))
    found.attrs["random_terms"] = ", ".join(terms.random)
    return found | Findings(notes=_notes(asked, course, len(rows), found.attrs.get("period", 0)))


def by_gene_coords(course: TimeCourse) -> dict[str, Any]:
    annotations = {name: each for name, each in course.annotations.items() if each[0] == "gene"}
    return {"gene": course.genes} | annotations


def _dataset(columns: Columns, dims: tuple[str, ...], coords: dict[str, Any]) -> xr.Dataset:
    free = {name: each for name, each in coords.items() if name not in columns}
    free |= {f"input_{name}": each for name, each in coords.items() if name in columns}
    return xr.Dataset({name: (dims, each) for name, each in columns.items()}, free)


def _with_q_values(columns: Columns) -> Columns:
    """Each stands before its probability. Only the whole question keeps its Bayes factor."""
    found = {}
    for name, each in columns.items():
        if name.endswith("probability"):
            stem = name.removesuffix("probability")
            pairs = (np.atleast_2d(one.T) for one in (each, columns[f"{stem}log_bayes_factor"]))
            found[f"{stem}q_value"] = np.transpose(
                list(map(q_values, *pairs, strict=True))
            ).reshape(each.shape)
        if not name.endswith("_log_bayes_factor"):
            found[name] = each
    return found


def _unwanted(screen: Screen, course: TimeCourse, unit: float) -> xr.Dataset:
    noise = screen.noise
    sizes = np.sqrt(noise.shares @ noise.variances[:, len(noise.terms.random) :])
    variables = {
        "offset": ("array", unit * noise.offsets[0]),
        "noise": ("array", np.sqrt(noise.array_variances)),
        "score": (("array", "factor"), noise.factors * sizes),
    }
    return xr.Dataset(variables, {"array": course.arrays, **course.design.coords()})


def _fitted(screen: Screen, unit: float) -> xr.Dataset:
    """The whole prior, on the modelled scale. ``models/one_gene_screened.py`` puts it together."""
    noise, responses, terms = screen.noise, screen.responses, screen.noise.terms
    variables = {
        "fixed": (("array", "fixed_term"), terms.fixed),
        "asked": (("array", "effect"), terms.asked),
        "random": (("array", "random_term"), noise.random),
        "random_variance": (("noise_class", "random_term"), noise.random_variances),
        "array_variance": ("array", noise.array_variances),
        "class_share": ("noise_class", noise.shares),
        "class_scale": ("noise_class", noise.scales),
        "level": ("knot", unit * noise.knots),
        "log_variance": ("knot", noise.log_variances + 2 * np.log(unit)),
        "offset": (("knot", "array"), unit * noise.traits(noise.knots) @ noise.offsets),
        "share": ("component", responses.shares),
        "effect_covariance": (
            ("noise_class", "component", "effect", "other_effect"),
            responses.covariances,
        ),
    }
    return xr.Dataset(variables, attrs={"df": noise.df})


def _notes(asked: Asked, course: TimeCourse, n_genes: int, period: float) -> list[str]:
    design, notes = course.design, []
    if not (is_replicated(design) or design.has_subjects) and asked.question != "rhythm":
        notes.append(
            "There are no replicates, so only smooth responses can be told from noise, and they "
            "are shown only for the subjects or cultures that were measured."
        )
    sampled = (Grid.of(design).arrays > 0).sum(axis=1)
    if asked.question == "difference" and 2 * sampled.min() < sampled.max():
        notes.append(
            "One condition has far fewer times than another, and they are compared only there. To "
            "find responses at the other times, ask for a change."
        )
    if asked.period is None and 1.5 * period > design.span + design.step:
        notes.append(
            "About one cycle was sampled, so its period is unsure. Give it if you know it."
        )
    if n_genes < FEWEST_GENES:
        notes.append(
            f"With under {FEWEST_GENES} genes that vary, no array effects or unwanted factors were "
            "learned. The arrays must be normalised already."
        )
    return notes
