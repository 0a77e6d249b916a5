"""The Kalman engine as PyTensor Ops, native under the Numba backend."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numba
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key

from bayes_lds._numerics.compiled import source_digest
from bayes_lds.lds.symbolic.native import bodies


def _loosely(variable: Any) -> Any:
    return pt.tensor(dtype="float64", shape=(None,) * variable.ndim)


class _EngineOp(Op):
    """Inputs end in: values, the schedule's four arrays, and the system's four."""

    __props__ = ("observe", "nested")
    body: str  # its name among native.Bodies

    def __init__(self, observe: tuple[float, ...], nested: bool) -> None:
        self.observe, self.nested = observe, nested

    def perform(self, node: Any, inputs: Sequence[Any], outputs: list[list[Any]]) -> None:
        results = _callable(self.observe, self.nested, self.body)(*inputs)
        for output, value in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            output[0] = value


class LogLikelihood(_EngineOp):
    """Each row's log-likelihood; then, since one pass gives both, their sum's derivatives."""

    body = "log_likelihood"

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(each) for each in inputs]
        return Apply(self, tensors, [pt.dvector(), *map(_loosely, tensors[5:])])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        shapes = arguments[-1]
        return [shapes[0][:1], *shapes[5:]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not all(isinstance(each.type, DisconnectedType) for each in cotangents[1:]):
            return [grad_not_implemented(self, at, each) for at, each in enumerate(inputs)]
        by_system = Pullback(self.observe, self.nested)(cotangents[0], *outputs[1:], *inputs)
        by_values = cotangents[0][:, None] * ValueSlope(self.observe, self.nested)(*inputs)
        return [by_values, *(disconnected_type() for _ in range(4)), *by_system]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[at not in (1, 2, 3, 4)] * 5 for at in range(9)]


class Pullback(_EngineOp):
    """The derivatives of a weighted sum of the rows, given the weights and the plain sum's."""

    body = "pullback"

    def make_node(self, *inputs: Any) -> Apply:
        weights = pt.cast(inputs[0], "float64")
        return Apply(self, [weights, *inputs[1:]], [*map(_loosely, inputs[1:5])])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return list(arguments[-1][1:5])


class ValueSlope(_EngineOp):
    """Each row's derivative by its values, which covariates need; other models never run it."""

    body = "value_slope"

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, list(inputs), [pt.dmatrix()])

    def infer_shape(self, *arguments: Any) -> list[Any]:
        return [arguments[-1][0]]


@register_funcify_and_cache_key(_EngineOp)
def _to_numba(op: _EngineOp, node: Any, **_: Any) -> tuple[Callable[..., Any], str]:
    # PyTensor caches whole compiled graphs, which must not outlive the engine inside them.
    key = hashlib.sha256(
        f"{op.body}{op.observe}{op.nested}{source_digest(__name__)}".encode()
    ).hexdigest()
    return numba_njit(getattr(bodies(op.observe, op.nested), op.body), fastmath=False), key


@functools.cache
def _callable(observe: tuple[float, ...], nested: bool, body: str) -> Callable[..., Any]:
    return numba.njit(getattr(bodies(observe, nested), body))
