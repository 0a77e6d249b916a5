"""What people call things in tables, and how a message quotes them."""

import difflib
import re
from collections.abc import Sequence

GENE = r"(gene|probe|protein|feature|orf|id|name|symbol)s?( ?(id|name|symbol|ref|set)s?)*"
EXTENSIONS = (
    r"(\.(raw|d|wiff2?|mzml|mzxml|dia|htrms|bam|sam|cram|cel|f(ast)?q|gz|txt|tsv|csv|sf|tab))+"
)
TIME = (
    r"((sampling|collection|harvest|treatment|circadian|zeitgeber) )?"
    r"(times?( ?points?)?|zt|ct|tp|date|visit"
    r"|(?P<alone>seconds?|min(ute)?s?|h(ou)?rs?|days?|weeks?|months?|[hd]p[if]))"
    r"( (post|after|since|of) [a-z]+)?( (in )?(?P<unit>(?!unit)[a-z]+))?"
)
ROLES = {
    "gene": GENE,
    "value": r"values?|expression|expr|counts?|intensity|abundance|area|signal|tpm|fpkm|log2.*",
    "array": r"(sample|array|run|library|file)s?( ?(id|name))?",
    "time": TIME,
    "subject": (
        r"(subject|patient|donor|individual|participant|animal|mouse"
        r"|(bio(logical)? ?)?(replicate|rep))( ?(id|no|number))?"
    ),
    "condition": (
        r"(condition|treatment|group|genotype( variation)?|strain|diet|tissue|cell ?(line|type)"
        r"|dose|drug|agent|infection|stimul(us|ation)|disease( state)?|medium)"
    ),
}
COVARIATE = (  # what describes an array, and is not expected to be a condition
    r"(.* )?(batch|plate|plex|lane|well|flow ?cell|sex|gender|age|rin|order|operator|fraction"
    r"|tech(nical)?( ?rep(licate)?)?)( (id|no|number))?"
)
_LONGEST_SHOWN = 40


def plain(header: object) -> str:
    """Its words in lower case, which is all that R's renaming leaves of a header."""
    return " ".join(re.findall(r"[^\W_]+", str(header))).lower()


def is_named(header: object, pattern: str) -> bool:
    return re.fullmatch(pattern, plain(header)) is not None


def role_of(header: object) -> str | None:
    return next((role for role, pattern in ROLES.items() if is_named(header, pattern)), None)


def find_column(name: object, headers: Sequence[str], keyword: str) -> int:
    """The column with this header, or else the one that R or a change of case would give it."""
    for form in (str, plain):
        if form(name) in (forms := list(map(form, headers))):
            return forms.index(form(name))
    near = difflib.get_close_matches(str(name), headers[:2000], 3)
    raise ValueError(
        f"{keyword}= names {name!r}, but there is no such column. There are "
        f"{show(near or headers)}."
    )


def show(texts: Sequence[object], most: int = 8) -> str:
    """A short quoted list. Long texts lose what they share, so that they can be told apart."""
    whole = list(map(str, texts[:most]))
    differing = (at for at, each in enumerate(zip(*whole, strict=False)) if len(set(each)) > 1)
    shared = next(differing, 0)
    if shared > 15 and max(map(len, whole)) > _LONGEST_SHOWN:
        whole = ["..." + each[shared - 8 :] for each in whole]
    half = _LONGEST_SHOWN // 2
    short = (f"{t[:half]}...{t[-half:]}" if len(t) > _LONGEST_SHOWN + 3 else t for t in whole)
    return ", ".join(map(repr, short)) + f" and {len(texts) - most} more" * (len(texts) > most)


def option(name: str, value: str = "") -> str:
    """How to give an option, in both interfaces."""
    return f"{name}={value} (--{name} on the command line)"
