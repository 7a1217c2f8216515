"""What the commands share: flags, one-line errors and text streams."""

import argparse
import ctypes
import functools
import io
import platform
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ptb_data.messages import InputError, reader_has_left, silence
from rnnlm import __version__

GPU_HELP = "number of the GPU to use, or -1 for the CPU"
MIXED_HELP = "faster products, in bfloat16 (on a GPU, TF32) with float32 sums"


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None, **more: Any) -> None:
        super().__init__(description=description, allow_abbrev=False, **more)
        self.add_argument("--version", action="version", version=f"chainer-ptb {__version__}")

    def add_model(self) -> None:
        add = self.add_argument
        add("--model", "-m", required=True, help="a model file, or a run's folder for its best.npz")
        add("--gpu", "-g", "--device", "-d", type=int, default=-1, metavar="N", help=GPU_HELP)
        add("--mixed", action="store_true", help=MIXED_HELP)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see --help)\n")


def keep_freed_memory() -> None:
    """Have glibc reuse large arrays. Mapping them anew costs a tenth of a window in page faults."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        m_trim_threshold, m_mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(m_mmap_max, 0)
        libc.mallopt(m_trim_threshold, 2**30)


def command(main: Callable[[list[str] | None], None]) -> Callable[..., None]:
    """Make `main(argv)` a command: UTF-8 out, and one line for whatever the user can put right."""

    @functools.wraps(main)
    def run(argv: list[str] | None = None) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        keep_freed_memory()
        try:
            main(argv)
            sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(130)
        except MemoryError:  # CuPy's OutOfMemoryError is one too
            sys.exit(
                "error: out of memory (with --gpu, the GPU's); free some, or train with a lower "
                "--max-vocab, --unit, --batchsize or --bproplen"
            )
        except OSError as error:
            if not reader_has_left(error):
                sys.exit(f"error: {error.filename or 'cannot read or write'}: {error.strerror}")
            silence(sys.stdout)  # the reader, such as head, has all that it wants
        except InputError as error:
            sys.exit(f"error: {error}")

    return run
