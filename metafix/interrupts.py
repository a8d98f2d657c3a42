"""Ctrl-C and SIGTERM end a run in the same orderly way."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Terminated(KeyboardInterrupt):
    pass


def exit_code(interrupt: BaseException) -> int:
    return 143 if isinstance(interrupt, Terminated) else 130


def raise_on_sigterm() -> None:
    def terminate(*_: object) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, terminate)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Drop both signals for the last moment of a run: exit code 130 promises an untouched source."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    handlers: dict[int, Callable[..., Any] | int | None] = {
        n: signal.signal(n, signal.SIG_IGN) for n in numbers
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
