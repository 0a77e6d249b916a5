import pytest
from multiple_imputation import correlation_study, study


def test_pooling_restores_coverage_and_keeps_a_contrast():
    complete, _, single, pooled, _ = study(4000, 6, seed=1)
    assert single["coverage_90"] < complete["coverage_90"] - 0.015
    assert 0.88 < pooled["coverage_90"] < 0.96
    assert pooled["false_positives_5"] < 0.06
    assert pooled["share_of_effect_kept"] == pytest.approx(
        complete["share_of_effect_kept"], abs=0.04
    )


def test_an_estimate_across_genes_has_nominal_coverage_only_when_pooled():
    _, single, pooled = correlation_study(n_tables=80, seed=1)
    assert single < 0.7
    assert 0.8 < pooled < 0.98
