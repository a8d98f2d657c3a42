"""One sitting of practice: plant faults, and attempt those that the tests catch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import ceil
from pathlib import Path

from metafix.background import cores
from metafix.errors import SetupError
from metafix.judge.judge import Judge
from metafix.learn.evolve.archive import BUILT_IN
from metafix.learn.evolve.parts import Parts
from metafix.learn.learner import Learner, contestant_of
from metafix.learn.practice import faults
from metafix.learn.practice.attempts import Attempt, Attempts, Exercise, state_of
from metafix.learn.practice.catching import Catcher
from metafix.learn.practice.faults import Fault
from metafix.loop import make_client
from metafix.model.budget import Budget, OutOfBudget
from metafix.records import Listener, Notice
from metafix.source.workspace import Workspace
from metafix.store.database import Database
from metafix.store.store import Store
from metafix.task.options import total_limits
from metafix.task.task import Task
from metafix.text import counted


class Practice:
    def __init__(
        self,
        store: Store,
        tasks: Sequence[Task],
        jobs: int | None,
        totals: Mapping[str, float | None],
        emit: Listener,
    ) -> None:
        self._store, self._tasks, self._emit, self._totals = store, tasks, emit, total_limits(**totals)
        self._jobs = jobs
        budget = Budget(tasks[0].limits, Budget(self._totals, flag="--total-"))
        self._model = make_client(tasks[0], budget, lambda text: emit(Notice(text, is_warning=True)))
        if tasks[0].options.no_search and not self._model:
            raise SetupError("with --no-search and no model, nothing can propose a repair")
        self.exercises: list[Exercise] = []
        self.uncaught: list[Fault] = []
        self.results: dict[Exercise, Attempt] = {}
        self.stopped = ""  # why some exercises have no result

    def plant(self, count: int, within: list[Path]) -> None:
        """The tasks share `count`. `within` are the only files and folders to plant in, if any are given."""
        for index, task in enumerate(self._tasks):
            try:
                if share := ceil((count - len(self.exercises)) / (len(self._tasks) - index)):
                    self._plant_in(task, share, within)
            except SetupError as error:
                if len(self._tasks) == 1:
                    raise
                self._emit(Notice(f"left out {error}", is_warning=True))
        if not self.exercises and not self.uncaught:
            raise SetupError("there is no working function here to plant a fault in")
        caught, missed = counted(len(self.exercises), "fault"), len(self.uncaught)
        self._emit(Notice(f"The tests catch {caught}, and let {missed} through."))

    def attempt(self, report: Callable[[Exercise, Attempt], None]) -> None:
        """As `run` would, with what has been learned. Nothing is added to that."""
        task, model = self._tasks[0], self._model
        self._emit(Notice(f"Repairing with {model.name if model else 'the built-in search alone'}."))
        learner = Learner(task, self._store)
        who = contestant_of(BUILT_IN, Parts([], task)) if task.options.no_learn else learner.contestant()
        budget, jobs = Budget(self._totals, flag="--total-"), self._jobs or (1 if model else cores())
        try:
            with Attempts(self._store.database, budget, jobs) as attempts:
                for exercise, attempt in attempts.of(who, self.exercises):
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
        state = state_of(task)
        with Judge(task) as judge:
            catcher = Catcher(judge, self._store.database, state)
            for fault, is_caught in catcher.sort(
                count, task.options.seed or 0, within, self._jobs or cores()
            ):
                if is_caught:
                    planted = replace(task, planted=fault.planted_in(judge.workspace))
                    self.exercises.append(Exercise(planted, state, fault))
                else:
                    self.uncaught.append(fault)


def stored(database: Database, load: Callable[[list[str]], Task]) -> Iterator[Exercise]:
    """Those of earlier sittings that can still be planted. `load` gives the task of a fault's `paths`."""
    loaded: dict[str, tuple[Task, str, Workspace] | None] = {}
    for fault in faults.caught(database):
        if fault.task not in loaded:
            try:
                task = load(fault.paths)
                loaded[fault.task] = task, state_of(task), Workspace(task.root, task.edit)
            except SetupError:
                loaded[fault.task] = None
        if (found := loaded[fault.task]) and (planted := fault.planted_in(found[2])):
            yield Exercise(replace(found[0], planted=planted), found[1], fault)
