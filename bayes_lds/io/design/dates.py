"""Labels that are dates or times of day."""

import re
from collections.abc import Sequence

import pandas as pd

from bayes_lds.core.design import as_moments
from bayes_lds.io.units import Unclear

_CLOCK = r"(?:[T _.](\d\d?)[:.](\d\d)(?:[:.](\d\d))?)?"
_YEAR_FIRST = re.compile(
    rf"(?<![^\W_X])((?:19|20)\d\d)([-./_]?)([01]\d)\2([0-3]\d){_CLOCK}(?![^\W_])"
)
_YEAR_LAST = re.compile(rf"(?<![^\W_X])(\d\d?)([-./])(\d\d?)\2((?:19|20)\d\d){_CLOCK}(?![^\W_])")
_TIME_OF_DAY = re.compile(r"(?<![\d:])(\d{1,3}):([0-5]\d)(?::([0-5]\d))?(?![\d:])")


def split_dates(labels: Sequence[str]) -> tuple[pd.DatetimeIndex, list[str]] | None:
    """The date in each label and the rest of it, if every one holds a date."""
    if isinstance(moments := as_moments(list(labels)), pd.DatetimeIndex):
        return moments, [""] * len(labels)
    for pattern, orders in ((_YEAR_FIRST, [(1, 3, 4)]), (_YEAR_LAST, [(4, 3, 1), (4, 1, 3)])):
        if len(found := [m for label in labels if (m := pattern.search(label))]) < len(labels):
            continue
        clocks = [" {}:{}:{}".format(*(m[k] or "00" for k in (5, 6, 7))) for m in found]
        texts = (
            [f"{m[y]}-{m[n]}-{m[d]}{c}" for m, c in zip(found, clocks, strict=True)]
            for y, n, d in orders
        )
        read = [pd.to_datetime(each, format="%Y-%m-%d %H:%M:%S", errors="coerce") for each in texts]
        if len(valid := [each for each in read if each.notna().all()]) > 1 and not valid[0].equals(
            valid[1]
        ):
            raise Unclear("the dates may give the day or the month first; write them as 2026-03-01")
        if valid:
            return valid[0], [
                m.string[: m.start()].removesuffix("X") + " " + m.string[m.end() :] for m in found
            ]
    return None


def with_clocks_as_hours(labels: Sequence[str]) -> list[str]:
    """``08:30`` becomes ``8.5h``, if every label has such a time and they do not pass midnight."""
    if len(found := [m for label in labels if (m := _TIME_OF_DAY.search(label))]) < len(labels):
        return list(labels)
    hours = [int(m[1]) + int(m[2]) / 60 + int(m[3] or 0) / 3600 for m in found]
    if (firsts := list(dict.fromkeys(hours))) != sorted(firsts) or re.search(
        r"(?i)\d ?[ap]m\b", labels[0]
    ):
        raise Unclear("times of day that are out of order may pass noon or midnight")
    return [
        f"{m.string[: m.start()]} {h:.12f}h {m.string[m.end() :]}"
        for m, h in zip(found, hours, strict=True)
    ]
