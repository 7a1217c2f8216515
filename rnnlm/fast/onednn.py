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
WITHOUT = "run without it (with --resume, give --no-mixed)"

Pair = c_int64 * 2
Form = tuple[tuple[int, ...], tuple[int, ...]]  # the shape and the strides of a float32 array


@functools.cache
def library() -> Any:
    """That of the extra `mixed`, or else the system's."""
    wheels = importlib.metadata.distributions(name="onednn-cpu-gomp")
    own = [f.locate() for wheel in wheels for f in wheel.files or () if f.name == "libdnnl.so.3"]
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")  # its idle threads soon leave the cores to ours
    try:
        # A call through PyDLL keeps the interpreter's lock: most end sooner than a hand-over.
        dnnl: Any = ctypes.PyDLL(path := str(own[0]) if own else "libdnnl.so.3")
        dnnl.dnnl_primitive_execute = ctypes.CDLL(path).dnnl_primitive_execute
        dnnl.omp_set_num_threads.restype = None
    except (OSError, AttributeError) as error:
        cure = f"on x86-64 Linux, pip install onednn-cpu-gomp; or else {WITHOUT}"
        raise InputError(f"--mixed needs oneDNN ({error}); {cure}") from None
    if dnnl.dnnl_get_effective_cpu_isa() & AVX512_BF16 != AVX512_BF16:
        raise InputError(f"--mixed needs a processor with bfloat16 (AVX512-BF16); {WITHOUT}")
    dnnl.dnnl_primitive_desc_query_md.restype = c_void_p
    dnnl.dnnl_memory_desc_get_size.restype = c_size_t
    dnnl.process = os.getpid()
    return dnnl


def multiplier(b: np.ndarray, threads: int, pack: bool) -> Callable[..., np.ndarray]:
    """Round b, once. Returns a function (a, bias, threads) -> a @ b + bias.

    To `pack` b, in the order in which it will be read, pays if it is used more than once.
    """
    b_form = b.shape, b.strides
    rounded = _plan(_rounding, threads, b_form, pack)(b)

    def multiply(a: np.ndarray, bias: np.ndarray | None, threads: int) -> np.ndarray:
        plan = _plan(_product, threads, (a.shape, a.strides), b_form, pack, bias is not None)
        return plan(a, rounded) if bias is None else plan(a, rounded, bias)

    return multiply


def aligned(size: int, dtype: np.dtype) -> np.ndarray:
    """An empty array that starts on a cache line, so that no vector load straddles two."""
    spare = np.empty(size + 64, dtype)
    return spare[-spare.ctypes.data % 64 // dtype.itemsize :][:size]


def _plan(make: Callable, threads: int, *arguments: Any) -> Callable[..., np.ndarray]:
    dnnl = library()
    threads = threads if dnnl.process == os.getpid() else 1  # OpenMP's do not survive a fork
    dnnl.omp_set_num_threads(threads)
    return _kept(make, arguments, threads, threading.get_ident())


@functools.lru_cache(256)
def _kept(make: Callable, arguments: tuple, *_: int) -> Callable[..., np.ndarray]:
    return make(*arguments)


def _rounding(form: Form, pack: bool) -> Callable[[np.ndarray], np.ndarray]:
    source, result = _describe(FLOAT32, *form), _describe_rounded(form, pack)
    size = library().dnnl_memory_desc_get_size(result)
    operation = _operation("reorder", source, _engine(), result, _engine())
    run = _primitive(operation, {SOURCE: source, RESULT: result})
    return lambda array: run(aligned(size, np.dtype(np.uint8)), array)


def _product(a: Form, b: Form, pack: bool, has_bias: bool) -> Callable[..., np.ndarray]:
    rounded, shape = _rounding(a, pack=False), (a[0][0], b[0][1])
    inputs = {SOURCE: _describe_rounded(a, False), WEIGHTS: _describe_rounded(b, pack)}
    bias = _describe(FLOAT32, (1, shape[1])) if has_bias else None
    result = _describe(FLOAT32, shape)
    operation = _operation("matmul", _engine(), *inputs.values(), bias, result)
    run = _primitive(operation, inputs | ({BIAS: bias} if bias else {}) | {RESULT: result})
    return lambda a, b, *bias: run(np.empty(shape, np.float32), rounded(a), b, *bias)


def _describe(dtype: int, shape: tuple[int, ...], strides: Any = None) -> c_void_p:
    steps = strides and Pair(*(max(1, stride // 4) for stride in strides))
    return _new("memory_desc", "memory_desc_create_with_strides", 2, Pair(*shape), dtype, steps)


def _describe_rounded(form: Form, pack: bool) -> c_void_p:
    """A matrix in bfloat16: packed as oneDNN likes, or else by rows or by columns as it is."""
    shape, strides = form
    if pack:
        return _describe_packed(shape)
    return _describe(BFLOAT16, shape, (4, 4 * shape[0]) if strides[0] < strides[1] else None)


@functools.cache  # oneDNN's choice may depend on the number of threads, so it is asked only once
def _describe_packed(shape: tuple[int, ...]) -> c_void_p:
    b = _new("memory_desc", "memory_desc_create_with_tag", 2, Pair(*shape), BFLOAT16, ANY_LAYOUT)
    a, result = _describe(BFLOAT16, (512, shape[0])), _describe(FLOAT32, (512, shape[1]))
    return _query(_operation("matmul", _engine(), a, b, None, result), QUERY_WEIGHTS)


def _operation(name: str, *arguments: c_void_p | None) -> c_void_p:
    settings = _new("primitive_attr", "primitive_attr_create")
    # oneDNN's own scratch memory would belong to one thread, which may end before the primitive.
    _check(library().dnnl_primitive_attr_set_scratchpad_mode(settings, OWN_SCRATCH))
    return _new("primitive_desc", f"{name}_primitive_desc_create", *arguments, settings)


def _query(operation: c_void_p, what: int) -> c_void_p:
    borrowed = c_void_p(library().dnnl_primitive_desc_query_md(operation, what, 0))
    return _new("memory_desc", "memory_desc_clone", borrowed)


def _primitive(operation: c_void_p, roles: dict[int, c_void_p]) -> Callable[..., np.ndarray]:
    """A function (result, *inputs) -> result. `roles` describes the inputs, then the result."""
    dnnl, roles = library(), roles | {SCRATCH: _query(operation, QUERY_SCRATCH)}
    scratch = np.empty(dnnl.dnnl_memory_desc_get_size(roles[SCRATCH]), np.uint8)
    primitive = _new("primitive", "primitive_create", operation)
    stream = _new("stream", "stream_create", _engine(), IN_ORDER)
    memories = [_new("memory", "memory_create", d, _engine(), None) for d in roles.values()]
    pairs = zip(roles, memories, strict=True)
    table = (Pair * len(roles))(*(Pair(role, memory.value or 0) for role, memory in pairs))

    def run(result: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        for memory, array in zip(memories, (*inputs, result, scratch), strict=True):
            dnnl.dnnl_memory_set_data_handle(memory, c_void_p(array.ctypes.data))
        _check(dnnl.dnnl_primitive_execute(primitive, stream, len(table), table))
        return result

    return run


@functools.cache
def _engine() -> c_void_p:
    return _new("engine", "engine_create", CPU, c_size_t(0))


def _new(kind: str, how: str, *arguments: Any) -> c_void_p:
    """One of oneDNN's objects, which is destroyed with the handle."""
    dnnl, handle = library(), c_void_p()
    _check(getattr(dnnl, f"dnnl_{how}")(byref(handle), *arguments))
    destroy = getattr(dnnl, f"dnnl_{kind}_destroy")
    weakref.finalize(handle, destroy, c_void_p(handle.value)).atexit = False
    return handle


def _check(status: int) -> None:
    if status:
        raise MemoryError if status == 1 else RuntimeError(f"oneDNN failed with status {status}")
