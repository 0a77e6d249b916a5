"""How values come to be observed, so that every Gaussian engine serves every kind of data."""
