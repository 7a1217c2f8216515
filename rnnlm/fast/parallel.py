"""Array code written once, run on all cores with NumPy and as fused kernels with CuPy.

BLAS threads speed up products only, and spin afterwards on the cores that other work needs. So
these threads share out everything, and BLAS stays on one thread inside each of them.
"""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from rnnlm.compat import Array, chainer

_blas = ThreadpoolController().select(user_api="blas")
# As many as BLAS would use, but each thread costs a hand-over under the interpreter's lock.
# threadpoolctl does not know every BLAS, such as Apple's: then there is a thread per core.
_threads = [library["num_threads"] for library in _blas.info()] or [os.cpu_count() or 1]
N_THREADS = min(16, max(_threads))
CACHE_FLOATS = 2**16  # a block and its temporaries stay in a core's own cache


@functools.cache
def _pool(pid: int) -> ThreadPoolExecutor:  # one for each process: threads do not survive a fork
    return ThreadPoolExecutor(N_THREADS)


_lock = threading.Lock()
_limits: list[Any] = []  # one for each call of in_parts that is under way, in any thread


@contextlib.contextmanager
def blas_on_one_thread() -> Iterator[None]:
    """The limit holds for the whole process, so the first caller sets it and the last lifts it."""
    with _lock:
        _limits.append(_limits[0] if _limits else _blas.limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def array_module(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else chainer.backends.cuda.cupy


def count_parts(length: int, least: int) -> int:
    return max(1, min(N_THREADS, length // max(least, 1)))


def in_parts[Result](
    xp: Any, work: Callable[[slice], Result], length: int, least: int
) -> list[Result]:
    """Call `work` on a slice of range(length) per thread, none shorter than `least`."""
    if xp is not np:
        return [work(slice(0, length))]
    n = count_parts(length, least)
    first, *rest = (slice(length * k // n, length * (k + 1) // n) for k in range(n))
    with blas_on_one_thread():
        others = [_pool(os.getpid()).submit(work, part) for part in rest]
        return [work(first), *(other.result() for other in others)]


def in_blocks[Result](work: Callable[..., Result], *arrays: Array) -> list[Result]:
    """Call `work` on the same rows of all arrays, in blocks that fit the cache; on a GPU, once."""
    if array_module(arrays[0]) is not np:
        return [work(*arrays)]
    rows = max(1, CACHE_FLOATS // arrays[0][0].size)
    starts = range(0, len(arrays[0]), rows)

    def work_through(part: slice) -> list[Result]:
        return [work(*(array[i : i + rows] for array in arrays)) for i in starts[part]]

    return [result for part in in_parts(np, work_through, len(starts), 2) for result in part]


def each_step(*arrays: Array) -> Iterator[Sequence[Array]]:
    """zip(*arrays). On a GPU a step's views are good only until the next step.

    CuPy takes as long to make a view as to launch a kernel. So each array gets one, and it moves.
    """
    xp = array_module(arrays[0])
    if xp is np:
        yield from zip(*arrays, strict=True)
        return
    views = [xp.ndarray(a.shape[1:], a.dtype, a.data + 0, a.strides[1:]) for a in arrays]
    moves = [(view.data, a.strides[0]) for view, a in zip(views, arrays, strict=True)]
    for _ in range(len(arrays[0])):
        yield views
        for pointer, stride in moves:
            pointer += stride  # in place; `+ 0` above gave the view a pointer of its own


def fused(function: Callable[..., None]) -> Callable[..., None]:
    """Turn an elementwise, in-place f(xp, *arrays) into f(*arrays): one kernel on a GPU."""

    @functools.cache
    def kernel(cupy: Any) -> Callable[..., None]:
        return cupy.fuse(kernel_name=function.__name__)(lambda *arrays: function(cupy, *arrays))

    @functools.wraps(function)
    def call(*arrays: Array) -> None:
        xp = array_module(arrays[0])
        if xp is np:
            function(np, *arrays)
        else:
            kernel(xp)(*arrays)

    return call
