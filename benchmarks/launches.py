"""Count the device operations of an update, and time the Python that issues them.

A GPU that is fast enough waits for this time. It is measured on tests/emulator, with no GPU, in the
environment that `make test-gpu` makes. Flags other than these go to train_ptb.py.
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

from tests import emulator

WARM_UP = 2  # updates that are carried out, and compile the kernels


def measure(flags: list[str], updates: int) -> tuple[Counter[str], float]:
    """The operations of one update by kind, and the median of its CPU time in seconds."""
    import train_ptb

    operations: list[Counter[str]] = []
    seconds: list[float] = []
    started = 0.0

    def end_window(run: Any, *_: object) -> None:  # in place of the bookkeeping between updates
        nonlocal started
        seconds.append(time.thread_time() - started)
        operations.append(emulator.operations())
        if len(seconds) == WARM_UP:
            stack.enter_context(emulator.skipping_work())
        if len(seconds) == WARM_UP + updates:
            raise StopIteration
        started = time.thread_time()

    with contextlib.ExitStack() as stack, contextlib.suppress(StopIteration):
        out = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(mock.patch.object(train_ptb.Run, "end_window", end_window))
        train_ptb.main(["--gpu=0", f"--out={out}", *flags])
    return operations[-1] - operations[-2], statistics.median(seconds[WARM_UP:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.launches", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("--updates", type=int, default=500, help="how many to time (default 500)")
    parser.add_argument("--checkout", type=Path, help="measure this other copy of the project")
    args, train_flags = parser.parse_known_args()
    if args.checkout:
        if not (args.checkout / "train_ptb.py").exists():
            parser.error(f"{args.checkout} has no train_ptb.py")
        sys.path.insert(0, str(args.checkout))
    counts, host_seconds = measure(train_flags, args.updates)
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    print(f"operations per update: {counts.total()} ({kinds})")
    print(f"host time per update: {host_seconds * 1000:.2f} ms")
