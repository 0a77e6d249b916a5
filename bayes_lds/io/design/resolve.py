"""One design from all that speaks of it: keywords, then a sheet, then metadata, then headers."""

import contextlib
import csv
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_lds.core.design import Design, as_moments
from bayes_lds.io.design.factors import Factors, Labels, agree, determines
from bayes_lds.io.design.headers import Ambiguous, Reading, factors_beside, read_labels
from bayes_lds.io.design.roles import Columns, Offer
from bayes_lds.io.grid.table import Described
from bayes_lds.io.layout.source import Source, Stated
from bayes_lds.io.units import Unclear
from bayes_lds.io.words import COVARIATE, is_named, option, role_of, show

_MOST_SHEET_ROWS = 60
_NO_FACTORS = Factors(None, None)


class Resolved(NamedTuple):
    design: Design
    attrs: dict[str, str]
    unused: Described  # the columns that describe arrays, and are no part of the design


def resolve(
    source: Source, stated: Stated, given: dict[str, Any], listed: Described | None
) -> Resolved:
    """``given`` holds the keywords by role, and ``listed`` the sheet's columns, by array."""
    n_arrays = source.values.shape[1]
    arrays = list(range(n_arrays) if source.arrays is None else source.arrays)
    own = Columns(source.described, "the table", stated, "orientation" in source.attrs)
    sheet = Columns(listed or {}, "the sample sheet", stated, True)
    reading, timed_by, time_column = _times(source, arrays, given, sheet, own)
    attrs = {"time_unit": reading.unit} if reading.unit else {}
    if (moments := as_moments(reading.times)) is not None:
        attrs = {"time_unit": "h"} | (
            {"time_origin": moments.min().isoformat()} if moments.dtype.kind == "M" else {}
        )
    times = Design.of(
        reading.times if moments is None else moments, n_arrays=n_arrays
    ).times.tolist()

    factors = reading.factors
    if source.titles and timed_by != "headers" and not any(factors):
        factors = factors_beside(source.titles, times)
    offers = {role: list[Offer]() for role in ("subject", "condition")}
    for role, found in offers.items():  # in order of rank
        found += [Offer(given[role], "keywords", [], True)] if role in given else []
        found += [sheet.offer(role, times, time_column), own.offer(role, times, time_column)]
        found += [Offer(source.known.get(role), "coordinates", [], True)]
        labelled = Offer(getattr(factors, f"{role}s"), "headers", [], False)
        # Software numbers the replicates itself, and knows less than the runs' names do.
        found.insert(-2 if role == "subject" and "layout" in source.attrs else len(found), labelled)
    subject, condition = (_best(each) for each in offers.values())
    subjects, conditions = _reconciled(times, subject, condition, factors.conditions)
    used = {
        (timed_by, time_column),
        *((o.source, h) for o in (subject, condition) for h in o.headers),
    }
    design = Design.of(times, subjects, conditions, n_arrays)

    unused: Described = {}
    for columns in (own, sheet):
        rest = {h: each for h, each in columns.cells.items() if (columns.source, h) not in used}
        if "condition" not in given and (columns is sheet or listed is None):
            _refuse_hidden_factors(columns, rest, design)
        unused |= rest
    return Resolved(design, attrs, unused)


def _best(offers: list[Offer]) -> Offer:
    """The first that tells arrays apart, or that the user meant as the last word."""
    made = [each for each in offers if each.labels is not None] or offers
    return next((each for each in made if each.final or len(set(each.labels or ())) > 1), made[0])


def _reconciled(
    times: list[float], subject: Offer, condition: Offer, in_headers: Labels
) -> tuple[Any, Any]:
    subjects, conditions = (
        each.labels.values if hasattr(each.labels, "dims") else each.labels
        for each in (subject, condition)
    )
    if conditions is None or any(
        np.shape(each) not in ((), (len(times),)) for each in (subjects, conditions)
    ):
        return subjects, conditions
    # The headers may hold a further factor, which would otherwise pass for replicates.
    states = list(zip(times, conditions, times if subjects is None else subjects, strict=True))
    if in_headers and not condition.final and not determines(states, in_headers):
        both = [f"{one}_{other}" for one, other in zip(conditions, in_headers, strict=True)]
        return subjects, in_headers if determines(in_headers, conditions) else both
    # Or they may only repeat, in the other role, what was said elsewhere.
    if subjects is not None and len(set(subjects)) > 1 and agree(list(subjects), list(conditions)):
        if subject.source == "headers" != condition.source:
            return None, conditions
        if condition.source == "headers" != subject.source:
            return subjects, None
    return subjects, conditions


def _times(
    source: Source, arrays: list[Any], given: dict[str, Any], sheet: Columns, own: Columns
) -> tuple[Reading, str, str | None]:
    """The reading, and the source and column that gave it."""
    if "time" in given:
        return Reading(given["time"], None, _NO_FACTORS), "keywords", None
    for columns in (sheet, own):
        if columns is own and "time" in source.known:
            return Reading(source.known["time"], None, _NO_FACTORS), "coordinates", None
        if (header := columns.time_column()) is None:
            continue
        if source.titles and columns.is_doubtful_time(header):
            with contextlib.suppress(Unclear):
                return read_labels(source.titles, strict=False), "headers", None
        try:
            return columns.read_times(header, arrays), columns.source, header
        except Unclear as reason:
            if (columns.strict and role_of(header) != "condition") or not source.titles:
                raise ValueError(
                    f"Cannot read the times in column {header!r} of {columns.source} "
                    f"({show(list(dict.fromkeys(columns.cells[header])))}): {reason}. Write "
                    "each like '30', '30min' or '2026-03-01'."
                ) from None
    if source.titles is None:
        return Reading(np.arange(len(arrays)), None, _NO_FACTORS), "positions", None
    settled = any(
        role in given or sheet.named(role) or own.named(role) for role in ("subject", "condition")
    )
    try:
        return read_labels(source.titles, strict=not settled), "headers", None
    except Unclear as reason:
        raise ValueError(_refusal(source, arrays, reason, [*sheet.cells, *own.cells])) from None


def _refusal(source: Source, arrays: list[Any], reason: Unclear, columns: list[str]) -> str:
    readings = reason.readings if isinstance(reason, Ambiguous) else []
    kind = "arrays' names" if "orientation" in source.attrs else "column headers"
    labels = show(source.titles or [], 6)
    lines = [f"Cannot read a time, subject and condition from the {kind} {labels}: {reason}."]
    for number, (times, _, (subjects, conditions)) in enumerate(readings, 1):
        parts = {
            "times": [f"{time:g}" if isinstance(time, float) else time for time in times],
            "subjects": subjects or ["1"],
            "conditions": conditions or ["all"],
        }
        listed = (f"{name} {show(list(dict.fromkeys(each)), 6)}" for name, each in parts.items())
        lines.append(f"  Reading {number}: {'; '.join(listed)}")
    if columns:
        lines.append(f"If one of {show(columns)} holds the times, say so with {option('roles')}.")
    lines.append(
        f"Give one time per array with {option('times')}, or complete the sample sheet below and "
        f"give its file with {option('samples')}. Leave out of it any column that is no array."
        + f" If genes are the columns, pass {option('transpose', 'True')}."
        * (not readings and "orientation" not in source.attrs)
    )
    return "\n".join([*lines, "", _blank_sheet(arrays, readings[0] if readings else None)])


def _blank_sheet(arrays: Sequence[Any], guess: Reading | None) -> str:
    blank, text = [""] * len(arrays), io.StringIO()
    times = (
        [f"{t:g}{guess.unit or ''}" if isinstance(t, float) else t for t in guess.times]
        if guess
        else blank
    )
    rows = list(
        zip(
            arrays,
            times,
            *(each or blank for each in (guess.factors if guess else _NO_FACTORS)),
            strict=True,
        )
    )
    csv.writer(text, lineterminator="\n").writerows(
        [("sample", "time", "subject", "condition"), *rows[:_MOST_SHEET_ROWS]]
    )
    return text.getvalue() + f"(and {len(rows) - _MOST_SHEET_ROWS} more)" * (
        len(rows) > _MOST_SHEET_ROWS
    )


def _refuse_hidden_factors(columns: Columns, unused: Described, design: Design) -> None:
    """A column that splits would-be replicates into a few groups may well be a condition."""
    states = design.states.tolist()
    for header, cells in unused.items():
        harmless = (
            columns.stated.role_of(header)
            or role_of(header) in ("array", "subject")
            or is_named(header, COVARIATE)
            or is_named(header, "(time )?units?|")
        )
        if not harmless and len(set(cells)) <= len(cells) / 2 and not determines(states, cells):
            factors = [*columns.named("condition"), header]
            raise ValueError(
                f"In {columns.source}, {header!r} ({show(list(dict.fromkeys(cells)), 4)}) tells "
                "apart arrays that would otherwise be replicates. Say whether it is a condition, "
                f"the subject or to be ignored, as in roles={{'condition': {factors!r}}} or "
                f"roles={{'ignore': {header!r}}} (--roles ignore={header!r} on the command line)."
            )
