"""The default imputer: a mixture of profile classes under a linear dynamical prior."""
