"""Compile a piece of a kernel no further, and no more often, than its callers need.

Numba would optimise each piece and make machine code of it, and then do both again in every caller.
That was over a third of a first run's wait.
"""

from types import SimpleNamespace
from typing import Any

from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class Piece(CPUDispatcher):
    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        private = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
        options = options | private | {"nopython": True, "forceinline": True}
        super().__init__(function, targetoptions=options, pipeline_class=_PieceCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """A counter that starts at 0 would otherwise get one version for 0 and one for the rest."""
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)


class _PieceCompiler(Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _OnlyToBeLinked(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _OnlyToBeLinked(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """With no machine code, there is no place to write the function's environment."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen
