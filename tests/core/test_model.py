from dataclasses import dataclass

import numpy as np
import pytest

import bayes_lds as bl


def walk(name, module, speed):
    def step(self, dt, q):
        return [[1]], [[speed * q * dt]]

    return type(name, (bl.LocalLevel,), {"__module__": module, "step": step})


def test_classes_of_one_name_do_not_collide(tmp_path):
    kinds = [bl.LocalLevel, walk("LocalLevel", "lab", 9), walk("LocalLevel", "other_lab", 100)]
    for at, kind in enumerate(kinds):
        bl.save(bl.impute([0.0, None, 1.0], kind(q=1, r=0)), tmp_path / f"{at}.nc")
    sds = [bl.predict(tmp_path / f"{at}.nc")["imputed/sd"].values[0, 1] for at in range(3)]
    np.testing.assert_allclose(sds, np.sqrt([0.5, 4.5, 50]))


def test_a_namesake_is_never_taken_for_a_class_that_is_absent():
    text = walk("Drift", "lab", 1)().to_json()
    with pytest.raises(ValueError, match=r"elsewhere\.Drift model. Define or import"):
        bl.Model.from_json(text.replace("lab.", "elsewhere."))
    # Format 1 stored the name alone, and a script has no lasting name of its own.
    unplaced = ['{"name": "Drift"}', text.replace("lab.", "__main__.")]
    assert [type(bl.Model.from_json(each)).__module__ for each in unplaced] == ["lab", "lab"]
    walk("Drift", "other_lab", 2)
    with pytest.raises(ValueError, match=r"lab\.Drift or other_lab\.Drift"):
        bl.Model.from_json(unplaced[0])


@pytest.mark.parametrize(
    ("kind", "name"),
    [(bl.KNNImpute, "k"), (bl.BPCA, "rank"), (bl.SVDImpute, "rank"), (bl.FactorLDS, "p"),
     (bl.MisPCA, "rank"), (bl.LocalLevel, "q")],
)  # fmt: skip
def test_numpy_numbers_are_settings(kind, name, rng):
    model = kind(**{name: np.int64(2)})
    assert str(model) == str(kind(**{name: 2}))
    fit = bl.impute(rng.normal(size=(20, 8)), model, ci_prob=np.float32(0.5), seed=np.uint8(3))
    assert bl.Model.from_json(fit.attrs["model"]) == model
    with pytest.raises(ValueError, match=f"{name}.* must be"):
        kind(**{name: np.int64(-1)})


def test_a_users_numpy_settings_are_stored():
    @dataclass(frozen=True, kw_only=True)
    class Window(bl.GeneAverage):
        width: int = 1

    assert bl.Model.from_json(Window(width=np.int32(3)).to_json()) == Window(width=3)
