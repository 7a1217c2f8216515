"""Matrix products: large ones shared among threads, and many thin ones by the same matrix."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rnnlm.compat import Array, chainer
from rnnlm.fast import onednn
from rnnlm.fast.onednn import aligned
from rnnlm.fast.parallel import N_THREADS, array_module, in_parts

THREAD_WORTHY = 2**21  # multiplications that repay handing work to a thread
UNPACKED_LIMIT = 10**6  # multiplications up to which OpenBLAS (AVX-512) skips repacking
UNPACKED_RESULT, FEW_ROWS = 1200, 48  # by a transposed matrix, the result must be this small too
CACHE_BYTES = 2**24  # of a matrix that stays in the shared cache from step to step
MIXED_WORTHY = 64  # rows and columns of a matrix that repay rounding it to bfloat16

chainer.global_config.mixed = False
_packed: dict[tuple, Callable[..., Array]] = {}


@contextlib.contextmanager
def precision(xp: Any, mixed: bool) -> Iterator[None]:
    """With `mixed`, this thread's products round their factors: to bfloat16, on a GPU to TF32."""
    on_gpu = tf32(xp, True) if mixed else contextlib.nullcontext()
    with chainer.using_config("mixed", mixed and xp is np), on_gpu:
        yield


@contextlib.contextmanager
def tf32(xp: Any, on: bool) -> Iterator[None]:
    """Whether a GPU rounds the factors of a product to three digits, whatever CUPY_TF32 says."""
    if xp is np:
        yield
        return
    linalg = xp._core._routines_linalg
    before = linalg.get_compute_type("f")
    linalg.set_compute_type("f", linalg.COMPUTE_TYPE_TF32 if on else linalg.COMPUTE_TYPE_DEFAULT)
    try:
        yield
    finally:
        linalg.set_compute_type("f", before)


def in_bfloat16(matrix: Array, pack: bool) -> Callable[..., Array] | None:
    """onednn.multiplier, if it is wanted. A read-only matrix, a loaded model's, is packed once."""
    if not chainer.config.mixed or min(matrix.shape) < MIXED_WORTHY or matrix.dtype != np.float32:
        return None
    if matrix.flags.writeable:
        return onednn.multiplier(matrix, N_THREADS, pack)
    key = matrix.ctypes.data, matrix.shape, matrix.strides
    if key not in _packed:
        _packed[key] = onednn.multiplier(matrix, N_THREADS, True)
        weakref.finalize(matrix if matrix.base is None else matrix.base, _packed.pop, key, None)
    return _packed[key]


def product(a: Array, b: Array, bias: Array | None = None) -> Array:
    """a @ b + bias. Each thread takes a share of the result's longer side."""
    if array_module(a) is not np:
        return a.dot(b) if bias is None else a.dot(b) + bias
    worthy = len(a) > 1 or not b.flags.writeable  # one row is multiplied before b is rounded
    if worthy and (times_b := in_bfloat16(b, pack=False)):
        return times_b(a, bias, N_THREADS)
    out = np.empty((len(a), b.shape[1]), a.dtype)
    by_rows = out.shape[0] >= out.shape[1]
    matmul = _in_strips if 1 < len(a) <= FEW_ROWS and b.flags.f_contiguous else np.matmul

    def multiply(part: slice) -> None:
        rows, columns = (part, slice(None)) if by_rows else (slice(None), part)
        share = out[rows, columns]
        matmul(a[rows], b[:, columns], share)
        if bias is not None:
            share += bias[columns]

    in_parts(np, multiply, max(out.shape), THREAD_WORTHY // (b if by_rows else a).size)
    return out


def _in_strips(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """out = a @ b for few rows, as a sentence has: repacking b would take longer than the sums."""
    width = UNPACKED_RESULT // len(a)
    n = b.shape[1] // width
    end = n * width

    def strips(matrix: np.ndarray) -> np.ndarray:  # a view, (n, rows, width)
        return matrix[:, :end].reshape(len(matrix), n, width).transpose(1, 0, 2)

    np.matmul(a, strips(b), strips(out))
    np.matmul(a, b[:, end:], out[:, end:])


def repeated_product(matrix: Array, rows: int) -> Callable[[Array, int], Array]:
    """A function (x, step) -> x @ matrix, for a recurrence whose x has about `rows` rows.

    With few rows BLAS spends more time repacking `matrix` than multiplying. So it is laid out
    once, as contiguous panels small enough to be multiplied as they are.
    """
    if times_matrix := in_bfloat16(matrix, pack=True):
        return lambda x, step: times_matrix(x, None, N_THREADS if rows == 1 else 1)
    n_in, n_out = matrix.shape
    depth = min(n_in, n_out)  # H: the matrix is (H, gates * H) or (gates * H, H)
    width = 64 if rows * depth * 64 <= UNPACKED_LIMIT else 32
    if array_module(matrix) is not np or rows == 1 or rows * depth * width > UNPACKED_LIMIT:
        return lambda x, step: x @ matrix

    n_deep, n_wide = n_in // depth, -(-n_out // width)
    panels = aligned(n_in * n_wide * width, matrix.dtype).reshape(n_deep, n_wide, depth, width)
    panels[:, -1] = 0  # the last panel may not be full

    def lay_out(part: slice) -> None:
        for k in range(part.start, part.stop):
            panel = matrix[:, k * width : (k + 1) * width].reshape(n_deep, depth, -1)
            panels[:, k, :, : panel.shape[2]] = panel

    in_parts(np, lay_out, n_wide, 2**17 // (n_in * width))

    # A matrix too large for the cache is read in thirds, back and forth: each step then starts
    # with the third that the last one left there.
    n = 3 if panels.nbytes > CACHE_BYTES else 1
    pieces = [slice(n_wide * k // n, n_wide * (k + 1) // n) for k in range(n)]

    def multiply(x: Array, step: int) -> Array:
        out = np.empty((n_deep, len(x), n_wide, width), x.dtype)
        x_deep = x.reshape(len(x), n_deep, 1, depth).transpose(1, 2, 0, 3)
        for piece in pieces[:: -1 if step % 2 else 1]:
            np.matmul(x_deep, panels[:, piece], out=out[:, :, piece].transpose(0, 2, 1, 3))
        return (out[0] if n_deep == 1 else out.sum(axis=0)).reshape(len(x), -1)[:, :n_out]

    return multiply
