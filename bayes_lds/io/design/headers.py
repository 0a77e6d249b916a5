"""Read a set of labels together, and find the one design that explains every part of them."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bayes_lds.io.design.dates import split_dates, with_clocks_as_hours
from bayes_lds.io.design.factors import Factors, determines, explain
from bayes_lds.io.tokens import Token, has_time, tokens_of
from bayes_lds.io.units import Unclear, in_one_unit
from bayes_lds.io.words import EXTENSIONS, show

_NOT_A_TIME = (
    r"sample|array|chip|patient|subject|mouse|donor|well|lane|rep|dose|conc|temp|frac|channel|tmt"
    r"|^(.|id|col|column|gsm|[sed]r[rxs]|lib)$"
)

type Rows = list[list[Token]]


class Reading(NamedTuple):
    times: Any  # numbers, or dates
    unit: str | None
    factors: Factors


class Ambiguous(Unclear):
    def __init__(self, readings: list[Reading]) -> None:
        super().__init__("they can be read in more than one way")
        self.readings = readings


def read_labels(labels: Sequence[str], strict: bool = True, renamed: bool = True) -> Reading:
    """Unless ``strict``, only the times must be beyond doubt. Raises :class:`Unclear`."""
    labels = _without_files(labels)
    labels = _without_renaming(labels, True) if renamed else labels
    if (dated := split_dates(labels)) is None:
        readings = _readings(with_clocks_as_hours(labels), strict)
    else:
        readings = _beside_dates(*dated, strict)
    if len(readings) > 1:
        raise Ambiguous(readings)
    return readings[0]


def _beside_dates(dates: Any, rest: list[str], strict: bool) -> list[Reading]:
    """A date is that of the run, unless the same samples recur on different ones."""
    try:
        if len(set((readings := _readings(with_clocks_as_hours(rest), strict))[0].times)) > 1:
            return readings
    except Unclear:
        if all(map(has_time, rest)) and not all(each.strip(" _.-").isdigit() for each in rest):
            raise
    if len(dates) > 1 and determines(rest, list(dates)):
        raise Unclear("the dates may be those of the runs, and nothing else is clearly a time")
    rows = [tokens_of(each) for each in rest]
    return [Reading(dates, "h", each) for each in explain(rows, list(dates), True, strict)]


def factors_beside(labels: Sequence[str], times: Sequence[Any]) -> Factors:
    """The subjects and conditions that labels hold, when the times come from elsewhere."""
    with contextlib.suppress(Unclear):
        return read_labels(labels, strict=False).factors
    rows = [
        tokens_of(each, decimal=False) for each in _without_renaming(_without_files(labels), False)
    ]
    rows = [[each for each in row if each.kind != "time"] for row in rows]
    # Whatever goes with the time, or is an array's own, is no factor.
    codes, uses = np.unique(times, return_inverse=True)[1], dict[str, set[int]]()
    for code, row in zip(codes, rows, strict=True):
        for token in row:
            uses.setdefault(token.text, set()).add(code)
    if len(set(map(len, rows))) > 1:
        rows = [[t for t in row if t.kind == "subject" or len(uses[t.text]) > 1] for row in rows]
    try:
        subjects, conditions = explain(rows, list(codes), True, strict=False)[0]
    except Unclear:
        return Factors(None, None)
    return Factors(subjects, conditions if len(set(conditions or [])) > 1 else None)


def _without_files(labels: Sequence[str]) -> list[str]:
    # STAR glues its ending to the name, and Bruker's software adds a slot and a run's number.
    labels = [
        re.sub(r"Aligned\.\S*|_S(lot)?\d+-[A-Z]?\d+_\d+_\d+(?=\.d$|$)", "", each.strip())
        + ".bam" * ("Aligned." in each)
        for each in labels
    ]
    if all(re.search(EXTENSIONS + "$", each, re.I) for each in labels):
        labels = [re.sub(EXTENSIONS + "$", "", each, flags=re.I) for each in labels]
    elif not all(re.match(r"[a-zA-Z]:\\|[.~]*[/\\]", each) for each in labels):
        return labels
    parts = [re.split(r"[/\\]", each) for each in labels]
    names = [each[-1] for each in parts]
    if len(set(names)) == len(set(labels)):
        return names
    shared = set.intersection(*map(set, parts))  # the folders then tell the samples apart
    return [" ".join(part for part in each if part not in shared) for each in parts]


def _without_renaming(labels: list[str], strict: bool) -> list[str]:
    """pandas and R rename a repeated header ``30`` to ``30.1``, which reads as another time."""
    present, parts = set(labels), [each.rpartition(".") for each in labels]
    repeats = {count for stem, _, count in parts if stem in present and count.isdigit()}
    fractions = {count for stem, _, count in parts if stem[-1:].isdigit() and count.isdigit()}
    # Real tenths come with other fractions; renamed repeats count only 1, 2, 3 and so on.
    if "1" not in repeats or not fractions <= {
        str(n) for n in range(1, min(len(fractions), 7) + 1)
    }:
        return labels
    renamed = [each for each, (stem, _, _) in zip(labels, parts, strict=True) if stem in present]
    if strict and fractions:
        raise Unclear(
            f"{show(renamed, 3)} may be times, or repeated headers that pandas or R renamed"
        )
    return [
        stem if stem in present else each for each, (stem, _, _) in zip(labels, parts, strict=True)
    ]


def _readings(labels: list[str], strict: bool) -> list[Reading]:
    tight = any(re.match(r"[A-Za-z]+\d", each) for each in labels)  # as in D.1 beside D0
    minus = r"^X\.\d|[_.]\.\d" + r"|^(?i:day|d|t|h|zt)\.\d" * tight
    if negative := [
        each for each in labels if re.search(minus, each) and not re.match(r"X\.\d+\.\.", each)
    ]:
        raise Unclear(f"{show(negative, 1)} may be a negative time, as R writes one")
    if all(re.search(r"(?i)(?<![^\W_])\d+([ _-])(day|hour|week)(\1| )\d", each) for each in labels):
        raise Unclear("the unit may belong to the number before it or after it")
    # Series such as alpha7 may stand beside such as cdc15_10.
    if any(re.fullmatch(r"\w+_\d+", each) for each in labels) and not any(
        map(has_time, (each for each in labels if "_" not in each))
    ):
        labels = [re.sub(r"^([A-Za-z]{2,})(\d+)$", r"\1_\2", each) for each in labels]
    reasons = list[Unclear]()
    for glued in (False, True):
        readings = list[Reading]()
        for decimal in _dots(labels):
            try:
                readings += _of_tokens(
                    [tokens_of(each, glued, decimal) for each in labels], glued, strict
                )
            except Unclear as reason:
                reasons.append(reason)
        if readings:
            return [each for at, each in enumerate(readings) if each not in readings[:at]]
        if reasons:
            raise reasons[0]
    timeless = [each for each in labels if not has_time(each)]
    raise Unclear(
        f"{show(timeless, 3)} hold no time"
        if 0 < len(timeless) < len(labels)
        else "they do not each have one number that is clearly the time"
    )


def _dots(labels: list[str]) -> list[bool]:
    """Whether a dot between digits may be a decimal point, and whether it may not."""
    if any(re.search(r"\d\.\d+\.\d", each) for each in labels):
        raise Unclear("their dots may be decimal points, or may separate numbers")
    if len(
        pairs := [m.groups() for each in labels if (m := re.search(r"(\d+)\.(\d+)", each))]
    ) < len(labels):
        return [True]
    wholes, fractions = (set(map(int, each)) for each in zip(*pairs, strict=True))
    shared = 1 < len(wholes) < len(set(pairs))
    if shared and len(fractions) < 9 and fractions == set(range(1, len(fractions) + 1)):
        return [False]  # as in CT4.1, CT4.2
    dotted = all(re.search(r"[^\W\d]\.|\.[^\W\d]", each) for each in labels)
    if (
        shared
        and wholes == set(range(1, len(wholes) + 1))
        and (dotted or not fractions <= {0, 5, 25, 50, 75})
    ):
        raise Unclear("the number before each dot may be a replicate's")
    return [True, False] if dotted else [True]


def _of_tokens(rows: Rows, glued: bool, strict: bool) -> list[Reading]:
    readings = []
    for places in _time_places(rows, glued):
        chosen = [row[at] for row, at in zip(rows, places, strict=True)]
        _refuse_lookalikes(
            chosen, [row[at - 1] if at else None for row, at in zip(rows, places, strict=True)]
        )
        # A hyphen that every label has, as in Day-0, is no minus sign.
        sign = (
            1
            if all(each.hyphen for each in chosen)
            or any(each.hyphen and not each.value for each in chosen)
            else -1
        )
        values = [each.value * (sign if each.hyphen else 1) for each in chosen]
        times, unit = in_one_unit(values, [each.unit for each in chosen])
        rest = [row[:at] + row[at + 1 :] for row, at in zip(rows, places, strict=True)]
        if glued:
            rest = list(map(_reglued, rest))
            if len(set(map(len, rest))) > 1:
                continue
        last = all(at < len(row) - 1 for row, at in zip(rows, places, strict=True))
        readings += [Reading(times, unit, each) for each in explain(rest, times, last, strict)]
    return readings


def _time_places(rows: Rows, glued: bool) -> Iterator[list[int]]:
    """For each way to find the time, where it is in each row."""
    shared = set.intersection(*({each.text for each in row if each.kind == "time"} for row in rows))

    def places(row: list[Token], kind: str) -> list[int]:
        return [at for at, each in enumerate(row) if each.kind == kind and each.text not in shared]

    clear, numbers = ([places(row, kind) for row in rows] for kind in ("time", "number"))
    if any(clear):
        if all(len(each or bare[:1]) == 1 for each, bare in zip(clear, numbers, strict=True)):
            yield [(each or bare)[0] for each, bare in zip(clear, numbers, strict=True)]
        elif len(set(map(len, rows))) == 1:
            common = sorted(set.intersection(*map(set, clear)))
            # Beside another time, H9 is a cell line and 3D a kind of culture.
            likely = [
                at
                for at in common
                if not all(re.fullmatch(r"H\d+|[23]D", row[at].text) for row in rows)
            ]
            yield from ([at] * len(rows) for at in likely or common)
    elif shared:  # one time for all, unless it is one of several settings that they share
        everywhere = set.intersection(*({each.text for each in row} for row in rows))
        if len(everywhere) == 1 or (len(rows) == 1 and len(shared) == 1):
            yield [[each.text in shared for each in row].index(True) for row in rows]
    elif len(set(map(len, numbers))) == 1:
        columns = [list(each) for each in zip(*numbers, strict=True)]
        varying = [
            c for c in columns if len({row[at].value for row, at in zip(rows, c, strict=True)}) > 1
        ]
        yield from (
            each
            for each in varying or columns[:1]
            if _runs_like_times(rows, each, len(varying) < 2 and not glued)
        )


def _runs_like_times(rows: Rows, places: list[int], alone: bool) -> bool:
    """Bare numbers may count samples, unless they stand alone or beside a subject."""
    others = [
        [t for k, t in enumerate(row) if k != at] for row, at in zip(rows, places, strict=True)
    ]
    channels = any(each.text == "channel" for each in others[0])
    if (
        alone
        and not channels
        and all(not row or any(each.kind == "subject" for each in row) for row in others)
    ):
        return True
    groups: dict[tuple[str, ...], list[float]] = {}
    for row, at, rest in zip(rows, places, others, strict=True):
        groups.setdefault(tuple(each.text for each in rest if each.kind == "word"), []).append(
            row[at].value
        )
    for words, values in groups.items():
        times = np.unique(values)
        if (
            len(times) < 2 + bool(times[0])
            or times[0] > np.ptp(times)
            or times[-1] >= 10_000
            or any(re.search(_NOT_A_TIME, w, re.I) for w in words[-1:])
        ):
            return False
        step, uses = Counter(np.diff(times).round(9).tolist()).most_common(1)[0]
        if (step == 1 and (times[0] or times[-1] < 2 * len(times))) or (
            times[0] and 2 * uses < len(times)
        ):
            return False
    return True


def _refuse_lookalikes(chosen: list[Token], before: list[Token | None]) -> None:
    texts, values = [each.text.lower() for each in chosen], {each.value for each in chosen}
    if len({text[:-1] for text in texts if re.fullmatch(r"[a-z]+1", text)}) > 1 and all(
        re.fullmatch(r"[a-z]\d+", text) for text in texts
    ):
        raise Unclear("they seem to count samples in groups")
    if (
        all(re.fullmatch(r"x?[012]\d[0-5]\d", text) for text in texts)
        and any(value % 100 or value < 1000 for value in values)
        and (min(values) < 1000 or not any(value % 100 % 15 for value in values))
    ):
        raise Unclear("they may be times of day, such as 08:30, or plain numbers")
    padded, bare = (
        {t.unit for t in chosen if re.match(form, t.text)} for form in ("0[1-9]", r"[1-9]\D")
    )
    if padded & bare:
        raise Unclear("a time such as 05h may have lost its decimal point")
    if values <= {0, 5, 25, 75} and any(
        each and each.kind == "number" and t.unit for each, t in zip(before, chosen, strict=True)
    ):
        raise Unclear("a number before the time may be a replicate, or part of a time such as 1_5h")


def _reglued(row: list[Token]) -> list[Token]:
    """Letters and the digits after them are one code again, as in M1."""
    joined = list[Token]()
    for each in row:
        if joined and each.text.isdigit() and joined[-1].kind == "word" and each.kind == "word":
            joined[-1] = Token("word", joined[-1].text + each.text)
        else:
            joined.append(each)
    return joined
