"""Choose the CPU or a GPU, or say why the GPU or mixed precision cannot be had."""

from ptb_data import InputError
from rnnlm.compat import chainer
from rnnlm.fast import onednn

INSTALL = 'pip install "cupy-cuda12x[ctk]" (cupy-cuda13x if your CUDA is 13)'


def select(gpu: int, mixed: bool = False) -> chainer.backend.Device:
    """Make GPU number `gpu` the current device; a negative number is the CPU."""
    if gpu < 0:
        if mixed:
            onednn.library()
        return chainer.get_device("@numpy")
    cuda = chainer.backends.cuda
    if not cuda.available:
        cause = _one_line(cuda._resolution_error)
        raise InputError(
            f"--gpu needs CuPy and CUDA's libraries ({cause}); {INSTALL}, "
            "or use --gpu -1 for the CPU"
        )
    try:
        count = cuda.cupy.cuda.runtime.getDeviceCount()
    except cuda.cupy.cuda.runtime.CUDARuntimeError as error:
        raise InputError(
            f"CUDA finds no GPU ({error}); check the NVIDIA driver with nvidia-smi, "
            "or use --gpu -1 for the CPU"
        ) from None
    if gpu >= count:
        raise InputError(f"there is no GPU {gpu}; use --gpu 0 to {count - 1}, or -1 for the CPU")
    device = chainer.get_device(f"@cupy:{gpu}")
    device.use()
    try:  # CuPy loads these libraries at their first use
        sample = device.xp.random.random((2, 2))
        float((sample @ sample).sum())
    except Exception as error:
        raise InputError(
            f"CuPy cannot compute on GPU {gpu} ({_one_line(error)}); it needs free memory, "
            f"and CUDA's headers, cuBLAS, cuRAND and NVRTC: {INSTALL}"
        ) from None
    return device


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:300]
