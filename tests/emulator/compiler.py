"""CUDA C -> a shared library for the host, built once and kept in .emulator_cache."""

import ctypes
import functools
import hashlib
import importlib.util
import re
import subprocess
from pathlib import Path

import filelock

HERE = Path(__file__).parent
CUPY_HEADERS = Path(importlib.util.find_spec("cupy").origin).parent / "_core" / "include"
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-w", "-fpermissive", "-fno-exceptions"]
FLAGS += ["-fcf-protection=none"]  # launch.cc jumps between stacks

# CuPy's headers include these. What kernels need of them is in cuda_on_host.h.
EMPTY_HEADERS = [
    "cuda_fp16.h",
    "cupy/atomics.cuh",
    "thrust/detail/config.h",
    "thrust/detail/config/namespace.h",
]

sources = []  # (name, CUDA C) of each kernel that this process has asked for


def digest(*texts):
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


@functools.cache
def cache():
    """A folder for this CuPy and this header, which is precompiled: it is most of the work."""
    header = HERE / "cuda_on_host.h"
    texts = header.read_text(), (CUPY_HEADERS / "cupy" / "carray.cuh").read_text()
    folder = HERE.parent.parent / ".emulator_cache" / digest(*texts, *FLAGS)
    for name in EMPTY_HEADERS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    build(folder / f"{header.name}.gch", header.read_text(), "-x", "c++-header")
    return folder


def build(target, code, *flags):
    with filelock.FileLock(f"{target}.lock"):
        if not target.exists():
            source, partial = target.with_suffix(".cc"), target.with_suffix(".partial")
            source.write_text(code)
            includes = [f"-I{folder}" for folder in (target.parent, HERE, CUPY_HEADERS)]
            subprocess.run(["g++", *FLAGS, *includes, *flags, source, "-o", partial], check=True)
            partial.rename(target)


def load(name, code, mode=ctypes.RTLD_LOCAL):
    library = cache() / f"{name[:60]}-{digest(code)}.so"
    build(library, code, "-shared", "-Wl,-Bsymbolic")  # libc also has a function called step
    return ctypes.CDLL(str(library), mode)


def load_kernel(source):
    """The address of a Kernel (see launch.cc) that runs the one kernel in `source`."""
    (name,) = re.findall(r"__global__ void (\w+)", source)
    sources.append((name, source))
    any_grid = "true" if "CUPY_FOR" in source else "false"  # CuPy's loop over elements
    code = f"""#include <cuda_on_host.h>
        {source}
        Kernel emulated = {{[](void **arguments) {{ call({name}, arguments); }}, {any_grid}}};
    """
    library = load(name, code)
    return ctypes.addressof(ctypes.c_char.in_dll(library, "emulated"))
