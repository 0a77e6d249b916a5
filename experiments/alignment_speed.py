"""A-MisPCA beside affinewarp and tslearn in one run, and the default's growth with the series."""

import alignment as shared
import numpy as np
from affinewarp import ShiftWarping
from timing import median_seconds, publish
from tslearn.clustering import KShape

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
    publish("alignment_growth", map(growth, (1000, 10_000, 100_000)))
