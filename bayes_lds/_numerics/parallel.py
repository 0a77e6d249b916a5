"""Share genes between threads, a chunk at a time, and report progress."""

import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from contextvars import ContextVar

import numba
import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

from bayes_lds._numerics.compiled import Floats

THREADS: int = numba.config.NUMBA_NUM_THREADS
CHUNK_CELLS = 1 << 18  # bounds the working memory of a thread
SERIAL_CELLS = 1 << 16  # less work than this does not repay starting a thread
_MOST_KEPT = 1 << 22

_per_thread = threading.local()
progress_listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar(
    "progress_listener", default=None
)
_in_worker: ContextVar[bool] = ContextVar("in_worker", default=False)


def report(task: str, done: int, total: int) -> None:
    """Tell the listener, if there is one, how far a task has come."""
    if task and (listener := progress_listener.get()):
        listener(task, done, total)


def map_chunks[T](
    work: Callable[[slice], T], n_rows: int, cells_per_row: int, task: str = ""
) -> list[T]:
    """Call ``work`` on consecutive slices of the rows, and return the results in order."""
    cells = n_rows * cells_per_row
    # Independent of the number of threads, so that a seed gives the same draws on any machine.
    n_chunks = 1 if cells < SERIAL_CELLS else min(n_rows, 2 * -(-cells // (2 * CHUNK_CELLS)))
    edges = [n_rows * k // n_chunks for k in range(n_chunks + 1)]
    return map_threads(work, list(map(slice, edges[:-1], edges[1:], strict=True)), task)


def on_all_cores(elementwise: Callable[..., Floats], *arguments: Floats | float) -> Floats:
    """A costly function of arrays that broadcast to one dimension."""
    arrays = np.broadcast_arrays(*arguments)
    parts = map_chunks(
        lambda part: elementwise(*(each[part] for each in arrays)), len(arrays[0]), 4
    )
    return np.concatenate(parts)


def map_threads[S, T](work: Callable[[S], T], items: list[S], task: str = "") -> list[T]:
    """``map`` on all cores. A nested call stays on its own thread."""
    if len(items) < 2 or _in_worker.get():
        return [work(item) for item in items]
    waiting, results = list(range(len(items)))[::-1], dict[int, T]()

    def serve() -> None:
        # The caller works too; only it has a listener. A failure empties the queue for everyone.
        token = _in_worker.set(True)
        try:
            while (position := _take(waiting)) is not None:
                results[position] = work(items[position])
                report(task, len(results), len(items))
        finally:
            waiting.clear()
            _in_worker.reset(token)

    helpers = [_pool().submit(serve) for _ in range(min(THREADS, len(items)) - 1)]
    serve()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    report(task, len(items), len(items))
    return [results[position] for position in range(len(items))]


def _take(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def scratch(name: str, *shape: int) -> Floats:
    """Uninitialised floats that this thread may use until it next asks for ``name``.

    Reusing them matters: touching fresh memory costs more than filtering it.
    """
    size, kept = math.prod(shape), vars(_per_thread)
    if size > _MOST_KEPT:
        return np.empty(shape)
    if name not in kept or len(kept[name]) < size:
        kept[name] = np.empty(size)
    return kept[name][:size].reshape(shape)


class _SingleThreadedBlas(ContextDecorator):
    """For work on many small matrices, where BLAS's own threads would only fight ours.

    The limit is the whole process's, so the first caller in sets it and the last one out lifts it.
    """

    def __init__(self) -> None:
        self.lock, self.callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self.lock:
            if not self.callers:
                self.limit = _thread_controller().limit(limits=1, user_api="blas")
                OpenBLASController.clear_controlling_thread()  # or no other thread could lift it
            self.callers += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.callers -= 1
            if not self.callers:
                self.limit.restore_original_limits()
                OpenBLASController.clear_controlling_thread()


single_threaded_blas = _SingleThreadedBlas()
_thread_controller = functools.cache(ThreadpoolController)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    # Not Numba's own threads, which either fail after a fork or when callers use threads too.
    return ThreadPoolExecutor(THREADS - 1, "bayes_lds")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(
        after_in_child=lambda: setattr(single_threaded_blas, "lock", threading.Lock())
    )
