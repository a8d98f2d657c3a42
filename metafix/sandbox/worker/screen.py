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
import signal
import time
from collections.abc import Callable
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from .calls import load_target
from .channel import Channel
from .grading import grade
from .messages import Error, Job, Result, Screening
from .namespace import Namespace
from .observe import Instruments, OutOfTime
from .project import Project
from .values import encode

HOLE = "__metafix_exec__(__metafix_holes__[{}])"
METHOD_HOLE = "__metafix_method__({}, {!r}, __metafix_holes__[{}])"
LEAST_SECONDS = 0.002
SLOWDOWN = 10  # how much slower than the unedited code a candidate may be, until it starts passing cases
MOST_MISSES = 4  # failing cases that a candidate may miss before it has fixed one


Names = dict[str, Any]


class Unsound(Exception):
    """Running a plan's statements again is not the same as importing them afresh."""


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

    def __init__(self, plan: dict[str, Any], modules: list[tuple[str, Names]], project: Project) -> None:
        self._project, self._home = project, plan["path"]
        self._lazy = {path for path, names in modules if names.get("annotations") is __future__.annotations}
        steps = [(path, names) for path, names in modules if path in plan["statements"]]
        self._steps = [
            (self._compile("".join(plan["statements"][path]), path), names) for path, names in steps
        ]
        self._names = next(names for path, names in steps if path == self._home)
        self._saved = [(names, dict(names)) for _, names in steps]
        self._saved_methods: dict[tuple[type, str], Any] = {}

    def install(self, holes: list[str], imports: str) -> None:
        compiled = [self._compile(hole, self._home) for hole in holes]
        vars(builtins).update(__metafix_holes__=compiled, __metafix_method__=self._set_method)
        if imports:
            exec(imports, self._names)
        for code, names in self._steps:
            exec(code, names)

    def undo(self) -> None:
        for (owner, name), method in self._saved_methods.items():
            setattr(owner, name, method)
        for names, saved in self._saved:
            names.clear()
            names.update(saved)

    def _set_method(self, owner: type, name: str, definition: CodeType) -> None:
        members = dict(vars(owner))
        self._saved_methods.setdefault((owner, name), members[name])
        exec(definition, self._names, members)
        setattr(owner, name, members[name])

    def _compile(self, source: str, name: str) -> CodeType:
        path, is_lazy = self._project.paths[name], name in self._lazy
        source = "if 1:\n" + source if source[:1] in " \t" else source
        code: CodeType = compile(source, path, "exec", __future__.annotations.compiler_flag * is_lazy, True)
        return code


class Screen:
    def __init__(self, job: dict[str, Any], project: Project, module: ModuleType) -> None:
        self._job, self._module = job, module
        self._namespace, self._clock = Namespace(job["imports"]), Clock()
        self._project, self._modules = (
            project,
            [(name, vars(each)) for name, each in project.editable_modules()],
        )
        self._calls: dict[int, CodeType] = {}
        self._case_seconds: dict[int, float] = {}
        self._replays: dict[int, Replay] = {}
        self._current: Replay | None = None

    def batch(self, item: dict[str, Any]) -> Screening | None:
        """None if the batch's plan cannot be replayed."""
        plan = self._job["plans"][item["plan"]]
        try:
            if item["plan"] not in self._replays:
                self._switch_to(None)
                self._replays[item["plan"]] = Replay(plan, self._modules, self._project)
            replay = self._replays[item["plan"]]
            self._switch_to(replay)
            plan["limits"] = plan.get("limits") or self._limits(replay, plan, item)
        except BaseException:
            return None
        install_seconds, case_seconds = plan["limits"]
        helpful = []
        for index, (holes, imports) in enumerate(item["candidates"]):
            try:
                self._clock.run(partial(replay.install, holes, imports), install_seconds)
                failed = self._failures(item["failing"], item["passing"], case_seconds)
            except BaseException:
                continue
            if failed is not None:
                helpful.append((index, failed))
        return Screening(helpful, plan["limits"])

    def _switch_to(self, replay: Replay | None) -> None:
        if self._current and self._current is not replay:
            self._current.undo()
        self._current = replay

    def _limits(self, replay: Replay, plan: dict[str, Any], item: dict[str, Any]) -> tuple[float, float]:
        """Replay the unedited code, to time it, and to see that replaying alone changes no result."""
        most, started = self._job["case_seconds"], time.thread_time()
        self._clock.run(partial(replay.install, plan["holes"], ""), most)
        install_seconds = time.thread_time() - started
        failing = [case for case in item["failing"][:MOST_MISSES] if case not in self._job["hung"]]
        for case in failing + item["passing"][-2:]:
            if case not in self._case_seconds or case in item["passing"]:
                self._code(case)
                started = time.thread_time()
                if self._passes(case, most) == (case in failing):
                    raise Unsound
                self._case_seconds.setdefault(case, time.thread_time() - started)
        slowest = max((self._case_seconds[case] for case in failing + item["passing"][-2:]), default=0.0)
        return 0.05 + SLOWDOWN * install_seconds, LEAST_SECONDS + SLOWDOWN * slowest

    def _failures(self, failing: list[int], passing: list[int], seconds: float) -> list[int] | None:
        failed: list[int] = []
        fixed = broken = 0
        misses = min(len(failing), MOST_MISSES if seconds < 0.01 else MOST_MISSES // 2)
        for position, case in enumerate(failing + passing):
            if not fixed and position >= misses:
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
            value = self._clock.run(lambda: encode(self._namespace.evaluate(code, self._module, {})), seconds)
            result = Result(value)
        except (OutOfTime, MemoryError):
            raise
        except BaseException as error:
            result = Result(error=Error([kind.__name__ for kind in type(error).__mro__], ""))
        return grade(result, self._job["cases"][case][1])[0] == 1

    def _code(self, case: int) -> CodeType:
        if case not in self._calls:
            self._calls[case] = self._namespace.compile(self._job["cases"][case][0])
        return self._calls[case]


def run(job: Job, project: Project, instruments: Instruments, channel: Channel) -> None:
    os.dup2(1, 2)  # nobody reads what candidates print
    module = load_target(job, project, instruments, channel)
    if module is None:
        return
    builtins.__dict__["__metafix_exec__"] = exec
    gc.freeze()  # or a full collection would count against whichever candidate it fell on
    screen = Screen(job.options, project, module)
    for item in job.items:
        channel.send(Result(screen.batch(item)))
