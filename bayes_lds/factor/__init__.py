"""The genome-wide linear dynamical system: a few hidden programmes drive all genes."""
