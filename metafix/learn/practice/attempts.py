"""Runs that write nothing and are no part of the history: each is graded, and its result is kept."""

import json
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from difflib import unified_diff
from functools import cache, partial
from pathlib import Path
from typing import Literal, Self

from metafix import project
from metafix.background import as_finished
from metafix.errors import ModelError, SetupError
from metafix.learn.episodes import was_cut_short
from metafix.learn.practice.faults import Fault
from metafix.learn.practice.grading import Grade, grade
from metafix.loop import Context, Experience
from metafix.loop.run import Run
from metafix.model.budget import Budget, OutOfBudget
from metafix.model.endpoint import find_endpoint
from metafix.records import History, Result, Version
from metafix.source.files import SourceFile
from metafix.store.database import Database
from metafix.store.store import Store, digest
from metafix.task.task import Task
from metafix.text import clip, one_line

LONGEST_PATCH = 1500
# "void" is a fault that a run does not take for a failure, as when only a flaky test caught it.
Outcome = Literal["repaired", "unconfirmed", "suggested", "missed", "wrong", "void"]


@dataclass(frozen=True, eq=False)
class Exercise:
    task: Task  # with the fault planted, if there is one
    state: str  # of the project
    fault: Fault | None = None

    @property
    def label(self) -> str:
        fault = self.fault
        return f"{fault.name} in {fault.path}::{fault.function}" if fault else self.task.label

    def under(self, **options: object) -> "Exercise":
        return replace(self, task=replace(self.task, options=self.task.options.model_copy(update=options)))


@dataclass(frozen=True)
class Attempt:
    outcome: Outcome
    calls: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    seconds: float = 0.0
    patch: str = ""  # the lines that it changed or suggested
    is_exact: bool = False
    flaw: str = ""  # of that patch; or why the task is void
    doubts: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # at the start
    asked: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # that any version changed


@dataclass(frozen=True)
class Contestant:
    """A way of repairing. Its attempts are kept under the two texts that tell it from others."""

    searching: str = ""
    asking: str = ""  # counts only where there is a model
    experience: Experience = field(default_factory=Experience)
    base_url: str | None = None  # of a model of its own
    fewest_calls: int = 0  # that a repair could take


class Attempts:
    def __init__(self, database: Database, budget: Budget, jobs: int) -> None:
        self._database, self.budget, self._jobs = database, budget, jobs
        self._folder = tempfile.TemporaryDirectory(prefix="metafix-", ignore_cleanup_errors=True)
        self._scratch, self._halt = Store(Path(self._folder.name).resolve()), threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._halt.set()
        self._scratch.database.close()
        self._folder.cleanup()

    def of(self, who: Contestant, exercises: Iterable[Exercise]) -> Iterator[tuple[Exercise, Attempt]]:
        """In the order in which they end."""
        return as_finished(partial(self.one, who), exercises, self._jobs)

    def one(self, who: Contestant, exercise: Exercise) -> Attempt:
        name, task = _name(who, exercise), digest(ascii(exercise.task.label).encode())
        for (record,) in self._database.rows("SELECT record FROM attempts WHERE name = ?", name):
            return self._database.loaded(Attempt, record)
        attempt = self._made(who, exercise)
        if attempt.outcome != "void" and not self._halt.is_set():
            self._database.rows("DELETE FROM attempts WHERE task = ? AND state != ?", task, exercise.state)
            query = "INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?)"
            self._database.rows(query, name, task, exercise.state, json.dumps(asdict(attempt)))
        return attempt

    def _made(self, who: Contestant, exercise: Exercise) -> Attempt:
        task = exercise.under(dry_run=True, base_url=who.base_url or exercise.task.options.base_url).task
        context = Context(batch_budget=self.budget, halt=self._halt)
        result = Run(task, self._scratch, context).execute(who.experience)
        if exercise.fault and (result.stop == "invalid" or result.status == "passing"):
            return Attempt("void", flaw=result.error or "no test fails for certain")
        self._refuse_if_unequal(result)
        return _graded(task, self._scratch.history(result.run or ""))

    def _refuse_if_unequal(self, result: Result) -> None:
        """A run that had less than its budget must not count against anyone."""
        if result.stop == "invalid":
            raise SetupError(f"{result.task}: {result.error}")
        if result.stop == "model_error":
            raise ModelError(result.error)
        if was_cut_short(result):
            raise OutOfBudget(result.reason, result.limit)
        self.budget.check_time()


def state_of(task: Task) -> str:
    """Return a digest of the project's code, its tests, the task file and metafix itself."""
    files = {*task.edit, *filter(None, [task.file])}
    files.update(path for path in project.walk(task.folder) if path.suffix == ".py" and task.tests)
    sums = [(project.relative(f, task.root), digest(f.read_bytes())) for f in sorted(files) if f.is_file()]
    return digest(json.dumps([_own_state(), sums]).encode())


@cache
def _own_state() -> str:
    """Return a digest of metafix's code and prompts, which change more often than its version."""
    package = Path(project.__file__).parent
    files = sorted(path for path in project.walk(package) if path.is_file())
    sums = [(project.relative(path, package), digest(path.read_bytes())) for path in files]
    return digest(json.dumps(sums).encode())


def changed_lines(before: str, after: str, context: int = 0) -> str:
    lines = list(unified_diff(before.split("\n"), after.split("\n"), n=context, lineterm=""))[3:]
    return "\n".join("@@" if line.startswith("@@") else line for line in lines)


def _name(who: Contestant, exercise: Exercise) -> str:
    task, options = exercise.task, exercise.task.options
    limits = task.limits.model_dump(exclude_unset=True)
    facts: list[object] = [who.searching, exercise.label, exercise.state, str(task.python)]
    facts += [limits | {"calls": None, "round_seconds": None}, options.no_search, options.guess]
    if not options.no_model and (endpoint := find_endpoint(who.base_url or options.base_url)):
        facts += [who.asking, who.base_url is None and endpoint.url, task.model.model_dump(), limits]
        facts += [options.seed, options.candidates, options.probes]
    return digest(json.dumps(facts, default=str, sort_keys=True).encode())


def _graded(task: Task, history: History) -> Attempt:
    result = history.result
    is_solved, suggestion = result.stop == "solved", history.version(result.suggestion_version or -1)
    whole = suggestion if suggestion and not suggestion.failures else None
    chosen = history.version(result.best_version) if is_solved else whole
    before, after = _texts(chosen) if chosen else ({}, {})
    # With no original to compare it with, the tests have the last word.
    is_exact, is_confirmed, flaw = grade(task, after) if chosen and task.planted else Grade(is_confirmed=True)
    written: Outcome = "repaired" if is_confirmed else "wrong" if flaw else "unconfirmed"
    outcome: Outcome = written if is_solved else "suggested" if whole else "missed"
    asked = [each for each in history.versions if each.prompt][-2:]
    return Attempt(
        outcome,
        result.model_calls,
        result.tokens,
        result.cost_usd,
        result.seconds,
        _patch(before, after),
        is_exact,
        flaw,
        doubts=[doubt["text"] for doubt in result.doubts],
        failures=[
            one_line("{input} should give {expected}, but gave {actual}".format(**failure), 300)
            for failure in result.failed[:2]
        ],
        asked=[
            f"Asked with {v.strategy}: {one_line(v.note, 160)}\n{clip(_patch(*_texts(v)), 400)}"
            for v in asked
        ],
        files=sorted({path for each in history.versions for path in each.after}),
    )


def _texts(version: Version) -> tuple[dict[str, str], dict[str, str]]:
    before, after = (
        {path: SourceFile(Path(path), data).text for path, data in side.items()}
        for side in (version.before, version.after)
    )
    return before, after


def _patch(before: dict[str, str], after: dict[str, str]) -> str:
    return clip("\n".join(changed_lines(before[path], after[path]) for path in after), LONGEST_PATCH)
