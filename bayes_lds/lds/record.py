"""What ``bl.Profiles`` leaves in a PyMC trace, so that the verbs can take the trace for a fit."""

import json
from typing import Any

import numpy as np
import xarray as xr

PREFIX = "bayes_lds_"


def as_numbers(record: dict[str, Any]) -> np.ndarray:
    """PyMC keeps only numbers among a trace's constants."""
    return np.frombuffer(json.dumps(record).encode(), np.uint8).astype(np.int32)


def records_in(trace: xr.DataTree) -> list[dict[str, Any]]:
    constants = trace.children.get("constant_data", xr.DataTree()).data_vars
    own = (each for name, each in constants.items() if str(name).startswith(PREFIX))
    return [json.loads(each.values.astype(np.uint8).tobytes()) for each in own]
