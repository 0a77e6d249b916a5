"""The genome-wide system's posterior. Every conditional is conjugate, so Gibbs replaces NUTS."""

import numpy as np
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.parallel import map_threads, report, single_threaded_blas
from bayes_lds._numerics.rows import is_ordinary, row_moments
from bayes_lds.core.course import Sites
from bayes_lds.core.posterior import DRAW_DIMS, Findings, Posterior, Sampling
from bayes_lds.factor.fit import FactorFit
from bayes_lds.factor.genes import Genes, sites_of
from bayes_lds.factor.parameters import Parameters
from bayes_lds.factor.states import States, learn_transition

_MOST_TUNING = 100  # chains start at the EM fit, and have nothing to adapt


@single_threaded_blas
def sample(fit: FactorFit, sampling: Sampling) -> Posterior:
    """The genes' prior stays at its EM estimate. Only what is identified is kept."""
    course, (design, grid, unit, _, prior, precision, _) = fit.course, fit.parameters
    values, extra = sites = sites_of(course, unit)
    first = course.first_values()
    tune = min(sampling.tune, _MOST_TUNING)
    firsts, scored = np.where(first, values, np.nan), ~course.gaps & ~first
    learned = is_ordinary(row_moments(course.values).variance)
    learning, units = np.where(learned[:, None], values, np.nan), scored.sum(axis=1) * np.log(unit)

    def run(chain: int) -> list[Floats]:
        rng, current, kept = np.random.default_rng([sampling.seed, chain]), fit.parameters, []
        for step in range(tune + sampling.draws):
            report(f"Chain {chain + 1}", step + 1, tune + sampling.draws)
            paths, at = current.paths(design, rng)
            transition = learn_transition(paths, grid.steps_per_array(design), rng)
            genes = Genes.given(sites, states := paths.at(at), prior)
            drawn = genes.draw(rng)
            current = Parameters(design, grid, unit, transition, prior, *drawn.evidence(learning))
            if step >= tune:
                terms = genes.log_evidence(prior) - units
                if design.series.any():
                    terms -= Genes.given(Sites(firsts, extra), states, prior).log_evidence(prior)
                periods, rates = transition.modes(grid.step)
                kept.append((np.sort(1 / periods)[::-1], rates, drawn.rate, states.mean, terms))
        return [np.array(each) for each in zip(*kept, strict=True)]

    chains = map_threads(run, list(range(sampling.chains)))
    frequency, rates, noise, paths, terms = map(np.array, zip(*chains, strict=True))
    rng = np.random.default_rng(sampling.seed)

    def replicate(draw: int) -> Floats:
        states = States(paths[divmod(draw, sampling.draws)], 0 * precision)
        return unit * Genes.given(sites, states, prior).draw(rng).measure(states, rng)

    by_mode, by_gene = (*DRAW_DIMS, "mode"), (*DRAW_DIMS, "gene")
    draws = {"frequency": (by_mode, frequency), "decay_rate": (by_mode, rates)}
    posterior = xr.Dataset(
        draws | {"r": (by_gene, noise * unit**2)},
        sampling.coords() | {"mode": np.arange(rates.shape[-1])},
        {"method": "Gibbs sampling"},
    )
    log_likelihood = xr.DataArray(terms, dims=by_gene)
    return Posterior(fit, Findings({"posterior": posterior}), log_likelihood, scored, replicate)
