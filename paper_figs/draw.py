"""Redraw every figure from the tables in experiments/."""

import mispca
import ours
import phong
from common import save

for module in (phong, mispca, ours):
    for draw in module.FIGURES:
        save(draw(), f"{module.__name__}_{draw.__name__}")
