"""Files in saved/ were written by released versions. They are never regenerated."""

from pathlib import Path

import arviz as az
import numpy as np
import pytest
import xarray as xr

import bayes_lds as bl
from bayes_lds.verbs.tables import Reopened

SAVED = sorted(Path(__file__).with_name("saved").glob("*.nc"))


def saved(keep):
    paths = [path for path in SAVED if keep(path.stem)]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def is_alignment(name):
    return "align" in name or "shifts" in name


@saved(lambda name: True)
def test_a_released_format_opens_whole(path, tmp_path):
    before, fit = path.read_bytes(), bl.load(path)
    with xr.open_datatree(path, engine="h5netcdf") as stored:
        assert list(fit.children) == list(stored.children)
        for name in set(stored.children) - {"fitted"}:
            xr.testing.assert_identical(fit[name], stored[name])
        added = {"gaps": "random", "scale_ceiling": np.inf}
        assert fit.attrs == added | stored.attrs | {"format_version": 3}
    bl.save(fit, tmp_path / "again.nc")
    xr.testing.assert_identical(bl.load(tmp_path / "again.nc"), fit)
    assert path.read_bytes() == before


@saved(lambda name: not is_alignment(name) and "screen" not in name)
def test_it_draws_and_predicts(path):
    fit = bl.load(path)
    ours, stored = bl.predict(fit)["imputed"], fit["imputed"]
    gaps = stored["missing"].values & stored["estimate"].notnull().values
    forward = Reopened.of(fit).table.scale.forward
    # Format 1's mixture had corrections that are gone, and a sample's genes are integrated anew.
    tolerance = {"mixture": 0.3, "sample_partial": 0.3, "sample": 1e-2}
    for name in ("estimate", "upper"):
        moved = (forward(ours[name].values) - forward(stored[name].values))[gaps]
        allowed = next((each for key, each in tolerance.items() if key in path.stem), 1e-3)
        assert np.sqrt(np.mean((moved / stored["sd"].values[gaps]) ** 2)) < allowed
    assert (bl.draw(fit, 2, seed=0).notnull() == stored["estimate"].notnull()).all()
    with xr.open_datatree(path, engine="h5netcdf") as unmigrated:
        xr.testing.assert_identical(bl.draw(unmigrated, 2, seed=0), bl.draw(fit, 2, seed=0))
        assert unmigrated.attrs["format_version"] == int(path.stem[6])


@saved(lambda name: "mixture" in name)
def test_a_migrated_mixture_keeps_every_class_and_knows_its_genes(path):
    fit = Reopened.of(path).restore()
    with xr.open_datatree(path, engine="h5netcdf") as stored:
        covariances = np.moveaxis(stored["fitted/covariance"].values, -1, 1)
    ours = np.concatenate([each.covariance for each in fit.parameters.mixtures])
    ratio = ours / np.concatenate(covariances)
    np.testing.assert_allclose(ratio, max(ratio.mean(), 1))  # which stands for format 1's widening
    assert sorted(fit.known) == list(range(len(fit.course.genes)))


@saved(lambda name: "mixture" in name)
@pytest.mark.parametrize("part", [{"gene": 3}, {"array": 2}, {"gene": []}], ids=str)
def test_a_part_of_a_result_opens(path, part, tmp_path):
    with xr.open_datatree(path, engine="h5netcdf") as stored:
        (piece := stored.isel(part).load()).to_netcdf(tmp_path / "part.nc", engine="h5netcdf")
    xr.testing.assert_equal(bl.load(tmp_path / "part.nc")["imputed"], piece["imputed"])


@saved(lambda name: "mixture" in name)
def test_a_migrated_mixture_knows_genes_that_its_result_no_longer_holds(path):
    with xr.open_datatree(path, engine="h5netcdf") as stored:
        whole, part = Reopened.of(path), Reopened.of(stored.isel(gene=[0, 1]).load())
    np.testing.assert_array_equal(part.restore(whole.table).known, whole.restore().known)


@saved(is_alignment)
def test_an_alignment_is_tabled_and_plotted(path):
    assert len(bl.to_frame(bl.load(path))) == bl.load(path)["aligned/delay"].size
    bl.plots.aligned_series(path).draw_without_rendering()


@saved(lambda name: "screen" in name)
def test_a_screen_is_ranked_and_reported(path, tmp_path):
    fit = bl.load(path)
    assert bl.to_frame(fit)["q_value"].is_monotonic_increasing
    bl.write_report(fit, tmp_path / "report.html")
    assert "<figure>" in (tmp_path / "report.html").read_text()


@saved(lambda name: "sample" in name)
@pytest.mark.filterwarnings("ignore")
def test_arviz_reads_a_posterior(path):
    assert np.isfinite(az.loo(bl.load(path)).elpd)
