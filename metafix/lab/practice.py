"""Plants faults in a throwaway view of the project, and attempts those that the tests catch."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import islice
from math import ceil
from pathlib import Path
from queue import SimpleQueue

from metafix import project
from metafix.background import as_finished, cores
from metafix.errors import SetupError, Unusable
from metafix.judge.judge import Judge
from metafix.judge.runner import LINES, QUICK
from metafix.lab.faults import PlantedFault, mistakes, shuffled, undone_commit
from metafix.lab.trial import Attempt, Attempts, Contestant, Exercise, state_of
from metafix.learn.learner import Learner
from metafix.loop import make_client
from metafix.model.budget import Budget, OutOfBudget
from metafix.records import Listener, Notice
from metafix.sandbox.client import Worker
from metafix.source.definitions import is_python
from metafix.source.document import Document
from metafix.source.history import MOST_COMMITS, recent_changes
from metafix.source.workspace import Workspace
from metafix.store import trust
from metafix.store.store import Store
from metafix.task.schema import total_limits
from metafix.task.task import Task
from metafix.text import counted

FIRST_TESTS = 30
TRIES_FOR_EACH, FURTHER_TRIES = 5, 20  # so that code with few tests comes to an end


class Practice:
    def __init__(
        self,
        store: Store,
        tasks: Sequence[Task],
        jobs: int | None,
        totals: Mapping[str, float | None],
        emit: Listener,
    ) -> None:
        self._store, self._tasks, self._jobs, self._emit = store, tasks, jobs, emit
        self._totals = total_limits(**totals)
        budget = Budget(tasks[0].limits, Budget(self._totals, flag="--total-"))
        self._model = make_client(tasks[0], budget, lambda text: emit(Notice(text, is_warning=True)))
        if tasks[0].options.no_search and not self._model:
            raise SetupError("with --no-search and no model, nothing can propose a repair")
        self.exercises: list[Exercise] = []
        self.uncaught: list[PlantedFault] = []
        self.results: dict[Exercise, Attempt] = {}
        self.stopped = ""  # why some exercises have no result

    def plant(self, count: int, within: list[Path], share: slice) -> None:
        """Plant `count` faults across the tasks, and only `within` these paths if any are given.

        Every shard plants them all and keeps its `share`, so that the shares are of the same faults.
        """
        for index, task in enumerate(self._tasks):
            try:
                if wanted := ceil((count - len(self.exercises)) / (len(self._tasks) - index)):
                    self._plant_in(task, wanted, within)
            except SetupError as error:
                if len(self._tasks) == 1:
                    raise
                self._emit(Notice(f"left out {error}", is_warning=True))
        if not self.exercises and not self.uncaught:
            raise SetupError("there is no working function here to plant a fault in")
        caught, missed = counted(len(self.exercises), "fault"), len(self.uncaught)
        self._emit(Notice(f"The tests catch {caught}, and let {missed} through."))
        self.exercises, self.uncaught = self.exercises[share], self.uncaught[share]

    def attempt(self, report: Callable[[Exercise, Attempt], None]) -> None:
        """Repair each fault as `run` would, with what has been learned. Nothing is added to that."""
        model, learner = self._model, Learner(self._tasks[0], self._store)
        self._emit(Notice(f"Repairing with {model.name if model else 'the built-in search alone'}."))
        budget, jobs = Budget(self._totals, flag="--total-"), self._jobs or (1 if model else cores())
        try:
            with Attempts(self._store.database, budget, jobs) as attempts:
                for exercise, attempt in attempts.of(Contestant(learner.recall()), self.exercises):
                    self.results[exercise] = attempt
                    report(exercise, attempt)
        except OutOfBudget as error:
            self.stopped = str(error)
        for notice in learner.closing_notices():
            self._emit(notice)

    def _plant_in(self, task: Task, count: int, within: list[Path]) -> None:
        if task.is_prompt:
            raise SetupError(f"{task.label}: its target is a prompt, and faults are planted in code")
        self._emit(Notice(f"Planting faults for {task.label}."))
        state, rows, jobs = state_of(task), self._store.database.rows, self._jobs or cores()
        paths = [project.relative(task.file, task.root)] if task.file else ["pytest", *task.pytest_args]
        paths = task.unittest.argv if task.unittest else paths
        seal = trust.seal_of(paths, self._store.folder)
        # What an earlier sitting found out counts only if this store recorded it for these very paths.
        query = "SELECT name, is_caught FROM faults WHERE state = ? AND json_extract(record, '$.seal') = ?"
        verdicts = dict(rows(query, state, seal))
        with Judge(task) as judge, ExitStack() as workers:
            catcher = _Catcher(judge)
            for _ in range(jobs):
                catcher.idle.put(workers.enter_context(Worker(judge.sandbox, judge.workspace)))
            faults = (
                replace(each, task=task.label, paths=paths, seal=seal) for each in catcher.faults(within)
            )
            waiting = islice(faults, TRIES_FOR_EACH * count + FURTHER_TRIES)
            # In batches, so that which faults are kept depends on the seed and not on the timing.
            while batch := list(islice(waiting, count)):
                new = [fault for fault in batch if fault.name not in verdicts]
                for fault, is_caught in as_finished(catcher.is_caught, new, jobs):
                    verdicts[fault.name], record = is_caught, json.dumps(asdict(fault))
                    rows(
                        "INSERT OR REPLACE INTO faults VALUES (?, ?, ?, ?)",
                        fault.name,
                        state,
                        is_caught,
                        record,
                    )
                for fault in batch:
                    if verdicts[fault.name]:
                        planted = replace(task, planted=fault.planted_in(judge.workspace))
                        self.exercises.append(Exercise(planted, state, fault))
                        count -= 1
                    elif verdicts[fault.name] is not None:
                        self.uncaught.append(fault)


class _Catcher:
    """Finds out which faults a task's tests catch."""

    def __init__(self, judge: Judge) -> None:
        if failures := judge.original.failures:
            others = f" and {counted(len(failures) - 1, 'other')}" if failures[1:] else ""
            raise SetupError(
                f"{judge.task.label}: practice needs working code, and it fails {failures[0].name}{others}; "
                "repair that with `metafix run`, or leave it out with -k"
            )
        self._judge, self._tests = judge, [each.name for each in judge.original.outcomes if each.passed]
        self._lines = {
            each.name: each.trace.lines for each in judge.run({}, self._tests, LINES) if each.trace
        }
        self.idle = SimpleQueue[Worker]()

    def faults(self, within: list[Path]) -> Iterator[PlantedFault]:
        """Yield distinct faults that compile, in the files `within` or else in those that the tests run."""
        task, workspace = self._judge.task, self._judge.workspace
        paths = {path for lines in self._lines.values() for path in lines} or set(workspace.files)
        if within:
            files = workspace.files.items()
            paths = {path for path, file in files if any(map(file.path.resolve().is_relative_to, within))}
        found: list[PlantedFault] = []
        for path, file in sorted(workspace.files.items()):
            if path in paths and path.endswith(".py") and is_python(file.text):
                found += mistakes(Document(path, file.text))
        for change in recent_changes(task.root, task.options.since, MOST_COMMITS):
            if change.commit:
                found += (fault for fault in undone_commit(workspace, change) if fault.path in paths)
        seen = {workspace.fingerprint({})}
        for fault in shuffled(found, task.options.seed or 0):
            with suppress(Unusable):
                shape = workspace.fingerprint(workspace.checked(fault.planted_in(workspace)))
                if shape not in seen:
                    seen.add(shape)
                    yield fault

    def is_caught(self, fault: PlantedFault) -> bool | None:
        """Return whether a test fails, or None if one hangs: each attempt would spend minutes in waiting."""
        planted, worker = fault.planted_in(self._judge.workspace), self.idle.get()
        near = [name for name, lines in self._lines.items() if fault.line in lines.get(fault.path, ())]
        try:
            for names in filter(None, [near[:: len(near) // FIRST_TESTS + 1], self._tests]):
                outcomes = self._judge.run(planted, names, QUICK, worker)
                if any(outcome.hung or outcome.is_unknown for outcome in outcomes):
                    return None
                if not all(outcome.passed for outcome in outcomes):
                    return True
            return False
        finally:
            self.idle.put(worker)


def stored_exercises(folder: Path, root: Path, load: Callable[[list[str]], Task]) -> list[Exercise]:
    """Return the caught faults that can still be planted. `load` gives the task of a fault's `paths`."""
    by_task: dict[tuple[str, ...], list[PlantedFault]] = {}
    advice = "make some with `metafix practice --count 100`"
    stored = []
    if Store.exists(folder):
        with Store(folder) as store:
            rows = store.database.rows("SELECT record FROM faults WHERE is_caught")
            stored = [store.database.loaded(PlantedFault, record) for (record,) in rows]
    for fault in stored:
        if trust.may_load(fault.paths, fault.seal, root, folder):
            by_task.setdefault(tuple(fault.paths), []).append(fault)
        else:
            advice = (
                "the stored ones are not known to come from this checkout, so run `metafix practice` again"
            )
    exercises = {}
    for paths, faults in by_task.items():
        with suppress(SetupError):  # the task is gone
            task = load(list(paths))
            state, workspace = state_of(task), Workspace(task.root, task.edit)
            for fault in faults:
                if planted := fault.planted_in(workspace):
                    exercises[fault.name] = Exercise(replace(task, planted=planted), state, fault)
    if not exercises:
        raise SetupError(f"there are no tasks to learn from; {advice}")
    return [exercises[name] for name in sorted(exercises)]  # which has nothing to do with kind or place
