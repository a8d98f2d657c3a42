"""Decides whether a patch breaks anything: among the task's cases, and among the project's other tests.

Both go through `Regressions`. The last worker may be the open view, of whose outcomes the runner gives only
passes and failures. The ids of other tests that it finds may hold secrets, so their parameters stay here.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import inf
from pathlib import Path, PurePosixPath

from metafix import project
from metafix.judge.baseline import Baseline, fails_only_outside, flaky
from metafix.judge.runner import (
    FAILS_OUTSIDE,
    LAST,
    OPEN,
    REPEAT,
    TRACE_FAILING,
    Mode,
    Runner,
    own_needs,
    quickest,
)
from metafix.judge.suites.pytests import OtherTests
from metafix.judge.verdict import Objection, Outcome, Verdict
from metafix.records import SetAside
from metafix.sandbox.refusals import LEAVE_THE_SANDBOX
from metafix.source.workspace import Patch
from metafix.text import counted, one_line
from metafix.worker.messages import STALE_MARKER, function_of, is_inside

log = logging.getLogger(__name__)

REPEATS = 20
RUNS_ANYTHING = {"subprocess", "system", "popen", "importlib", "__import__", "runpy"}
# Causes and remedies for a test that was not run.
ONLY_ORIGINAL = (
    "needs a withheld file or variable, which no patch gets without an operating-system sandbox",
    "use --env NAME or --no-sandbox",
)
ONLY_CONTAINED = (
    "reaches outside the project, which the search's edits may not",
    "`metafix apply` runs it on the patch",
)
NO_VIEW = ("needs something that the sandbox blocks, or does not finish", LEAVE_THE_SANDBOX)


class Regressions:
    """Tells which of the cases that fail on a patch are its fault, by asking the same of the original."""

    def __init__(self, runner: Runner, run_all: Callable[[Patch, Mode], list[Outcome]]) -> None:
        self._runner, self._run_all = runner, run_all
        self._original: dict[Mode, list[Outcome]] = {}
        self._needs_trust: dict[str, bool] = {}
        self._is_flaky: dict[str, bool] = {}
        self._passes_alone: dict[str, bool] = {}

    def original(self, mode: Mode) -> list[Outcome]:
        """Return the original's outcomes from one whole run in that mode."""
        if mode not in self._original:
            self._original[mode] = self._run_all({}, mode)
        return self._original[mode]

    def broken(self, lost: Sequence[Outcome], mode: Mode) -> list[str]:
        """Return the cases in `lost` with which the original does better, and does so every time."""
        if not lost:
            return []
        found = _finder(lost)
        worse = [was for was in self.original(mode) if (now := found(was.name)) and now.score < was.score]
        return [was.name for was in self.steady(worse, mode)]

    def steady(self, cases: Sequence[Outcome], mode: Mode) -> list[Outcome]:
        """Return those of the cases that are not flaky on the original."""
        untried = [each for each in cases if each.name not in self._is_flaky]
        for name, runs in self._runner.repeat({}, untried, REPEATS, mode).items():
            self._is_flaky[name] = _wavers(runs)
        return [each for each in cases if not self._is_flaky[each.name]]

    def broken_alone(self, patch: Patch, lost: Sequence[Outcome]) -> set[str]:
        """Return the cases in `lost` that fail by themselves on the patch, and never so on the original."""
        failing = [each for each in self._runner.run(patch, [each.name for each in lost]) if each.failed]
        untried = [self._runner.first[each.name] for each in failing if each.name not in self._passes_alone]
        for name, runs in self._runner.repeat({}, untried, REPEATS).items():
            self._passes_alone[name] = all(each.passed for each in runs)
        return {each.name for each in failing if self._passes_alone[each.name]}

    def needing_trust(self, patch: Patch, names: Sequence[str], mode: Mode) -> list[str]:
        """Return those of the cases that the original too fails, when it is contained as the patch is."""
        if not self._runner.restricts(patch):
            return []
        untried = [name for name in names if name not in self._needs_trust]
        for outcome in self._runner.run({}, untried, replace(mode, is_experiment=True)):
            self._needs_trust[outcome.name] = not outcome.passed
        return [name for name in names if self._needs_trust[name]]


class LastJudgement:
    """Judges all but the holdout as the user's pytest would: nothing warm, lucky or hidden counts."""

    def __init__(self, runner: Runner, baseline: Baseline, others: OtherTests) -> None:
        self._runner, self._baseline, self._workers = runner, baseline, runner.workers
        self._original = Verdict(tuple(baseline.outcomes))
        self._named = Regressions(runner, self._run_named)
        self._other_suite = others
        self._other_runner = Runner(runner.workers, [others], others.task.limits)
        self._others = Regressions(self._other_runner, self._other_runner.discover)
        self.others_passed: dict[object, int] = {}  # how many, by patch
        self._ahead: dict[object, list[Outcome]] = {}  # the last worker's run of the latest likely patch

    def excused(
        self, patch: Patch, outcomes: Sequence[Outcome], mode: Mode, is_sampled: bool = False
    ) -> Verdict:
        """Return a verdict in which a kept case still passes if its failure is not the patch's fault."""
        kept, first = self._original.passing, self._runner.first
        lost = [each for each in outcomes if each.name in kept and not each.passed]
        contained = self._named.needing_trust(patch, [each.name for each in lost], REPEAT)
        excused = set(contained)
        # This runs the original again, which a sample is there to spare, and a useless patch not worth.
        if not is_sampled and any(each.passed and each.name not in kept for each in outcomes):
            failed = [each for each in lost if not each.is_unknown and each.name not in contained]
            if 2 * len(failed) < len(outcomes):  # which mostly spares a run of the whole original
                evident = self._named.broken_alone(patch, failed)
                failed = [each for each in failed if each.name not in evident]
            unsteady = {each.name for each in failed}.difference(self._named.broken(failed, mode))
            excused |= unsteady
            if mode == LAST:
                self._set_aside(sorted(unsteady))
        return Verdict(
            tuple(first[each.name] if each.name in excused else each for each in outcomes),
            is_sampled=is_sampled,
            not_run=tuple(_not_run(contained, ONLY_CONTAINED)) if mode == LAST else (),
        )

    def run_ahead(self, patch: Patch, seconds: float) -> list[Outcome] | None:
        """Make a patch's last run now, and return what that has changed.

        A failure is returned as the closed view shows it. Return None if only a whole run there can tell.
        """
        try:
            last = self._run_named(patch, LAST, seconds)
        finally:
            self._workers.last.restart()
        if not any(each.is_unknown for each in last):
            self._ahead = {frozenset(patch.items()): last}
        judged = {each.name for each in self._original.outcomes}
        names = [each.name for each in last if each.name in judged and not each.passed]
        failing = self._runner.run(patch, names, seconds=seconds)
        if any(each.passed for each in failing):
            return None
        fixed = [each for each in last if each.passed and each.name not in self._original.passing]
        return fixed + failing

    def verdict(self, patch: Patch) -> Verdict:
        last = self._ahead.get(frozenset(patch.items())) or self._run_named(patch, LAST)
        runs = {outcome.name: outcome for outcome in last}
        verdict = self.excused(patch, [runs[each.name] for each in self._original.outcomes], LAST)
        if verdict.breaks(self._original):
            log.info("the patch breaks a kept case in its last judgement")
            return replace(verdict, not_run=())
        if objection := self._passes_by_chance(patch, verdict) or self._breaks_set_aside(runs):
            verdict = replace(verdict, objections=(objection,))
        else:
            self._baseline.drop(_stale_markers(runs.values()))
            verdict = replace(verdict, not_run=(*verdict.not_run, *self._set_aside_and_not_run(patch, runs)))
            if self._other_suite.may_notice(self._workers.last, self._runner.sandbox.tree, patch):
                verdict = self._with_other_tests(patch, verdict)
        if not verdict.not_run:
            return verdict
        tests = {test.name: test for test in verdict.not_run}
        reaching = may_reach(self._other_suite.task.root, self._runner.sandbox.tree, tests, patch)
        return replace(verdict, not_run=tuple(test for name, test in tests.items() if name in reaching))

    def _run_named(self, patch: Patch, mode: Mode, seconds: float = inf) -> list[Outcome]:
        """Run the cases that do not count too, since the user's own pytest will."""
        wanted = {each.name for each in self._original.outcomes} | self._baseline.scores_outside.keys()
        names = [name for name, first in self._runner.first.items() if name in wanted or not first.fault]
        return self._runner.run(patch, names, mode, seconds=seconds)

    def _set_aside(self, unsteady: Sequence[str]) -> None:
        """Set aside kept cases that the original has now failed: by chance, or always in the open view."""
        self._baseline.drop(map(flaky, unsteady))
        if self._workers.last.is_open:
            steady = self._named.steady([self._runner.first[name] for name in unsteady], REPEAT)
            outside = self._runner.run({}, [each.name for each in steady], OPEN)
            self._baseline.drop(fails_only_outside(each.name) for each in outside if each.failed)

    def _passes_by_chance(self, patch: Patch, verdict: Verdict) -> Objection | None:
        fixed = [each for each in verdict.outcomes if each.passed and each.name not in self._original.passing]
        chosen = quickest([each for each in fixed if not each.is_slow])
        for name, runs in self._runner.repeat(patch, chosen, REPEATS // 2).items():
            if _wavers(runs):
                return Objection(
                    "confirmation", f"{name} now passes only by chance. It must pass every time."
                )
        return None

    def _breaks_set_aside(self, runs: dict[str, Outcome]) -> Objection | None:
        if self._workers.last.is_open:
            for name, score in self._baseline.scores_outside.items():
                if runs[name].score < score:
                    return Objection("other tests", f"It breaks {name}, which now {FAILS_OUTSIDE}.")
        return None

    def _set_aside_and_not_run(self, patch: Patch, runs: dict[str, Outcome]) -> Iterator[SetAside]:
        set_aside, scores = self._baseline.set_aside, self._baseline.scores_outside
        yield from (each for each in set_aside.values() if each.not_run)
        if not self._workers.last.is_open:
            yield from _not_run([name for name in scores if scores[name]], ONLY_ORIGINAL)
        yield from _passed_without_variable(runs.values())
        failing = [run for name, run in runs.items() if not run.passed and set_aside.get(name) == flaky(name)]
        for name, repeats in self._runner.repeat(patch, failing, REPEATS).items():
            if not any(each.passed for each in repeats):
                yield replace(flaky(name), not_run=True)

    def _with_other_tests(self, patch: Patch, verdict: Verdict) -> Verdict:
        found, broken, unjudged = self._run_other_tests(patch)
        if broken and self._runner.restricts(patch):
            # Now that the original has run them, the commands that they start are allowed.
            found, broken, unjudged = self._run_other_tests(patch)
        self._baseline.drop(_stale_markers(found))
        contained = self._others.needing_trust(patch, broken, LAST)
        broken = [name for name in broken if name not in contained]
        not_run = [*_passed_without_variable(found), *unjudged, *_not_run(contained, ONLY_CONTAINED)]
        left_out = self._other_suite.left_out
        self.others_passed[frozenset(patch.items())] = sum(o.passed and o.file not in left_out for o in found)
        return replace(
            verdict,
            objections=(self._objection(patch, broken),) if broken else (),
            not_run=(*verdict.not_run, *(replace(each, name=function_of(each.name)) for each in not_run)),
        )

    def _run_other_tests(self, patch: Patch) -> tuple[list[Outcome], list[str], list[SetAside]]:
        """Return their outcomes, those that the patch breaks, and those that no view can judge."""
        # The patch goes first: if all pass, or are skipped on the original too, that need not run in full.
        found = self._other_runner.discover(patch, LAST)
        lost = [each for each in found if not each.passed]
        if all(each.skipped and each.is_test for each in lost):
            before = self._other_runner.run({}, [each.name for each in lost], LAST)
            if all(each.skipped for each in before):
                return found, [], list(self._unjudged(before))
        passing = {each.name for each in found if each.passed}
        before = [
            each for each in self._others.original(LAST) if not each.passed and each.name not in passing
        ]
        if any(each.name == "." for each in before):
            self._baseline.warnings.append("the project's other tests could not be run; `pytest` shows why")
        return found, self._others.broken(lost, LAST), list(self._unjudged(before))

    def _unjudged(self, failing: Sequence[Outcome]) -> Iterator[SetAside]:
        """Yield those of the original's failures in the last worker that only the sandbox may have caused."""
        runner, others = self._other_runner, []
        for was in failing:
            if was.is_unknown or (runner.sandbox.is_on and runner.refusal(own_needs(was))):
                yield from _not_run([was.name], NO_VIEW)
            else:
                others.append(was.name)
        if self._workers.open and not self._workers.last.is_open:
            yield from _not_run(
                [run.name for run in runner.run({}, others, OPEN) if run.passed], ONLY_ORIGINAL
            )

    def _objection(self, patch: Patch, broken: Sequence[str]) -> Objection:
        """Describe the first broken test as the closed view shows it, since only that may be told."""
        suite, name = self._other_suite.afresh(), broken[0]
        closed = Runner(self._workers, [suite], suite.task.limits)
        now = _finder([each for each in closed.discover(patch, REPEAT) if not each.passed])(name)
        shown = one_line(name if now and now.name == name else function_of(name), 300)
        others = f" and {counted(len(broken) - 1, 'more test')}" if len(broken) > 1 else ""
        start = f"It breaks {shown}{others}, which must still pass"
        if not now:
            return Objection("other tests", f"{start}: it {FAILS_OUTSIDE}")
        quoted = closed.run(patch, [now.name], TRACE_FAILING)
        return Objection("other tests", f"{start}: {now.actual}\n{now.given}", tuple(quoted))


def _finder(outcomes: Sequence[Outcome]) -> Callable[[str], Outcome | None]:
    """Return a function that finds a case's outcome, or that of the file or class which holds it."""
    by_name = {each.name: each for each in outcomes}
    tests = [each for each in outcomes if each.file]
    return lambda name: (
        by_name.get(name) or next((each for each in tests if is_inside(name, each.name)), None)
    )


def _wavers(runs: Sequence[Outcome]) -> bool:
    """Return whether a case fails and passes again. One that goes on failing may just be unfit to repeat."""
    passes = [True, *(outcome.passed for outcome in runs if not outcome.is_unknown)]
    return len(list(groupby(passes))) > 2


def _stale_markers(outcomes: Collection[Outcome]) -> list[SetAside]:
    remedy = "remove its xfail or expectedFailure marker along with the patch, or the suite stays red"
    names = [function_of(each.name) for each in outcomes if each.actual == STALE_MARKER]
    return [SetAside(name, STALE_MARKER, remedy, keeps_pytest_red=True) for name in names]


def _not_run(names: Sequence[str], why: tuple[str, str]) -> list[SetAside]:
    return [SetAside(name, *why, not_run=True) for name in names]


def _passed_without_variable(outcomes: Collection[Outcome]) -> Iterator[SetAside]:
    """Yield the cases that asked for a withheld variable, and so may end otherwise under pytest."""
    for outcome in outcomes:
        if outcome.passed and any(need.kind == "variable" and not need.path for need in outcome.needs):
            yield from _not_run([outcome.name], ONLY_ORIGINAL)


def may_reach(root: Path, tree: Path, tests: Collection[str], changed: Collection[str]) -> set[str]:
    """Return those of `tests` that may run a changed file, given by its path from `root`.

    A file is taken to run whatever it mentions, by the name of a module or of a folder around it. One that
    can start a program or load code by a computed name may run anything.
    """
    files = {project.relative(path, root): path for path in project.walk(tree) if path.suffix == ".py"}
    words = {name: _words(path) for name, path in files.items()}
    reaching = {*changed, *(name for name in files if RUNS_ANYTHING & words[name])}
    pending = list(reaching)
    while pending:
        path = PurePosixPath(pending.pop())
        is_test = project.is_test_or_setup(root / path, tree)
        names = {path.stem} if is_test else {path.stem, *path.parent.parts}
        for other, mentioned in words.items():
            is_below = path.name == "conftest.py" and PurePosixPath(other).is_relative_to(path.parent)
            if other not in reaching and (is_below or not names.isdisjoint(mentioned)):
                reaching.add(other)
                pending.append(other)
    return {test for test in tests if (file := test.partition("::")[0]) in reaching or file not in files}


def _words(path: Path) -> set[str]:
    try:
        return set(re.findall(r"\w+", path.read_text(errors="replace")))
    except OSError:
        return set()
