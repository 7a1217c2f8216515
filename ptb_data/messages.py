"""What the user is told: errors that they can put right, and lines along the way."""

import errno
import os
import sys
from typing import TextIO


class InputError(ValueError):
    """Something that the user can put right. Commands print it as one line."""


def say(line: str, stream: TextIO | None = None) -> None:
    """Print a line, by default to standard error. If nobody reads it any more, work goes on."""
    stream = stream or sys.stderr
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        if not reader_has_left(error) and error.errno != errno.EIO:  # EIO: a closed terminal
            raise
        silence(stream)


def reader_has_left(error: OSError) -> bool:
    """Whether a write met a closed pipe. Windows calls that an invalid argument."""
    return error.errno in (errno.EPIPE, errno.EINVAL) and error.filename is None


def silence(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
