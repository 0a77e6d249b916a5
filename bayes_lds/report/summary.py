"""Any result in the words that the commands print."""

import xarray as xr

from bayes_lds.io.reading import read
from bayes_lds.io.results import Result, as_result, observed_course
from bayes_lds.report.facts import alignment_facts, imputation_facts, reading_facts
from bayes_lds.report.screening import screen_facts


def summary(result: Result | xr.DataArray) -> str:
    """What was read and what was done, in the words that the commands print.

    Parameters
    ----------
    result
        From :func:`read`, :func:`impute`, :func:`screen`, :func:`sample` or :func:`align`.

    Returns
    -------
    str
        A line for each fact.

    Examples
    --------
    >>> import bayes_lds as bl
    >>> print(bl.summary(bl.read([1.0, None, 3.0], times=[0, 5, 20])))
    Read   1 genes x 3 arrays, 1 subject
    Times  0, 5, 20
    """
    if isinstance(result, xr.DataArray):
        facts = reading_facts(table := read(result, keep=True), table.attrs)
    elif "screened" in (result := as_result(result)):
        facts = screen_facts(result)
    elif "aligned" in result:
        facts = alignment_facts(
            result, result["imputed"].to_dataset()["estimate"] if "imputed" in result else None
        )
    else:
        observed_course(result)  # which refuses a result without data
        facts = imputation_facts(result)
    width = max(map(len, facts)) + 2
    return "\n".join(
        label.ljust(width) + text.replace("\n", "\n" + " " * width) for label, text in facts.items()
    )
