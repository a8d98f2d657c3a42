"""The lines that a case reaches in editable files, on any thread and in any child process."""

from __future__ import annotations

import inspect
import marshal
import os
import re
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import CodeType, FrameType
from typing import Any

from .inherited import log_lines
from .inputs import Inputs
from .messages import Conditions, Trace
from .project import Project
from .recording import Recorder
from .values import brief

FUNCTIONS_KEPT = 30
LOCALS_KEPT = 10
LONGEST_LOCAL = 300


class Tracer:
    """Made before the project is imported, since a thread can only be traced from its start."""

    def __init__(self, project: Project, how: Conditions) -> None:
        self._names, self._most_calls = project.names, how.calls
        self._inputs, self._keeps_values = Inputs(project), how.values
        self.log = os.path.join(tempfile.mkdtemp(), "lines")  # of child processes
        self._begin()
        self._is_tracing = False
        threading.settrace(self._on_call)
        os.register_at_fork(after_in_child=self._follow_fork)

    @contextmanager
    def tracing(self) -> Iterator[None]:
        self._begin()
        self._inputs.begin()
        self._is_tracing = True
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(None)
            self._is_tracing = False

    def resume(self) -> None:
        sys.settrace(self._on_call)

    def report(self) -> Trace:
        with suppress(EOFError, FileNotFoundError), open(self.log, "rb") as file:
            os.unlink(self.log)
            while True:
                name, line = marshal.load(file)
                if line:
                    self._lines.add((name, line))
                else:
                    self._inputs.note_read(name, is_in_child=True)
        trace = Trace(raised=list(self._raised), calls=self._recorder.calls, steps=self._steps)
        trace.opened, trace.code = dict(self._inputs.opened), self._inputs.code_files()
        self._inputs.code.clear()
        for name, line in sorted(entry for entry in list(self._lines) if entry[1]):
            trace.lines.setdefault(name, []).append(line)
        if not self._keeps_values:
            return trace
        trace.loaded, trace.values = self._inputs.loaded, self._inputs.values()
        for code, frame in list(self._frames.items())[-FUNCTIONS_KEPT:]:
            trace.variables.append((self._names[code.co_filename], code.co_firstlineno, _variables(frame)))
        return trace

    def files_so_far(self) -> list[str]:
        return [*self._inputs.opened, *self._inputs.code_files()]

    def _begin(self) -> None:
        self._lines: set[tuple[str, int]] = set()
        self._raised: set[tuple[str, int]] = set()
        self._frames: dict[CodeType, FrameType] = {}
        self._steps = 0
        self._error: BaseException | None = None
        self._recorder = Recorder(self._names, self._most_calls)

    def _follow_fork(self) -> None:
        if self._is_tracing:
            log_lines(self._names, self.log)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if not (name := self._names[code.co_filename]):
            return None
        if frame.f_trace:  # it is being resumed
            return frame.f_trace
        if not code.co_name.startswith("<"):
            if not self._frames.pop(code, None) and self._keeps_values:
                self._inputs.note_arguments(frame)
            self._frames[code] = frame
        finish = self._recorder.begin(frame)
        error: BaseException | None = None

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal error
            self._lines.add((name, frame.f_lineno))
            self._steps += 1
            if event == "exception" and not _ends_an_await(code, argument[1]):
                error = argument[1]
                if error is not self._error:  # or it is only passing through
                    self._error = error
                    self._raised.add((name, frame.f_lineno))
            elif finish and event == "return":
                finish(frame, argument, error)
            return on_line

        return on_line


def _ends_an_await(code: CodeType, error: BaseException) -> bool:
    return isinstance(error, StopIteration) and bool(code.co_flags & inspect.CO_COROUTINE)


def _variables(frame: FrameType) -> dict[str, str]:
    shown = {}
    for name, value in list(frame.f_locals.items()):
        if name not in ("self", "cls") and not name.startswith("__") and not callable(value):
            with suppress(Exception):
                # An object known only by its address tells nothing, and would make each prompt differ.
                if not re.fullmatch(r"<.* at 0x[0-9a-f]+>", text := brief(value, LONGEST_LOCAL)):
                    shown[name] = text
    return dict(list(shown.items())[-LOCALS_KEPT:])
