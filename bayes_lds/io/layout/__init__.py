"""From a grid to numbers with labels: which rows and columns are what."""
