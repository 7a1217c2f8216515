"""Products with bfloat16 factors and float32 sums, by oneDNN's C library.

bfloat16 is float32 without its last 16 bits. A processor that has it multiplies twice as fast.
oneDNN compiles a "primitive" for each operation and "description" (shape, type and layout) of its
arrays. That takes a millisecond, so primitives are kept.
"""

import ctypes
import functools
import importlib.metadata
import os
import threading
import weakref
from collections.abc import Callable
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

from ptb_data import InputError

# Constants of oneDNN's headers
CPU, IN_ORDER, ANY_LAYOUT, OWN_SCRATCH, BFLOAT16, FLOAT32, AVX512_BF16 = 1, 1, 1, 1, 2, 3, 0xE7
SOURCE, RESULT, WEIGHTS, BIAS, SCRATCH, QUERY_WEIGHTS, QUERY_SCRATCH = 1, 17, 33, 41, 80, 131, 136

Form = tuple[tuple[int, ...], tuple[int, ...]]  # the shape and the strides of a float32 array


@functools.cache
def library() -> Any:
    """That of the extra `mixed`, or else the system's."""
    wheels = importlib.metadata.distributions(name="onednn-cpu-gomp")
    own = [f.locate() for wheel in wheels for f in wheel.files or () if f.name == "libdnnl.so.3"]
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # its idle threads soon leave the cores to ours
    try:
        dnnl = ctypes.CDLL(str(own[0]) if own else "libdnnl.so.3")
        dnnl.omp_set_num_threads.restype = None
    except (OSError, AttributeError) as error:
        cure = "on x86-64 Linux, pip install onednn-cpu-gomp; elsewhere, drop the flag"
        raise InputError(f"--mixed needs oneDNN ({error}); {cure}") from None
    if dnnl.dnnl_get_effective_cpu_isa() & AVX512_BF16 != AVX512_BF16:
        raise InputError("--mixed needs a processor with bfloat16 (AVX512-BF16); drop the flag")
    dnnl.dnnl_primitive_desc_query_md.restype = c_void_p
    dnnl.dnnl_memory_desc_get_size.restype = c_size_t
    dnnl.process = os.getpid()
    return dnnl


def multiplier(b: np.ndarray, threads: int, pack: bool) -> Callable[..., np.ndarray]:
    """Round b, once. Returns a function (a, bias, threads) -> a @ b + bias.

    To `pack` b, in the order in which it will be read, pays if it is used more than once.
    """
    b_form = b.shape, b.strides
    rounded = _plan(_Conversion, threads, b_form, pack)(b)

    def multiply(a: np.ndarray, bias: np.ndarray | None, threads: int) -> np.ndarray:
        plan = _plan(_Product, threads, (a.shape, a.strides), b_form, pack, bias is not None)
        return plan(a, rounded, bias)

    return multiply


def _plan(kind: type, threads: int, *arguments: Any) -> Any:
    dnnl = library()
    threads = threads if dnnl.process == os.getpid() else 1  # OpenMP's do not survive a fork
    dnnl.omp_set_num_threads(threads)
    return _kept(kind, arguments, threads, threading.get_ident())


@functools.lru_cache(256)
def _kept(kind: type, arguments: tuple, *_: int) -> Any:
    return kind(*arguments)


def _new(kind: str, how: str, *arguments: Any) -> c_void_p:
    """One of oneDNN's objects, which is destroyed with the handle."""
    dnnl, handle = library(), c_void_p()
    _check(getattr(dnnl, f"dnnl_{how}")(byref(handle), *arguments))
    weakref.finalize(
        handle, getattr(dnnl, f"dnnl_{kind}_destroy"), c_void_p(handle.value)
    ).atexit = False
    return handle


def _check(status: int) -> None:
    if status:
        raise MemoryError if status == 1 else RuntimeError(f"oneDNN failed with status {status}")


@functools.cache
def _engine() -> c_void_p:
    return _new("engine", "engine_create", CPU, c_size_t(0))


def _describe(shape: tuple[int, ...], dtype: int, strides: Any = None) -> c_void_p:
    steps = strides and (c_int64 * 2)(*(max(1, stride // 4) for stride in strides))
    return _new(
        "memory_desc", "memory_desc_create_with_strides", 2, (c_int64 * 2)(*shape), dtype, steps
    )


def _own_scratch() -> c_void_p:
    """Without this setting, a primitive belongs to the thread that made it."""
    settings = _new("primitive_attr", "primitive_attr_create")
    _check(library().dnnl_primitive_attr_set_scratchpad_mode(settings, OWN_SCRATCH))
    return settings


def _matmul(*descriptions: c_void_p | None) -> c_void_p:
    return _new(
        "primitive_desc", "matmul_primitive_desc_create", _engine(), *descriptions, _own_scratch()
    )


def _query(operation: c_void_p, what: int) -> c_void_p:
    borrowed = c_void_p(library().dnnl_primitive_desc_query_md(operation, what, 0))
    return _new("memory_desc", "memory_desc_clone", borrowed)


class _Primitive:
    def __init__(self, operation: c_void_p, descriptions: dict[int, c_void_p]) -> None:
        scratch = _query(operation, QUERY_SCRATCH)
        self.scratch = np.empty(library().dnnl_memory_desc_get_size(scratch), np.uint8)
        self.primitive = _new("primitive", "primitive_create", operation)
        self.stream = _new("stream", "stream_create", _engine(), IN_ORDER)
        descriptions = descriptions | {SCRATCH: scratch}
        address = c_void_p(self.scratch.ctypes.data)  # `run` replaces it in all but the last
        self.memories = [
            _new("memory", "memory_create", d, _engine(), address) for d in descriptions.values()
        ]
        pairs = np.array(
            [(role, m.value) for role, m in zip(descriptions, self.memories, strict=True)]
        )
        self.arguments = len(pairs), pairs.ctypes.data_as(c_void_p)

    def run(self, *arrays: np.ndarray) -> None:
        dnnl = library()
        for memory, array in zip(self.memories, arrays, strict=False):
            dnnl.dnnl_memory_set_data_handle(memory, c_void_p(array.ctypes.data))
        _check(dnnl.dnnl_primitive_execute(self.primitive, self.stream, *self.arguments))


def _rounded(form: Form, pack: bool) -> c_void_p:
    """The bfloat16 copy of a matrix: packed as oneDNN likes, or else by rows or columns as it is."""
    shape, strides = form
    if not pack:
        return _describe(shape, BFLOAT16, (4, 4 * shape[0]) if strides[0] < strides[1] else None)
    sides = (c_int64 * 2)(*shape)
    b = _new("memory_desc", "memory_desc_create_with_tag", 2, sides, BFLOAT16, ANY_LAYOUT)
    a, out = _describe((512, shape[0]), BFLOAT16), _describe((512, shape[1]), FLOAT32)
    return _query(_matmul(a, b, None, out), QUERY_WEIGHTS)


class _Conversion(_Primitive):
    def __init__(self, form: Form, pack: bool) -> None:
        source, result = _describe(form[0], FLOAT32, form[1]), _rounded(form, pack)
        self.size = library().dnnl_memory_desc_get_size(result)
        ends = source, _engine(), result, _engine(), _own_scratch()
        operation = _new("primitive_desc", "reorder_primitive_desc_create", *ends)
        super().__init__(operation, {SOURCE: source, RESULT: result})

    def __call__(self, array: np.ndarray) -> np.ndarray:
        out = aligned(self.size, np.dtype(np.uint8))
        self.run(array, out)
        return out


class _Product(_Primitive):
    def __init__(self, a: Form, b: Form, pack: bool, has_bias: bool) -> None:
        self.convert, self.shape = _Conversion(a, pack=False), (a[0][0], b[0][1])
        factors = {SOURCE: _rounded(a, False), WEIGHTS: _rounded(b, pack)}
        bias = _describe((1, self.shape[1]), FLOAT32) if has_bias else None
        result = _describe(self.shape, FLOAT32)
        operation = _matmul(*factors.values(), bias, result)
        super().__init__(operation, factors | {RESULT: result} | ({BIAS: bias} if bias else {}))

    def __call__(self, a: np.ndarray, b: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
        out = np.empty(self.shape, np.float32)
        self.run(self.convert(a), b, out, *([] if bias is None else [bias]))
        return out


def aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :][:size]
