"""What the three commands share: flags, one-line errors and text streams."""

import argparse
import ctypes
import functools
import io
import os
import platform
import sys
import warnings
from collections.abc import Callable
from typing import NoReturn

from ptb_data import InputError


class Parser(argparse.ArgumentParser):
    def __init__(self, description: str | None, epilog: str | None = None) -> None:
        super().__init__(description=description, epilog=epilog, allow_abbrev=False)
        self.add_argument(
            "--gpu", "-g", "--device", "-d", type=int, default=-1, metavar="N",
            help="number of the GPU to use (default -1: the CPU)",
        )  # fmt: skip

    def add_model(self) -> None:
        self.add_argument("--model", "-m", required=True, help="model.npz or best.npz of a run")

    def add_encoding(self) -> None:
        self.add_argument(
            "--encoding", type=_encoding, default="utf-8", help="of the text (default utf-8)"
        )

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see --help)\n")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown text encoding {name}") from None
    return name


def keep_freed_memory() -> None:
    """Have glibc reuse large arrays. Mapping them anew costs a tenth of a window in page faults."""
    if platform.libc_ver()[0] == "glibc":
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
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RuntimeWarning)  # overflow is told as divergence
                main(argv)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as head, has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(0)
        except KeyboardInterrupt:
            sys.exit(130)
        except MemoryError:  # CuPy's OutOfMemoryError is one too
            sys.exit(
                "error: out of memory (with --gpu, the GPU's); free some, or train with a lower "
                "--max-vocab, --unit, --batchsize or --bproplen"
            )
        except OSError as error:
            sys.exit(f"error: {error.filename or 'cannot read or write'}: {error.strerror}")
        except InputError as error:
            sys.exit(f"error: {error}")

    return run
