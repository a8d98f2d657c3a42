"""The one way to run cases on a patch: its named modes, their time limits, the workers and the cache.

A run in the open view reads what the user's own pytest reads, secrets included. No text, value or error of it
leaves this module: `Runner._blind` reduces each of its outcomes to a pass or a failure.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf
from pathlib import PurePosixPath
from typing import Literal

from metafix.judge.suites import Suite
from metafix.judge.verdict import Outcome
from metafix.sandbox.client import Worker
from metafix.sandbox.refusals import SandboxRefusal, needs_in, refusal
from metafix.sandbox.sandbox import Sandbox
from metafix.source.workspace import Patch, Workspace
from metafix.task.schema import Limits
from metafix.worker.messages import STALE_MARKER, Conditions, Focus, Need, RunFault

PATIENCE = 12  # times `case_seconds`
SLOWDOWN = 3  # how much longer than the original a candidate may take
IMPORT_SECONDS = 30
NOTICEABLE_SECONDS = 0.02  # below this, a case's time on the wall clock is mostly noise
GLIMPSE_SECONDS = 0.2
REPEATING_SECONDS = 0.3
RESTART_SECONDS = 0.3  # what a case costs that ends its process
MOST_CACHED = 32  # runs; each may hold an outcome for every case

FAILS_OUTSIDE = "fails with the files and variables that the sandbox withholds"
BLOCKED = RunFault("unrun", "needs something that the sandbox blocks")


@dataclass(frozen=True)
class Mode:
    """A way to run cases. Callers use the named ones below."""

    time: Literal["normal", "short", "glimpse"] = "normal"
    view: Literal["warm", "last", "open"] = "warm"  # which of `Workers`
    trace: bool = False
    is_brief: bool = False  # trace only the start of a long case
    focus: Focus = ()
    calls: int = 0  # how many to record for each case
    values: bool = False  # keep the long values that each case is given
    is_experiment: bool = False  # contained as a made-up edit is, even if the patch is trusted
    days_ago: int = 0  # by which the clock is put back
    is_repeat: bool = False

    @property
    def is_cached(self) -> bool:
        return self.view == "warm" and not self.is_repeat and not self.is_experiment


NORMAL = Mode()
QUICK = Mode("short")  # for made-up edits, many of which hang
REPEAT = Mode(is_repeat=True)  # to see whether the outcome varies
LAST = Mode(view="last")
OPEN = Mode(view="open")
LINES = Mode(trace=True)  # which lines run
CALLS = Mode(trace=True, calls=200, values=True)  # and all that a few cases call and are given
SLOW_CALLS = replace(CALLS, is_brief=True)  # for a slow case: all that it reads, and only its first calls
# For tracing a whole suite: failing cases, passing ones, and those that never end.
TRACE_FAILING = Mode(trace=True, calls=30, values=True)
TRACE_PASSING = Mode(trace=True, is_brief=True, calls=4)
TRACE_HUNG = replace(TRACE_FAILING, time="glimpse")
QUICK_TRACE = Mode("short", trace=True, calls=4, values=True)


def patient_conditions(limits: Limits, is_projects_own: bool) -> Conditions:
    """Return the limits for a first run. pytest has none, so a test may compute longer than a task's case."""
    seconds = limits.case_seconds
    return Conditions(
        seconds if "case_seconds" in limits.model_fields_set else seconds * PATIENCE,
        busy_seconds=seconds * PATIENCE if is_projects_own else seconds,
        looping_seconds=seconds,
        start_seconds=max(IMPORT_SECONDS, seconds),
    )


def judging_seconds(limits: Limits, original_seconds: float) -> float:
    """Return the time for all cases. A round that is too short for the suite could accept nothing."""
    return max(limits.round_seconds, SLOWDOWN * original_seconds + limits.case_seconds)


class Workers:
    """The workers that judge, by their view. Each starts when it is first used."""

    def __init__(self, sandbox: Sandbox, workspace: Workspace) -> None:
        self.sandbox = sandbox
        self.warm = Worker(sandbox, workspace)
        # For a patch's last judgement: a new process and hash seed, in the open view if that is safe.
        self.last = Worker(sandbox, workspace, fresh=True, is_open=sandbox.confined)
        # For the original. With the sandbox off and no variable withheld, it would show nothing new.
        is_useful = sandbox.may_open({}) and bool(sandbox.is_on or sandbox.withheld)
        self.open = Worker(sandbox, workspace, is_open=True) if is_useful else None

    def of(self, mode: Mode) -> Worker:
        worker = {"warm": self.warm, "last": self.last, "open": self.open}[mode.view]
        assert worker
        return worker

    def close(self) -> None:
        for worker in filter(None, (self.warm, self.last, self.open)):
            worker.close()
        self.sandbox.close()


class Runner:
    def __init__(self, workers: Workers, suites: Sequence[Suite], limits: Limits) -> None:
        self.workers, self.sandbox, self._suites, self._limits = workers, workers.sandbox, suites, limits
        self.conditions = patient_conditions(limits, is_projects_own=True)
        self.first: dict[str, Outcome] = {}  # the original's first run, in its order
        self.runs_after: dict[str, list[str]] = {}  # for a case that fails only after others
        self._took: dict[str, float] = {}  # the longest that each case has needed
        self._cache: dict[object, list[Outcome]] = {}
        self._lock = threading.Lock()

    def run_first(self) -> list[Outcome]:
        """Run every case on the original, with patience, and take the limits for later runs from that."""
        limits = self._limits
        for suite in self._suites:
            how = replace(patient_conditions(limits, suite.is_projects_own), watch=True)
            self.first |= {outcome.name: outcome for outcome in suite.baseline(self.workers.warm, how)}
        outcomes = list(self.first.values())
        self.note_times(outcomes)
        measured = max(limits.case_seconds, SLOWDOWN * max(self._took.values(), default=0))
        patient = self.conditions
        self.conditions = Conditions(
            max(patient.seconds, measured), measured, start_seconds=patient.start_seconds
        )
        return outcomes

    def note_times(self, outcomes: Sequence[Outcome]) -> None:
        """Let short runs allow for these outcomes, since a case that fails early takes longer once fixed."""
        for outcome in outcomes:
            if not outcome.hung:
                self._took[outcome.name] = max(outcome.seconds, self._took.get(outcome.name, 0))

    def suite_of(self, name: str) -> Suite:
        return next((suite for suite in self._suites if name in suite.cases), self._suites[-1])

    def run(
        self,
        patch: Patch,
        names: Sequence[str],
        mode: Mode = NORMAL,
        worker: Worker | None = None,
        seconds: float = inf,
    ) -> list[Outcome]:
        """Run cases on a patch, or recall the same run.

        Give a `worker` only to use several cores at once. Cases not reached within `seconds` are unknown.
        """
        # Trust decides how a patch is contained, so a run from before it was trusted does not count.
        key = frozenset(patch.items()), tuple(names), mode, self.sandbox.is_trusted(patch)
        if known := self._cache.get(key):
            return list(known)
        how = self._conditions(mode, names)
        how = replace(how, total_seconds=min(how.total_seconds, seconds))
        worker = worker or self.workers.of(mode)
        outcomes = self._as_may_be_seen(worker, patch, self._run(worker, patch, names, how), mode)
        # A timeout may be the machine's doing, and a worker that is closed meanwhile shows as a crash.
        if mode.is_cached and all(not each.fault or each.fault.kind == "endless" for each in outcomes):
            with self._lock:
                self._cache[key] = list(outcomes)
                if len(self._cache) > MOST_CACHED:
                    del self._cache[next(iter(self._cache))]
        return outcomes

    def discover(self, patch: Patch, mode: Mode) -> list[Outcome]:
        """Run whatever cases the suites find with the patch. In the open view, their names may be secret."""
        worker, how = self.workers.of(mode), self._conditions(mode, [])
        outcomes = [each for suite in self._suites for each in suite.discover(worker, patch, how)]
        return self._as_may_be_seen(worker, patch, outcomes, mode)

    def repeat(
        self, patch: Patch, earlier: Sequence[Outcome], most: int, mode: Mode = REPEAT
    ) -> dict[str, list[Outcome]]:
        """Run cases up to `most` times, and twice however slow they are. One process makes that cheap."""
        if not earlier:
            return {}
        seconds = sum(map(_repeat_seconds, earlier))
        times = max(2, min(most, int(REPEATING_SECONDS / seconds)))
        runs = self.run(patch, [each.name for each in earlier] * times, replace(mode, is_repeat=True))
        return {each.name: runs[index :: len(earlier)] for index, each in enumerate(earlier)}

    def compare_with_open_view(self, inside: Sequence[Outcome]) -> list[tuple[Outcome, bool]]:
        """Run the original in the open view. Return each outcome, and whether it ended as it did `inside`."""
        names = [outcome.name for outcome in inside]
        how = self._conditions(OPEN, names)
        if any(outcome.hung for outcome in inside):  # most such cases are endless in any view
            how = replace(how, busy_seconds=0.5 + SLOWDOWN * max(self._took.values(), default=0))
        # The last worker has to start anyway. Its hash seed is another, so a difference there proves nothing.
        for worker in (self.workers.last, self.workers.of(OPEN)):
            if worker.is_open:
                pairs = list(zip(inside, self._run(worker, {}, names, how), strict=True))
                if all(_ending(one) == _ending(outside) for one, outside in pairs):
                    break
        return [(self._blind(outside), _ending(one) == _ending(outside)) for one, outside in pairs]

    def refusal(self, needs: Iterable[Need]) -> SandboxRefusal | None:
        """Return the first of `needs` that was refused, and would have been met outside the sandbox."""
        return next(filter(None, (refusal(self.sandbox, need) for need in needs)), None)

    def restricts(self, patch: Patch) -> bool:
        """Return whether a patch may do less than the original."""
        sandbox = self.sandbox
        return not sandbox.confined and sandbox.is_trusted({}) and not sandbox.is_trusted(patch)

    def _conditions(self, mode: Mode, names: Sequence[str]) -> Conditions:
        how = self.conditions
        if mode.time == "short":
            took = [self._took[name] for name in names if self._took.get(name, 0) > NOTICEABLE_SECONDS]
            longest = min(how.longest, 1 + 10 * max(took, default=0))
            how = Conditions(longest, looping_seconds=longest / 10, total_seconds=30 + 10 * sum(took))
        elif mode.time == "glimpse":
            how = replace(how, seconds=GLIMPSE_SECONDS, busy_seconds=None)
        return replace(
            how,
            trace=mode.trace,
            is_brief=mode.is_brief,
            focus=mode.focus,
            calls=mode.calls,
            values=mode.values,
            is_experiment=mode.is_experiment,
            days_ago=mode.days_ago,
            watch=mode.view != "warm",
            is_thorough=mode.view == "last",
        )

    def _run(self, worker: Worker, patch: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        """Run each case with its suite, after any that it fails only in the wake of."""
        needed = {other for name in names for other in self.runs_after.get(name, ())}
        if needed - set(names):
            ordered = [name for name in self.first if name in needed or name in names]
            found = dict(zip(ordered, self._run(worker, patch, ordered, how), strict=True))
            return [found[name] for name in names]
        runs: dict[str, deque[Outcome]] = defaultdict(deque)
        for suite in self._suites:
            if own := [name for name in names if self.suite_of(name) is suite]:
                for outcome in suite.run(worker, patch, own, how):
                    runs[outcome.name].append(outcome)
        return [runs[name].popleft() for name in names]

    def _as_may_be_seen(
        self, worker: Worker, patch: Patch, outcomes: list[Outcome], mode: Mode
    ) -> list[Outcome]:
        if not worker.is_open:
            return outcomes
        outcomes = list(map(self._blind, outcomes))
        if mode != LAST:
            return outcomes
        # The closed view has a home folder that can be written, which the open one may lack.
        again = self.run(patch, [each.name for each in outcomes if each.is_unknown], REPEAT)
        # A failure there may come from what it withholds, so it excuses nothing that the original did.
        closed = {each.name: each for each in again if each.passed or patch}
        return [closed.get(each.name, each) for each in outcomes]

    def _blind(self, outcome: Outcome) -> Outcome:
        """Return an outcome without its texts and values. One that was refused something is unknown."""
        fault = outcome.fault and RunFault(outcome.fault.kind, FAILS_OUTSIDE)
        if not outcome.passed and self.refusal(own_needs(outcome)):
            fault = BLOCKED
        failure = fault.text if fault else STALE_MARKER if outcome.actual == STALE_MARKER else FAILS_OUTSIDE
        return Outcome(
            outcome.name,
            outcome.score,
            actual="passes" if outcome.passed else failure,
            file=outcome.file,
            is_test=outcome.is_test,
            fault=fault,
            skipped=outcome.skipped,
            seconds=outcome.seconds,
        )


def quickest(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Return, in their order, the cases that can be run twice in the time for repeats, and one at least."""
    by_time = sorted(outcomes, key=_repeat_seconds)
    totals = accumulate(map(_repeat_seconds, by_time))
    count = max(1, sum(2 * total <= REPEATING_SECONDS for total in totals))
    chosen = {each.name for each in by_time[:count]}
    return [each for each in outcomes if each.name in chosen]


def _repeat_seconds(outcome: Outcome) -> float:
    return outcome.seconds + (RESTART_SECONDS if outcome.fault else 0.001)


def own_needs(outcome: Outcome) -> list[Need]:
    """Return a watched case's needs, with those that arose on import only if they are evidently its own."""
    lines = {frame[:2] for frame in outcome.frames}
    never_started = outcome.skipped or (outcome.on_import and not lines)

    def is_own(need: Need) -> bool:
        is_set_up = need.path == outcome.file or PurePosixPath(need.path).name == "conftest.py"
        return not need.path or (need.path, need.line) in lines or (never_started and is_set_up)

    said = f"{outcome.error.message if outcome.error else outcome.actual}\n{outcome.output}"
    needs = [*filter(is_own, outcome.needs), *needs_in(said)]
    return sorted(needs, key=lambda need: need.kind != "port")  # which has the narrowest remedy


def _ending(outcome: Outcome) -> object:
    """Return where and how a case failed. Messages are left out, since they vary from run to run."""
    return outcome.score, outcome.error and outcome.error.classes[0], outcome.frames, outcome.test_line
