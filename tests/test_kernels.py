"""Compile the fused kernels for an H100. This needs CuPy and NVRTC, but no GPU."""

from pathlib import Path

import numpy as np
import pytest

from rnnlm.fast import cells, sgd, window

cupy = pytest.importorskip("cupy", reason="compiling the kernels needs CuPy: see docs/gpu.md")

KERNELS = {  # the dimensions of each argument; None is a Python float
    cells.squash: [2, 2, 1, 1],
    cells.squash_backward: [2, 2, 1],
    cells.lstm: [2] * 7,
    cells.lstm_backward: [2] * 12,
    window._exp_below: [2, 2],
    sgd._descend: [1, 1, 0],
    sgd._decay_and_descend: [1, 1, 0, None],
}


def array_without_memory(ndim):
    nowhere = cupy.cuda.UnownedMemory(2**20, 4, owner=None, device_id=0)
    return cupy.ndarray((0,) * ndim, np.float32, cupy.cuda.MemoryPointer(nowhere, 0))


def test_no_kernel_is_left_out():
    sources = Path(cells.__file__).parent.glob("*.py")
    assert sum(source.read_text().count("@fused\n") for source in sources) == len(KERNELS)


@pytest.mark.parametrize("function", KERNELS, ids=lambda function: function.__name__)
def test_it_fuses_into_one_kernel_that_compiles_for_sm_90(function, monkeypatch):
    kernels = []

    class Capture(cupy.ElementwiseKernel):
        def __call__(self, *args):
            kernels.append(self)

    monkeypatch.setattr(cupy._core._kernel, "ElementwiseKernel", Capture)
    function(*(1.0 if ndim is None else array_without_memory(ndim) for ndim in KERNELS[function]))
    (kernel,) = kernels

    # CuPy builds its loop over elements only on a device, so the body gets a plain one here.
    params = ", ".join(f"{param.ctype} &{param.name}" for param in kernel.in_params)
    pointers = ", ".join(f"{param.ctype} *{param.name}" for param in kernel.in_params)
    elements = ", ".join(f"{param.name}[threadIdx.x]" for param in kernel.in_params)
    source = f"""
        #include <cupy/carray.cuh>
        {kernel.preamble}
        __device__ void body({params}) {{ {kernel.operation}; }}
        extern "C" __global__ void {kernel.name}({pointers}) {{ body({elements}); }}
    """
    packages = Path(cupy.__file__).parent.parent
    folders = [packages / "cupy/_core/include", *packages.glob("nvidia/*/include")]
    includes = [f"-I{folder}" for folder in (*folders, f"{cupy.cuda.get_cuda_path()}/include")]
    options = ("-arch=sm_90", "--std=c++17", "-default-device", *includes)
    cubin, _ = cupy.cuda.compiler._NVRTCProgram(source, method="cubin").compile(options)
    assert cubin.startswith(b"\x7fELF")
    assert "double" not in kernel.operation or None in KERNELS[function]
