"""From bytes to a grid of cells. Nothing here knows what a row or a column means."""
