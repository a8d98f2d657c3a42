"""Runner: tries thousands of small edits in one fork, recompiling only the definitions that they change.

An item is a batch of candidates that share a plan. A candidate is the text for each of the plan's holes,
and any imports that it needs. Nothing here is trusted: whatever passes still goes before the judge.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from types import ModuleType
from typing import Any

from .calls import CaseNamespace, load_target
from .channel import Channel
from .equivalence import Classes, Recording
from .grading import grade
from .jobs import EditBatch, GradedCall, PytestJob, ScreenJob, TargetModule, WantedTest
from .messages import ItemResult, RaisedError, RunFault, Screening, ScreenLimits
from .meter import COUNTED_STEP_SECONDS, SLOWDOWN, Meter, Usage, cpu_seconds
from .observe import Instruments, TimeLimitHit
from .patching import Functions, Patcher
from .project import Project
from .pytests import run_session
from .rewind import Rewind
from .values import encode

MOST_MISSES = 4  # failing cases that a candidate may miss before it has fixed one
MOST_STEPS = 20_000_000  # of a case on the unedited code
INSTALL_SECONDS = 0.2
SLOW_CASE = 3000  # steps, from which replaying its calls can be quicker
# Work that takes no steps, as if it did.
PER_EDIT, PER_CHARACTER, PER_CASE, PER_COUNTED_STEP = 2000, 4, 300, 3

CaseCheck = Callable[[], bool]


class Unsound(Exception):
    """Under this plan, an edit would not show what it shows when imported afresh."""


class Screener:
    def __init__(
        self, job: ScreenJob, project: Project, cases: Sequence[CaseCheck], data: object = None
    ) -> None:
        """`data` is what the cases are given, which they may change."""
        self._job, self._project, self._cases = job, project, cases
        self._meter, self._rewind, self._functions = Meter(project.names), Rewind(project), Functions(project)
        self._rewind.watch(data)
        self._functions.find_new()
        self._usual: dict[int, Usage] = {}
        self._patchers: dict[int, Patcher] = {}
        self._classes: dict[int, Classes] = {}
        self._is_telling: dict[tuple[int, int], bool] = {}  # by plan and case: it passes with no edit
        self._work = 0

    def serve(self, channel: Channel) -> None:
        for item in self._job.items:
            is_spent = self._work >= self._job.most_work
            channel.send(
                ItemResult(fault=RunFault("unrun", "")) if is_spent else ItemResult(self._batch(item))
            )

    def _batch(self, item: EditBatch) -> Screening | None:
        """None if the batch's plan is unsound."""
        started, self._number = self._work, item.plan
        self._plan = plan = self._job.plans[self._number]
        self._unedited = [hole.source for hole in plan.holes], ""
        try:
            self._patcher = self._patchers.get(self._number) or self._new_patcher(item)
            try:
                self._limits = plan.limits = plan.limits or self._measure(item)
                # State that has only now been seen to change may have misled some candidates.
                for _ in range(2):
                    found = [(at, self._try(each, item)) for at, each in enumerate(item.edits)]
                    self._patcher.undo()
                    if not self._rewind.notice():
                        break
            finally:
                self._patcher.undo()
                self._rewind.restore()
        except BaseException:
            return None
        helpful = [(at, failed) for at, failed in found if failed is not None]
        return Screening(helpful, self._limits, self._work - started)

    def _new_patcher(self, item: EditBatch) -> Patcher:
        if self._plan.path not in dict(self._project.editable_modules()):  # a case imports it
            with suppress(TimeLimitHit):
                self._meter.counted(self._cases[item.failing[0]], MOST_STEPS, self._job.seconds)
            self._rewind.watch()
            self._functions.find_new()
        patcher = Patcher(self._plan, self._project, self._functions, self._rewind.modules.values())
        return self._patchers.setdefault(self._number, patcher)

    def _measure(self, item: EditBatch) -> ScreenLimits:
        """Runs the unedited code, to see what it takes, and that patching alone changes no result."""
        self._candidate, meter, seconds = self._unedited, self._meter, self._job.seconds
        meter.counted(self._install, MOST_STEPS, seconds)
        entered, installing = meter.entered, meter.steps
        failing = [case for case in item.failing[:MOST_MISSES] if case not in self._job.hung]
        if any(self._passes_unedited(case) for case in failing if case not in self._usual):
            raise Unsound
        # A second run, which a cache that cannot be emptied would spare the edited code.
        for case in failing[:1]:
            if self._passes_unedited(case):
                raise Unsound
            edited = {swap.functions[0].__code__.co_name for swap in self._patcher.swaps.values()}
            ran = {code.co_name for code in entered | meter.entered}
            if not meter.entered or not (edited & ran or self._patcher.steps or self._has_closures()):
                raise Unsound
        passing = [case for case in item.passing[-2:] if self._tells(case)]
        if item.passing and not passing and self._patcher.steps:
            raise Unsound
        usages = [self._usual[case] for case in failing + passing] or [Usage()]
        steps, longest = max(each.steps for each in usages), max(each.seconds for each in usages)
        return ScreenLimits(installing, steps, longest, self._replay_steps(failing[0]) if failing else 0)

    def _has_closures(self) -> bool:
        return any(swap.has_closures for swap in self._patcher.swaps.values())

    def _replay_steps(self, case: int) -> int:
        """What replaying the case's calls takes; or 0, if that is unsafe or saves too little."""
        swaps, steps = list(self._patcher.swaps.values()), self._usual[case].steps
        if steps < SLOW_CASE or len(swaps) != 1 or self._patcher.steps or self._rewind.changing:
            return 0
        self._install()
        recording = Recording(swaps[0].functions[0])
        self._meter.timed(partial(recording.run, self._cases[case]), self._job.seconds)
        is_worthwhile = recording.calls and not recording.is_spoiled and recording.steps < steps / 4
        return recording.steps if is_worthwhile else 0

    def _passes_unedited(self, case: int) -> bool:
        candidate, self._candidate = self._candidate, self._unedited
        try:
            self._install()
            started = cpu_seconds()
            passed = self._meter.counted(self._cases[case], MOST_STEPS, self._job.seconds)
            # Counting makes it about twice as slow.
            self._usual[case] = Usage(self._meter.steps, (cpu_seconds() - started) / 2)
            self._work += PER_COUNTED_STEP * self._meter.steps
            self._patcher.undo()
            self._rewind.notice()
            return bool(passed)
        finally:
            self._candidate = candidate

    def _tells(self, case: int) -> bool:
        """Whether a kept case's failing here would be the candidate's fault."""
        if (self._number, case) not in self._is_telling:
            self._is_telling[self._number, case] = False
            with suppress(TimeLimitHit):
                self._is_telling[self._number, case] = self._passes_unedited(case)
        return self._is_telling[self._number, case]

    def _install(self) -> None:
        self._rewind.restore()
        self._patcher.install(*self._candidate)

    def _try(self, candidate: Any, item: EditBatch) -> list[int] | None:
        """The cases that it fails, if it fixes some and breaks few."""
        self._candidate, installing = candidate, self._limits.install_steps
        self._work += PER_EDIT + PER_CHARACTER * sum(map(len, candidate[0])) + installing
        try:
            self._meter.timed(self._install, INSTALL_SECONDS + installing * SLOWDOWN * COUNTED_STEP_SECONDS)
            return self._failures(item.failing, item.passing)
        except BaseException:
            return None

    def _failures(self, failing: list[int], passing: list[int]) -> list[int] | None:
        failed: list[int] = []
        fixed = broken = 0
        misses = min(len(failing), MOST_MISSES if self._limits.steps < SLOW_CASE else MOST_MISSES // 2)
        for position, case in enumerate(failing + passing):
            if not fixed and position >= misses:
                return None
            # Trust grows with each case passed: the right code may be far slower than the wrong.
            trust, is_kept = 1 if failed else 4 ** min(position, 4), position >= len(failing)
            if self._keeps(case, trust) if is_kept else self._passes(case, trust):
                fixed += not is_kept
                continue
            failed.append(case)
            broken += is_kept
            if broken > fixed + 1:
                return None
        return failed if fixed else None

    def _keeps(self, case: int, trust: int) -> bool:
        if (self._number, case) not in self._is_telling:
            with suppress(TimeLimitHit):
                if self._passes(case, trust):
                    return True
            self._tells(case)
            self._meter.timed(self._install, self._job.seconds)
        return not self._tells(case) or self._passes(case, trust)

    def _passes(self, case: int, trust: int) -> bool:
        limits, action, classes = self._limits, self._cases[case], None
        own = self._usual.get(case, Usage(limits.steps))
        usual = Usage(max(own.steps, limits.steps), max(own.seconds, limits.seconds))
        if limits.replay_steps:
            classes = self._classes.setdefault(self._number, Classes(self._patcher.swaps[0].functions[0]))
            action = partial(classes.passes, case, action)
        try:
            passed = self._meter.within(action, usual, trust, self._install)
        except TimeLimitHit:
            self._work += PER_COUNTED_STEP * self._meter.steps
            raise
        self._work += PER_CASE + (limits.replay_steps if classes and classes.was_replayed else own.steps)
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


def run(job: ScreenJob, project: Project, instruments: Instruments, channel: Channel) -> None:
    if job.pytest_arguments is not None:
        wanted = [case for case in job.cases if isinstance(case, WantedTest)]
        tests = PytestJob(wanted, job.how, job.pytest_arguments, narrow=True)

        def make_plugin() -> Any:
            from .pytest_screen import ScreeningRun

            return ScreeningRun(job, tests, project, instruments, channel)

        return run_session(tests, project, instruments, channel, make_plugin)
    assert job.target
    os.dup2(1, 2)  # nobody reads what candidates print
    if module := load_target(job.target, project, instruments, channel):
        cases = [call_case(case, job.target, module) for case in job.cases if isinstance(case, GradedCall)]
        Screener(job, project, cases).serve(channel)
