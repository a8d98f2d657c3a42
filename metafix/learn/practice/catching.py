"""Plants faults one by one in a throwaway view of the project, and sees which the tests catch."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from queue import SimpleQueue

from metafix import project
from metafix.background import as_finished
from metafix.errors import SetupError, Unusable
from metafix.judge.judge import Judge
from metafix.judge.runner import LINES, QUICK
from metafix.learn.practice import faults
from metafix.learn.practice.faults import Fault
from metafix.learn.practice.planting import mutations, undone_commits
from metafix.sandbox.client import Worker
from metafix.source.definitions import is_python
from metafix.source.history import MOST_COMMITS, recent_changes
from metafix.store.database import Database
from metafix.text import counted

FIRST_TESTS = 30
TRIES_FOR_EACH, FURTHER_TRIES = 5, 20  # so that code with few tests comes to an end


class Catcher:
    def __init__(self, judge: Judge, database: Database, state: str) -> None:
        self._judge, self._database, self._state = judge, database, state
        if failures := judge.original.failures:
            others = f" and {counted(len(failures) - 1, 'other')}" * bool(failures[1:])
            raise SetupError(
                f"{judge.task.label}: practice needs working code, and it fails {failures[0].name}{others}; "
                "repair that with `metafix run`, or leave it out with -k"
            )
        self._passing = {outcome.name: outcome for outcome in judge.original.outcomes if outcome.passed}
        traced = judge.run({}, list(self._passing), LINES)
        self._lines = {outcome.name: outcome.trace.lines for outcome in traced if outcome.trace}
        self._idle = SimpleQueue[Worker]()

    def sort(self, count: int, seed: int, within: list[Path], jobs: int) -> Iterator[tuple[Fault, bool]]:
        """Each with whether it is caught, until `count` are. The order depends on the seed alone."""
        waiting = islice(self._candidates(seed, within), TRIES_FOR_EACH * count + FURTHER_TRIES)
        known = faults.verdicts(self._database, self._state)
        with ExitStack() as workers:
            for _ in range(jobs):
                self._idle.put(workers.enter_context(Worker(self._judge.sandbox, self._judge.workspace)))
            while batch := list(islice(waiting, count)):
                new = [fault for fault in batch if fault.name not in known]
                for fault, is_caught in as_finished(self._is_caught, new, jobs):
                    faults.save(self._database, fault, self._state, is_caught)
                    known[fault.name] = is_caught
                for fault in batch:
                    if (is_caught := known[fault.name]) is not None:
                        count -= is_caught
                        yield fault, is_caught

    def _candidates(self, seed: int, within: list[Path]) -> Iterator[Fault]:
        task, workspace = self._judge.task, self._judge.workspace
        run = {path for lines in self._lines.values() for path in lines}
        texts = {
            path: file.text
            for path, file in workspace.files.items()
            if path.endswith(".py") and is_python(file.text)
            if (any(map(file.path.resolve().is_relative_to, within)) if within else path in run or not run)
        }
        undone = undone_commits(workspace, recent_changes(task.root, task.options.since, MOST_COMMITS))
        paths = [project.relative(task.file, task.root)] if task.file else ["pytest", *task.pytest_args]
        seen = {workspace.fingerprint({})}
        for each in mutations(texts, (each for each in undone if each.path in texts), seed):
            sound, name = each.definition.source(texts[each.path]), each.definition.name
            fault = Fault(task.label, paths, each.path, name, each.line(sound), each.kind, sound, each.faulty)
            with suppress(Unusable):
                if (
                    shape := workspace.fingerprint(workspace.checked(fault.planted_in(workspace)))
                ) not in seen:
                    seen.add(shape)
                    yield fault

    def _is_caught(self, fault: Fault) -> bool | None:
        """None if it hangs, since every attempt at it would spend minutes in waiting."""
        planted, worker = fault.planted_in(self._judge.workspace), self._idle.get()
        near = [name for name, lines in self._lines.items() if fault.line in lines.get(fault.path, ())]
        try:
            for names in filter(None, [near[:: len(near) // FIRST_TESTS + 1], list(self._passing)]):
                outcomes = self._judge.run(planted, names, QUICK, worker)
                if any(outcome.hung or outcome.is_unknown for outcome in outcomes):
                    return None
                if not all(outcome.passed for outcome in outcomes):
                    return True
            return False
        finally:
            self._idle.put(worker)
