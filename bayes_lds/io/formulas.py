"""A spreadsheet runs a text cell that starts like a formula, unless an apostrophe comes first."""

from typing import Any

import pyarrow.compute as pc

_FORMULA = r"^'*([=@]|[+-].*[\pL\d(])"  # a bare sign, as for a strand, is left alone
_QUANTITY = r"^[+-][\d.,]+([eE][+-]?\d+)?[\w ]*$|^[+-][iI]nf$"


def guarded(texts: Any) -> Any:
    return pc.if_else(_is_formula(texts), pc.binary_join_element_wise("'", texts, ""), texts)


def unguarded(texts: Any) -> Any:
    if not pc.any(marked := pc.starts_with(texts, "'")).as_py():
        return texts
    rest = pc.utf8_slice_codeunits(texts, 1)
    return pc.if_else(pc.and_(marked, _is_formula(rest)), rest, texts)


def _is_formula(texts: Any) -> Any:
    return pc.and_not(*(pc.match_substring_regex(texts, each) for each in (_FORMULA, _QUANTITY)))
