"""Read times, subjects and conditions from column headers such as ``30min`` or ``WT_2h_rep1``."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_lds._numerics.compiled import Floats
from bayes_lds.core.design import Design

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400, "week": 604800}
_SPELLINGS = {
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours hpi hpf",
    "d": "d day days dpi dpf",
    "week": "w wk wks week weeks",
}
_UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}
_UNIT_FIRST = "min|hour|hr|h|day|d|week|wk"

_SUBJECT = re.compile(
    r"(?:^|[\s_.-]+)(?:r|rep|replicate|subj|subject)[\s_.-]?(\d+)(?=$|[\s_.-])", re.IGNORECASE
)
_TIME = re.compile(
    rf"""(?:(?P<before>.*?[^\s_.-])[\s_]+)??
    (?:(?:(?P<marker>x|t|tp|zt|ct|time)|(?P<unit_first>{_UNIT_FIRST}))[\s_=]?)?
    (?P<number>[+-]?(?:\d+(?:\.\d*|,\d{{1,2}})?|(?<![a-z])\.\d+)(?:e[+-]?\d+)?)
    (?:[\s_]?(?P<unit>{"|".join(_UNITS)}))?
    (?:[\s_]+(?P<after>[^\W\d_].*))?""",
    re.IGNORECASE | re.VERBOSE,
)
_SAMPLE_WORDS = (
    r"sample|array|chip|patient|subject|mouse|donor|well|lane|rep|^(.|id|col|gsm|[sed]r[rxs]|lib)$"
)
_LONGEST_HEADER = 200


class Header(NamedTuple):
    time: float | None
    unit: str | None
    subject: str | None
    condition: str


def parse_header(header: str) -> Header:
    """What one header says. Its time is None unless a number in it is clearly a time."""
    text, subject = header.strip(), None
    if len(text) > _LONGEST_HEADER:
        return Header(None, None, None, "")
    if found := _SUBJECT.search(text):
        subject = str(int(found[1]))
        text = (text[: found.start()] + text[found.end() :]).strip(" _")
    if match := _TIME.fullmatch(text):
        unit = _UNITS.get((match["unit"] or match["unit_first"] or "").lower())
        condition = "_".join(filter(None, [match["before"], match["after"]]))
        # In "WT_1" or "sample 3" the number may well count samples.
        two_times = any(is_clearly_time(word) for word in re.split(r"[\s_]+", condition))
        if (not condition or unit or match["marker"] or subject) and not two_times:
            return Header(float(match["number"].replace(",", ".")), unit, subject, condition)
    return Header(None, None, subject, "")


def is_clearly_time(word: str) -> bool:
    match = _TIME.fullmatch(word)
    return bool(match and (match["unit"] or match["unit_first"] or match["marker"]))


def convert_times(times: Floats, unit: str | None, to: str | None) -> Floats:
    return times * _SECONDS[unit] / _SECONDS[to] if unit and to else times


def refuse_times_as_rows(corner: object, rows: Sequence[object], headers: Sequence[object]) -> None:
    timed: object = re.fullmatch(
        r"(times?|time ?points?|hours?|minutes?|days?|samples?|t)(?![a-z0-9]).*", str(corner), re.I
    )
    if len(rows) > 2 and all(
        is_clearly_time(str(row).split("_")[0]) and not re.fullmatch(r"[xt]\d+", str(row), re.I)
        for row in rows[:50]
    ):
        timed = timed or not any(is_clearly_time(str(header).split("_")[0]) for header in headers)
    if timed:
        raise ValueError(
            f"The rows ({corner}: {show(rows, 3)}) seem to be times, where genes are expected. If "
            "genes are the columns, pass transpose=True (--transpose on the command line)."
        )


def _numbered_series(headers: Sequence[str]) -> list[Header] | None:
    """Such as ``alpha7`` or ``cdc15_10``, if the numbers run like times and not like a count."""
    matches = [
        re.fullmatch(r"(.*[^\W\d_].*?[\s_.]|[^\W\d]+)(\d{1,4}(?:\.\d+)?)", each.strip())
        for each in headers
    ]
    if not all(matches):
        return None
    parsed = [
        Header(float(match[2]), None, None, match[1].strip(" _."))
        for match in filter(None, matches)
    ]
    for name in {header.condition for header in parsed}:
        times = np.unique([header.time or 0.0 for header in parsed if header.condition == name])
        steps, counts = np.unique(np.diff(times).round(9), return_counts=True)
        if re.search(_SAMPLE_WORDS, name, re.I) or len(times) < 3 or steps[counts.argmax()] == 1:
            return None
        if times[0] and 2 * counts.max() <= counts.sum():
            return None
    return parsed


def design_from_headers(
    headers: Sequence[str],
    times: Sequence[float] | None = None,
    subjects: Sequence[object] | None = None,
    conditions: Sequence[object] | None = None,
) -> tuple[Design, str | None]:
    """The design and its time unit. Whatever is given overrides the headers."""
    parsed = [parse_header(header) for header in headers]
    unit = None
    if times is None:
        if any(header.time is None for header in parsed):
            parsed = _numbered_series(headers) or parsed
        times, unit = _times(headers, parsed)
    if subjects is None:
        subjects = _subjects(headers, parsed)
    if conditions is None and all(header.time is not None for header in parsed):
        conditions = _conditions(parsed)
    return Design.of(times, subjects, conditions, len(headers)), unit  # type: ignore[arg-type]


def show(headers: Sequence[object], most: int = 8) -> str:
    """A short quoted list, for messages."""
    shown = ", ".join(repr(str(header)[:40]) for header in headers[:most])
    return shown + (f" and {len(headers) - most} more" if len(headers) > most else "")


def _times(headers: Sequence[str], parsed: list[Header]) -> tuple[list[float], str | None]:
    if unclear := [
        text for text, header in zip(headers, parsed, strict=True) if header.time is None
    ]:
        raise ValueError(
            f"Cannot read a time from the column headers {show(unclear)}. Head each column like "
            "'30', '30min' or '30_r2'; or give one time per column with times=, or a sample sheet "
            "with samples= (--times and --samples on the command line). Drop columns that are "
            "neither arrays nor text. If genes are the columns, "
            "pass transpose=True (--transpose)."
        )
    lettered = [
        match.groups()
        for each in headers
        if (match := re.fullmatch(r"([a-z]+)(\d+)", each.lower()))
    ]
    if len({letters for letters, number in lettered if number == "1"}) > 1:
        raise ValueError(
            f"The headers {show(headers)} seem to count samples in groups. Give the times with "
            "times= (--times on the command line)."
        )
    units = {header.unit for header in parsed if header.unit}
    if len(units) > 1 and any(header.time and not header.unit for header in parsed):
        raise ValueError(
            f"The headers {show(headers)} mix time units, and some have none. Give every header "
            "a unit, or give the times with times= (--times on the command line)."
        )
    unit = min(units, key=_SECONDS.__getitem__, default=None)
    return [
        (header.time or 0.0)
        * (_SECONDS[header.unit] / _SECONDS[unit] if header.unit and unit else 1)
        for header in parsed
    ], unit


def _subjects(headers: Sequence[str], parsed: list[Header]) -> list[str] | None:
    unnamed = [text for text, header in zip(headers, parsed, strict=True) if not header.subject]
    if len(unnamed) == len(parsed):
        return None
    if unnamed and any(header.subject == "1" for header in parsed):
        raise ValueError(
            f"Some headers name a subject (as in '30_r1') but {show(unnamed)} do not. Name one in "
            "every header, or give them with subjects= (--subjects on the command line)."
        )
    return [header.subject or "1" for header in parsed]


def _conditions(parsed: list[Header]) -> list[str] | None:
    if not any(header.condition for header in parsed):
        return None
    # A word that only one array has names the sample ("WT_0h_S1"), not its condition.
    words = [re.split(r"[\s_]+", header.condition) for header in parsed]
    counts = Counter(word.casefold() for each in words for word in set(each))
    many_times = len({header.time for header in parsed}) > 1
    names = [
        "_".join(
            w for w in each if counts[w.casefold()] > 1 or not (many_times and re.search(r"\d", w))
        )
        for each in words
    ]
    spelling: dict[str, str] = {}  # "WT" and "wt" are one condition
    return (
        [spelling.setdefault(name.casefold(), name) or "unnamed" for name in names]
        if any(names)
        else None
    )


def refuse_renamed_repeats(headers: Sequence[str]) -> None:
    """pandas and R rename a repeated header ``30`` to ``30.1``, which reads as another time."""
    present = set(headers)
    renamed = [h for h in headers if h.endswith(".1") and h[:-2] in present]
    fractions = {h.rpartition(".")[2] for h in headers if "." in h}
    # Real tenths come with other fractions; renamed repeats count only 1, 2, 3 and so on.
    counted = {str(number) for number in range(1, min(len(fractions), 7) + 1)}
    if renamed and fractions == counted:
        raise ValueError(
            f"The headers {show(renamed)} may be times, or repeated headers that pandas or R "
            "renamed. Give the times with times= (--times on the command line), or read the "
            "original file with bayes_lds.read, which keeps repeats."
        )
