"""Libraries that only some users need."""

from importlib import import_module
from typing import Any


def extra(module: str, name: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise ValueError(
            f"This needs {module}. Install bayes-lds with its '{name}' extra, as in: pip install "
            f"'.[{name}]'"
        ) from None
