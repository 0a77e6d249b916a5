"""Which columns of a long table or sample sheet give genes, times, values and labels."""

import re
from typing import Any

import pandas as pd
import pyarrow.compute as pc

from bayes_lds.core.design import as_moments
from bayes_lds.io.delimited import GENE_HEADER
from bayes_lds.io.formats import as_text
from bayes_lds.io.headers import show

_UNITS = r"(?P<unit>s|sec(ond)?s?|min(ute)?s?|h|hrs?|hours?|d|days?|weeks?)"
_PATTERNS = {
    "gene": GENE_HEADER,
    "time": (
        r"(time|time[ _.]?point|zt|(?P<alone>hours?|minutes?|days?))"
        rf"([ _.]*[(\[]?{_UNITS}[)\]]?)?"
    ),
    "value": r"values?|expression|expr|counts?|intensity|abundance|signal|tpm|fpkm|log2.*",
    "subject": r"(subject|replicate|rep|patient|donor|individual)([ _.]?id)?",
    "condition": r"condition|treatment|group|genotype|strain",
}


def candidates(headers: list[str]) -> dict[str, list[int]]:
    found = {
        role: [at for at, each in enumerate(headers) if re.fullmatch(pattern, each.strip(), re.I)]
        for role, pattern in _PATTERNS.items()
    }
    return {role: places for role, places in found.items() if places}


def find_roles(headers: list[str], wanted: tuple[str, ...]) -> dict[str, int]:
    """Among rivals, a column headed with the role's own name wins; other ties are refused."""
    roles = {}
    for role, places in candidates(headers).items():
        exact = [at for at in places if headers[at].strip().lower() == role]
        if role == "gene":
            places = exact or [at for at in places if headers[at].lower() != "id"][:1] or places
        elif role == "value":
            places = exact or places
        if role in wanted and len(places) > 1:
            raise ValueError(
                f"The columns {show([headers[at] for at in places])} could each give the {role}. "
                "Join them into one, or keep only one."
            )
        roles[role] = places[0]
    return {role: at for role, at in roles.items() if role in wanted}


def time_texts(header: str, cells: Any) -> list[str]:
    """A column of times as headers would give them, with the unit that its own header names."""
    texts = pc.utf8_trim_whitespace(as_text(cells)).to_pylist()
    if as_moments(texts[:1]) is not None:  # in one spelling, so that equal dates are equal texts
        return list(pd.to_datetime(texts, format="ISO8601", utc=True).tz_localize(None).astype(str))
    match = re.fullmatch(_PATTERNS["time"], header.strip(), re.I)
    unit = (match["unit"] or match["alone"] or "") if match else ""
    return [text + unit * text[-1:].isdigit() for text in texts]
