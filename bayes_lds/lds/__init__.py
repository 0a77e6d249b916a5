"""Linear dynamical systems for gene profiles, and their fast fits."""
