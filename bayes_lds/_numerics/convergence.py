"""When an iterative fit has finished."""

from collections.abc import Sequence


def has_settled(evidence: Sequence[float], tolerance: float, steps: int = 1) -> bool:
    """Whether the log evidence has stayed within ``tolerance`` over the last ``steps`` steps.

    A fall counts as movement, like a rise: the parameters are then still changing.
    """
    recent = evidence[-steps - 1 :]
    return len(recent) > steps and all(abs(each - recent[-1]) < tolerance for each in recent)
