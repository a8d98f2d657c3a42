"""Keeps a traced case's calls to editable functions, as expressions that can be evaluated again."""

from __future__ import annotations

import base64
import dis
import inspect
import math
import os
import pickle
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FrameType
from typing import Any

from .messages import CallExpr, Recorded
from .values import TooLarge, glimpse

MOST_INNER_CALLS = 3  # of one function
LONGEST_LITERAL, LARGEST_OBJECT = 2000, 20_000
UNFINISHED = {"type": "", "text": "..."}
_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Recorder:
    def __init__(self, names: Mapping[str, str], most: int) -> None:
        self.calls: list[Recorded] = []
        self._names, self._most = names, most
        self._begun: Counter[CodeType | bool] = Counter()
        self._thread = threading.get_ident()

    def begin(self, frame: FrameType) -> Callable[[FrameType, Any, BaseException | None], None] | None:
        """Takes the arguments now, before the function can change them. Gives what to call at its end."""
        code, begun = frame.f_code, self._begun
        if begun[True] >= self._most or code.co_name.startswith("<"):
            return None
        is_entry = self._is_entry(frame)
        if not is_entry and (begun[code] >= MOST_INNER_CALLS or begun[False] >= self._most):
            return None
        begun.update([code, is_entry])
        with suppress(Exception):
            self.calls.append(Recorded(_call(frame, self._names[code.co_filename]), is_entry, UNFINISHED))
            return partial(_finish, self.calls[-1])
        return None

    def _is_entry(self, frame: FrameType) -> bool:
        """A decorator's wrapper, which no expression names, does not count as a caller."""
        if threading.get_ident() != self._thread and any(map(_is_under_way, self.calls)):
            return False  # that call has handed this one to a thread
        caller = frame.f_back
        while caller and (not self._names[caller.f_code.co_filename] or caller.f_code.co_freevars):
            caller = caller.f_back
        return caller is None


def _is_under_way(recorded: Recorded) -> bool:
    return recorded.is_entry and recorded.value is UNFINISHED and not recorded.error


def _finish(recorded: Recorded, frame: FrameType, value: Any, error: BaseException | None) -> None:
    """Also called whenever a generator or a coroutine pauses."""
    code = frame.f_code
    has_returned = dis.opname[code.co_code[frame.f_lasti]].startswith("RETURN")
    recorded.error = (
        type(error).__name__ if error and not has_returned and not code.co_flags & _YIELDS else ""
    )
    if has_returned and not code.co_flags & _YIELDS:
        recorded.value = glimpse(value)


def _call(frame: FrameType, path: str) -> CallExpr:
    """Raises if the call cannot be written down."""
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
    pairs += (
        (f"{spec.varargs}{index}", value) for index, value in enumerate(given.get(spec.varargs or "", ()))
    )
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
