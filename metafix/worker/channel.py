"""The pipe from a fork to its supervisor, apart from anything that the candidate prints."""

from __future__ import annotations

import os
import select
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from json import dumps, loads
from typing import Any

from .jobs import WantedTest
from .messages import Conditions, ItemResult, RunFault, Survey
from .needs import Watcher

LARGEST_MESSAGE = 64 << 20
# A runner's own timer gives a better report, so it gets the first chance.
GRACE_SECONDS = 1.0


class Channel:
    """The fork's end. A runner sends `ready`, then one result for each item, in order."""

    def __init__(self, descriptor: int, watcher: Watcher | None) -> None:
        self._pipe, self._watcher, self._owner = open(descriptor, "wb"), watcher, os.getpid()  # noqa: SIM115

    def ready(self, tests: list[WantedTest] | None = None, survey: Survey | None = None) -> None:
        """`tests` take the place of the job's, for a runner that has only now found out what they are."""
        needs = self._watcher.take() if self._watcher else []
        self.share_libraries()
        self._write({"ready": True, "tests": tests, "survey": survey, "needs": needs})

    def share_libraries(self, libraries: list[str] | None = None) -> None:
        """It must come before the last result."""
        if self._watcher:
            self._write({"libraries": self._watcher.new_libraries() if libraries is None else libraries})

    def send(self, result: ItemResult[Any], spoiled: bool = False) -> None:
        """`spoiled` ends this fork, so that the remaining items start from a clean state."""
        self._write({"result": result, "spoiled": spoiled})
        if spoiled:
            os._exit(0)

    def fail_all(self, failure: ItemResult[Any]) -> None:
        failure.needs += self._watcher.take() if self._watcher else []
        self._write({"failure": failure})

    def _write(self, message: dict[str, Any]) -> None:
        if os.getpid() != self._owner:  # the candidate forked, and its copy came back here
            os._exit(0)
        self._pipe.write(dumps(message, default=vars).encode() + b"\n")
        self._pipe.flush()


class ForkFailed(Exception):
    """Its argument is the RunFault."""


class Inbox:
    """The supervisor's end: one fork's messages, each awaited for a limited time."""

    def __init__(self, descriptor: int, child: int) -> None:
        self._descriptor, self._child = descriptor, child
        self._status: int | None = None

    def messages(self, how: Conditions, end: float) -> Iterator[Any]:
        seconds = how.start_seconds
        deadline, pending = time.monotonic() + seconds + GRACE_SECONDS, bytearray()
        while True:
            chunk = self._read(min(deadline, end), seconds)
            pending += chunk
            if len(pending) > LARGEST_MESSAGE:
                raise ForkFailed(RunFault("crash", "returned too much data"))
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for message in map(loads, lines):
                    yield message
                    seconds = how.longest if "ready" in message else seconds
                deadline = time.monotonic() + seconds + GRACE_SECONDS

    def close(self) -> None:
        os.close(self._descriptor)
        with suppress(OSError):
            os.killpg(self._child, signal.SIGKILL)
        if self._status is None:
            os.kill(self._child, signal.SIGKILL)
            os.waitpid(self._child, 0)

    def _read(self, deadline: float, seconds: float) -> bytes:
        while time.monotonic() < deadline:
            # Poll the child too: a grandchild can hold the pipe open after it has died.
            has_ended = self._has_ended()
            if select.select([self._descriptor], [], [], 0 if has_ended else 0.05)[0]:
                if chunk := os.read(self._descriptor, 1 << 20):
                    return chunk
                time.sleep(0.001)
            if has_ended:
                raise ForkFailed(how_it_ended(os.waitstatus_to_exitcode(self._status or 0)))
        raise ForkFailed(RunFault("timeout", f"did not finish within {seconds:.3g} s"))

    def _has_ended(self) -> bool:
        if self._status is None:
            pid, status = os.waitpid(self._child, os.WNOHANG)
            self._status = status if pid else None
        return self._status is not None


def how_it_ended(code: int) -> RunFault:
    if code == -signal.SIGKILL:  # by the launcher, or by the kernel
        return RunFault("memory", "ran out of memory")
    if code < 0:
        return RunFault("crash", f"crashed the interpreter ({signal.strsignal(-code)})")
    return RunFault("crash", f"ended the process with exit code {code}")
