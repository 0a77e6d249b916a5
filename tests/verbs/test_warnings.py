import warnings

import numpy as np
import pytest
from oracles import programmes, with_gaps

import bayes_lds as bl

VERBS = {
    "impute": lambda data, fit: bl.impute(data),
    "predict": lambda data, fit: bl.predict(fit, data),
    "draw": lambda data, fit: bl.draw(fit, 2),
    "sample": lambda data, fit: bl.sample(data, seed=0),
    "align": lambda data, fit: bl.align(data),
    "leave_one_out": lambda data, fit: bl.leave_one_out(fit),
    "compare": lambda data, fit: bl.compare({"one": fit, "other": fit}),
    "self_check": lambda data, fit: bl.self_check(data, {"mean": bl.GeneAverage()}),
    "run_study": lambda data, fit: bl.run_study({"d": data}, {"m": bl.GeneAverage()}, repeats=1),
    "suspects": lambda data, fit: bl.suspects(fit),
}


@pytest.mark.parametrize("verb", VERBS)
def test_a_verb_warns_of_what_needs_attention_at_the_callers_line(verb, rng):
    truth = programmes(300, np.arange(12), rng)
    zeroed = np.where(
        rng.random(truth.shape) < 0.1, 0, truth - truth.min(axis=1, keepdims=True).mean() + 3
    )
    fit = bl.impute(zeroed)
    with pytest.warns(bl.ResultWarning, match="exactly 0") as caught:
        VERBS[verb](zeroed, fit)
    assert {each.filename for each in caught if each.category is bl.ResultWarning} == {__file__}
    with warnings.catch_warnings(action="error", category=bl.ResultWarning):
        VERBS[verb](sound := with_gaps(truth, 0.1, rng), bl.impute(sound))


def test_the_warning_and_the_note_are_the_same_words(rng):
    with pytest.warns(bl.ResultWarning, match="no signal") as caught:
        fit = bl.align(rng.normal(size=(20, 16)))
    assert [str(each.message) for each in caught] == fit.attrs["notes"].splitlines()
