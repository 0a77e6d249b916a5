"""A result in words, and as a page."""
