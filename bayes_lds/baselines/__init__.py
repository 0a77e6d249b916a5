"""The usual rivals, behind the same ``impute`` verb."""
