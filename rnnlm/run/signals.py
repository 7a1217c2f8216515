"""Put off Ctrl-C, a kill or a hang-up until the run has saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator

NUMBERS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextlib.contextmanager
def deferred() -> Iterator[list[int]]:
    """Gives a list that collects the signals received."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in received:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        received.append(number)

    with contextlib.ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            for number in NUMBERS:
                under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
                if not under_nohup:
                    cleanup.callback(signal.signal, number, signal.signal(number, note))
        yield received


def ending(number: int) -> BaseException:
    """What the signal would have done, had it not been put off."""
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
