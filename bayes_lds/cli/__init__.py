"""The ``bayes-lds`` command."""
