"""Traces a case: the editable lines that it reaches in any thread or process, its inputs and its calls."""

from __future__ import annotations

import base64
import dis
import inspect
import marshal
import math
import os
import pickle
import re
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from .inherited import READING_EVENTS, log_lines, paths_read
from .messages import CallExpr, Conditions, Recorded, Trace
from .project import Project
from .values import TooLarge, brief, glimpse, is_data

FUNCTIONS_KEPT, LOCALS_KEPT, LONGEST_LOCAL = 30, 10, 300
MOST_FILES, MOST_INPUTS = 200, 3
SHORTEST_INPUT, LONGEST_OBJECT, LONGEST_TEXT = 250, 4000, 100_000
MOST_INNER_CALLS, MOST_OF_ONE_FUNCTION = 30, 3  # that are recorded
LONGEST_LITERAL, LARGEST_OBJECT = 2000, 20_000
MOST_STEPS = 100_000  # of one function in one case; a busier one is no longer followed line by line
BRIEF_CALLS = 4000  # of any code, after which a brief trace ends
UNFINISHED = {"type": "", "text": "..."}
_INSTALLED = re.compile(r"\.(pyc|so)$|\.(dist|egg)-info/")  # what imports read
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class _Function:
    """What one function has done in one case."""

    def __init__(
        self, code: CodeType, path: str, on_error: Callable[[FrameType, BaseException], None]
    ) -> None:
        self.code, self.path, self._on_error = code, path, on_error
        self.lines: set[int] = set()
        self.steps = 0
        self.last_call = 0  # its number among all the case's calls
        self.last_frame: FrameType | None = None
        self.recorded = 0  # how many of its calls

    def on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        self.lines.add(frame.f_lineno)
        self.steps += 1
        if self.steps > MOST_STEPS:
            frame.f_trace_lines = False
        if event == "exception" and not _ends_an_await(self.code, argument[1]):
            self._on_error(frame, argument[1])
        return frame.f_trace

    def recording(self, recorded: Recorded) -> Callable[[FrameType, str, Any], Any]:
        """Return a tracer for one call, which also notes how that ends."""
        error: BaseException | None = None

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal error
            self.on_event(frame, event, argument)
            if event == "exception" and not _ends_an_await(self.code, argument[1]):
                error = argument[1]
            elif event == "return":
                _finish(recorded, frame, argument, error)
            return on_event

        return on_event

    def possible_lines(self) -> set[int]:
        """Return the lines that it may have run. Once it is no longer followed, that is all of them."""
        if self.steps <= MOST_STEPS:
            return self.lines
        starts = (line for _, line in dis.findlinestarts(self.code))
        return self.lines.union(line for line in starts if line and line != self.code.co_firstlineno)


class Tracer:
    """Traces one case after another. Make it before any thread starts, or that cannot be traced."""

    def __init__(self, project: Project, how: Conditions) -> None:
        self._names, self._most_calls = project.names, how.calls
        self._is_brief, self._focus = how.is_brief, {(path, line) for path, line in how.focus}
        self._is_foreign = cache(lambda file: isinstance(file, str) and not project.is_own(file))
        self._out_of_focus: set[tuple[str, int, str]] = set()
        self._inputs, self._keeps_values = _Inputs(project), how.values
        if not how.focus:
            sys.addaudithook(self._inputs.on_event)
        self.log = os.path.join(tempfile.mkdtemp(), "lines")  # of child processes
        self._test_variables: dict[str, str] = {}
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
        if self._is_brief:  # so that long fixtures leave the test its share
            self._calls = 0
        sys.settrace(self._on_call)

    def note_test(self, frame: FrameType, names: Collection[str]) -> None:
        """Keep these variables of a test that failed. They may be all that tells a generated test's input."""
        if self._keeps_values:
            self._test_variables = _variables({k: v for k, v in frame.f_locals.items() if k in names})

    def report(self, was_stopped: bool) -> Trace:
        """Return the case's trace. One that `was_stopped` is taken not to have left its busy loop."""
        lines = {
            (each.path, line)
            for each in list(self._functions.values())
            for line in list(each.lines if was_stopped or self._is_brief else each.possible_lines())
        }
        with suppress(EOFError, FileNotFoundError), open(self.log, "rb") as file:
            os.unlink(self.log)
            while True:
                name, line = marshal.load(file)
                if line:
                    lines.add((name, line))
                else:
                    self._inputs.note_read(name, is_in_child=True)
        functions = sorted(self._functions.values(), key=lambda each: each.last_call)
        trace = Trace(raised=list(self._raised), calls=self._recorder.calls)
        trace.steps = sum(each.steps for each in functions)
        trace.opened, trace.code = dict(self._inputs.opened), self._inputs.code_files()
        self._inputs.code.clear()
        for name, line in sorted(entry for entry in lines if entry[1]):
            trace.lines.setdefault(name, []).append(line)
        if not self._keeps_values:
            return trace
        trace.loaded, trace.values = self._inputs.loaded, self._inputs.values()
        trace.test_variables = self._test_variables
        called = [(each, each.last_frame) for each in functions if each.last_frame]
        for each, frame in called[-FUNCTIONS_KEPT:]:
            trace.variables.append((each.path, each.code.co_firstlineno, _variables(frame.f_locals)))
        return trace

    def files_so_far(self) -> list[str]:
        return [*self._inputs.opened, *self._inputs.code_files()]

    def _begin(self) -> None:
        self._functions: dict[tuple[str, int, str], _Function] = {}
        self._raised: set[tuple[str, int]] = set()
        self._test_variables = {}
        self._calls = 0
        self._error: BaseException | None = None
        self._recorder = _Recorder(self._names, self._most_calls)

    def _follow_fork(self) -> None:
        if self._is_tracing:
            log_lines(self._names, self.log)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._calls += 1
        if self._is_brief and self._calls > BRIEF_CALLS:
            sys.settrace(None)
            return None
        if self._is_foreign(frame.f_globals.get("__file__")):  # reading `f_code` would call every audit hook
            return None
        code = frame.f_code
        if not (name := self._names[code.co_filename]):
            return None
        if frame.f_trace:  # it is being resumed
            return frame.f_trace
        key = name, code.co_firstlineno, code.co_name  # far quicker to hash than the code
        if key in self._out_of_focus:
            return None
        if not (function := self._functions.get(key)):
            if self._focus and self._focus.isdisjoint((name, line) for _, line in dis.findlinestarts(code)):
                self._out_of_focus.add(key)
                return None
            function = self._functions[key] = _Function(code, name, self._on_error)
        if self._keeps_values and not code.co_name.startswith("<"):
            if not function.last_frame:
                self._inputs.note_arguments(frame)
            function.last_call, function.last_frame = self._calls, frame
        if function.steps > MOST_STEPS:
            return None
        recorded = self._recorder.begin(frame, function)
        return function.recording(recorded) if recorded else function.on_event

    def _on_error(self, frame: FrameType, error: BaseException) -> None:
        if error is not self._error:  # or it is only passing through
            self._error = error
            self._raised.add((self._names[frame.f_code.co_filename], frame.f_lineno))


def _ends_an_await(code: CodeType, error: BaseException) -> bool:
    return isinstance(error, StopIteration) and bool(code.co_flags & inspect.CO_COROUTINE)


def _variables(values: Mapping[str, Any]) -> dict[str, str]:
    shown = {}
    for name, value in list(values.items()):
        if name not in ("self", "cls") and not name.startswith("__") and not callable(value):
            with suppress(Exception):
                # An object known only by its address tells nothing, and would make each prompt differ.
                if not re.fullmatch(r"<.* at 0x[0-9a-f]+>", text := brief(value, LONGEST_LOCAL)):
                    shown[name] = text
    return dict(list(shown.items())[-LOCALS_KEPT:])


class _Inputs:
    """The files that a case reads, and the long values that reach editable code."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._temporary = os.path.join(os.path.realpath(tempfile.gettempdir()), "")
        self.loaded: list[str] = []
        self.opened: dict[str, bool] = {}
        self.code: dict[str, None] = {}
        self._made: dict[str, None] = {}
        self._arguments: dict[str, str] = {}

    def begin(self) -> None:
        self.loaded = list(dict.fromkeys([*self.loaded, *self.opened]))[:MOST_FILES]
        self.opened, self._made, self._arguments = {}, {}, {}

    def note_arguments(self, frame: FrameType) -> None:
        for name in inspect.getargs(frame.f_code).args:
            if name not in ("self", "cls") and len(self._arguments) < MOST_INPUTS:
                value = frame.f_locals.get(name)
                # Text is input wherever it is found. The code's own tables and objects are its settings.
                if not (type(value) in (str, bytes) or (is_data(value) and self._is_from_case(frame))):
                    continue
                text = value[:LONGEST_TEXT] if type(value) is str else brief(value, LONGEST_OBJECT)
                if len(text) >= SHORTEST_INPUT and not any(
                    text in other for other in self._arguments.values()
                ):
                    self._arguments[f"the argument `{name}` of {frame.f_code.co_name}"] = text

    def _is_from_case(self, frame: FrameType) -> bool:
        callers = traceback.walk_stack(frame.f_back) if frame.f_back else ()
        return not any(self._project.names[caller.f_code.co_filename] for caller, _ in callers)

    def code_files(self) -> list[str]:
        """Return the project's Python files that were run or read."""
        paths = map(os.path.realpath, list(self.code))
        own = (path for path in paths if self._project.is_own(path) and os.path.isfile(path))
        return [os.path.relpath(path, self._project.root) for path in own]

    def values(self) -> dict[str, str]:
        """Return the long arguments, and the temporary files, which will be gone before metafix looks."""
        made = {}
        for path in list(self._made)[:MOST_INPUTS]:
            with suppress(OSError), open(path, "rb") as file:
                text = file.read(LONGEST_TEXT).decode(errors="backslashreplace")
                made[f"the temporary file {os.path.basename(path)}"] = text
        return {**made, **self._arguments}

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec":
            self.code[getattr(arguments[0], "co_filename", "")] = None
        elif event in READING_EVENTS:  # tracing itself raises an event for every call
            for path in paths_read(event, arguments):
                self.note_read(path)

    def note_read(self, path: str, is_in_child: bool = False) -> None:
        if path.endswith(".py"):
            self.code[path] = None
        elif not _INSTALLED.search(path) and os.path.isfile(path):
            self._note(os.path.realpath(path), is_in_child)

    def _note(self, path: str, is_in_child: bool) -> None:
        project = self._project
        files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
        is_by_editable = any(project.names[file] for file in files)
        if path.startswith(self._temporary) and not project.is_own(path):
            if is_by_editable and not path.startswith(sys.prefix):
                self._made[path] = None
        elif (is_in_child or any(map(project.is_own, files))) and len(self.opened) < MOST_FILES:
            if project.is_own(path):
                name = os.path.relpath(path, project.root)
            elif not any(map(Path(path).is_relative_to, project.setup.shown)):
                name = os.path.relpath(path, project.setup.root)
            else:
                return
            self.opened[name] = self.opened.get(name) or is_by_editable


class _Recorder:
    """Keeps calls to editable functions, as expressions that can be evaluated again."""

    def __init__(self, names: Mapping[str, str], most: int) -> None:
        self.calls: list[Recorded] = []
        self._names = names
        self._entries_left, self._inner_left = most, min(most, MOST_INNER_CALLS)
        self._thread = threading.get_ident()

    def begin(self, frame: FrameType, function: _Function) -> Recorded | None:
        """Record a call as it begins, before the function can change its arguments."""
        code = function.code
        if not self._entries_left or code.co_name[0] == "<":
            return None
        if is_entry := self._is_entry(frame):
            self._entries_left -= 1
        elif self._inner_left and function.recorded < MOST_OF_ONE_FUNCTION:
            self._inner_left -= 1
        else:
            return None
        function.recorded += 1
        with suppress(Exception):
            self.calls.append(Recorded(_call(frame, self._names[code.co_filename]), is_entry, UNFINISHED))
            return self.calls[-1]
        return None

    def _is_entry(self, frame: FrameType) -> bool:
        """Return whether the case itself made the call, perhaps through a decorator's wrapper."""
        if threading.get_ident() != self._thread and any(map(_is_under_way, self.calls)):
            return False  # that call has handed this one to a thread
        caller = frame.f_back
        while caller:
            code = caller.f_code
            if self._names[code.co_filename] and not code.co_freevars:
                return False
            caller = caller.f_back
        return True


def _is_under_way(recorded: Recorded) -> bool:
    return recorded.is_entry and recorded.value is UNFINISHED and not recorded.error


def _finish(recorded: Recorded, frame: FrameType, value: Any, error: BaseException | None) -> None:
    """Note a call's result or error. This is also called whenever a generator or a coroutine pauses."""
    if frame.f_code.co_flags & _YIELDS:
        return
    if dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN"):
        recorded.value, recorded.error = glimpse(value), ""
    elif error:
        recorded.error = type(error).__name__


def _call(frame: FrameType, path: str) -> CallExpr:
    """Return the call that `frame` begins, or raise if it cannot be written down."""
    code, given, objects = frame.f_code, frame.f_locals, {}

    def written(name: str, value: Any) -> str:
        with suppress(TooLarge, RecursionError):
            return _literal(value)
        objects[name] = _pickled(value)
        return name

    spec = inspect.getargs(code)
    positional, named = spec.args[: code.co_argcount], spec.args[code.co_argcount :]
    function = code.co_name
    if positional and positional[0] in ("self", "cls"):
        receiver = positional.pop(0)
        owner = given[receiver]
        if function == "__init__":
            function = next(name for name, kind in frame.f_globals.items() if kind is type(owner))
        else:
            objects[receiver], function = _pickled(owner), f"{receiver}.{function}"
    elif function not in frame.f_globals:
        holders = (kind for kind in frame.f_globals.values() if isinstance(kind, type))
        function = next(f"{kind.__name__}.{function}" for kind in holders if function in vars(kind))
    pairs = [(name, given[name]) for name in positional]
    if spec.varargs:
        pairs += ((f"{spec.varargs}{index}", value) for index, value in enumerate(given[spec.varargs]))
    keywords = {**{name: given[name] for name in named}, **given.get(spec.varkw or "", {})}
    arguments = [written(*pair) for pair in pairs]
    arguments += (f"{name}={written(name, value)}" for name, value in keywords.items())
    module = frame.f_globals["__name__"]
    module = os.path.basename(path).removesuffix(".py") if module == "__main__" else module
    source = f"{function}({', '.join(arguments)})"
    compile(source, "<call>", "eval")
    return CallExpr(source, module, path, tuple(objects.items()))


def _literal(value: Any) -> str:
    pending, count = [value], 0
    while pending:
        part, count = pending.pop(), count + 1
        kind = type(part)
        if count > LONGEST_LITERAL or (kind is float and not math.isfinite(part)):
            raise TooLarge
        if kind in (list, tuple, set, dict) and len(part) < LONGEST_LITERAL:
            pending += part.items() if kind is dict else part
        elif kind not in (str, bytes, int, float, bool, type(None)):
            raise TooLarge
    if len(text := repr(value)) > LONGEST_LITERAL:
        raise TooLarge
    return text


class _Bounded(bytearray):
    def write(self, data: bytes) -> None:
        self += data
        if len(self) > LARGEST_OBJECT:
            raise TooLarge


def _pickled(value: Any) -> str:
    pickle.dump(value, data := _Bounded())
    return base64.b64encode(data).decode()
