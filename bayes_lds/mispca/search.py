"""Find the best signature, and decide whether it is a cycle and whether series are stretched."""

from dataclasses import replace

import numpy as np

from bayes_lds._numerics.parallel import map_threads
from bayes_lds.mispca import em
from bayes_lds.mispca.cycles import cyclic_start, is_cycle
from bayes_lds.mispca.doubt import FEW_SERIES, inflation
from bayes_lds.mispca.em import Estimate, Run, Series
from bayes_lds.mispca.loadings import Gaussian, Responders
from bayes_lds.mispca.signature import Lattice
from bayes_lds.mispca.starts import one_more, smoothed, starts
from bayes_lds.mispca.warps import Warps

_TRIAL_STEPS, _STRETCH_SERIES = 20, 200
_FIRST_STEPS, _PLAIN = 3, 300.0  # with such a log Bayes factor by then, only two starts go on
_DECISIVE = 8.0  # log Bayes factor
_FOR_STRETCH = 4.0  # the same, before series are given stretches


def best_shifted(
    series: Series, lattice: Lattice, loadings: Gaussian | Responders, wider: Lattice | None = None
) -> Run:
    """The best of several starts, on the ``wider`` lattice if the first is too narrow for them.

    Strong series must come first.
    """
    tried = starts(series, lattice, loadings)
    runs = sorted(_trials(series, tried, _FIRST_STEPS), key=lambda run: -run.evidence)
    if runs[0].evidence - em.null_evidence(series, runs[0].estimate) > _PLAIN:
        tried = [run.estimate for run in runs[:2]]
    runs = _trials(series, tried)
    best = max(runs, key=lambda run: run.evidence)
    if best.evidence - em.null_evidence(series, best.estimate) < _DECISIVE:
        # A smooth signature would have shown itself.
        best = next((run for run in runs if run.estimate.rough), best)
    estimate = _narrowed(best)
    beliefs = em.expect(series, estimate)
    lost = best.beliefs.log_evidence.sum() - beliefs.log_evidence.sum()
    best = best._replace(estimate=estimate, beliefs=beliefs, evidence=best.evidence - max(lost, 0))
    if wider is None or lost < _DECISIVE:
        return best
    other = best_shifted(series, wider, loadings)
    return other if other.evidence > best.evidence + _DECISIVE else best


def or_cyclic(series: Series, best: Run) -> Run:
    """A cycle, if it explains most of what the best signature does."""
    if (start := cyclic_start(series, best.estimate)) is None:
        return best
    (cyclic,) = _trials(series, [start])
    null = em.null_evidence(series, start), em.null_evidence(series, best.estimate)
    share = (cyclic.evidence - null[0]) / max(best.evidence - null[1], 1e-9)
    return cyclic if is_cycle(cyclic, share) else best


def with_rank(series: Series, estimate: Estimate, rank: int) -> Estimate:
    for _ in range(1, rank):
        estimate = _trials(series, [one_more(series, estimate)])[0].estimate
    return estimate


def or_stretched(series: Series, estimate: Estimate, most: float) -> Estimate:
    """With a stretch for each series, if the evidence is for it once residuals are allowed for."""
    rows, n = slice(None, None, len(series.seen) // _STRETCH_SERIES + 1), len(series.seen)
    some, plain = series.take(rows), estimate.updated(noise=estimate.noise[:, rows])
    if n > FEW_SERIES:  # a coarse look is enough to see that there is none
        warps = plain.warps.stretched(min(most, 1.35), _pivot(plain), 0.15)
        coarse = replace(plain, warps=warps, shares=warps.shares(plain.shares, sd=0.1))
        if em.expect(some, coarse).log_evidence.sum() < em.expect(some, plain).log_evidence.sum():
            return estimate
    lattice = plain.lattice.for_stretches(most, plain.waves)
    shifts, chances = plain.warps.shifts, plain.shares
    if n > FEW_SERIES and not lattice.circular:  # delays far from any series' are left out
        crowd = np.cumsum(em.expect(some, plain).posterior.mean(axis=0))
        ends = np.searchsorted(crowd, [0.02, 0.98]) + np.array([-1, 1]) * plain.lattice.span // 8
        near = slice(max(ends[0], 0), ends[1] + 1)
        shifts, chances = shifts[near], chances[near]
    shifts, at = np.unique(np.rint(shifts * plain.lattice.step / lattice.step), return_inverse=True)
    waves, spectra = plain.lattice.carried(plain.waves, plain.spectra, lattice)
    warps, shares = Warps(shifts.astype(np.intp)), np.bincount(at, chances).astype(float)
    tried = [
        replace(plain, lattice=lattice, warps=warps, shares=shares, waves=waves, spectra=spectra)
    ]
    if n <= FEW_SERIES and plain.waves.shape[1] == 1:  # the shifts may have locked on a wrong cycle
        signatures = (smoothed(some.take([row]), lattice) for row in range(2))
        tried += [replace(tried[0], waves=w, spectra=s) for w, s in signatures]
    for k, start in enumerate(tried):
        unstretched = Warps(lattice.search_shifts()) if k else start.warps
        by_shift = np.ones(len(unstretched.shifts)) if k else start.shares
        start = replace(start, warps=unstretched, shares=by_shift / by_shift.sum())
        warps = unstretched.stretched(most, _pivot(start))
        tried[k] = replace(start, warps=warps, shares=warps.shares(by_shift))
    *runs, rival = _trials(some, [*tried, plain])
    best = max(runs, key=lambda run: run.evidence)
    gain = (best.evidence - rival.evidence) / inflation(some, best.estimate, best.beliefs).max()
    return _narrowed(best) if gain > _FOR_STRETCH else estimate


def _trials(series: Series, tried: list[Estimate], steps: int = _TRIAL_STEPS) -> list[Run]:
    return map_threads(lambda start: em.iterate(series, start, steps, True), tried, "Searching")


def _pivot(estimate: Estimate) -> float:
    """Where the signature moves most. About there, a delay says least about a stretch."""
    lattice = estimate.lattice
    places = np.arange(lattice.size) - (lattice.size - lattice.span) // 2
    grid = (estimate.waves.reshape(-1, lattice.size) @ lattice.basis.T)[:, places % lattice.size]
    seen = (estimate.reader.T @ estimate.shares.repeat(len(lattice.times)))[places % lattice.size]
    weights = seen * np.sum(np.gradient(grid, axis=1) ** 2, axis=0) + 1e-300
    return float(weights @ places / weights.sum())


def _narrowed(run: Run) -> Estimate:
    """Keep the window of ``width`` that holds the series best."""
    estimate, warps = run.estimate, run.estimate.warps
    count, by_shift = (
        min(estimate.lattice.width + 1, len(warps.shifts)),
        warps.marginals(estimate.shares)[0],
    )
    sums = np.cumsum(
        np.pad(warps.marginals(run.beliefs.posterior)[0] / by_shift, ((0, 0), (1, 0))), 1
    )
    first = int(np.argmax(np.log(sums[:, count:] - sums[:, :-count] + 1e-12).sum(axis=0)))
    shares = estimate.shares.reshape(warps.shape)[:, first : first + count].ravel()
    warps = warps._replace(shifts=warps.shifts[first : first + count])
    return replace(estimate, warps=warps, shares=shares / shares.sum())
