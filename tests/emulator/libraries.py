"""The little of cuBLAS and cuRAND that CuPy calls for this project, done by NumPy."""

import ctypes
import functools
import itertools
import sys
import types

import numpy as np
from cupy_backends.cuda import libs
from cupy_backends.cuda.api import runtime

from .driver import counts, skip_work

DTYPES = {runtime.CUDA_R_32F: np.dtype(np.float32), runtime.CUDA_R_64F: np.dtype(np.float64)}
TF32 = 77  # CUBLAS_COMPUTE_32F_FAST_TF32


def numbers_at(pointer, dtype, count):
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(pointer), dtype)


def matrix_at(pointer, data_type, stride, rows, columns, transposed=False):
    """cuBLAS stores a matrix by columns, which start `stride` numbers apart."""
    if transposed:
        return matrix_at(pointer, data_type, stride, columns, rows).T
    assert stride >= max(1, rows), "cuBLAS would answer CUBLAS_STATUS_INVALID_VALUE"
    memory = numbers_at(pointer, DTYPES[data_type], stride * (columns - 1) + rows)
    strides = memory.itemsize, memory.itemsize * stride
    return np.lib.stride_tricks.as_strided(memory, (rows, columns), strides)


def as_tf32(matrix):
    """TF32 keeps 10 of the 23 bits of a float32's fraction."""
    return ((matrix.view(np.uint32) + 2**12) >> 13 << 13).view(np.float32)


def gemm_ex(handle, transpose_a, transpose_b, m, n, k, alpha, *rest):
    """c = alpha a b + beta c. Each matrix comes as three arguments: pointer, type and stride."""
    counts["products"] += 1
    if skip_work.value:
        return
    a = matrix_at(*rest[0:3], m, k, transpose_a)
    b = matrix_at(*rest[3:6], k, n, transpose_b)
    c = matrix_at(*rest[7:10], m, n)
    beta, compute_type = rest[6], rest[10]
    assert (numbers_at(alpha, c.dtype, 1), numbers_at(beta, c.dtype, 1)) == (1, 0)
    c[...] = as_tf32(a) @ as_tf32(b) if compute_type == TF32 else a @ b


generators = []  # a generator's handle is its index


def create_generator(method):
    generators.append(np.random.default_rng())
    return len(generators) - 1


def seed_generator(handle, seed):
    generators[handle] = np.random.default_rng(seed)


def draw_uniform(dtype, handle, pointer, count):
    """As in cuRAND, 1 may be drawn and 0 may not."""
    counts["random draws"] += 1
    if not skip_work.value:
        numbers_at(pointer, np.dtype(dtype), count)[:] = 1 - generators[handle].random(count, dtype)


constants = itertools.count(1000)


class Library(types.ModuleType):
    def __getattr__(self, name):
        if not name.startswith(("CUBLAS_", "CURAND_")):
            raise AttributeError(f"the emulator's {self.__name__} has no {name}")
        setattr(self, name, next(constants))  # CuPy only tells them apart
        return getattr(self, name)


CUBLAS = {
    "create": lambda: 1,
    "destroy": lambda handle: None,
    "gemmEx": gemm_ex,
    "CUBLAS_COMPUTE_32F_FAST_TF32": TF32,
}
CURAND = {
    "createGenerator": create_generator,
    "destroyGenerator": lambda handle: None,
    "setPseudoRandomGeneratorSeed": seed_generator,
    "setGeneratorOffset": lambda handle, offset: None,
    "generateUniform": functools.partial(draw_uniform, np.float32),
    "generateUniformDouble": functools.partial(draw_uniform, np.float64),
}


def install():
    for name, members in (("cublas", CUBLAS), ("curand", CURAND)):
        library = sys.modules[f"{libs.__name__}.{name}"] = Library(name)
        vars(library).update(members)
        setattr(libs, name, library)
