"""A model that lives in this one file works with every verb, and nothing else knows of it."""

from dataclasses import dataclass

import numpy as np
import pytest
import xarray as xr
from oracles import coverage, with_gaps

import bayes_lds as bl
from bayes_lds.cli.app import main


@dataclass(frozen=True, kw_only=True)
class TwoWay(bl.Model):
    """A gene's level, plus an array's offset, plus noise."""

    description = "gene and array effects"
    command_name = "twoway"

    sweeps: int = 5

    def fit(self, course):
        values, offsets = np.ma.masked_invalid(course.values), 0
        for _ in range(self.sweeps):
            centred = values - (values - offsets).mean(axis=1, keepdims=True)
            offsets = centred.mean(axis=0).filled(0)
        spare = values.count() - sum(values.shape) + 1
        return TwoWayFit(course, offsets, np.sqrt(np.sum((centred - offsets) ** 2) / spare))

    def restore(self, fitted, course):
        return TwoWayFit(course, fitted["offset"].values, fitted.attrs["noise"])


@dataclass(frozen=True)
class TwoWayFit(bl.Fit):
    offsets: np.ndarray
    noise: float

    def levels(self):
        residuals = np.ma.masked_invalid(self.course.values - self.offsets)
        return residuals.mean(axis=1).filled(np.nan), self.noise / np.sqrt(residuals.count(axis=1))

    def predict(self, cells):
        level, error = self.levels()
        mean = level[cells.rows] + self.offsets[cells.columns]
        return bl.Normal(mean, np.hypot(error[cells.rows], self.noise))

    def draw(self, n_draws, rng):
        levels = rng.normal(*self.levels(), (n_draws, len(self.course.genes)))
        drawn = rng.normal(levels[..., None] + self.offsets, self.noise)
        return np.where(self.course.gaps, drawn, self.course.values)

    def groups(self, rng):
        return {
            "fitted": xr.Dataset({"offset": ("column", self.offsets)}, attrs={"noise": self.noise})
        }


def test_a_new_model_works_everywhere(rng, tmp_path, capsys):
    truth = rng.normal(0, 2, (300, 1)) + rng.normal(0, 1, 10) + rng.normal(0, 0.3, (300, 10))
    data = with_gaps(truth, 0.15, rng)
    bl.save(fit := bl.impute(data, TwoWay(sweeps=4)), tmp_path / "fit.nc")
    assert coverage(fit, truth) == pytest.approx(0.9, abs=0.04)

    gaps = np.isnan(data)
    draws = bl.draw(tmp_path / "fit.nc", 200, seed=0).values[:, gaps]
    assert draws.std(axis=0).mean() == pytest.approx(
        fit["imputed/sd"].values[gaps].mean(), rel=0.02
    )
    np.testing.assert_allclose(bl.predict(fit, data[:9])["imputed/upper"], fit["imputed/upper"][:9])
    assert bl.compare({"walk": bl.impute(data, bl.LocalLevel()), "new": fit}).index[0] == "new"
    scores = bl.run_study({"t": truth}, {"new": TwoWay(), "mean": bl.GeneAverage()}, repeats=2)
    new, mean = scores["crps"].mean("repeat").values.ravel()
    assert new < 0.5 * mean

    bl.write_report(fit, tmp_path / "report.html")
    assert "TwoWay(sweeps=4): gene and array effects" in (tmp_path / "report.html").read_text()
    bl.read(data).to_pandas().to_csv(tmp_path / "in.csv")
    main(["impute", f"{tmp_path}/in.csv", "-o", f"{tmp_path}/out.csv", "--model", "twoway"])
    assert "TwoWay()" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("verb", "message"),
    [
        (lambda data: bl.sample(data, TwoWay()), "no parameters to sample"),
        (lambda data: bl.impute(data, TwoWay(), denoise=True), "cannot denoise"),
        (lambda data: bl.align(data, TwoWay()), "takes a MisPCA"),
        (lambda data: bl.simulate(TwoWay()), "how data arise"),
    ],
)
def test_what_it_does_not_offer_is_refused(verb, message, rng):
    with pytest.raises(ValueError, match=message):
        verb(rng.normal(size=(5, 6)))
