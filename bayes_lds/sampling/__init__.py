"""Samplers and diagnostics that know no model."""
