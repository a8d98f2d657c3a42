"""Runner: tries thousands of small edits in one fork, recompiling only the definitions that they change.

An item is a batch of candidates that share a plan: by file, the statements to run again, with a hole for
each changed definition. A candidate is the text for each hole, and any imports that it needs.
Nothing here is trusted: whatever passes still goes before the judge.
"""

from __future__ import annotations
import __future__

import builtins
import gc
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from .calls import load_target
from .grading import grade
from .namespace import Namespace
from .observe import OutOfTime
from .project import Project
from .supervisor import Channel
from .values import encode

HOLE = "__metafix_exec__(__metafix_holes__[{}])"
LEAST_SECONDS = 0.002
SLOWDOWN = 10  # how much slower than the unedited code a candidate may be, until it starts passing cases
MOST_MISSES = 4  # failing cases that a candidate may miss before it has fixed one


class Clock:
    """Limits in CPU time, so that a busy machine does not change which candidates pass."""

    def __init__(self) -> None:
        self._end = float("inf")
        signal.signal(signal.SIGALRM, self._check)
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)

    def run(self, action: Callable[[], Any], seconds: float) -> Any:
        # CPU timers tick too coarsely for this, so a real one says when to look. It repeats because
        # the candidate may swallow the exception. Code that never yields to it ends the fork instead.
        self._end = time.thread_time() + seconds
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05 + 2 * seconds)
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.001)
        try:
            return action()
        finally:
            self._end = float("inf")
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def _check(self, *_: object) -> None:
        if time.thread_time() > self._end:
            raise OutOfTime


class Replay:
    """Puts a candidate into the modules that are already imported."""

    def __init__(self, plan: dict[str, list[str]], home: str, project: Project) -> None:
        self._home, self._project = project.paths[home], project
        self._steps: list[tuple[CodeType, dict[str, Any]]] = []
        self._saved: list[tuple[dict[str, Any], dict[str, Any]]] = []
        self._names: dict[str, Any] = {}
        # Modules are listed in the order in which they finished loading, so each follows what it imports.
        for module in list(sys.modules.values()):
            names = getattr(module, "__dict__", {})
            path = _own_path(names, project)
            if path and project.names[path] in plan:
                self._steps.append((self._compile("".join(plan[project.names[path]]), path), names))
                self._saved.append((names, dict(names)))
                self._names = names if path == self._home else self._names

    def install(self, holes: list[str], imports: str) -> None:
        builtins.__dict__["__metafix_holes__"] = [self._compile(hole, self._home) for hole in holes]
        if imports:
            exec(imports, self._names)
        for code, names in self._steps:
            exec(code, names)

    def undo(self) -> None:
        for names, saved in self._saved:
            names.clear()
            names.update(saved)

    def _compile(self, source: str, path: str) -> CodeType:
        is_lazy = "from __future__ import annotations" in self._project.texts[path]
        source = "if 1:\n" + source if source[:1] in " \t" else source
        code: CodeType = compile(source, path, "exec", __future__.annotations.compiler_flag * is_lazy, True)
        return code


def _own_path(names: dict[str, Any], project: Project) -> str | None:
    file = names.get("__file__")
    if not isinstance(file, str) or not any(path.endswith(os.path.basename(file)) for path in project.names):
        return None
    path = os.path.realpath(file)
    return path if path in project.names else None


class Screen:
    def __init__(self, job: dict[str, Any], project: Project, module: ModuleType) -> None:
        self._job, self._project, self._module = job, project, module
        self._namespace, self._clock = Namespace(job["imports"]), Clock()
        self._calls: dict[int, CodeType] = {}
        self._ready: dict[int, tuple[Replay, float, float] | None] = {}
        self._current: Replay | None = None

    def batch(self, item: dict[str, Any]) -> dict[str, Any]:
        """For each candidate that fixes some case, its place in the batch and the cases that it fails."""
        if item["plan"] not in self._ready:
            self._ready[item["plan"]] = self._prepare(self._job["plans"][item["plan"]], item)
        ready = self._ready[item["plan"]]
        if not ready:
            return {"unsound": True}
        replay, install_seconds, case_seconds = ready
        self._switch_to(replay)
        helpful = []
        for index, (holes, imports) in enumerate(item["candidates"]):
            try:
                self._clock.run(partial(replay.install, holes, imports), install_seconds)
                failed = self._failures(item["failing"], item["passing"], case_seconds)
            except BaseException:
                continue
            if failed is not None:
                helpful.append([index, failed])
        return {"helpful": helpful}

    def _switch_to(self, replay: Replay | None) -> None:
        if self._current and self._current is not replay:
            self._current.undo()
        self._current = replay

    def _prepare(self, plan: dict[str, Any], item: dict[str, Any]) -> tuple[Replay, float, float] | None:
        """Replay the unedited code, to time it, and to see that replaying alone changes nothing."""
        self._switch_to(None)
        most = self._job["case_seconds"]
        sample = [case for case in item["failing"][:MOST_MISSES] if case not in self._job["hung"]]
        try:
            replay = Replay(plan["statements"], plan["path"], self._project)
            self._switch_to(replay)
            re.purge()
            started = time.thread_time()
            self._clock.run(partial(replay.install, plan["holes"], ""), most)
            install_seconds, times = time.thread_time() - started, [0.0]
            for case in sample + item["passing"][:2]:
                self._code(case)
                started = time.thread_time()
                if self._passes(case, most) != (case not in sample):
                    return None
                times.append(time.thread_time() - started)
        except BaseException:
            return None
        return replay, 0.02 + SLOWDOWN * install_seconds, LEAST_SECONDS + min(most, SLOWDOWN * max(times))

    def _failures(self, failing: list[int], passing: list[int], seconds: float) -> list[int] | None:
        failed: list[int] = []
        fixed = broken = 0
        for position, case in enumerate(failing + passing):
            if not fixed and position >= min(MOST_MISSES, len(failing)):
                return None
            # Trust grows with each case passed: the right code may be far slower than the wrong.
            trust = 1 if failed else 4 ** min(position, 4)
            limit = min(trust * seconds + SLOWDOWN * self._job["cases"][case][2], self._job["case_seconds"])
            if self._passes(case, limit):
                fixed += position < len(failing)
                continue
            failed.append(case)
            broken += position >= len(failing)
            if broken > fixed + 1:
                return None
        return failed if fixed else None

    def _passes(self, case: int, seconds: float) -> bool:
        code = self._code(case)
        try:
            value = self._clock.run(lambda: encode(self._namespace.evaluate(code, self._module)), seconds)
            result = {"value": value}
        except (OutOfTime, MemoryError):
            raise
        except BaseException as error:
            result = {"error": {"classes": [kind.__name__ for kind in type(error).__mro__]}}
        return grade(result, self._job["cases"][case][1])[0] == 1

    def _code(self, case: int) -> CodeType:
        if case not in self._calls:
            self._calls[case] = self._namespace.compile(self._job["cases"][case][0])
        return self._calls[case]


def run(job: dict[str, Any], project: Project, channel: Channel) -> None:
    os.dup2(1, 2)  # nobody reads what candidates print
    module = load_target(job, project, channel)
    if module is None:
        return
    builtins.__dict__["__metafix_exec__"] = exec
    gc.freeze()  # or a full collection would count against whichever candidate it fell on
    screen = Screen(job, project, module)
    for item in job["items"]:
        channel.send(screen.batch(item))
