"""Cut one label, such as ``WT_30min_rep1``, into times, subjects, numbers and words."""

import functools
import re
from typing import Literal, NamedTuple

from bayes_lds.io.units import UNITS

_UNIT_FIRST = "min|minutes?|hours?|hrs?|h|days?|d|weeks?|wk|months?|hpi|dpi"
_MARKER = r"x|t|tp|zt|ct|time(?:[ _.]?point)?"
_SUBJECT_WORDS = (
    r"(?:bio(?:logical)?[ _.]?|tech(?:nical)?[ _.]?)?rep(?:l|licate)?|subj(?:ect)?|donor|patient"
    r"|mouse|rat|animal|individual|participant"
)
_DOSE = r"[pnuµμm](?:M|mol|g|l|L)(?:/(?:m[lL]|kg|[lL]))?|M|Gy|I?U(?:/m[lL])?|°?C|%|MOI|moi|ppm"
LONGEST = 400


class Token(NamedTuple):
    kind: Literal["time", "subject", "number", "word"]
    text: str
    value: float = 0.0
    unit: str | None = None
    hyphen: bool = False  # between a time's name and its number, where it may be a minus sign
    label: str = ""  # a subject's


@functools.cache
def _scanner(glued: bool, decimal: bool, hyphens_join: bool) -> re.Pattern[str]:
    start, end = r"(?<![^\W_])", r"(?![^\W_])"
    # Glued parts, as in WT0hR1, meet wherever letters meet digits.
    name_start, number_start = (r"(?<![^\W\d_])", r"(?<!\d)") if glued else (start, start)
    digits_end, unit_end = (r"(?!\d)", r"(?:(?![^\W\d_])|(?=r\d|rep))") if glued else (end, end)
    number = (
        r"(?:\d+(?:[.p]\d+|,\d{1,2}(?!\d))?|(?<![\w.])\.\d+)(?:e[+-]\d+)?" if decimal else r"\d+"
    )
    signed = rf"(?:(?<![^\W_])[-\u2212](?=[\d.]))?{number}"
    long_units = "|".join(sorted((u for u in UNITS if len(u) > 1), key=len, reverse=True))
    unit = rf"(?:[ _.-]?(?:{long_units}|h)|[ ]?(?:[sdw]|(?-i:m)))"
    word = (
        r"[^\W\d_]+|\d+"
        if glued
        else r"[^\W_]+"
        + rf"(?:(?:-|(?<=\d)\.)\d+(?!-){end}(?![.,]\d|[ ]?(?:{long_units}|h){end}))?" * hyphens_join
    )
    # T47D is a cell line.
    return re.compile(
        rf"""(?P<subject>{name_start}(?:
            (?:{_SUBJECT_WORDS}|r(?![1-9]\d\d)|br)[ _.\#-]?(?P<digits>\d+)
            (?:[a-c]{end}|{digits_end})(?![ ]?(?:min|h)\b)
            |(?:{_SUBJECT_WORDS})(?:[ _.\#-]|(?<=rep)(?=[a-f]))(?P<code>[a-z]\d*){end}))
        |(?P<dose>{start}{number}[ ]?(?-i:{_DOSE}){end})
        |(?P<named>(?!(?-i:T\d+D){end}){name_start}(?:{_MARKER}|(?P<first>{_UNIT_FIRST}))
            (?:(?P<hyphen>-)|[ _=:.]{{0,2}})
            (?P<after>{signed})(?:(?P<also>{unit}){unit_end}|{digits_end}))
        |(?P<timed>(?!(?<=T)\d+(?-i:D)){number_start}(?P<before>{signed})
            (?!_(?:{_UNIT_FIRST})[ ]?\d)(?P<unit>{unit}){unit_end})
        |(?P<number>{number_start}{signed}{end})
        |(?P<word>(?:\+|{start}-)?(?:{word})(?:[+/]|-{end})*|\+)""",
        re.IGNORECASE | re.VERBOSE,
    )


def tokens_of(label: str, glued: bool = False, decimal: bool = True) -> list[Token]:
    # Where other marks separate the parts, a hyphen is part of a name, as in Col-0_2h.
    scanner = _scanner(glued, decimal, "_" in label or " " in label)
    return [_token(match) for match in scanner.finditer(label[-LONGEST:])]


def _token(match: re.Match[str]) -> Token:
    text = match[0]
    if match["subject"]:
        return Token("subject", text, label=match["code"] or str(int(match["digits"])))
    if match["number"]:
        return Token("number", text, _value(text))
    if not (number := match["after"] or match["before"]):
        return Token("word", text)
    unit = (match["also"] or match["unit"] or match["first"] or "").strip(" _.-").lower()
    return Token("time", text, _value(number), UNITS.get(unit), bool(match["hyphen"]))


def _value(text: str) -> float:
    return float(re.sub("[,pP]", ".", text).replace("\N{MINUS SIGN}", "-"))


def has_time(label: str) -> bool:
    """Whether it is a number, or holds something that is clearly a time."""
    kinds = [each.kind for each in tokens_of(label)]
    return "time" in kinds or [kind for kind in kinds if kind != "subject"] == ["number"]
