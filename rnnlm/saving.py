"""Files that are replaced whole, or not at all."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ptb_data import InputError, say


def stand_in(path: Path) -> Path:
    """Where a newer `path` waits while a reader has it open, so that Windows won't replace it."""
    return path.with_name(path.name + ".newer")


def newest(path: Path) -> Path:
    return stand_in(path) if stand_in(path).exists() else path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _move(partial, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; earlier saves stand") from error
    finally:
        partial.unlink(missing_ok=True)


def _move(partial: Path, path: Path) -> None:
    for _ in range(10):  # most readers are done in a moment
        try:
            partial.replace(path)
        except PermissionError:
            time.sleep(0.1)
        else:
            return stand_in(path).unlink(missing_ok=True)
    partial.replace(stand_in(path))
    say(f"note: {path} is open in another program, so {stand_in(path).name} stands in for it")
