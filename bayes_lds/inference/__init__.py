"""Bayesian inference. Modules that import PyMC or ArviZ are loaded only when they are needed."""
