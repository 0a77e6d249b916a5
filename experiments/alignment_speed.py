"""Shifts and stretches beside affinewarp and tslearn in one run, and growth with the series."""

import warnings

import alignment as shared
import numpy as np
from affinewarp import PiecewiseWarping, ShiftWarping
from timing import median_seconds, publish
from tslearn.barycenters import dtw_barycenter_averaging
from tslearn.clustering import KShape
from tslearn.metrics import dtw_path

import bayes_lds as bl


def against_peers(n, p):
    h, most = shared.signatures(p)["wave"], p // 5
    model, simulated = shared.circular_series(h, 50, n, most, 3)
    # The peers average their series, so every loading is made positive for them and for us.
    x = simulated["data"].values * np.sign(simulated["truth/loading"].values)[:, None]

    def warping():
        peer = ShiftWarping(maxlag=most / p)
        peer.fit(x[..., None], iterations=20, verbose=False)
        return peer.template[:, 0]

    methods = {
        "alternating": lambda: (
            bl.align(x, model, method="alternating", seed=0)["aligned/signature"].values
        ),
        "bayes": lambda: bl.align(x, model)["aligned/signature"].values,
        "affinewarp ShiftWarping": warping,
        "tslearn KShape": lambda: (
            KShape(1, random_state=0).fit(x[..., None]).cluster_centers_[0, :, 0]
        ),
    }
    for name, method in methods.items():
        yield {
            "size": f"{n} x {p}",
            "method": name,
            "seconds": median_seconds(method, 3),
            "overlap": shared.overlap(method(), h),
        }


def with_stretch(n, p, noise_sd):
    x, _, truth = shared.stretched_series(n, p, noise_sd, np.random.default_rng(1))

    def linear():
        peer = PiecewiseWarping(n_knots=0, warp_reg_scale=1e-6, smoothness_reg_scale=2)
        peer.fit(x[..., None], verbose=False)
        return 1 / np.diff(peer.y_knots)[:, 0]

    def dynamic():
        """The slope of each series' path against the barycentre, where that has its bumps."""
        centre = dtw_barycenter_averaging(x)[:, 0]
        paths = (np.array(dtw_path(centre, each)[0]) for each in x)
        return np.array([np.polyfit(*path.T, 1, w=np.abs(centre[path[:, 0]]))[0] for path in paths])

    methods = {
        "bayes": lambda: bl.align(x)["aligned/stretch"].values,
        "affinewarp linear": linear,
        "dynamic time warping": dynamic,
    }
    for name, method in methods.items():
        case = {"size": f"{n} x {p}", "noise_sd": noise_sd, "method": name}
        yield case | {
            "seconds": median_seconds(method, 1),
            "stretch_error": shared.stretch_error(method(), truth),
        }


def without_signal(n):
    x = np.random.default_rng(0).normal(size=(n, 18))
    pulses = bl.simulate(bl.MisPCA(), n, times=range(18), snr=20, seed=0)["data"]
    with warnings.catch_warnings(action="ignore", category=bl.ResultWarning):
        seconds = [median_seconds(lambda each=each: bl.align(each), 1) for each in (x, pulses)]
    return {"genes": n, "noise_seconds": seconds[0], "signal_seconds": seconds[1]}


def growth(n):
    model, simulated = shared.circular_series(shared.signatures(100)["wave"], 20, n, 30, 4)
    return {"series": n} | {
        method: median_seconds(
            lambda method=method: bl.align(simulated["data"], model, method=method), 1
        )
        for method in ("alternating", "bayes")
    }


if __name__ == "__main__":
    publish("alignment_speed", [*against_peers(100, 64), *against_peers(2000, 256)])
    cases = [(100, 64, 0.1), (100, 64, 0.25), (1000, 64, 0.25), (100, 200, 0.25)]
    publish("alignment_stretch", [row for case in cases for row in with_stretch(*case)])
    publish("alignment_no_signal", map(without_signal, (5000, 50_000)))
    publish("alignment_growth", map(growth, (1000, 10_000, 100_000)))
