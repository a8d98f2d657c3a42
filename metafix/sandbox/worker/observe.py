"""Watching a case run: its time limit, its output, the lines it reaches and the errors it raises."""

from __future__ import annotations

import errno
import os
import re
import reprlib
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any

from .project import Project

FLOOD = 8_000_000
OUTPUT_KEPT = 400
FRAMES_KEPT = 6
FUNCTIONS_KEPT = 30
LOCALS_KEPT = 10
_NEEDED_BY = {"socket.py": "the network", "synchronize.py": "/dev/shm", "pty.py": "a terminal"}


class OutOfTime(BaseException):
    pass


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


class Output:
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


class Tracer:
    """The lines that ran or raised in editable files, and each function's variables when it was last left."""

    def __init__(self, project: Project) -> None:
        self._names = project.names
        self._lines: dict[str, set[int]] = {}
        self._frames: dict[CodeType, FrameType] = {}
        self._raised: set[tuple[str, int]] = set()
        self._error: BaseException | None = None

    def __enter__(self) -> Tracer:
        threading.settrace(self._on_call)
        sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(None)
        threading.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if code.co_filename not in self._names:
            return None
        name = self._names[code.co_filename]
        lines = self._lines.setdefault(name, set())
        if not code.co_name.startswith("<"):
            self._frames.pop(code, None)
            self._frames[code] = frame

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            lines.add(frame.f_lineno)
            if event == "exception" and argument[1] is not self._error:  # or it is only passing through
                self._error = argument[1]
                self._raised.add((name, frame.f_lineno))
            return on_line

        return on_line

    def report(self) -> dict[str, Any]:
        latest = list(self._frames.items())[-FUNCTIONS_KEPT:]
        return {
            "lines": {name: sorted(filter(None, lines)) for name, lines in self._lines.items()},
            "raised": list(self._raised),
            "locals": [
                [self._names[code.co_filename], code.co_firstlineno, _variables(frame)]
                for code, frame in latest
            ],
        }


_BRIEF = reprlib.Repr()
_BRIEF.maxstring = _BRIEF.maxother = 60
_BRIEF.maxlevel = 2


def _variables(frame: FrameType) -> dict[str, str]:
    shown = {}
    for name, value in list(frame.f_locals.items()):
        if name not in ("self", "cls") and not name.startswith("__") and not callable(value):
            with suppress(Exception):
                # An object known only by its address tells nothing, and would make each prompt differ.
                if not re.fullmatch(r"<.* at 0x[0-9a-f]+>", text := _BRIEF.repr(value)):
                    shown[name] = text[:80]
    return dict(list(shown.items())[-LOCALS_KEPT:])


def observed(action: Callable[[], dict[str, Any]], job: dict[str, Any], project: Project) -> dict[str, Any]:
    """What `action` returns, or the error or fault that stopped it; with a trace if the job asks for one."""
    tracer = Tracer(project) if job.get("trace") else None
    started = _now()
    try:
        with time_limit(job["seconds"]):
            if tracer:
                with tracer:
                    result = action()
            else:
                result = action()
    except OutOfTime as error:
        result = {"fault": f"did not finish within {job['seconds']:g} s", "frames": frames(error, project)}
    except MemoryError:
        result = {"fault": "ran out of memory"}
    except BaseException as error:
        result = {"error": describe(error), "frames": frames(error, project), "blocked": blocked(error)}
    result["seconds"] = _now() - started
    return {**result, **tracer.report()} if tracer else result


def _now() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # the one clock that freezegun leaves running


def describe(error: BaseException) -> dict[str, Any]:
    message = ""
    with suppress(Exception):
        # Notes are where Hypothesis, for one, names the failing input.
        message = "\n".join([str(error)[:1000], *getattr(error, "__notes__", ())])[:1500]
    return {"classes": [kind.__name__ for kind in type(error).__mro__], "message": message}


def frames(error: BaseException, project: Project) -> list[list[Any]]:
    """The traceback's frames in editable files, innermost last."""
    found = [
        [project.names[frame.f_code.co_filename], line, frame.f_code.co_name]
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename in project.names and line
    ]
    return found[-FRAMES_KEPT:]


def blocked(error: BaseException | None) -> str | None:
    """The resource whose refusal lies behind `error`, if it looks like the sandbox's doing."""
    for _ in range(10):
        if error is None:
            break
        if type(error).__name__ == "gaierror":
            return "the network"
        if isinstance(error, PermissionError) and error.errno == errno.EACCES:
            files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
            if error.filename:
                return str(error.filename)
            return _NEEDED_BY.get(os.path.basename(files[-1]) if files else "", "a system resource")
        error = error.__cause__ or error.__context__
    return None
