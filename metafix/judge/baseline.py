"""Sorts the cases by how the original does: targets, kept, and set aside as no fault of the code."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from pathlib import Path, PurePosixPath

from metafix.ddmin import ddmin
from metafix.judge.locate import locate, traced
from metafix.judge.runner import (
    BLOCKED,
    FAILS_OUTSIDE,
    OPEN,
    REPEAT,
    TRACE_FAILING,
    Runner,
    own_needs,
    quickest,
)
from metafix.judge.verdict import Outcome
from metafix.records import SetAside
from metafix.sandbox.environment import inspected
from metafix.sandbox.refusals import LEAVE_THE_SANDBOX
from metafix.source.definitions import definitions
from metafix.source.imports import is_replaceable
from metafix.source.workspace import Workspace
from metafix.text import counted, one_line
from metafix.worker.messages import Need

# A quick test that fails three times in ten outlasts these once in 100,000 runs.
REPEATS = 9
SEPARATE_RUNS = 9
MOST_ORDERS_TRIED, BISECTING_SECONDS = 5, 30
OPEN_RUNS = 3  # in which a case must fail, before the sandbox is blamed for its passing
MOST_COMPARISONS = 10
DECLARATIONS = ("pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "*requirements*.txt", "requirements/*")
GIVE_IT_LONGER = "give it longer with --case-seconds"
PASS_IT_IN = f"use --env NAME, or {LEAVE_THE_SANDBOX}"


def flaky(name: str) -> SetAside:
    cause = "is flaky: it both passes and fails on the same code"
    return SetAside(name, cause, "make it pass or fail the same way every time")


def fails_only_outside(name: str) -> SetAside:
    return SetAside(name, f"passes in the sandbox, and {FAILS_OUTSIDE}", PASS_IT_IN, keeps_pytest_red=True)


class Baseline:
    def __init__(self, runner: Runner, workspace: Workspace, first: list[Outcome]) -> None:
        self._runner, self._sandbox, self._workspace = runner, runner.sandbox, workspace
        self.outcomes = first  # the targets and the kept
        self.set_aside: dict[str, SetAside] = {}
        self.scores_outside: dict[str, float] = {}  # of those set aside, in the open view
        self.warnings: list[str] = []

    @property
    def targets(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    def sort(self) -> None:
        """Set aside each case whose failure says nothing about the code."""
        open_view = self._runner.workers.open
        self.drop(self.evident_cause(outcome) for outcome in self.targets if outcome.is_unknown)
        self.drop(self._flaky())
        if open_view:
            self._drop_those_changed_by_sandbox()
        self.drop(map(self.evident_cause, self.targets))
        self.outcomes = [outcome for outcome in self.outcomes if not outcome.skipped]
        self.drop(_merely_slow(self.targets))
        if open_view:
            if not self.targets:
                self._agree_with_open_view()
            open_view.restart()  # which ends its process: it is seldom needed again

    def drop(self, cases: Iterable[SetAside | None]) -> None:
        self.set_aside |= {case.name: case for case in cases if case}
        self.outcomes = [outcome for outcome in self.outcomes if outcome.name not in self.set_aside]

    def evident_cause(self, outcome: Outcome) -> SetAside | None:
        """Return why a case is set aside, if how it ended shows that."""
        name, error, fault = outcome.name, outcome.error, outcome.fault and outcome.fault.kind
        is_elsewhere = not outcome.frames and not outcome.call  # than in editable code
        if outcome.skipped:
            return None
        if outcome.is_unknown or (fault == "endless" and is_elsewhere):
            return SetAside(name, outcome.actual, GIVE_IT_LONGER, not_run=True)
        if fault == "memory" and is_elsewhere:
            return SetAside(name, outcome.actual, "run it on a machine with more memory", not_run=True)
        if error and error.module and (not outcome.frames or self._is_package(error.module, outcome)):
            remedy = f"install it in {self._sandbox.python}, or name the project's interpreter with --python"
            return SetAside(name, f"needs the missing module {error.module}", remedy, keeps_pytest_red=True)
        if outcome.on_import and is_elsewhere and not (error and error.about):
            cause = f"cannot be collected: {one_line(outcome.actual.removeprefix('on import, '), 300)}"
            return SetAside(name, cause, "mend the test or its set-up", keeps_pytest_red=True)
        return None

    def _is_package(self, module: str, outcome: Outcome) -> bool:
        """Return whether a missing module is one to install, and not a typo or one that has been moved."""
        files, top = self._workspace.files, module.partition(".")[0]
        importer = files[outcome.frames[-1].path].text
        own = {part for path in files for part in PurePosixPath(path).with_suffix("").parts}
        if top in own and top != module:
            return False
        installed = (folder / top / "__init__.py" for folder in inspected(self._sandbox.python).folders)
        if top != module and any(map(Path.exists, installed)):  # its present version lacks this part
            return False
        if _is_declared(top, self._sandbox.tree):
            return True
        is_near = get_close_matches(top, [*own, *sys.stdlib_module_names], cutoff=0.85)
        if is_near or is_replaceable(module, importer):
            return False
        names = _taken_from(module, importer)
        texts = (file.text for file in files.values() if all(name in file.text for name in names))
        return not names or not any(names <= {each.name for each in definitions(text)} for text in texts)

    def _flaky(self) -> Iterator[SetAside]:
        runner = self._runner
        targets = [each for each in self.targets if not (each.hung or each.on_import or each.skipped)]
        repeats = runner.repeat({}, quickest([each for each in targets if not each.is_slow]), REPEATS)
        # The traced run, which is cached for later, is also a repeat in another process.
        names = [each.name for each in self.targets if not (each.hung or each.skipped)]
        can_trace = all(runner.suite_of(name).can_trace for name in names)
        passing = {o.name for o in runner.run({}, names, TRACE_FAILING if can_trace else REPEAT) if o.passed}
        passing.update(name for name, runs in repeats.items() if any(run.passed for run in runs))
        # A case may leave something behind for its own repeat, so only its first run in a process counts.
        wavering = [each.name for each in targets if each.name in passing]
        seen = {name: {run.passed for run in repeats.get(name, [])[:1]} for name in wavering}
        for _ in range(SEPARATE_RUNS):
            for outcome in runner.run({}, [name for name in seen if len(seen[name]) < 2], REPEAT):
                seen[outcome.name].add(outcome.passed)
        for name, passes in seen.items():
            if passes == {True} and (others := self._culprits(name)):
                runner.runs_after[name] = others
            elif True in passes:
                yield flaky(name)

    def _culprits(self, name: str) -> list[str]:
        """Return few of the earlier cases that make a case fail which passes alone, and warn of them."""
        names = [outcome.name for outcome in self.outcomes]
        before = names[: names.index(name)]

        def fails_after(others: list[str]) -> bool:
            return not self._runner.run({}, [*others, name], REPEAT)[-1].passed

        if len(self._runner.runs_after) >= MOST_ORDERS_TRIED:
            return before
        if not before or not all(fails_after(before) for _ in range(2)):
            return []
        others = ddmin(before, fails_after, seconds=BISECTING_SECONDS)
        after = others[0] if len(others) == 1 else counted(len(others), "other case")
        self.warnings.append(f"the order matters: {name} passes alone and fails after {after}")
        return others

    def _drop_those_changed_by_sandbox(self) -> None:
        """Compare the targets with the open view, and again while it blocks some of them.

        Code may remember a refusal, so that a case meets it only when the earlier ones are gone.
        """
        for _ in range(MOST_COMPARISONS):
            found = list(self._changed_by_sandbox(self.targets)) if self.targets else []
            self.drop(found)
            if not any(each.not_run for each in found):
                return
        cause = "may need what the sandbox blocks, as the cases before it do"
        self.drop([SetAside(each.name, cause, LEAVE_THE_SANDBOX, not_run=True) for each in self.targets])

    def _changed_by_sandbox(self, targets: Sequence[Outcome]) -> Iterator[SetAside]:
        compared = self._runner.compare_with_open_view(targets)
        needs = self._needs(targets)
        for inside, (outside, ends_alike) in zip(targets, compared, strict=True):
            if found := self._what_it_lacks(inside, outside, ends_alike, needs[inside.name]):
                self.scores_outside[inside.name] = outside.score
                yield found

    def _what_it_lacks(
        self, inside: Outcome, outside: Outcome, ends_alike: bool, needs: Sequence[Need]
    ) -> SetAside | None:
        """Return what the sandbox kept from a case, if anything. When off, it keeps only variables."""
        name, is_on = inside.name, self._sandbox.is_on
        variable = next((need.what for need in needs if need.kind == "variable"), "")
        cause, remedy = "needs a file or variable that the sandbox withholds", PASS_IT_IN
        if variable:
            export = "" if variable in os.environ else f"export {variable} and "
            cause, remedy = (
                f"needs the withheld variable {variable}",
                f"{export}pass it with --env {variable}",
            )
        if is_on and (blocked := self._runner.refusal(needs)):
            return SetAside(name, *blocked, not_run=not outside.passed)
        if outside.fault == BLOCKED:
            if is_on:
                return SetAside(name, BLOCKED.text, LEAVE_THE_SANDBOX, not_run=True)
            return SetAside(name, cause, remedy, not_run=True) if variable else None
        if outside.passed or outside.skipped:
            return None if inside.skipped and outside.skipped else SetAside(name, cause, remedy)
        if inside.skipped or not (ends_alike or inside.fault or outside.fault):
            return SetAside(name, f"{cause}, and fails with it too", remedy, keeps_pytest_red=True)
        return None

    def _needs(self, targets: Sequence[Outcome]) -> dict[str, list[Need]]:
        """Return each case's needs, with those of the constants that it reads, which were made on import."""
        needs = {outcome.name: own_needs(outcome) for outcome in targets}
        on_import = {need for each in targets for need in each.needs if need.path in self._workspace.files}
        on_import = {need for need in on_import if need.kind == "variable" or self._runner.refusal([need])}
        if not on_import:
            return needs
        for outcome in traced(partial(self._runner.run, {}), targets):
            read = {(each.path, each.definition) for each in locate(self._workspace, {}, [outcome])}
            needs[outcome.name] += (
                need
                for need in sorted(on_import, key=repr)
                for path, found in read
                if found.name and path == need.path and found.first_line <= need.line <= found.last_line
            )
        return needs

    def _agree_with_open_view(self) -> None:
        """With nothing to repair, make the passing cases those that pass under the user's own pytest."""
        names = [outcome.name for outcome in self.outcomes]
        for _ in range(OPEN_RUNS):
            names = [each.name for each in self._runner.run({}, names, OPEN) if each.failed]
        for name, score in sorted(self.scores_outside.items()):
            if score == 1:
                del self.set_aside[name]
                self.outcomes.append(Outcome(name, 1.0))
        self.drop(map(fails_only_outside, names))


def _merely_slow(targets: Sequence[Outcome]) -> Iterator[SetAside]:
    """Yield the endless tests that are not stuck where the first is, which alone was given long to finish."""
    endless = [outcome for outcome in targets if outcome.hung and not outcome.call]
    places = [{(frame.path, frame.function) for frame in outcome.frames} for outcome in endless]
    for outcome, functions in zip(endless, places, strict=True):
        if functions.isdisjoint(places[0]):
            yield SetAside(outcome.name, outcome.actual, GIVE_IT_LONGER, not_run=True)


def _is_declared(package: str, tree: Path) -> bool:
    files = (path for pattern in DECLARATIONS for path in tree.glob(pattern) if path.is_file())
    name = re.compile(rf"""(^|["'])\s*(py|python-)?{package.replace("_", "[-_]")}\b""", re.I | re.M)
    return any(name.search(path.read_text(errors="replace")) for path in files)


def _taken_from(module: str, text: str) -> set[str]:
    """Return the names that `text` imports from a module, or reads on it."""
    name = re.escape(module)
    lists = re.findall(rf"from {name} import (?:\(([^)]*)|(.*))", text)
    imported = (entry.split() for pair in lists for entry in "".join(pair).partition("#")[0].split(","))
    return {words[0] for words in imported if words} | set(re.findall(rf"(?<![\w.]){name}\.(\w+)", text))
