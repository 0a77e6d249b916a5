"""Misaligned PCA: a factor model with one unknown time shift per series."""
