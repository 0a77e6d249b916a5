"""Explain what is left of a set of labels, once their times are known."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from typing import NamedTuple

from bayes_lds.io.tokens import Token
from bayes_lds.io.units import UNITS, Unclear
from bayes_lds.io.words import show

type Labels = list[str] | None

_SUBJECT_CODE = r"[smpbn]|sample|bio|pt|exp|run|set|batch|plant|pool|id"
_GROUP = r"wt|ko|ct(r?l)?|control|mock|veh(icle)?|dmso|sham|mut(ant)?|treat(ed)?|[a-z]"
_TECHNICAL = r"L00\d|(tr|tech|inj(ection)?)\d+"
_NUMBER = re.compile(r"-?[\d.,]+")
_ROMAN = ("I", "II", "III", "IV", "V", "VI")
_MEASURE = (
    r"(raw|norm(ali[sz]ed)?|read|counts?|tpm|[fr]pkm|cpm|lfq|ibaq|intensity|area|height|abundance"
    r"|ratio|lfc|log2?fc|log2|mean|median|_)+"
)


class Factors(NamedTuple):
    subjects: Labels
    conditions: Labels


def determines(cause: Sequence[Hashable], effect: Sequence[Hashable]) -> bool:
    return len(set(zip(cause, effect, strict=True))) == len(set(cause))


def agree(one: Sequence[Hashable], other: Sequence[Hashable]) -> bool:
    return determines(one, other) and determines(other, one)


def explain(
    rows: list[list[Token]], times: Sequence[float], last: bool, strict: bool
) -> list[Factors]:
    """Each way in which the tokens give subjects and conditions.

    ``last`` says that the final token followed the time. Unless ``strict``, only the likelier way
    is given.
    """
    named = _named_subjects(rows)
    fields, shared = _fields([[each for each in row if each.kind != "subject"] for row in rows])
    likely, other = (
        {"subject": [named] if named else [], "condition": list[list[str]]()} for _ in range(2)
    )
    for field in fields:
        if _is_no_factor(field, times, strict):
            continue
        if strict and len(set(times)) == 1 and all(map(_NUMBER.fullmatch, field)):
            raise Unclear(f"{show(sorted(set(field)))} may be times, replicates or amounts")
        ways = _roles(field, bool(named), last and field is fields[-1])
        for reading, way in ((likely, ways[0]), (other, ways[-1])):
            for role, labels in way.items():
                reading[role].append(labels)
    subjects, conditions = likely.values()
    for field in conditions:
        if sum(bool(re.fullmatch(_MEASURE, each, re.I)) for each in set(field)) > 1:
            raise Unclear(
                f"{show(sorted(set(field)))} seem to be different measures of the same samples, so "
                "choose one with values= (--values)"
            )
    shared = [
        w for w in shared if w.lower() not in UNITS and not re.fullmatch(f"vs|{_MEASURE}", w, re.I)
    ]
    if len(shared) == 1 and not conditions:  # such as WT, in a table with no other condition
        conditions = [shared * len(rows)]
    readings = [Factors(_joined(subjects), _joined(conditions))]
    if strict and other != likely:
        readings.append(Factors(_joined(other["subject"]), _joined(other["condition"])))
    return readings


def _is_no_factor(field: list[str], times: Sequence[float], strict: bool) -> bool:
    """Whether it is another name for the time or the array, or numbers a second measurement."""
    if all(re.fullmatch(_TECHNICAL, each, re.I) for each in field):
        return True
    if len(set(times)) > 1 and determines(field, times):
        return determines(times, field) or _names_arrays(field)
    # Words such as early and late follow each other in time, where conditions overlap.
    runs = [word for word, _ in groupby(word for _, word in sorted(zip(times, field, strict=True)))]
    return not strict and determines(times, field) and len(runs) == len(set(runs))


def _roles(field: list[str], has_subjects: bool, follows_time: bool) -> list[dict[str, list[str]]]:
    """What a varying part may be, the likelier first."""
    subject, condition = {"subject": field}, {"condition": field}
    stems = [re.sub(r"-?\d+$", "", each) for each in field]
    counters = [each[len(stem) :].lstrip("-") for each, stem in zip(field, stems, strict=True)]
    counted, one_stem = _counts(stems, counters), len(set(stems)) == 1
    if all(map(_NUMBER.fullmatch, field)):
        return [subject] if counted and not has_subjects else [subject, condition]
    if set(field) <= set(_ROMAN) and "I" in field:
        return [subject]
    if one_stem and all(counters) and re.fullmatch(_SUBJECT_CODE, stems[0], re.I):
        return [subject] if counted or len(stems[0]) > 1 else [subject, condition]
    if has_subjects:
        return [condition]
    if counted and one_stem:  # Th1 and Th2 are cell types, but flu01 to flu17 are people
        many = len(set(field)) > 3 or counters[0].startswith("0")
        return [subject, condition] if many else [condition, subject]
    if (
        counted
        and min(Counter(stem for stem, _ in set(zip(stems, counters, strict=True))).values()) > 1
    ):
        both = {"subject": counters, "condition": stems}  # WT1 is a replicate, but per1 a mutant
        return (
            [both] if any(re.fullmatch(_GROUP, each, re.I) for each in stems) else [condition, both]
        )
    return [subject, condition] if follows_time and _are_letters(field) else [condition]


def _named_subjects(rows: list[list[Token]]) -> Labels:
    names = ["_".join(each.label for each in row if each.kind == "subject") for row in rows]
    if "" in names and "1" in names:
        raise Unclear(
            f"some name a subject (as in '30_r1'), but label {names.index('') + 1} does not"
        )
    return [name or "1" for name in names] if any(names) else None


def _fields(rows: list[list[Token]]) -> tuple[list[list[str]], list[str]]:
    """The parts that vary, each with a text for every label, and the words that all share."""
    spelling: dict[str, str] = {}  # "WT" and "wt" are one condition
    texts = [[spelling.setdefault(t.text.casefold(), t.text) for t in row] for row in rows]
    if len(set(map(len, texts))) == 1:
        columns = [list(each) for each in zip(*texts, strict=True)]
        shared = [each[0] for each in columns if len(set(each)) == 1]
        return [each for each in columns if len(set(each)) > 1], [
            w for w in shared if w[0].isalpha()
        ]
    uses, fields = Counter(word for row in texts for word in set(row)), []
    if all(row and row[-1].kind == "number" for row in rows):
        fields, rows = [[row.pop() for row in texts]], [row[:-1] for row in rows]
    if loose := [
        t.text
        for row in rows
        for t in row
        if t.kind == "number" and uses[t.text] < len(rows) and row.index(t) == len(row) - 1
    ]:
        raise Unclear(
            f"only some have a number such as {show(loose, 1)}, which may be part of a time"
        )
    # A word with digits that only one array has names the sample, as in WT_0h_S1.
    kept = [
        [w for w in row if uses[w] < len(rows) and (uses[w] > 1 or w.isalpha())] for row in texts
    ]
    if len(rows) > 3 and sum(map(bool, kept)) == 1:
        raise Unclear(f"only one has {show(max(kept))}, which is too few for a condition")
    fields.insert(0, ["_".join(row) or "unnamed" for row in kept])
    return [each for each in fields if len(set(each)) > 1], []


def _names_arrays(field: list[str]) -> bool:
    return len(set(field)) == len(field) or all(re.search(r"\d", each) for each in field)


def _counts(stems: Sequence[str], counters: Sequence[str]) -> bool:
    """Whether the numbers count from 1 after each stem, with few left out."""
    if not all(counters):
        return False
    groups = defaultdict[str, set[int]](set)
    for stem, counter in zip(stems, counters, strict=True):
        groups[stem].add(int(counter))
    numbers = set().union(*groups.values())
    return min(numbers) == 1 and max(numbers) <= len(numbers) + 1


def _are_letters(field: list[str]) -> bool:
    letters = sorted({each.lower() for each in field})
    return letters == list("abcdefghijkl"[: len(letters)])


def _joined(fields: list[list[str]]) -> Labels:
    return ["_".join(parts) for parts in zip(*fields, strict=True)] or None
