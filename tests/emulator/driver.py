"""CUDA's driver and runtime: one device, whose memory is the host's and which is never behind."""

import collections
import contextlib
import ctypes
import re

from cupy_backends.cuda.api import driver, runtime

from . import compiler

native = compiler.load("launch", (compiler.HERE / "launch.cc").read_text(), mode=ctypes.RTLD_GLOBAL)
launches = ctypes.c_long.in_dll(native, "launches")
skip_work = ctypes.c_bool.in_dll(native, "skip_work")
counts = collections.Counter()


def operations():
    """How many operations of each kind the device has been given so far."""
    return counts + collections.Counter(kernels=launches.value)


@contextlib.contextmanager
def skipping_work():
    """Count operations but do not carry them out. The time that remains is the host's."""
    skip_work.value = True
    try:
        yield
    finally:
        skip_work.value = False


libc = ctypes.CDLL(None)
libc.aligned_alloc.argtypes = ctypes.c_size_t, ctypes.c_size_t
libc.aligned_alloc.restype = ctypes.c_void_p
libc.free.argtypes = (ctypes.c_void_p,)


def allocate(size):
    """Memory full of NaN, which shows up in the results if it is read before it is written."""
    return ctypes.memset(libc.aligned_alloc(512, size), 0xFF, size)


def free(pointer):
    libc.free(pointer)


def copy(target, source, size, direction, stream=0):
    counts["waits" if direction == runtime.memcpyDeviceToHost else "copies and fills"] += 1
    if not skip_work.value:
        ctypes.memmove(target, source, size)


def fill(target, byte, size, stream=0):
    counts["copies and fills"] += 1
    if not skip_work.value:
        ctypes.memset(target, byte, size)


def wait(stream=0):
    counts["waits"] += 1


def attribute(number, device):
    """An H100's compute capability, 9.0. All else that CuPy asks for is a limit."""
    major, minor = 75, 76  # cudaDevAttrComputeCapabilityMajor and Minor
    return {major: 9, minor: 0}.get(number, 1024)


loaded = []  # a module is one kernel, and the handle of either is the kernel's address


def compile_module(source, *args, **kwargs):
    from cupy.cuda.function import Module

    loaded.append(compiler.load_kernel(source))
    module = Module()
    module.load(b"")  # calls moduleLoadData
    return module


RUNTIME = {
    "_ensure_context": native.do_nothing,
    "getDevice": native.get_device,
    "getDeviceCount": lambda: 1,
    "setDevice": lambda device: None,
    "deviceGetAttribute": attribute,
    "driverGetVersion": lambda: 12090,
    "runtimeGetVersion": lambda: 12090,
    "malloc": allocate,
    "free": free,
    "hostAlloc": lambda size, flags: allocate(size),
    "freeHost": free,
    "pointerGetAttributes": lambda pointer: runtime.PointerAttributes(0, 0, 0, 0),
    "pointerGetMemoryType": lambda pointer: 0,
    "memcpy": copy,
    "memcpyAsync": copy,
    "memset": fill,
    "memsetAsync": fill,
    "deviceSynchronize": wait,
    "streamSynchronize": wait,
    "streamIsCapturing": lambda stream: False,
    "eventCreateWithFlags": lambda flags: 1,
    "eventRecord": lambda event, stream: None,
    "eventQuery": lambda event: 0,
    "eventDestroy": lambda event: None,
}
DRIVER = {
    "moduleLoadData": lambda image: loaded[-1],
    "moduleGetFunction": lambda module, name: module,
    "moduleUnload": native.do_nothing,
    "launchKernel": native.launch,
}


def install():
    """CuPy's compiled modules call each other through C pointers, which each exports in capsules.

    A module copies the pointers that it needs when it is imported. So they are replaced before.
    """
    for module, functions in ((runtime, RUNTIME), (driver, DRIVER)):
        for name, function in functions.items():
            capsule = module.__pyx_capi__.get(name)
            if capsule is None:  # not in this version of CuPy
                continue
            setattr(module, name, function)  # for callers in Python
            if not isinstance(function, ctypes._CFuncPtr):
                function = as_c_function(function, capsule)
            pointer = ctypes.cast(function, ctypes.c_void_p)
            ctypes.pythonapi.PyCapsule_SetPointer(ctypes.py_object(capsule), pointer)


C_TYPES = {
    "int": ctypes.c_int,
    "unsigned int": ctypes.c_uint,
    "intptr_t": ctypes.c_ssize_t,
    "size_t": ctypes.c_size_t,
}


def as_c_function(function, capsule):
    """A capsule's name is its signature, such as "intptr_t (size_t, int __pyx_skip_dispatch)"."""
    result, parameters = re.search(r'"(.*?) ?\((.*)\)"', repr(capsule)).groups()
    names = result, *parameters.replace(" __pyx_skip_dispatch", "").split(", ")
    types = (ctypes.py_object if name.endswith("*") else C_TYPES[name] for name in names)
    c_function = ctypes.PYFUNCTYPE(*types)(lambda *arguments: function(*arguments[:-1]))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(c_function))  # CuPy calls it until the very end
    return c_function
