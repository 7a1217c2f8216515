"""What an update sends to a GPU. These tests look inside the emulator, so they always use it."""

import sys
from pathlib import Path

import pytest
from helpers import TINY, train

from rnnlm.compat import chainer

OURS = {"step", "step_backward", "_exp_below", "add_squares", "descend"}


@pytest.fixture(scope="module")
def emulator():
    return sys.modules.get("tests.emulator") or pytest.skip("`make test-gpu` runs this")


def test_an_update_of_blog_is_at_most_360_operations_and_never_waits(emulator):
    from benchmarks import launches

    operations, _ = launches.measure(["--preset=blog", "--test"], updates=1)  # it has fewer units
    assert operations["products"] >= 2 * 2 * 35  # layers, directions and steps
    assert operations.total() <= 360
    assert operations["waits"] == 0


def ptx_and_machine_code(source):
    cupy = chainer.backends.cuda.cupy
    packages = Path(cupy.__file__).parent.parent
    own = packages / "cupy/_core/include"
    bundled = [own / "cupy/_cccl" / name for name in ("cub", "thrust", "libcudacxx")]
    folders = [
        own,
        *bundled,
        *(f for path in sys.path for f in Path(path).glob("nvidia/*/include")),
    ]
    options = ("-arch=sm_90", "--std=c++17", "-default-device", *(f"-I{f}" for f in folders))
    program = cupy.cuda.compiler._NVRTCProgram
    return (program(source, method=method).compile(options)[0] for method in ("ptx", "cubin"))


def test_our_kernels_compile_for_an_h100_and_use_no_doubles(emulator, text_file, tmp_path):
    flags = *TINY, "--data", text_file, "--epoch", 1, "--gpu", 0
    train(*flags, "--out", tmp_path / "lstm", "--optimizer", "muon")
    train(*flags, "--out", tmp_path / "rnn", "--network", "rnn", "--weight-decay", 1e-4)
    kernels = [(name, source) for name, source in emulator.sources if name in OURS]
    assert {name for name, _ in kernels} == OURS
    compiled = [(name, *ptx_and_machine_code(source)) for name, source in kernels]
    assert all(machine_code.startswith(b"\x7fELF") for _, _, machine_code in compiled)
    # Before .entry, where the kernel starts, CuPy 13's headers leave constants that nothing uses.
    assert {name for name, ptx, _ in compiled if b".f64" in ptx.partition(b".entry")[2]} == set()
