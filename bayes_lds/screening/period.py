"""The period that the table's rhythmic genes have in common."""

from dataclasses import replace

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_threads
from bayes_lds._numerics.rows import evenly
from bayes_lds.core.design import Design
from bayes_lds.screening.genes import Measured, by_gene
from bayes_lds.screening.learning import start
from bayes_lds.screening.noise import Noise
from bayes_lds.screening.questions import Rhythm
from bayes_lds.screening.terms import Grid

_GENES, _MOST_PERIODS = 1500, 120
_SHORTEST = 2.5  # steps; a cycle of about two is just what alternating arrays look like
_PER_CYCLE = 6  # periods tried for each further cycle in the span


def learn_period(
    design: Design, grid: Grid, covariates: dict[str, Floats], genes: Measured
) -> xr.DataArray:
    """The log evidence by period, with the best as the attribute ``learned``."""
    genes, window = genes.take(evenly(len(genes.levels), _GENES)), design.span + design.step
    if (most := window / (_SHORTEST * design.step)) < 2:
        raise ValueError(
            "There are too few times to learn a period. Give it with period= (--period)."
        )
    terms = Rhythm(window, harmonic=False).checked_terms(design, grid, covariates)
    # A factor could be the rhythm itself, so there are none.
    noise = Noise.learn(replace(terms, effect=terms.effect[:, :0]), genes, with_factors=False)

    def evidence(period: float) -> float:
        try:
            own = replace(
                noise, terms=replace(terms, effect=Rhythm(period, False).terms(design, grid).effect)
            )
        except ValueError:  # the times alias this period
            return -np.inf
        responses = start(own, reduced := own.reduce(genes), terms.shapes)
        responses = replace(responses, excess=1e-3 * np.eye(len(responses.root)))
        weighed = responses.weigh(reduced)
        logs = by_gene(weighed.log_evidence, len(genes.levels)) - np.log(responses.shares)
        shares = responses.with_better_shares(weighed, 30).shares
        return float(logsumexp(logs + np.log(shares), axis=1).sum())

    cycles = np.linspace(1, most, min(int(_PER_CYCLE * most), _MOST_PERIODS))
    found = map_threads(evidence, list(window / cycles), "Trying periods")
    at = int(np.argmax(found))
    fine = np.linspace(cycles[max(at - 1, 0)], cycles[min(at + 1, len(cycles) - 1)], 12)[1:-1]
    periods = window / np.append(cycles, fine)
    logs = np.append(found, map_threads(evidence, list(window / fine)))
    learned = {"learned": float(periods[logs.argmax()])}
    return xr.DataArray(logs - logs.max(), {"period": periods}, attrs=learned).sortby("period")
