"""Spares a slow test the edits that it cannot tell from one that it has already run.

Each run of a test records its calls to the edited function. An edit that answers all the calls of some run
alike would end alike, so replaying the calls gives its verdict. The runs form a tree, since a different
answer may lead to different calls. After Mechtaev et al., "Test-equivalence analysis" (TOSEM 2018).
"""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any, Union

MOST_CALLS, LARGEST_CALL = 100, 50_000
_OUTSIDE = frozenset({"io", "_io", "posix", "_socket", "sqlite3", "_sqlite3", "time", "_thread", "_random"})
_TAP = "__metafix_tap__"

# A verdict; or a pickled call, and what follows each answer to it.
Tree = Union[bool, tuple[bytes, dict[bytes, Any]]]


class Recording:
    """One run of a test. It is spoiled by a call that reaches outside the process or cannot be pickled."""

    def __init__(self, function: FunctionType) -> None:
        self._function, self._code = function, function.__code__
        self.calls: list[tuple[bytes, bytes]] = []
        self.is_spoiled = False
        self.steps = 0  # roughly, of replaying the calls

    def run(self, test: Callable[[], bool]) -> bool:
        self._function.__globals__[_TAP] = self._tap
        self._function.__code__ = self._relay = _relay(self._code.co_freevars)
        try:
            return test()
        finally:
            self._function.__code__ = self._code
            self._function.__globals__.pop(_TAP, None)

    def _tap(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        self.is_spoiled |= len(self.calls) >= MOST_CALLS
        self._function.__code__ = self._code  # so that recursion is part of this call
        if self.is_spoiled:
            return self._function(*arguments, **keywords)
        call = self._pickled((arguments, keywords))
        sys.setprofile(self._on_event)
        try:
            answer, error = _answer(self._function, arguments, keywords)
        except BaseException:
            self.is_spoiled = True
            raise
        finally:
            sys.setprofile(None)
            self._function.__code__ = self._relay
        self.calls.append((call, self._pickled(answer)))
        if error:
            raise error
        return answer[0]

    def _on_event(self, frame: FrameType, event: str, callee: Any) -> None:
        self.steps += 1
        if event == "c_call":
            home = callee.__module__ or type(callee.__self__).__module__
            self.is_spoiled |= home in _OUTSIDE or callee is print

    def _pickled(self, value: object) -> bytes:
        try:
            data = pickle.dumps(value)
        except Exception:
            self.is_spoiled, data = True, b""
        self.is_spoiled |= len(data) > LARGEST_CALL
        self.steps += 50 + len(data) // 5
        return data


class Classes:
    """The edits of one function, grouped by how they answer each test's calls."""

    def __init__(self, function: FunctionType) -> None:
        self._function = function
        self._trees: dict[int, Tree] = {}
        self.was_replayed = False  # the last verdict

    def passes(self, case: int, test: Callable[[], bool]) -> bool:
        verdict = self._replayed(self._trees.get(case))
        self.was_replayed = verdict is not None
        if verdict is None:
            recording = Recording(self._function)
            verdict = recording.run(test)
            if recording.calls and not recording.is_spoiled:
                self._trees[case] = _grown(self._trees.get(case), recording.calls, verdict)
        return verdict

    def _replayed(self, tree: Tree | None) -> bool | None:
        try:
            while isinstance(tree, tuple):
                tree = tree[1].get(pickle.dumps(_answer(self._function, *pickle.loads(tree[0]))[0]))
        except Exception:
            return None
        return tree


def _answer(function: FunctionType, arguments: Any, keywords: Any) -> tuple[Any, Exception | None]:
    """All that a caller can see of a call: its result or error, and what became of its arguments."""
    try:
        return (function(*arguments, **keywords), None, arguments, keywords), None
    except Exception as error:
        return (None, error, arguments, keywords), error


def _grown(tree: Tree | None, calls: list[tuple[bytes, bytes]], verdict: bool) -> Tree:
    if not calls:
        return verdict
    (call, answer), rest = calls[0], calls[1:]
    branches = tree[1] if isinstance(tree, tuple) and tree[0] == call else {}
    branches[answer] = _grown(branches.get(answer), rest, verdict)
    return call, branches


def _relay(free: tuple[str, ...]) -> CodeType:
    """Code that hands a call to the tap. A function takes only code with as many free variables as it has."""
    names = "".join(f"v{index}," for index in range(len(free)))
    outer = compile(f"lambda {names}: lambda *a, **k: {_TAP}(a, k) if a is a else ({names})", "<tap>", "eval")
    for _ in range(2):
        outer = next(part for part in outer.co_consts if isinstance(part, CodeType))
    return outer
