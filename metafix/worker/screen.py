"""Tries thousands of small edits in one fork, recompiling only the definitions that they change.

Nothing here is trusted: whatever passes still goes before the judge.
"""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from time import CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, clock_gettime
from types import CodeType, FrameType, ModuleType
from typing import Any, NamedTuple

from .calls import CaseNamespace, load_target
from .fork import Fork, TimeLimitHit
from .grading import grade
from .messages import (
    EditBatch,
    GradedCall,
    ItemResult,
    RaisedError,
    ReplayPlan,
    RunFault,
    Screening,
    ScreenJob,
    ScreenLimits,
    TargetModule,
)
from .patching import LiveFunctions, Patcher, Rewind
from .values import encode

MOST_MISSES = 4  # failing cases that a candidate may miss before it has fixed one
MOST_STEPS = 20_000_000  # of a case on the unedited code
INSTALL_SECONDS = 0.2
SLOW_CASE = 3000  # steps, from which it may miss only half as many
SPARE_STEPS, SLOWDOWN = 20_000, 10  # what a candidate may take beyond the unedited code, and times as much
# The timer is too short for that many steps, so whatever beats it is within the limit.
SPARE_SECONDS, TIMER_SLOWDOWN = 0.0005, 3
COUNTED_STEP_SECONDS = 2e-6  # generous: the clock only stops what takes no steps, such as a regex
WAITING_SECONDS = 2.0
# Work that takes no steps, as if it did.
PER_EDIT, PER_CHARACTER, PER_CASE, PER_COUNTED_STEP = 2000, 4, 300, 3
PER_CALL = 6  # beside its own step: a library's lines are not counted, and calls are dear
LEAST_PER_SECOND = 4_000_000  # of CPU, for code that spends its time in C

CaseCheck = Callable[[], bool]
EditText = tuple[list[str], str]  # the text for each hole, and any imports that it needs


def run(job: ScreenJob, fork: Fork) -> None:
    assert job.target
    if module := load_target(job.target, fork):
        cases = [call_case(case, job.target, module) for case in job.cases if isinstance(case, GradedCall)]
        Screener(job, fork, cases).serve()


class _Unsound(Exception):
    """Under this plan, an edit would not show what it shows when imported afresh."""


class Screener:
    """Screens a job's batches, and holds what all of its plans share."""

    def __init__(self, job: ScreenJob, fork: Fork, cases: Sequence[CaseCheck], data: object = None) -> None:
        """`data` is what the cases are given, which they may change."""
        self.job, self.fork, self.cases = job, fork, cases
        self.meter, self.rewind = Meter(fork.project.names), Rewind(fork.project)
        self.rewind.watch(data)
        self._functions = LiveFunctions(fork.project)
        self._functions.find_new()
        self.usual: dict[int, _Usage] = {}  # what each case takes on the unedited code
        self.work = 0

    def serve(self) -> None:
        for stream in (1, 2):  # nobody reads what candidates print
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        trials: dict[int, _PlanTrial] = {}
        for batch in self.job.items:
            result: ItemResult[Screening] = ItemResult()
            if self.work >= self.job.most_work:
                result.fault = RunFault("unrun", "")
            else:
                with suppress(BaseException):  # a result with no value says that the plan is unsound
                    if batch.plan not in trials:
                        trials[batch.plan] = self._new_trial(batch)
                    result.value = trials[batch.plan].screen(batch)
            self.fork.send(result)

    def _new_trial(self, batch: EditBatch) -> _PlanTrial:
        plan, project = self.job.plans[batch.plan], self.fork.project
        if plan.path not in dict(project.editable_modules()):  # a case imports it
            with suppress(TimeLimitHit):
                self.meter.counted(self.cases[batch.failing[0]], MOST_STEPS, self.job.seconds)
            self.rewind.watch()
            self._functions.find_new()
        return _PlanTrial(self, plan, Patcher(plan, project, self._functions, self.rewind.modules.values()))


class _PlanTrial:
    """Tries the edits of one plan."""

    def __init__(self, shared: Screener, plan: ReplayPlan, patcher: Patcher) -> None:
        self._shared, self._plan, self._patcher = shared, plan, patcher
        self._meter, self._rewind, self._seconds = shared.meter, shared.rewind, shared.job.seconds
        self._unedited: EditText = [hole.source for hole in plan.holes], ""
        self._is_telling: dict[int, bool] = {}  # by kept case: it passes with no edit

    def screen(self, batch: EditBatch) -> Screening:
        shared = self._shared
        started, started_at = shared.work, cpu_seconds()
        try:
            self._limits = self._plan.limits = self._plan.limits or self._measure(batch)
            # State that has only now been seen to change may have misled some candidates.
            for _ in range(2):
                found = []
                for edit in batch.edits:
                    found.append(self._try(edit, batch))
                    if shared.work >= shared.job.most_work:
                        break
                self._patcher.undo()
                if not self._rewind.notice():
                    break
        finally:
            self._patcher.undo()
            self._rewind.restore()
        helpful = [(at, failed) for at, failed in enumerate(found) if failed is not None]
        shared.work = max(shared.work, started + int((cpu_seconds() - started_at) * LEAST_PER_SECOND))
        return Screening(helpful, self._limits, shared.work - started, len(found))

    def _install(self, edit: EditText) -> None:
        self._rewind.restore()
        self._patcher.install(*edit)

    def _measure(self, batch: EditBatch) -> ScreenLimits:
        """Run the unedited code, to see what it takes, and that patching alone changes no result."""
        meter, patcher, usual = self._meter, self._patcher, self._shared.usual
        meter.counted(partial(self._install, self._unedited), MOST_STEPS, self._seconds)
        entered, installing, install_work = meter.entered, meter.steps, meter.work
        failing = [case for case in batch.failing[:MOST_MISSES] if case not in self._shared.job.hung]
        if any(self._passes_unedited(case) for case in failing if case not in usual):
            raise _Unsound
        # A second run, which a cache that cannot be emptied would spare the edited code.
        if failing and (self._passes_unedited(failing[0]) or not meter.entered):
            raise _Unsound
        if failing and not patcher.may_show(entered | meter.entered):
            raise _Unsound
        passing = [case for case in batch.passing[-2:] if self._tells(case)]
        if batch.passing and not passing and patcher.steps:
            raise _Unsound
        usages = [usual[case] for case in failing + passing] or [_Usage()]
        steps, longest = max(each.steps for each in usages), max(each.seconds for each in usages)
        return ScreenLimits(installing, steps, longest, install_work, usages[0].work)

    def _passes_unedited(self, case: int) -> bool:
        self._install(self._unedited)
        started = cpu_seconds()
        passed = self._meter.counted(self._shared.cases[case], MOST_STEPS, self._seconds)
        # Counting makes it about twice as slow.
        self._shared.usual[case] = _Usage(self._meter.steps, (cpu_seconds() - started) / 2, self._meter.work)
        self._shared.work += PER_COUNTED_STEP * self._meter.work
        self._patcher.undo()
        self._rewind.notice()
        return bool(passed)

    def _tells(self, case: int) -> bool:
        """Return whether a kept case's failing here would be the edit's fault."""
        if case not in self._is_telling:
            self._is_telling[case] = False
            with suppress(TimeLimitHit):
                self._is_telling[case] = self._passes_unedited(case)
        return self._is_telling[case]

    def _try(self, edit: EditText, batch: EditBatch) -> list[int] | None:
        """Return the cases that an edit fails, if it fixes some and breaks few."""
        install, steps = partial(self._install, edit), self._limits.install_steps
        self._shared.work += PER_EDIT + PER_CHARACTER * sum(map(len, edit[0])) + self._limits.install_work
        failed: list[int] = []
        fixed = broken = 0
        misses = min(len(batch.failing), MOST_MISSES if self._limits.steps < SLOW_CASE else MOST_MISSES // 2)
        with suppress(BaseException):
            self._meter.timed(install, INSTALL_SECONDS + steps * SLOWDOWN * COUNTED_STEP_SECONDS)
            for position, case in enumerate(batch.failing + batch.passing):
                # Trust grows with each case passed: the right code may be far slower than the wrong.
                trust, is_kept = 1 if failed else 4 ** min(position, 4), position >= len(batch.failing)
                if (self._keeps if is_kept else self._passes)(case, trust, install):
                    fixed += not is_kept
                else:
                    failed.append(case)
                    broken += is_kept
                if broken > fixed + 1 or (not fixed and position + 1 >= misses):
                    return None
            return failed if fixed else None
        return None

    def _keeps(self, case: int, trust: int, install: Callable[[], None]) -> bool:
        if case not in self._is_telling:
            with suppress(TimeLimitHit):
                if self._passes(case, trust, install):
                    return True
            self._tells(case)
            self._meter.timed(install, self._seconds)
        return not self._tells(case) or self._passes(case, trust, install)

    def _passes(self, case: int, trust: int, install: Callable[[], None]) -> bool:
        shared, limits = self._shared, self._limits
        own = shared.usual.get(case, _Usage(limits.steps, work=limits.case_work))
        usual = _Usage(max(own.steps, limits.steps), max(own.seconds, limits.seconds))
        try:
            passed = self._meter.within(shared.cases[case], usual, trust, install)
        except TimeLimitHit:
            shared.work += PER_COUNTED_STEP * self._meter.work
            raise
        shared.work += PER_CASE + own.work
        return bool(passed)


def call_case(case: GradedCall, target: TargetModule, module: ModuleType) -> CaseCheck:
    namespace = CaseNamespace(target.imports)
    code = cache(partial(namespace.compile, case.source))

    def passes() -> bool:
        try:
            result = ItemResult(encode(namespace.evaluate(code(), module, {})))
        except (TimeLimitHit, MemoryError):
            raise
        except BaseException as error:
            result = ItemResult(error=RaisedError([kind.__name__ for kind in type(error).__mro__], ""))
        return grade(result, case.expectation)[0] == 1

    return passes


class _Usage(NamedTuple):
    steps: int = 0
    seconds: float = 0.0
    work: int = 0


class Meter:
    """Limits a candidate in steps, so that a busy machine does not change which candidates pass.

    A step is a line of editable code, or a call of any Python function. Counting them is slow, so a case
    first runs against a short timer, and is counted only if it outlasts that.
    """

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._end = self._last_moment = float("inf")
        self._has_expired = False
        self.steps = self.work = 0  # of the last counted action
        self.entered: set[CodeType] = set()  # the editable code that it ran
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)

    def within(self, action: Callable[[], Any], usual: _Usage, trust: int, reset: Callable[[], None]) -> Any:
        """Run an action, and raise TimeLimitHit if it takes far more steps than is usual."""
        try:
            return self.timed(action, trust * (SPARE_SECONDS + TIMER_SLOWDOWN * usual.seconds))
        except TimeLimitHit:
            reset()
        most = trust * (SPARE_STEPS + SLOWDOWN * usual.steps)
        return self.counted(action, most, most * COUNTED_STEP_SECONDS + trust * SLOWDOWN * usual.seconds)

    def counted(self, action: Callable[[], Any], most: int, seconds: float) -> Any:
        names, steps, calls, entered = self._names, 0, 0, set()

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal steps, calls
            steps, calls = steps + 1, calls + 1
            if not names[frame.f_code.co_filename]:
                return None
            entered.add(frame.f_code)
            return on_line

        def on_line(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal steps
            steps += 1
            if steps > most:
                self._has_expired, self._end = True, 0
                raise TimeLimitHit
            return on_line

        def traced() -> Any:
            threading.settrace(on_call)
            sys.settrace(on_call)
            try:
                return action()
            finally:
                sys.settrace(None)
                threading.settrace(None)  # type: ignore[arg-type, unused-ignore]

        try:
            return self.timed(traced, seconds)
        finally:
            self.steps, self.entered = min(steps, most), entered
            self.work = self.steps + PER_CALL * calls

    def timed(self, action: Callable[[], Any], seconds: float) -> Any:
        # CPU timers tick too coarsely for this, so a real one says when to look. It repeats because
        # the candidate may swallow the exception. Code that never yields to it ends the fork instead.
        self._has_expired, self._end = False, cpu_seconds() + seconds
        self._last_moment = clock_gettime(CLOCK_MONOTONIC) + WAITING_SECONDS + SLOWDOWN * seconds
        signal.signal(signal.SIGALRM, self._check)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.25 + 2 * seconds)
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.001)
        try:
            value = action()
        finally:
            self._end = self._last_moment = float("inf")
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if self._has_expired:
            raise TimeLimitHit
        return value

    def _check(self, _: int, frame: FrameType | None) -> None:
        is_stuck = clock_gettime(CLOCK_MONOTONIC) > self._last_moment
        if is_stuck or cpu_seconds() > self._end:
            # Only beneath the project's code, since pytest must stay fit for the next candidate.
            while frame and not self._names[frame.f_code.co_filename]:
                frame = frame.f_back
            if frame or is_stuck:
                self._has_expired = True
                raise TimeLimitHit


def cpu_seconds() -> float:
    return clock_gettime(CLOCK_THREAD_CPUTIME_ID)
