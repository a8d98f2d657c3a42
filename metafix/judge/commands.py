"""A command as the one case: a script's, but run where the user ran it."""

from collections.abc import Sequence
from functools import cached_property

from metafix.judge.scripts import ScriptSuite
from metafix.project import relative
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch
from metafix.task.command import Command
from metafix.task.schema import Case
from metafix.task.task import Task
from metafix.worker.messages import Conditions, ItemResult, ScriptRun


class CommandSuite(ScriptSuite):
    def __init__(self, task: Task, command: Command) -> None:
        super().__init__(task, task.cases)
        self._given = command

    @cached_property
    def _options(self) -> dict[str, object]:
        command, root = self._given, self._task.root
        script = None if command.module else command.script(self._task.python)
        return {
            "in_place": True,
            "path": relative(script, root) if script else "",
            "module": command.module,
            "stdin": command.stdin and str(command.stdin),
        }

    def _results(
        self, worker: Worker, changes: Patch, cases: Sequence[Case], how: Conditions, **options: object
    ) -> list[ItemResult[ScriptRun]]:
        """A job for each run, since only between jobs is what it wrote thrown away."""
        run = super()._results
        return [result for case in cases for result in run(worker, changes, [case], how, **options)]

    def _command(self, case: Case) -> str:
        return self._given.text
