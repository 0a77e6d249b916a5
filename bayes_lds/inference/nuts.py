"""The PyMC model behind ``sample`` for gene-profile dynamics, compiled once for a design."""

import functools
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayes_lds.inference import centring
from bayes_lds.inference.distribution import log_likelihood, step_matrices
from bayes_lds.inference.priors import Priors
from bayes_lds.lds import per_gene
from bayes_lds.lds.problem import LogNormal, Problem
from bayes_lds.lds.shared import find_peak
from bayes_lds.lds.starts import scan
from bayes_lds.model import Chains
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import THREADS, progress_listener
from bayes_lds.numerics.rows import spread_sample


class Sampler:
    """NUTS for one model on one design. Tables of the same shape reuse the compiled code."""

    def __init__(self, problem: Problem, n_genes: int, priors: Priors) -> None:
        self.problem, self.pooling, self.priors = problem, problem.model.pooling, priors
        # Numbers go in as data, so that PyTensor's cache of compiled graphs serves other tables.
        self.values = pytensor.shared(np.zeros((n_genes, len(problem.design))), "values")
        shape = (n_genes,) * (self.pooling == "separate")
        self.starts = {
            name: pytensor.shared(np.ones(shape), f"start_{name}") for name in priors.by_name
        }
        with pm.Model(coords={"gene": np.arange(n_genes)}) as self.model:
            self._build(n_genes)
        # Jitter would throw a chain out of a period's best mode, or out of a bounded prior's range.
        modal = {
            name for name, many in zip(problem.free, priors.normal.many_modes, strict=True) if many
        }
        steady = self.pooling == "partial" or modal or not priors.all_log_normal
        self.compiled = nutpie.compile_pymc_model(
            self.model,
            initial_points=dict(self.starts),
            jitter_rvs={rv for rv in self.model.free_RVs if not steady or rv.name == "white"},
            var_names=[*priors.by_name, *(each.name for each in self.model.deterministics)],
        )

    def run(self, values: Floats, chains: Chains) -> xr.DataTree:
        starts, guesses = self._starting_points(values)
        for name, start in starts.items():
            if not np.isfinite(self.priors.log_density(name, start)).all():
                start = np.full_like(start, self.priors.as_log_normal(name).median)
            self.starts[name].set_value(np.asarray(start))
        return nutpie.sample(
            self.compiled.with_data(values=np.array(values), **guesses),
            draws=chains.draws,
            tune=chains.tune,
            chains=chains.number,
            cores=THREADS,
            seed=chains.seed,
            save_warmup=False,
            progress_bar=progress_listener.get() is not None,
        )

    def _build(self, n_genes: int) -> None:
        drawn = {name: self._variable(name) for name in self.priors.by_name}
        parameters = {name: drawn[name] for name in self.problem.free}
        if self.pooling == "partial":
            factors = (
                pt.stack([drawn[name] for name in self.priors.spreads])[:, None]
                * self.priors.loadings
            )
            p = len(parameters)
            guesses = (
                pytensor.shared(np.zeros((*shape, n_genes)), name)
                for name, shape in [("precision", (p, p)), ("pull", (p,))]
            )
            centre, white = (
                [pt.log(each) for each in parameters.values()],
                pm.Flat("white", shape=(p, n_genes)),
            )
            logs, density = centring.gene_logs(centre, factors, next(guesses), next(guesses), white)
            pm.Potential("population", density)
            for name, own in zip(parameters, logs, strict=True):
                parameters[name] = pt.exp(own)
                pm.Deterministic(f"gene_{name}", parameters[name].astype("float32"), dims="gene")
        matrices = step_matrices(
            self.problem, parameters, 1 if self.pooling == "shared" else n_genes
        )
        pm.Potential("y", log_likelihood(self.problem, self.values, matrices))

    def _variable(self, name: str) -> Any:
        prior, size = self.priors.by_name[name], self.starts[name].get_value().shape
        if isinstance(prior, LogNormal):
            numbers = pytensor.shared(np.array([np.log(prior.median), prior.sd]), f"prior_{name}")
            prior = pm.LogNormal.dist(numbers[0], numbers[1])
        elif not isinstance(prior, pt.TensorVariable) or prior.ndim or prior.name:
            raise ValueError(
                f"The prior for {name} must be a bayes_lds.LogNormal, or a scalar such as "
                "pm.Gamma.dist(2, 1)."
            )
        dims = ("gene",) * len(size)
        variable = self.model.register_rv(
            pm.distributions.shape_utils.change_dist_size(prior, size), name, dims=dims
        )
        return variable

    def _starting_points(self, values: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Near the highest mode, by the fast fits; and their guesses at the genes' likelihoods."""
        guesses = {}
        problem, rows = self.problem, spread_sample(values, per_gene.POPULATION_GENES)
        rough = {name: self.priors.as_log_normal(name) for name in problem.free}
        prior = problem.prior(1.0, rough)
        if self.pooling == "separate":
            points = scan(problem, values, np.arange(len(values)), prior, together=False).T
        elif self.pooling == "shared":
            points = find_peak(problem, values, rows, prior).mode[0]
        else:
            population = per_gene.learn_population(problem, values, rows, prior)
            points = np.asarray(population.hyper and population.hyper[0])
            guesses["precision"], guesses["pull"] = centring.normal_likelihoods(
                problem, values, population
            )
        return dict(zip(self.priors.by_name, np.exp(points), strict=True)), guesses


@functools.lru_cache(maxsize=1)
def sampler_for(problem: Problem, n_genes: int, priors: Priors) -> Sampler:
    """Kept for the next call with the same objects, as in a calibration study."""
    return Sampler(problem, n_genes, priors)
