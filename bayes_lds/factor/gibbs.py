"""The genome-wide system's posterior. Every conditional is conjugate, so Gibbs replaces NUTS."""

from dataclasses import replace

import numpy as np
import xarray as xr

from bayes_lds.data.course import TimeCourse
from bayes_lds.factor.fit import FactorFit, measure
from bayes_lds.factor.genes import Genes
from bayes_lds.factor.states import learn_transition
from bayes_lds.lds.replicate import first_values
from bayes_lds.model import Chains, Posterior
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import map_threads, report, single_threaded_blas
from bayes_lds.numerics.rows import ordinary_rows, row_moments
from bayes_lds.numerics.statespace import make_schedule

_MOST_TUNING = 100  # chains start at the EM fit, and have nothing to adapt


@single_threaded_blas()
def sample_factors(fit: FactorFit, course: TimeCourse, chains: Chains) -> Posterior:
    """The genes' prior stays at its EM estimate. Only what is identified is kept."""
    design, values, prior = course.design, course.values / fit.unit, fit.prior
    first = first_values(values, make_schedule(design.times, design.series)[0])
    firsts, counted = np.where(first, values, np.nan), (~np.isnan(values) & ~first).sum(axis=1)
    teaching = np.where(
        np.isin(np.arange(len(values)), ordinary_rows(row_moments(values)[2]))[:, None],
        values,
        np.nan,
    )
    per_array, tune = max(design.step / fit.grid.step, 1.0), min(chains.tune, _MOST_TUNING)
    no_doubt = np.zeros((len(design), *prior.precision.shape))

    def run(chain: int) -> list[Floats]:
        rng, current, kept = np.random.default_rng([chains.seed, chain]), fit, []
        for step in range(tune + chains.draws):
            report(f"Chain {chain + 1}", step + 1, tune + chains.draws)
            paths, at = current.paths(design, rng)
            states, transition = paths.mean[at], learn_transition(paths, per_array, rng)
            genes = Genes.given(values, states, no_doubt, prior)
            drawn = genes.draw(rng)
            precisions, pulls = drawn.evidence(teaching)
            current = replace(current, transition=transition, precisions=precisions, pulls=pulls)
            if step >= tune:
                terms = genes.log_evidence(prior) - counted * np.log(fit.unit)
                if design.series.any():
                    terms -= Genes.given(firsts, states, no_doubt, prior).log_evidence(prior)
                periods, rates = transition.modes(fit.grid.step)
                kept.append(
                    (np.sort(1 / periods)[::-1], rates, drawn.rate * fit.unit**2, states, terms)
                )
        return [np.array(each) for each in zip(*kept, strict=True)]

    frequency, rates, noise, states, terms = map(
        np.array, zip(*map_threads(run, list(range(chains.number))), strict=True)
    )
    rng = np.random.default_rng(chains.seed)

    def replicate(draw: int) -> Floats:
        path = states[divmod(draw, chains.draws)]
        return fit.unit * measure(Genes.given(values, path, no_doubt, prior).draw(rng), path, rng)

    modes = ("chain", "draw", "mode")
    draws = xr.Dataset(
        {
            "frequency": (modes, frequency),
            "decay_rate": (modes, rates),
            "r": (("chain", "draw", "gene"), noise),
        },
        {
            "chain": np.arange(chains.number),
            "draw": np.arange(chains.draws),
            "mode": np.arange(rates.shape[-1]),
        },
        {"method": "Gibbs sampling"},
    )
    return Posterior(fit, draws, terms.reshape(-1, len(values)), replicate, {})
