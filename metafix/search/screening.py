"""Finding out cheaply which edits help. Only the judge's verdict counts; this decides what it gets to see.

An edit is tried in place, in a worker that has the project loaded, or else by the judge's own `run`.
Work is counted in steps of Python, so that a search does not depend on the machine's load.
"""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import inf
from typing import NamedTuple

from metafix.background import cores, in_background
from metafix.errors import Unusable
from metafix.judge.judge import Judge
from metafix.judge.locate import MOST_HUNG_TRACED
from metafix.judge.runner import QUICK, QUICK_TRACE, TRACE_HUNG
from metafix.judge.verdict import Outcome, Verdict
from metafix.sandbox.client import Worker
from metafix.search.errors import Symptom, symptom
from metafix.search.queue import Edit, EditQueue, Unit
from metafix.search.replay import replay_plan
from metafix.source.workspace import Patch
from metafix.worker.messages import (
    Conditions,
    EditBatch,
    GradedCall,
    ReplayPlan,
    ScreenJob,
    ScreenLimits,
    WantedTest,
)

log = logging.getLogger(__name__)

BATCH = 24
BATCH_SECONDS = 60  # the worker has closer limits of its own
MEMORY, MEMORY_WITH_TESTS = 512 << 20, 2 << 30
SAMPLE = 8
MOST_KEPT = 150  # passing tests for one batch; the judge runs the rest
MOST_RETRACED = 30  # of the failing cases, and again of the passing ones

MOST_WORKERS = 8
FIRST_ROUNDS = 3  # most repairs take no more, and are over before a worker of their own could start
QUICK_SECONDS = 0.1  # of a failing case

ROUND_WORK = 15_000_000
# Work that takes no steps which could be counted: compiling an edited regex, and a fork that hangs or dies.
PATTERN_WORK, LOST_FORK = 8000, 5_000_000

Units = tuple[Unit, ...]


class Helped(NamedTuple):
    """An edit that fixes some case, or a guess that gets past one error to another."""

    edit: Edit
    failing: frozenset[str]  # the cases that fail after it, as far as screening can tell
    symptoms: frozenset[Symptom] = frozenset()  # the errors that a guess leaves for further guesses


@dataclass
class Screened:
    limits: dict[Units, ScreenLimits | None]  # None where edits cannot be tried in place
    most_work: int  # for each fork that screens in place
    tried: list[Edit] = field(default_factory=list)
    helped: list[Helped] = field(default_factory=list)
    put_off: list[Edit] = field(default_factory=list)  # the round's work ran out, or they need the judge
    work: int = 0


def work_of(judge: Judge, outcomes: Sequence[Outcome]) -> int:
    """Return the work of a run by the judge."""
    return judge.suite.start_steps + sum(
        LOST_FORK if each.hung else judge.suite.case_steps for each in outcomes
    )


class Screen:
    """Screens the edits of one version."""

    def __init__(self, judge: Judge, patch: Patch, traced: Sequence[Outcome], queue: EditQueue) -> None:
        self._judge, self._patch = judge, patch
        self._outcomes = {outcome.name: outcome for outcome in sorted(traced, key=_expense)}
        self._failing = [name for name, outcome in self._outcomes.items() if not outcome.passed]
        self._passing = [name for name, outcome in self._outcomes.items() if outcome.passed]
        # Scripts, and whatever cannot be loaded, need a process for each edit.
        self._warm = {outcome.name for outcome in traced if judge.can_screen(outcome)}
        self._plan = cache(lambda units: replay_plan(units, queue.texts, queue.document))
        self._limits: dict[Units, ScreenLimits | None] = {}

    def is_fast(self, edit: Edit) -> bool:
        is_unsound = self._limits.get(edit.units, True) is None
        return not edit.is_guess and not is_unsound and edit.cases <= self._warm

    def round(
        self, edits: Sequence[Edit], witnesses: Sequence[str] = (), most_work: float = inf
    ) -> Callable[[Worker], Screened]:
        """Return the work of screening some edits. It goes by what is known now, on whichever thread it runs.

        `witnesses` are cases that earlier edits broke. All edits face them, whatever they reach.
        """
        fast, slow = ([edit for edit in edits if self.is_fast(edit) == wanted] for wanted in (True, False))
        passing = [name for name in witnesses if self._outcomes[name].passed]
        screened = Screened(dict(self._limits), int(min(most_work, ROUND_WORK)))
        return partial(self._run, fast, slow, passing, screened)

    def take_up(self, screened: Screened) -> None:
        self._limits |= screened.limits

    def _run(
        self, fast: list[Edit], slow: list[Edit], witnesses: list[str], screened: Screened, worker: Worker
    ) -> Screened:
        groups: dict[object, list[Edit]] = {}
        for edit in fast:
            groups.setdefault((edit.units, edit.cases), []).append(edit)
        batches = [group[at : at + BATCH] for group in groups.values() for at in range(0, len(group), BATCH)]
        while batches and not worker.is_closed:
            batches = self._in_place(batches, witnesses, screened, worker)
        for edit in slow:
            if not worker.is_closed and (why := self._by_judge(edit, witnesses, screened, worker)):
                log.debug("dropped an edit by %s: %s", edit.rule, why)
        screened.helped.sort(key=lambda helped: helped.edit.cost)
        return screened

    def _in_place(
        self, batches: list[list[Edit]], witnesses: list[str], screened: Screened, worker: Worker
    ) -> list[list[Edit]]:
        """Screen batches in one fork. Return singly the edits of any that ended it, since one is to blame."""
        plans = list(dict.fromkeys(batch[0].units for batch in batches))
        numbers: dict[str, int] = {}

        def numbered(names: Sequence[str]) -> list[int]:
            return [numbers.setdefault(name, len(numbers)) for name in names if name in self._warm]

        items = [
            EditBatch(
                plans.index(batch[0].units),
                numbered(self._targets(batch[0])),
                numbered(self._kept(batch, witnesses)),
                [(edit.sources(), "\n".join(edit.imports)) for edit in batch],
            )
            for batch in batches
        ]
        names, again = list(numbers), []
        limited = [replace(self._plan(each), limits=screened.limits.get(each)) for each in plans]
        job = self._job(items, names, limited, screened.most_work)
        screened.work += self._judge.suite.start_steps
        for batch, result in zip(batches, worker.run(job, self._patch).results, strict=True):
            if result.fault and result.fault.kind == "unrun":
                screened.put_off += batch
            elif result.on_import or not (result.value or result.fault):
                screened.limits[batch[0].units] = None
                screened.put_off += batch
            elif result.value:
                tried = batch[: result.value.tried]
                screened.tried += tried
                screened.put_off += batch[len(tried) :]
                screened.work += result.value.work + PATTERN_WORK * sum(
                    "regex" in each.rule for each in tried
                )
                screened.limits.setdefault(batch[0].units, result.value.limits)
                untouched = frozenset(self._failing) - batch[0].cases
                for at, failed in result.value.helpful:
                    screened.helped.append(Helped(batch[at], untouched.union(names[case] for case in failed)))
            else:
                screened.work += self._judge.suite.start_steps + LOST_FORK
                if len(batch) > 1:
                    again += [[edit] for edit in batch]
                else:
                    screened.tried += batch
        return again

    def _job(self, items: list[EditBatch], names: list[str], plans: list[ReplayPlan], work: int) -> ScreenJob:
        calls, tests, seconds = self._judge.calls, self._judge.tests, self._judge.conditions.busy_seconds or 0
        how = Conditions(BATCH_SECONDS + seconds, memory=MEMORY, is_experiment=True)
        hung = [index for index, name in enumerate(names) if self._outcomes[name].hung]
        rest = plans, list(map(self._case, names)), seconds, work, hung, calls.module if calls else None
        if not tests:
            return ScreenJob(items, how, *rest)
        how = replace(how, start_seconds=BATCH_SECONDS, memory=MEMORY_WITH_TESTS)
        return tests.screen_job(ScreenJob(items, how, *rest))

    def _case(self, name: str) -> GradedCall | WantedTest:
        calls, tests = self._judge.calls, self._judge.tests
        if tests and name in tests.survey.tests:
            return WantedTest(name, tests.survey.tests[name].position)
        assert calls
        return GradedCall(calls.calls[name].call, calls.calls[name].expectation)

    def _targets(self, edit: Edit) -> list[str]:
        """Return the failing cases to try an edit on. Where quick ones reach it, they speak for the slow."""
        own = [name for name in self._failing if name in edit.cases]
        return [name for name in own if not self._outcomes[name].is_slow] or own

    def _kept(self, edits: Sequence[Edit], witnesses: list[str]) -> list[str]:
        """Return the passing cases to try edits of one definition on: all calls, and tests that reach it."""
        lines = {line for edit in edits for line in edit.lines}

        def reaches(name: str) -> bool:
            trace = self._outcomes[name].trace
            return trace is not None and any(line in trace.lines.get(path, ()) for path, line in lines)

        is_constant = not any(map(reaches, edits[0].cases))  # which no trace shows
        calls = [name for name in self._passing if self._outcomes[name].call]
        tests = [
            name for name in self._passing if self._outcomes[name].trace and not self._outcomes[name].call
        ]
        tests = tests if is_constant else list(filter(reaches, tests))
        return list(dict.fromkeys([*witnesses, *calls, *_spread(tests, MOST_KEPT)]))

    def _by_judge(self, edit: Edit, witnesses: list[str], screened: Screened, worker: Worker) -> str | None:
        """Run an edit on ever more cases. Return why it was dropped, unless it helped."""
        try:
            patch = self._judge.workspace.checked(edit.applied_to(self._patch))
        except Unusable:
            return "it does not compile"
        screened.tried.append(edit)
        own = self._targets(edit)
        if edit.is_guess:  # no trace says which cases it reaches, so the passing ones are left to the verdict
            first, failing, passing = own[:SAMPLE], self._failing, []
        else:
            first, failing, passing = own[:1], own, self._kept([edit], witnesses)
        known = {None, *(symptom(self._outcomes[name]) for name in failing)}
        outcomes: dict[str, Outcome] = {}
        for names in (first, failing[:SAMPLE] + _spread(passing, SAMPLE), failing + passing):
            if fresh := [name for name in names if name not in outcomes]:
                runs = self._judge.run(patch, fresh, QUICK, worker)
                screened.work += work_of(self._judge, runs)
                outcomes |= zip(fresh, runs, strict=True)
            failed = {name for name, outcome in outcomes.items() if not outcome.passed}
            symptoms = frozenset(filter(None, map(symptom, outcomes.values())) if edit.is_guess else ())
            if failed.issuperset(first) and symptoms <= known:
                return "it fixes nothing"
            if failed.intersection(passing):
                return "it breaks a passing case"
        untouched = frozenset(self._failing).difference(outcomes, edit.cases)
        screened.helped.append(Helped(edit, untouched | failed, symptoms))
        return None


class WorkerPool:
    """The workers that a search runs edits on: one for each core, started only if the search lasts."""

    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._workers = [Worker(judge.sandbox, judge.workspace) for _ in range(min(cores(), MOST_WORKERS))]
        # The judge's worker cannot be closed when the search is stopped, so it gets only what is soon done.
        self._may_borrow = all(each.hung or each.seconds < QUICK_SECONDS for each in judge.original.failures)
        self._sent = 0

    @property
    def width(self) -> int:
        """Return how many rounds to have under way. With one to spare, no worker waits for edits."""
        return 1 if self._sent < FIRST_ROUNDS else len(self._workers) + 1

    def send(self, round: Callable[[Worker], Screened], is_guess: bool) -> Future[Screened]:
        """Start a round. That of a guess is too small to be a reason for more workers."""
        worker = self._next_worker(borrow=self._sent < FIRST_ROUNDS)
        self._sent += not is_guess
        return in_background(partial(round, worker))

    def trace(self, patch: Patch, known: Verdict, failing: frozenset[str]) -> list[Outcome]:
        """Return an outcome for each case of a version found on the way, with traces for a sample of them."""
        failed = [each for each in known.outcomes if each.name in failing]
        sample = [each.name for each in failed if not each.hung][:MOST_RETRACED]
        sample += _spread([each.name for each in known.outcomes if each.name not in failing], MOST_RETRACED)
        hung = [each.name for each in failed if each.hung][:MOST_HUNG_TRACED]
        run = partial(self._judge.run, patch, worker=self._next_worker(borrow=True))
        runs = {each.name: each for each in run(sample, QUICK_TRACE) + run(hung, TRACE_HUNG)}
        return [
            runs.get(old.name) or replace(old, score=float(old.name not in failing)) for old in known.outcomes
        ]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _next_worker(self, borrow: bool) -> Worker:
        return (
            self._judge.worker
            if borrow and self._may_borrow
            else self._workers[self._sent % len(self._workers)]
        )


def _spread(names: list[str], most: int) -> list[str]:
    return names[:: len(names) // most + 1]


def _expense(outcome: Outcome) -> tuple[bool, int]:
    return outcome.hung, sum(map(len, outcome.trace.lines.values())) if outcome.trace else 0
