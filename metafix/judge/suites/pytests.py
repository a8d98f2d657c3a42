"""The project's own tests as cases, under pytest or unittest."""

import re
import time
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from metafix import project
from metafix.errors import NoCases, SetupError
from metafix.judge.differences import Comparison, Equality
from metafix.judge.suites import Resources, Suite
from metafix.judge.verdict import LONGEST_VALUE, NOTHING, Outcome, abridged, mishap, outcome_of
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch
from metafix.task.command import EXAMPLE, prefers_unittest, unittest_command
from metafix.task.task import Task
from metafix.text import clip
from metafix.worker.messages import (
    CollectedTest,
    Conditions,
    ItemResult,
    JobReply,
    PytestJob,
    PytestScreenJob,
    RunFault,
    ScreenJob,
    Survey,
    TestRun,
    UnittestJob,
    UnittestScreenJob,
    WantedTest,
    function_of,
    is_inside,
)
from metafix.worker.values import is_whole

COLLECTING_SECONDS = 600
LONGEST_SOURCE = 900
LARGEST_CLUE = 50_000  # the search reads `got` and `wanted` character by character
EVERYTHING = "."
_NOISE = re.compile(
    r"\n[ +]*(Use -v to get|\.\.\.Full output truncated|where <function .*> = ).*|\n\s*(?=\n)"
    r"|\n\s*Full diff:(?s:.*)"  # which pytest adds where CI is set
)
_FUNCTION = re.compile(r"<function (\S+) at 0x\w+>")
_NOT_RAISED = re.compile(r"DID NOT RAISE (?:<class ')?(?:[\w.]*\.)?(\w+)|(\w+) not raised")


class PytestSuite(Suite):
    """The tests that a task names. A file that cannot be collected is one case, until its tests pass."""

    kind, is_projects_own = "tests", True
    start_steps, case_steps = 2_500_000, 30_000

    def __init__(self, task: Task, resources: Resources) -> None:
        super().__init__(task, resources)
        self._paths = task.pytest_args  # with none, it is what a bare `pytest` runs at the project's top
        self._unittest = task.unittest
        self.cases, self.names = {}, []
        self.left_out: set[str] = set()  # tests and files that `discover` passes over
        self.survey = Survey({}, [], [], None)
        self.beyond_repair: dict[str, Outcome] = {}  # in a file that a candidate has made collectable
        # Functions whose tests' ids vary by themselves: they hold a time, say, or follow the order of a set.
        self._varying: set[str] = set()
        self._looked_up: set[tuple[Worker, str]] = set()  # on the original; each process may differ
        self._start_seconds = float(COLLECTING_SECONDS)

    @staticmethod
    def applies(task: Task) -> bool:
        return bool(task.tests)

    def source_of(self, name: str) -> str:
        test = self.survey.tests.get(name)
        return test.source if test else ""

    def can_screen(self, outcome: Outcome) -> bool:
        return outcome.name in self.survey.tests and not outcome.on_import

    def baseline(self, worker: Worker, how: Conditions) -> list[Outcome]:
        outcomes, task = self.discover(worker, {}, how), self.task
        if not outcomes and self._unittest:
            raise NoCases(f"{task.label}: unittest found no tests there")
        if not outcomes:
            error = f"{task.label}: pytest found no tests there"
            if task.pytest_args in ((), task.tests):
                error += f"; to repair a script from its crash, give the command, as in: {EXAMPLE}"
            raise NoCases(error)
        if copy := self.survey.installed_copy:
            name, origin, own = copy
            raise SetupError(
                f"the tests import {name} from {origin}, not from {project.relative(Path(own), task.root)}, "
                "so no patch would reach them; install this project in editable mode: "
                f"{task.python} -m pip install -e ."
            )
        if outcomes[0].error and outcomes[0].error.module == "pytest" and not self._unittest:
            raise SetupError(
                f"pytest is not installed in {task.python}; install it there, "
                "or name the project's interpreter with --python"
            )
        return outcomes

    def discover(self, worker: Worker, changes: Patch, how: Conditions) -> list[Outcome]:
        """Run one session, much as the user's own would be."""
        started, how = time.monotonic(), replace(how, start_seconds=COLLECTING_SECONDS)
        everything = [WantedTest(EVERYTHING, is_container=True)]
        reply = worker.run(
            replace(self._job(everything, how), survey=True, left_out=list(self.left_out)), changes
        )
        self.survey = reply.survey or self.survey
        overhead = time.monotonic() - started - sum(result.seconds for result in reply.results)
        # Enough for a cold start on a busy machine, yet a candidate that hangs on import is soon dropped.
        self._start_seconds = 10 + 4 * overhead
        outcomes = list(map(self._outcome, _with_import_needs(reply)))
        self.names = [outcome.name for outcome in outcomes]
        return outcomes

    def run(self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        results = self._results(worker, changes, names, how)
        missing = [r.name for r in results if r.value and r.value.ending == "missing"]
        if changes and (unexplained := [n for n in missing if (worker, n) not in self._looked_up]):
            self._results(worker, {}, unexplained, how)
            if any(map(self._varies, unexplained)):
                results = self._results(worker, changes, names, how)
        by_name: dict[str, deque[Outcome]] = defaultdict(deque)
        for result in results:
            by_name[self._shown(result.name)].append(self._outcome(result))
        return [
            by_name[name].popleft() if name in self.survey.tests else self._summed(name, by_name, worker)
            for name in names
        ]

    def screen_job(self, job: ScreenJob) -> ScreenJob:
        """Return the job as one that runs in a session of the tests."""
        session = self._job([], job.how)
        if isinstance(session, UnittestJob):
            return UnittestScreenJob(**vars(job), arguments=session.arguments, folder=session.folder)
        return PytestScreenJob(**vars(job), arguments=session.arguments)

    def _job(self, items: Sequence[WantedTest], how: Conditions) -> PytestJob:
        if not (command := self._unittest):
            return PytestJob(items, how, self._paths)
        root = self.task.root
        script = None if command.module else command.script(self.task.python)
        start = [project.relative(script, root)] if script else ["-m", command.module]
        # Django would ask before it replaces the database of a run that was cut short.
        more = ["--noinput"] if command.is_django_test else []
        return UnittestJob(
            items, how, [*start, *command.arguments, *more], folder=project.relative(command.folder, root)
        )

    def _results(
        self, worker: Worker, changes: Patch, names: Sequence[str], how: Conditions
    ) -> list[ItemResult[TestRun]]:
        tests = self.survey.tests
        items = [
            # A candidate must not get rid of a failing parameter by putting another in its place.
            WantedTest(
                name,
                tests[name].position if not changes or self._varies(name) else None,
                is_shuffled=worker.is_fresh and self._varies(name),
            )
            if name in tests
            else WantedTest(self._container(name), is_container=True)
            for name in names
        ]
        is_few = len(set(names)) <= len(self.names) / 2 and tests.keys() >= set(names)
        is_cold = worker.is_fresh or worker.is_open
        how = replace(how, start_seconds=COLLECTING_SECONDS if is_cold else self._start_seconds)
        reply = worker.run(replace(self._job(items, how), narrow=is_few and not how.is_thorough), changes)
        results = _with_import_needs(reply)
        if not changes:
            self._looked_up.update((worker, result.name) for result in results)
            self._varying.update(function_of(r.name) for r in results if r.value and r.value.is_renamed)
        return results

    def _varies(self, name: str) -> bool:
        return function_of(name) in self._varying

    def _shown(self, name: str) -> str:
        """Return a case's name. A session that failed as a whole goes by the paths that it was given."""
        return " ".join(self.task.tests) if name == EVERYTHING and self._paths else name

    def _container(self, name: str) -> str:
        return EVERYTHING if name == self._shown(EVERYTHING) and self.names == [name] else name

    def _summed(self, name: str, by_name: dict[str, deque[Outcome]], worker: Worker) -> Outcome:
        """Return one outcome for a file or folder that the original could not collect."""
        container = self._container(name)
        parts = [part for inner, runs in by_name.items() if is_inside(inner, container) for part in runs]
        if not parts:
            return Outcome(name, 0.0, actual="holds no test", file=name.partition("::")[0], skipped=True)
        # What never reached editable code and could not be loaded, or lacks something, is no patch's to mend.
        foreign = {
            part.name: part
            for part in parts
            if part.error and not (part.frames or part.error.about) and (part.on_import or part.error.module)
        }
        if not worker.is_open:
            self.beyond_repair.update(foreign)
        counted = [part for part in parts if not part.skipped and part.name not in foreign] or parts
        failures = [part for part in counted if not part.passed]
        is_loaded = not any(part.on_import or part.skipped for part in failures)
        shown = (failures or counted)[0]
        return replace(
            shown,
            name=name,
            file=name.partition("::")[0],
            is_test="::" in name,
            score=(is_loaded + len(counted) - len(failures)) / (1 + len(counted)),
            seconds=sum(part.seconds for part in parts),
            trace=shown.trace and replace(shown.trace, lines=_lines_run(parts)),
            parts=tuple(counted) if [part.name for part in counted] != [name] else (),
        )

    def _outcome(self, result: ItemResult[TestRun]) -> Outcome:
        name, run = self._shown(result.name), result.value or TestRun("failed")
        test = self.survey.tests.get(name) or CollectedTest(0, doctest=run.doctest)
        if run.ending == "missing":
            result = replace(result, fault=RunFault("crash", "is no longer collected"))
        elif run.ending == "passed" and run.doctest != test.doctest:
            result = replace(result, fault=RunFault("crash", "is a doctest that the patch changed"))
        statement = run.remark if run.ending == "failed" else ""
        is_clue = run.compared and len(repr(run.compared)) <= LARGEST_CLUE
        got, wanted = run.compared if is_clue else (NOTHING, NOTHING)
        unmet = _NOT_RAISED.search(result.error.message) if result.error else None
        outcome = outcome_of(
            name,
            result,
            float(result.returned and run.ending == "passed"),
            "",
            f"passes this line: {statement}" if statement else "passes",
            run.remark or "passes",
            got=got,
            wanted=wanted,
            wanted_error=unmet[1] or unmet[2] if unmet else "",
            inputs=tuple(test.texts),
            file=name.partition("::")[0],
            is_test="::" in name,
            skipped=run.ending == "skipped",
            comparison=_comparison(run),
            test_line=run.line,
            statement=clip(statement, LONGEST_VALUE),
            parameters=clip(_parameters(test), LONGEST_VALUE),
        )
        actual = abridged(_assertion(result) or outcome.actual, outcome.comparison)
        return replace(outcome, given=_given(name, test, statement), actual=actual)


class OtherTests(PytestSuite):
    """What the project's own runner finds at its top, less the tests that the task names."""

    def __init__(self, task: Task, resources: Resources, named: Collection[str]) -> None:
        super().__init__(task, resources)
        self._resources, self._paths, self.left_out = resources, (), set(named)
        if task.pytest_args == task.tests and not any("::" in path for path in task.tests):
            # Whole files need not even be collected.
            self.left_out |= {name.partition("::")[0] for name in named}

    def afresh(self) -> "OtherTests":
        """Return the same suite, knowing nothing that any view has shown."""
        suite = OtherTests(self.task, self._resources, self.left_out)
        suite._unittest = self._unittest
        return suite

    def may_notice(self, worker: Worker, tree: Path, patch: Patch) -> bool:
        """Return whether they are worth running. Beside plain cases, they may be about something else."""
        if self.task.unittest or prefers_unittest(tree, lambda: self.task.python):
            self._unittest = unittest_command(tree)
        if self.task.tests:
            return bool(self.task.pytest_args or self.task.unittest)  # or else the task names them all
        files = project.test_files(tree)
        if self.task.command or not files:
            return bool(files)
        stems = "|".join(re.escape(Path(path).stem) for path in patch)
        importing = re.compile(rf"^\s*(from|import) .*\b({stems})\b", re.MULTILINE)
        if any(importing.search(file.read_text(errors="replace")) for file in files):
            return True
        how = Conditions(1, start_seconds=COLLECTING_SECONDS)
        survey = worker.run(replace(self._job([WantedTest("")], how), survey=True), {}).survey
        return survey is not None and not set(patch).isdisjoint(survey.imported)


def _lines_run(outcomes: Sequence[Outcome]) -> dict[str, list[int]]:
    lines: dict[str, set[int]] = defaultdict(set)
    for path, numbers in (item for each in outcomes if each.trace for item in each.trace.lines.items()):
        lines[path].update(numbers)
    return {path: sorted(numbers) for path, numbers in lines.items()}


def _with_import_needs(reply: JobReply[TestRun]) -> list[ItemResult[TestRun]]:
    """Return the results, each with the needs of the imports.

    A skipped test also gets all that the session was refused before it, since a hook or a cached fixture
    may have skipped it for that.
    """
    on_import, results = [need for need in reply.needs if need.path], []
    earlier = dict.fromkeys(replace(need, path="") for need in reply.needs if need.kind != "variable")
    for result in reply.results:
        earlier |= dict.fromkeys(need for need in result.needs if need.kind != "variable")
        is_skipped = result.value and result.value.ending == "skipped"
        results.append(replace(result, needs=[*result.needs, *on_import, *(earlier if is_skipped else ())]))
    return results


def _comparison(run: TestRun) -> Comparison | None:
    if len(run.compared) != 2 or not all(map(is_whole, run.compared)):
        return None
    left, right = run.compared  # which is the expected one is only a convention
    return Comparison(left, right, Equality("python"), ("left", "right"))


def _assertion(result: ItemResult[TestRun]) -> str:
    """Return pytest's account of a test's own assertion, as opposed to one in the project's code."""
    error, is_in_test = result.error, not result.frames and not result.on_import
    if not error or not is_in_test or {"AssertionError", "Failed"}.isdisjoint(error.classes):
        return ""
    return _FUNCTION.sub(r"\1", _NOISE.sub("", error.message)) or mishap(result)


def _parameters(test: CollectedTest) -> str:
    return ", ".join(f"{key}={value}" for key, value in test.parameters.items())


def _given(name: str, test: CollectedTest, statement: str) -> str:
    source = test.source.rstrip()
    if len(source) > LONGEST_SOURCE and statement and statement in source:
        # What follows the failing line never ran, and clipping keeps the end of what is left.
        source = source[: source.index(statement) + len(statement) + 100].rpartition("\n")[0]
    source, parameters = clip(source, LONGEST_SOURCE) or name, _parameters(test)
    return f"{source}\n{clip(f'with {parameters}', LONGEST_VALUE)}" if parameters else source
