"""NUTS for the signature and the noise, on the likelihood that EM uses and under its priors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_lds._numerics.compiled import Bools, Floats
from bayes_lds._numerics.parallel import single_threaded_blas
from bayes_lds._numerics.rows import evenly
from bayes_lds.core.posterior import DRAW_DIMS, Findings, Posterior, Sampling
from bayes_lds.mispca import em, summary
from bayes_lds.mispca.doubt import Conclusions, matched
from bayes_lds.mispca.fit import MisPCAFit
from bayes_lds.mispca.sides import Subjects, subject_labels
from bayes_lds.sampling import nuts

_AVERAGED_DRAWS = 100
_BLOCK_CELLS = 100_000  # series times shifts, which bounds a step's working memory
_NOISE_SD = 0.5  # the prior's, for the log of a factor on every series' noise


class Target:
    """A point is the waves, whitened by EM's answer so that chains mix at once, and a log noise."""

    def __init__(self, series: em.Series, estimate: em.Estimate) -> None:
        self.centre, self.rows = estimate, series.count > 1
        rows = np.flatnonzero(self.rows)
        parts = np.array_split(rows, len(rows) * len(estimate.shares) // _BLOCK_CELLS + 1)
        self.blocks = [(series.take(part), estimate.noise[:, part]) for part in parts]
        self.spectra, self.roots = estimate.spectra, estimate.roots()

    def waves(self, point: Floats) -> Floats:
        return self.centre.waves + np.matvec(self.roots, point[:-1].reshape(self.spectra.shape))

    def e_steps(self, point: Floats) -> Iterator[tuple[em.Series, em.Estimate, em.Beliefs]]:
        waves = self.waves(point)
        for series, noise in self.blocks:
            estimate = self.centre.updated(waves=waves, noise=noise * np.exp(point[-1]))
            yield series, estimate, em.expect(series, estimate)

    @np.errstate(all="ignore")  # nutpie rejects a point whose density is not finite
    def log_density(self, point: Floats) -> tuple[float, Floats]:
        """With its gradient."""
        waves = self.waves(point)
        slope, noise_slope = -waves / self.spectra, -point[-1] / _NOISE_SD**2
        density = (np.vdot(slope, waves) + noise_slope * point[-1]) / 2
        for series, estimate, beliefs in self.e_steps(point):
            density += beliefs.log_evidence.sum()
            for c, k in np.ndindex(waves.shape[:2]):
                weights = beliefs.posterior / estimate.noise[c, :, None]
                slope[c, k] += em.signature_slope(series, estimate, beliefs, weights, c, k)
            noise_slope += _noise_slope(series, estimate, beliefs)
        return density, np.append(np.vecmat(slope, self.roots), noise_slope)

    def record(self, point: Floats) -> dict[str, Floats]:
        terms = np.concatenate([beliefs.log_evidence for *_, beliefs in self.e_steps(point)])
        return {"waves": self.waves(point).ravel(), "factor": np.exp(point[-1:]), "terms": terms}


def _noise_slope(series: em.Series, estimate: em.Estimate, beliefs: em.Beliefs) -> float:
    """The log evidence's gradient in the log of the noise, by Fisher's identity."""
    shrinkage, (_, mean, second) = estimate.shrinkage(series), beliefs.loadings
    slope = np.sum(beliefs.squares / estimate.noise - series.count * (1 - shrinkage))
    if not estimate.flat_baseline:
        sums = shrinkage.T[..., None] * beliefs.sums[0]
        spread = np.vecdot(np.matvec(second, sums), sums) - np.vecdot(mean, sums) ** 2
        squares = np.vdot(beliefs.posterior, beliefs.baselines[0] ** 2 + spread)
        slope -= squares / estimate.baseline_variance
    return float(slope) / 2


@single_threaded_blas
def sample(alignment: MisPCAFit, sampling: Sampling, chose_side: bool) -> Posterior:
    target, size = Target(alignment.series, alignment.estimate), alignment.estimate.waves.size
    example = target.record(np.zeros(size + 1))
    model = from_pyfunc(
        size + 1,
        lambda: target.log_density,
        lambda *_: target.record,
        expanded_dtypes=[each.dtype for each in example.values()],
        expanded_shapes=[each.shape for each in example.values()],
        expanded_names=list(example),
        make_initial_point_fn=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size + 1),
    )
    # Having freed a large array, glibc keeps that much memory. Otherwise it gives each step's back
    # to the system, and touching it afresh takes longer than the arithmetic.
    np.empty(40 * _BLOCK_CELLS)
    drawn, stats = nuts.run(model, sampling)
    waves = matched(drawn["waves"].values.reshape(-1, *target.spectra.shape), alignment.estimate)
    factors = drawn["factor"].values[..., 0]
    fit = _averaged(alignment, waves, factors.ravel())

    axes, noise = summary.Axes(fit), np.median(fit.estimate.noise) * fit.side.unit**2
    signature = (waves @ axes.basis.T).reshape(*factors.shape, -1, len(axes.times)) * fit.side.unit
    posterior = xr.Dataset(
        {
            "signature": ((*DRAW_DIMS, "component", "aligned_time"), signature),
            "r": (DRAW_DIMS, factors * noise),
        },
        sampling.coords() | {"aligned_time": axes.times},
        drawn.attrs,
    )
    posterior = posterior.squeeze("component") if signature.shape[2] == 1 else posterior
    findings = Findings({"posterior": posterior, "sample_stats": stats})
    findings |= summary.findings(fit, sampling.ci_prob, chose_side)
    return Posterior(fit, findings, *_by_series(fit, drawn["terms"].values, target.rows))


def _by_series(fit: MisPCAFit, terms: Floats, rows: Bools) -> tuple[xr.DataArray, Bools | None]:
    """The terms of these series as a :class:`Posterior` takes them, and the cells they score."""
    if isinstance(fit.side, Subjects):
        labels = {"subject": np.array(subject_labels(fit.course.design))[rows]}
        return xr.DataArray(terms, labels, (*DRAW_DIMS, "subject")), None
    scored, order = ~fit.course.gaps & rows[:, None], fit.course.design.times.argsort(stable=True)
    if fit.estimate.flat_baseline:  # one baseline spans all subjects, so a gene has one first value
        scored[:, order] &= np.cumsum(scored[:, order], axis=1) > 1
    by_gene = np.zeros((*terms.shape[:2], len(rows)))
    by_gene[..., rows] = terms
    by_gene -= scored.sum(axis=1) * np.log(fit.side.units[:, 0])
    return xr.DataArray(by_gene, dims=(*DRAW_DIMS, "gene")), scored


def _averaged(fit: MisPCAFit, waves: Floats, factors: Floats) -> MisPCAFit:
    """At the mean signature, with the shifts' posteriors averaged over the draws."""
    kept, estimate = (
        evenly(len(waves), _AVERAGED_DRAWS),
        fit.estimate.updated(waves=waves.mean(axis=0)),
    )
    draws = [estimate.updated(waves=waves[k], noise=estimate.noise * factors[k]) for k in kept]
    found = Conclusions.of(estimate, em.expect(fit.series, estimate)).with_warps_under(
        fit.series, draws
    )
    return replace(fit, estimate=estimate, found=found, waves=waves, band=None)
