"""The ways in which work ends early: failures that are explained to the user, Ctrl-C and SIGTERM."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class SetupError(Exception):
    """Bad usage, task, store or environment."""


class ModelError(Exception):
    """The model endpoint failed in a way that another round would not mend."""


class OutOfTime(Exception):
    """The task's time ran out while code was being run, so that run shows nothing."""


class NoCases(SetupError):
    """A task has no case that can be judged."""


class Unusable(Exception):
    """A proposal cannot become a candidate. The message tells the proposer why."""


class Refused(Exception):
    """A stored version was not written. The message says why."""

    def __init__(self, reason: str, exit_code: int = 1) -> None:
        super().__init__(reason)
        self.exit_code = exit_code


def require_posix() -> None:
    """Refuse a system that metafix cannot run on. Each entry point calls it before it imports the engine."""
    if not hasattr(os, "fork"):
        raise SetupError("metafix needs Linux or macOS, since it forks and locks files; on Windows, use WSL")


class Terminated(KeyboardInterrupt):
    """SIGTERM, which ends a run in the same orderly way as Ctrl-C."""


def interrupt_code(interrupt: BaseException) -> int:
    """Return the exit code for an interrupt."""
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
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
