"""Running one action under a job's conditions, and telling how it ended."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime  # freezegun leaves these running
from typing import Any, TypeVar

from .choices import missing
from .messages import Conditions, Frame, ItemResult, RaisedError, RunFault
from .needs import Watcher, refusals
from .project import Project, file_of
from .tracing import Tracer

FLOOD = 8_000_000
FLOODED = RunFault("crash", f"printed more than {FLOOD // 1_000_000} MB")
OUTPUT_KEPT = 400
FRAMES_KEPT = 6
BUSY_SHARE = 0.1  # of a core: more than code that polls, and less than a loop gets on a crowded machine
Value = TypeVar("Value")


class TimeLimitHit(BaseException):
    """Its argument, if it has one, is the RunFault."""


@contextmanager
def time_limit(seconds: float, busy_seconds: float) -> Iterator[None]:
    started, used = clock_gettime(CLOCK_MONOTONIC), clock_gettime(CLOCK_PROCESS_CPUTIME_ID)

    def check(*_: object) -> None:
        elapsed = clock_gettime(CLOCK_MONOTONIC) - started
        is_busy = clock_gettime(CLOCK_PROCESS_CPUTIME_ID) - used > BUSY_SHARE * elapsed
        limit = busy_seconds if is_busy else seconds
        if elapsed >= limit:
            raise TimeLimitHit(
                RunFault("endless" if is_busy else "timeout", f"did not finish within {limit:.3g} s")
            )
        signal.setitimer(signal.ITIMER_REAL, limit - elapsed + 0.001)

    signal.signal(signal.SIGALRM, check)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, busy_seconds))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Capture:
    """Sends everything that is printed, by any means, to a file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - lives as long as the fork
        os.dup2(self._file.fileno(), 1)
        os.dup2(self._file.fileno(), 2)

    def take(self, kept: int = OUTPUT_KEPT) -> tuple[str, bool]:
        """The end of what was printed since last time, and whether it was a flood."""
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        descriptor = self._file.fileno()
        size = os.fstat(descriptor).st_size
        if not size:
            return "", False
        tail = os.pread(descriptor, kept, max(0, size - kept))
        os.ftruncate(descriptor, 0)
        os.lseek(descriptor, 0, os.SEEK_SET)
        return tail.decode(errors="replace"), size > FLOOD


class Instruments:
    """The timer, the tracer and the watcher of one fork."""

    def __init__(self, how: Conditions, project: Project) -> None:
        self._how, self._project = how, project
        self.tracer = Tracer(project, how) if how.trace else None
        self.watcher = Watcher(project) if how.watch else None

    def load(self, action: Callable[[], Value]) -> ItemResult[Value]:
        result = self._timed(action, self._how.start_seconds, self._how.start_seconds)
        result.on_import = True
        return result

    def run(self, action: Callable[[], Value]) -> ItemResult[Value]:
        def traced() -> Value:
            with self.tracer.tracing() if self.tracer else nullcontext():
                return action()

        result = self._timed(traced, self._how.seconds, self._how.busy_seconds or self._how.seconds)
        result.needs += self.watcher.take() if self.watcher else []
        result.trace = self.tracer.report() if self.tracer else None
        return result

    def failure(self, error: BaseException) -> ItemResult[Any]:
        names = self._project.names
        frames = [
            Frame(names[frame.f_code.co_filename], line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if names[frame.f_code.co_filename] and line
        ]
        if isinstance(error, SyntaxError) and names[error.filename or ""]:
            frames.append(Frame(names[error.filename or ""], error.lineno or 1, "<module>"))
        if isinstance(error, (TimeLimitHit, MemoryError)):
            fault = (
                error.args[0] if isinstance(error, TimeLimitHit) else RunFault("memory", "ran out of memory")
            )
            return ItemResult(fault=fault, frames=frames[-FRAMES_KEPT:])
        result: ItemResult[Any] = ItemResult(error=self._described(error), frames=frames[-FRAMES_KEPT:])
        result.needs = list(refusals(error)) if self.watcher else []
        result.read = self.tracer.files_so_far() if self.tracer else []
        return result

    def _timed(self, action: Callable[[], Value], seconds: float, busy_seconds: float) -> ItemResult[Value]:
        started = clock_gettime(CLOCK_MONOTONIC)
        try:
            with time_limit(seconds, busy_seconds):
                result = ItemResult(action())
        except BaseException as error:
            result = self.failure(error)
        result.seconds = clock_gettime(CLOCK_MONOTONIC) - started
        return result

    def _described(self, error: BaseException) -> RaisedError:
        message = module = about = ""
        with suppress(Exception):
            # Notes are where Hypothesis, for one, names the failing input.
            message = "\n".join([str(error)[:1000], *getattr(error, "__notes__", ())])[:1500]
        if isinstance(error, ModuleNotFoundError):
            module = error.name or ""
        elif isinstance(error, (ImportError, AttributeError)):
            about = self._project.names[getattr(error, "path", None) or file_of(getattr(error, "obj", None))]
        classes = [kind.__name__ for kind in type(error).__mro__]
        return RaisedError(classes, message, module, about, missing(error, self._project.names))
