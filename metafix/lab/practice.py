"""Plants faults in a throwaway view of the project, and attempts those that the tests catch."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from itertools import islice
from math import ceil
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from metafix import project
from metafix.api import Repairer
from metafix.background import as_finished, cores
from metafix.errors import SetupError, Unusable
from metafix.judge.judge import Judge
from metafix.judge.runner import LINES, QUICK
from metafix.lab import Attempts, Contestant, Exercise, Say, changed_lines, state_of
from metafix.lab.faults import PlantedFault, mistakes, shuffled, undone_commit
from metafix.learn import Learner
from metafix.learn.versions import interval
from metafix.loop import make_client
from metafix.model.budget import Budget, OutOfBudget
from metafix.sandbox.client import Worker
from metafix.source.definitions import is_python
from metafix.source.document import Document
from metafix.source.history import MOST_COMMITS, recent_changes
from metafix.source.workspace import Workspace
from metafix.store import Store, trust
from metafix.task import discover, from_command
from metafix.task.command import read_command
from metafix.task.schema import Limits
from metafix.task.task import Task
from metafix.text import counted

FIRST_TESTS = 30
TRIES_FOR_EACH, FURTHER_TRIES = 5, 20  # so that code with few tests comes to an end
OUTCOMES = ("repaired", "unconfirmed", "wrong", "suggested", "missed")
Json = dict[str, Any]


class Practice:
    """One sitting. Its attempts and its uncaught faults are kept as `--json` prints them."""

    def __init__(
        self,
        repairer: Repairer,
        paths: list[str],
        choice: list[str],
        jobs: int | None,
        totals: Limits,
        say: Say,
    ) -> None:
        sources = [path for path in paths if _holds_only_source(Path(path), repairer.root)]
        requests = repairer.requests([path for path in paths if path not in sources], choice=choice)
        self._tasks = list(map(repairer.load, requests))
        self._within = [Path(path).resolve() for path in sources]
        self._jobs, self._totals, self._say = jobs, totals, say
        budget = Budget(self._tasks[0].limits, Budget(totals, flag="--total-"))
        self._model = make_client(self._tasks[0], budget, lambda text: say(f"warning: {text}"))
        if repairer.options.no_search and not self._model:
            raise SetupError("with --no-search and no model, nothing can propose a repair")
        self.store = Store(repairer.store_folder)
        self.exercises: list[Exercise] = []
        self.uncaught: list[Json] = []
        self.attempts: list[Json] = []
        self.stopped = ""  # why some exercises have no attempt

    def plant(self, count: int, share: slice) -> None:
        """Plant `count` faults across the tasks.

        Every shard plants them all and keeps its `share`, so that the shares are of the same faults.
        """
        for index, task in enumerate(self._tasks):
            try:
                if wanted := ceil((count - len(self.exercises)) / (len(self._tasks) - index)):
                    self._plant_in(task, wanted)
            except SetupError as error:
                if len(self._tasks) == 1:
                    raise
                self._say(f"warning: left out {error}")
        if not self.exercises and not self.uncaught:
            raise SetupError("there is no working function here to plant a fault in")
        caught, missed = counted(len(self.exercises), "fault"), len(self.uncaught)
        self._say(f"The tests catch {caught}, and let {missed} through.")
        self.exercises, self.uncaught = self.exercises[share], self.uncaught[share]

    def attempt(self) -> Iterator[Json]:
        """Repair each fault as `run` would, with what has been learned. Nothing is added to that."""
        model, learner = self._model, Learner(self._tasks[0], self.store)
        self._say(f"Repairing with {model.name if model else 'the built-in search alone'}.")
        budget, jobs = Budget(self._totals, flag="--total-"), self._jobs or (1 if model else cores())
        try:
            with Attempts(self.store.database, budget, jobs, self._say) as attempts:
                for exercise, attempt in attempts.of(Contestant(learner.recall()), self.exercises):
                    assert exercise.fault
                    self.attempts.append({"fault": _described(exercise.fault)} | asdict(attempt))
                    yield self.attempts[-1]
        except OutOfBudget as error:
            self.stopped = str(error)
        for notice in learner.closing_notices():
            self._say(f"warning: {notice.text}")

    def summary(self) -> Json:
        valid = [each for each in self.attempts if each["outcome"] != "void"]
        outcomes = {name: sum(each["outcome"] == name for each in valid) for name in OUTCOMES}
        costs = [each["cost"] for each in valid]
        return {
            "tasks": len(valid),
            "to_judge_on": sum(each["fault"]["split"] == "judge" for each in valid),
            "outcomes": outcomes,
            "intervals": {
                name: [round(end, 3) for end in interval(n, len(valid))] for name, n in outcomes.items()
            },
            "exact": sum(each["is_exact"] for each in valid if each["outcome"] == "repaired"),
            "uncaught": len(self.uncaught),
            "void": len(self.attempts) - len(valid),
            "not_attempted": len(self.exercises) - len(self.attempts),
            "model_calls": sum(each["calls"] for each in valid),
            "tokens": sum(each["tokens"] for each in valid),
            "cost_usd": None if None in costs else round(sum(costs), 6),
            "seconds": round(sum(each["seconds"] for each in valid), 1),
        }

    def _plant_in(self, task: Task, count: int) -> None:
        if task.is_prompt:
            raise SetupError(f"{task.label}: its target is a prompt, and faults are planted in code")
        self._say(f"Planting faults for {task.label}.")
        state, rows, jobs = state_of(task), self.store.database.rows, self._jobs or cores()
        paths = [project.relative(task.file, task.root)] if task.file else ["pytest", *task.pytest_args]
        paths = task.unittest.argv if task.unittest else paths
        seal = trust.seal_of(paths, self.store.folder)
        # What an earlier sitting found out counts only if this store recorded it for these very paths.
        query = "SELECT name, is_caught FROM faults WHERE state = ? AND json_extract(record, '$.seal') = ?"
        verdicts, insert = dict(rows(query, state, seal)), "INSERT OR REPLACE INTO faults VALUES (?, ?, ?, ?)"
        with Judge(task) as judge, ExitStack() as workers:
            catcher = _Catcher(judge)
            for _ in range(jobs):
                catcher.idle.put(workers.enter_context(Worker(judge.sandbox, judge.workspace)))
            faults = (
                replace(each, task=task.label, paths=paths, seal=seal)
                for each in catcher.faults(self._within)
            )
            waiting = islice(faults, TRIES_FOR_EACH * count + FURTHER_TRIES)
            # In batches, so that which faults are kept depends on the seed and not on the timing.
            while batch := list(islice(waiting, count)):
                new = [fault for fault in batch if fault.name not in verdicts]
                for fault, is_caught in as_finished(catcher.is_caught, new, jobs):
                    verdicts[fault.name] = is_caught
                    rows(insert, fault.name, state, is_caught, json.dumps(asdict(fault)))
                for fault in batch:
                    if verdicts[fault.name]:
                        planted = replace(task, planted=fault.planted_in(judge.workspace))
                        self.exercises.append(Exercise(planted, state, fault))
                        count -= 1
                    elif verdicts[fault.name] is not None:
                        self.uncaught.append({"fault": _described(fault), "outcome": "uncaught"})


def _holds_only_source(path: Path, root: Path) -> bool:
    """Return whether a path is a module, or a folder of them with no test and no task file."""
    files = [each for each in (project.walk(path) if path.is_dir() else [path]) if each.is_file()]
    modules = [each for each in files if each.suffix == ".py"]
    has_tests = any(project.is_test_or_setup(each.absolute(), root) for each in modules)
    return bool(modules) and not has_tests and not any(map(project.is_task_file, files))


def _described(fault: PlantedFault) -> Json:
    about = {key: getattr(fault, key) for key in ("name", "task", "path", "function", "line", "kind")}
    about["split"] = "judge" if fault.is_for_judging else "learn"
    return about | {"change": changed_lines(fault.sound, fault.faulty)}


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


def stored_exercises(repairer: Repairer) -> list[Exercise]:
    """Return the caught faults that can still be planted."""
    folder, root = repairer.store_folder, repairer.root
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
            advice = "the stored ones are not known to come from this checkout; run `metafix practice` again"
    exercises = {}
    for paths, faults in by_task.items():
        with suppress(SetupError):  # the task is gone
            if paths[0] in ("pytest", "python"):
                task = repairer.load(from_command(read_command(paths, root), root))
            else:
                task = repairer.load(discover([os.path.join(root, path) for path in paths], root)[0])
            state, workspace = state_of(task), Workspace(task.root, task.edit)
            for fault in faults:
                if planted := fault.planted_in(workspace):
                    exercises[fault.name] = Exercise(replace(task, planted=planted), state, fault)
    if not exercises:
        raise SetupError(f"there are no tasks to learn from; {advice}")
    return [exercises[name] for name in sorted(exercises)]  # which has nothing to do with kind or place
