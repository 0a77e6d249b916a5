"""The shift model in PyMC, with every series' delay, loading and baseline summed out."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr

from bayes_lds.lds.replicate import first_values
from bayes_lds.mispca import em
from bayes_lds.mispca.alignment import Alignment
from bayes_lds.mispca.loadings import Responders
from bayes_lds.mispca.summary import Axes, subject_labels
from bayes_lds.model import Chains, evenly
from bayes_lds.numerics.compiled import Floats
from bayes_lds.numerics.parallel import THREADS, progress_listener, single_threaded_blas
from bayes_lds.numerics.statespace import make_schedule

_AVERAGED_DRAWS = 100


class Sampled(NamedTuple):
    alignment: Alignment  # with beliefs averaged over the draws
    waves: Floats  # (draw, wave), of one sign and shift
    groups: dict[str, xr.Dataset]


@single_threaded_blas()
def sample_shifts(alignment: Alignment, chains: Chains, log_jacobian: Floats) -> Sampled:
    """NUTS for the signature and the noise, under the priors that EM learned."""
    if alignment.estimate.waves.shape[:2] != (1, 1):
        raise ValueError("sample takes MisPCA of rank 1. align gives intervals for any rank.")
    model = _build(alignment)
    trace = nutpie.sample(
        nutpie.compile_pymc_model(model, var_names=["waves", "noise_factor", "terms"]),
        draws=chains.draws, tune=chains.tune, chains=chains.number, cores=THREADS, seed=chains.seed,
        save_warmup=False, progress_bar=progress_listener.get() is not None,
    )  # fmt: skip
    drawn, estimate = trace["posterior"], alignment.estimate
    waves, factors = (
        drawn["waves"].values.reshape(-1, estimate.lattice.size),
        drawn["noise_factor"].values.ravel(),
    )
    waves = _matched(waves, estimate)

    posterior = np.zeros_like(alignment.beliefs.posterior)
    for at in evenly(len(waves), _AVERAGED_DRAWS):
        one = replace(estimate, waves=waves[at][None, None], noise=estimate.noise * factors[at])
        posterior += em.expect(alignment.series, one).posterior
    estimate = replace(estimate, waves=waves.mean(axis=0)[None, None])
    beliefs = em.expect(alignment.series, estimate)._replace(
        posterior=posterior / posterior.sum(axis=1, keepdims=True)
    )
    averaged = replace(alignment, estimate=estimate, beliefs=beliefs)

    axes, dims, subjects = Axes(averaged), ("chain", "draw"), alignment.programmes is not None
    signature = (waves @ axes.basis.T).reshape(chains.number, chains.draws, -1) * alignment.unit
    noise = drawn["noise_factor"].values * np.median(estimate.noise) * alignment.unit**2
    coords = {"chain": drawn["chain"].values, "draw": drawn["draw"].values}
    over, told = "subject" if subjects else "gene", alignment.series.count > 1
    labels = (
        np.array(subject_labels(alignment.course.design)) if subjects else alignment.course.genes
    )
    terms = drawn["terms"].values
    if not subjects:
        free = not np.isfinite(estimate.baseline_variance)
        counted = ~np.isnan(log_jacobian)
        if free:
            counted &= ~first_values(
                log_jacobian,
                make_schedule(estimate.lattice.times, np.zeros(counted.shape[1], np.intp))[0],
            )
        terms = terms + np.where(counted, log_jacobian - np.log(alignment.units), 0).sum(axis=1)
    groups = {
        "posterior": xr.Dataset(
            {"signature": ((*dims, "aligned_time"), signature), "r": (dims, noise)},
            coords | {"aligned_time": axes.times},
            {"method": "NUTS (nutpie)"},
        ),
        "sample_stats": trace["sample_stats"].to_dataset().drop_attrs(),
        "log_likelihood": xr.Dataset(
            {"y": ((*dims, over), terms[..., told])}, coords | {over: labels[told]}
        ),
    }
    return Sampled(averaged, waves, groups)


def _build(alignment: Alignment) -> pm.Model:
    estimate, series = alignment.estimate, alignment.series
    lattice, loadings = estimate.lattice, estimate.loadings
    root = np.linalg.cholesky(
        np.asarray(estimate.covariances)[0, 0] + 1e-9 * np.diag(estimate.spectra[0, 0])
    )
    reader, shared = estimate.reader, pytensor.shared
    with pm.Model() as model:
        # Whitened by EM's answer, so that every chain starts in the same mode and mixes at once.
        waves = pm.Deterministic(
            "waves",
            shared(estimate.waves[0, 0]) + shared(root) @ pm.Flat("white", shape=lattice.size),
        )
        pm.Potential("smoothness", -0.5 * pt.sum(waves**2 / shared(estimate.spectra[0, 0])))
        grid, points = shared(lattice.basis) @ waves, reader.indices.reshape(-1, 2).T
        weights = reader.data.reshape(-1, 2).T
        copies = sum(
            grid[shared(points[side].copy())] * shared(weights[side].copy()) for side in range(2)
        )
        copies = pt.reshape(copies, (len(estimate.shifts), -1))
        noise = pm.LogNormal("noise_factor", 0, 0.5) * shared(estimate.noise[0])
        values, count, flat = (
            shared(series.values[0]),
            shared(series.count),
            not np.isfinite(estimate.baseline_variance),
        )
        shrinkage = 1 / pt.maximum(
            count + (0 if flat else noise / estimate.baseline_variance), 1e-9
        )
        pull, precision, _ = em.project(values, shared(series.seen), shrinkage, copies, copies)
        pull, precision = pull / noise[:, None], precision / noise[:, None]
        if isinstance(loadings, Responders):
            evidence = pt.logsumexp(
                loadings.terms(pull[..., None], precision[..., None, None]), axis=-1
            )
        else:
            mean, variance = loadings.mean[0], loadings.covariance[0, 0]
            total = 1 + variance * precision
            evidence = (
                variance * (pull + mean / variance) ** 2 / total
                - mean**2 / variance
                - pt.log(total)
            ) / 2
        plain = pt.sum(values**2, axis=1) - shrinkage * values.sum(axis=1) ** 2
        spread = (
            pt.log(pt.maximum(count, 1) / (2 * np.pi * noise))
            if flat
            else pt.log1p(count * estimate.baseline_variance / noise)
        )
        terms = pt.logsumexp(evidence + shared(np.log(estimate.shares)), axis=1)
        terms -= (plain / noise + count * pt.log(2 * np.pi * noise) + spread) / 2
        pm.Potential("y", pm.Deterministic("terms", terms) * (series.count > 1))
    return model


def _matched(waves: Floats, estimate: em.Estimate) -> Floats:
    """Each draw at the sign, and the common shift near zero, that bring it closest to EM's."""
    lattice, reach = estimate.lattice, max(estimate.lattice.width // 4, 0)
    reference, grids = lattice.basis @ estimate.waves[0, 0], waves @ lattice.basis.T
    moves = np.arange(-reach, reach + 1)
    weights = estimate.reader.T @ np.repeat(
        estimate.shares, len(lattice.times)
    )  # where series look
    reference = weights * (reference - weights @ reference / weights.sum())
    scores = grids @ np.array([np.roll(reference, move) for move in moves]).T
    symmetric = (
        not isinstance(estimate.loadings, Responders) and abs(estimate.loadings.mean[0]) < 0.2
    )
    best = np.argmax(np.abs(scores) if symmetric else scores, axis=1)
    moved = np.take_along_axis(
        grids, (np.arange(lattice.size) + moves[best, None]) % lattice.size, axis=1
    )
    return np.sign(scores[np.arange(len(best)), best])[:, None] * moved @ lattice.basis
