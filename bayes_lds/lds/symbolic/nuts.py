"""The PyMC model behind ``sample`` for gene-profile dynamics, compiled once for a design."""

import functools
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayes_lds._numerics.compiled import Floats
from bayes_lds._numerics.rows import spread_sample
from bayes_lds.core.posterior import Sampling
from bayes_lds.lds import per_gene
from bayes_lds.lds.priors import Priors
from bayes_lds.lds.shared import find_peak
from bayes_lds.lds.state_space import LogNormal
from bayes_lds.lds.symbolic import centring
from bayes_lds.lds.symbolic.distribution import log_likelihood, step_matrices
from bayes_lds.sampling import nuts


class Sampler:
    """NUTS for one model on one design. Tables of the same shape reuse the compiled code."""

    def __init__(self, priors: Priors, n_genes: int) -> None:
        space = priors.space
        self.space, self.pooling, self.priors = space, space.model.pooling, priors
        # Numbers go in as data, so that PyTensor's cache of compiled graphs serves other tables.
        self.values = pytensor.shared(np.zeros((n_genes, len(space.design))), "values")
        shape = (n_genes,) * (self.pooling == "separate")
        self.starts = {
            name: pytensor.shared(np.ones(shape), f"start_{name}") for name in priors.by_name
        }
        with pm.Model(coords={"gene": np.arange(n_genes)}) as self.model:
            self._build(n_genes)
        # Jitter would throw a chain out of a period's best mode, or out of a bounded prior's range.
        modal = priors.normal.many_modes.any()
        steady = self.pooling == "partial" or modal or not priors.all_log_normal
        self.compiled = nutpie.compile_pymc_model(
            self.model,
            initial_points=dict(self.starts),
            jitter_rvs={rv for rv in self.model.free_RVs if not steady or rv.name == "white"},
            var_names=[*priors.by_name, *(each.name for each in self.model.deterministics)],
        )

    def run(self, values: Floats, sampling: Sampling) -> tuple[xr.Dataset, xr.Dataset]:
        starts, guesses = self._starting_points(values)
        for name, start in starts.items():
            if not np.isfinite(self.priors.log_density(name, start)).all():
                start = np.full_like(start, self.priors.as_log_normal(name).median)
            self.starts[name].set_value(np.asarray(start))
        return nuts.run(self.compiled.with_data(values=np.array(values), **guesses), sampling)

    def _build(self, n_genes: int) -> None:
        drawn = {name: self._variable(name) for name in self.priors.by_name}
        parameters = {name: drawn[name] for name in self.space.free}
        if self.pooling == "partial":
            spreads, p = pt.stack([drawn[name] for name in self.priors.spreads]), len(parameters)
            logs, density = centring.gene_logs(
                [pt.log(each) for each in parameters.values()],
                spreads[:, None] * self.priors.loadings,
                pytensor.shared(np.zeros((p, p, n_genes)), "precision"),
                pytensor.shared(np.zeros((p, n_genes)), "information"),
                pm.Flat("white", shape=(p, n_genes)),
            )
            pm.Potential("population", density)
            for name, log in zip(parameters, logs, strict=True):
                parameters[name] = pt.exp(log)
                pm.Deterministic(f"gene_{name}", parameters[name].astype("float32"), dims="gene")
        batch = 1 if self.pooling == "shared" else n_genes
        matrices = step_matrices(self.space, parameters, batch)
        pm.Potential("y", log_likelihood(self.space, self.values, matrices))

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
        resized = pm.distributions.shape_utils.change_dist_size(prior, size)
        return self.model.register_rv(resized, name, dims=("gene",) * len(size))

    def _starting_points(self, values: Floats) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Near the highest mode, by the fast fits; and their guesses at the genes' likelihoods."""
        guesses = {}
        space, rows = (
            self.space,
            spread_sample(values[:, : len(self.space.design)], per_gene.POPULATION_GENES),
        )
        prior = self.priors.nearest_normal()
        if self.pooling == "separate":
            points = space.scan(values, np.arange(len(values)), prior, together=False).T
        elif self.pooling == "shared":
            points = find_peak(space, values, rows, prior).mode[0]
        else:
            population = per_gene.learn_population(space, values, rows, prior)[0]
            points = np.asarray(population.hyper and population.hyper[0])
            guesses = centring.normal_likelihoods(space, values, population)
        return dict(zip(self.priors.by_name, np.exp(points), strict=True)), guesses


# Kept for the next call with the same objects, as in a calibration study.
sampler_for = functools.lru_cache(maxsize=1)(Sampler)
