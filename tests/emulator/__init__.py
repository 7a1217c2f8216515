"""The real CuPy wheel with no GPU. Importing this, before CuPy, gives the process a GPU 0.

Its memory is the host's. The CUDA C that CuPy and Chainer generate is compiled by g++ and run, and
NumPy stands in for cuBLAS and cuRAND. docs/gpu.md says what that can and cannot show.

    python -m tests.emulator train_ptb.py --gpu 0 --test
    python -m pytest -p tests.emulator -m gpu --gpu=0
"""

import os
import sys

from . import driver, libraries
from .compiler import sources
from .driver import operations, skipping_work

if "cupy" in sys.modules:
    raise ImportError("the emulator must be imported before CuPy and Chainer")
os.environ["CUPY_ACCELERATORS"] = ""  # CUB comes as machine code for a GPU
driver.install()
libraries.install()

import cupy  # noqa: E402

cupy.cuda.compiler._compile_module_with_cache = driver.compile_module

__all__ = ["operations", "skipping_work", "sources"]
