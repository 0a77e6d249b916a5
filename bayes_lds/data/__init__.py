"""Readers, writers, and the one validated input with its scale."""
