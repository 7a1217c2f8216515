"""Matrix products: large ones shared among threads, and many thin ones by the same matrix."""

from collections.abc import Callable

import numpy as np

from rnnlm.compat import Array
from rnnlm.fast.parallel import array_module, in_parts

THREAD_WORTHY = 2**21  # multiplications that repay handing work to a thread
UNPACKED_LIMIT = 10**6  # multiplications up to which OpenBLAS (AVX-512) skips repacking
CACHE_BYTES = 2**24  # of a matrix that stays in the shared cache from step to step


def product(a: Array, b: Array, bias: Array | None = None) -> Array:
    """a @ b + bias. Each thread takes a share of the result's longer side."""
    if array_module(a) is not np:
        return a.dot(b) if bias is None else a.dot(b) + bias
    out = np.empty((len(a), b.shape[1]), a.dtype)
    by_rows = out.shape[0] >= out.shape[1]

    def multiply(part: slice) -> None:
        rows, columns = (part, slice(None)) if by_rows else (slice(None), part)
        share = np.matmul(a[rows], b[:, columns], out=out[rows, columns])
        if bias is not None:
            share += bias[columns]

    in_parts(np, multiply, max(out.shape), THREAD_WORTHY // (b if by_rows else a).size)
    return out


def repeated_product(matrix: Array, rows: int) -> Callable[[Array, int], Array]:
    """A function (x, step) -> x @ matrix, for a recurrence whose x has about `rows` rows.

    With few rows BLAS spends more time repacking `matrix` than multiplying. So it is laid out
    once, as contiguous panels small enough to be multiplied as they are.
    """
    n_in, n_out = matrix.shape
    depth = min(n_in, n_out)  # H: the matrix is (H, gates * H) or (gates * H, H)
    width = 64 if rows * depth * 64 <= UNPACKED_LIMIT else 32
    if array_module(matrix) is not np or rows == 1 or rows * depth * width > UNPACKED_LIMIT:
        return lambda x, step: x @ matrix

    n_deep, n_wide = n_in // depth, -(-n_out // width)
    panels = _aligned(n_in * n_wide * width, matrix.dtype).reshape(n_deep, n_wide, depth, width)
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


def _aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(size + 16, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :][:size]
