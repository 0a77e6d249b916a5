"""Explain what is left of a set of labels, once their times are known."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from bayes_lds.io.tokens import Token
from bayes_lds.io.units import UNITS, Unclear
from bayes_lds.io.words import show

type Labels = list[str] | None

_SUBJECT_CODE = r"[smpbn]|sample|bio|pt|exp|run|set|batch|plant|pool|id"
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


def explain(
    rows: list[list[Token]], times: Sequence[float], last: bool, strict: bool
) -> list[Factors]:
    """Each way in which the tokens give subjects and conditions.

    ``last`` says that the final token followed the time. Unless ``strict``, a part that may be
    either is taken for the subject, so that it at least keeps its arrays apart.
    """
    named = _named_subjects(rows)
    subjects, conditions, doubtful = [named] if named else [], [], list[list[str]]()
    fields, shared = _fields([[each for each in row if each.kind != "subject"] for row in rows])
    many_times = len(set(times)) > 1
    for field in fields:
        spans_times = not determines(field, times)
        if many_times and not spans_times and (determines(times, field) or _names_arrays(field)):
            continue  # another name for the time, or for the array
        if all(re.fullmatch(r"L00\d", each) for each in field):
            continue  # a sequencer's lanes measure one sample again
        if not strict and determines(times, field):
            continue
        stems = [re.sub(r"-?\d+$", "", each) for each in field]
        counters = [each[len(stem) :].lstrip("-") for each, stem in zip(field, stems, strict=True)]
        counted, one_stem = _counts(stems, counters), len(set(stems)) == 1
        if all(re.fullmatch(r"-?[\d.,]+", each) for each in field):
            if not many_times and strict:
                raise Unclear(f"{show(sorted(set(field)))} may be times, replicates or amounts")
            (subjects if counted and not named else doubtful).append(field)
        elif set(field) <= set(_ROMAN) and "I" in field:
            subjects.append(field)
        elif one_stem and all(counters) and re.fullmatch(_SUBJECT_CODE, stems[0], re.I):
            (subjects if counted or len(stems[0]) > 1 else doubtful).append(field)
        elif (
            counted
            and not named
            and not one_stem
            and min(Counter(s for s, _ in set(zip(stems, counters, strict=True))).values()) > 1
        ):
            conditions.append(list(stems))
            subjects.append(list(counters))
        elif not named and (
            (counted and one_stem) or (last and field is fields[-1] and _are_letters(field))
        ):
            doubtful.append(field)
        else:
            conditions.append(field)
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
    readings = [Factors(_joined(subjects + doubtful), _joined(conditions))]
    if doubtful and strict:
        readings.append(Factors(_joined(subjects), _joined(conditions + doubtful)))
    return readings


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
