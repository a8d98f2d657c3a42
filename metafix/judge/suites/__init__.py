"""The kinds of case. A `Suite` owns everything about running that differs from one kind to another.

`docs/architecture.md` lists the steps to add a kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from metafix.judge.verdict import Outcome
from metafix.sandbox.client import Worker
from metafix.source.workspace import Patch, Workspace
from metafix.task.task import Task
from metafix.worker.messages import Conditions

# From a system prompt and a message to the model's answer.
Ask = Callable[[str, str], str]

FORK_STEPS = 300_000  # what starting a process costs, in steps of Python


@dataclass(frozen=True)
class Resources:
    """What a suite may use as it is made."""

    workspace: Workspace
    worker: Worker
    ask: Ask | None


class Suite(ABC):
    kind: ClassVar[Literal["cases", "tests", "command"]] = "cases"  # as a result gives it
    noun: ClassVar[str] = "tests"  # as in "running the ..."
    is_paid: ClassVar[bool] = False  # each run of a case is a call to a model, so none is run twice
    can_trace = True
    checks_result = True  # if not, a pass shows only that nothing crashed
    reads_text = False  # it may be a checker, to which comments and layout matter
    is_projects_own: ClassVar[bool] = False  # the user runs it without metafix, and with no time limit
    # What a run costs, in steps of Python: to reach the first case, and for each case.
    start_steps: ClassVar[int] = 0
    case_steps: ClassVar[int] = FORK_STEPS

    def __init__(self, task: Task, resources: Resources) -> None:
        self.task = task
        self.cases = {case.name: case for case in task.cases}
        self.names = list(self.cases)  # final once `baseline` has run

    @staticmethod
    @abstractmethod
    def applies(task: Task) -> bool:
        """Return whether the task has cases of this kind."""

    @abstractmethod
    def run(self, worker: Worker, patch: Patch, names: Sequence[str], how: Conditions) -> list[Outcome]:
        """Run `names` in that order. A name may come more than once."""

    def baseline(self, worker: Worker, how: Conditions) -> list[Outcome]:
        """Run every case on the original."""
        return self.discover(worker, {}, how)

    def discover(self, worker: Worker, patch: Patch, how: Conditions) -> list[Outcome]:
        """Run every case that there is with a patch."""
        return self.run(worker, patch, self.names, how)

    def source_of(self, name: str) -> str:
        """Return the code of a case that is written in Python."""
        return ""

    def can_screen(self, outcome: Outcome) -> bool:
        """Return whether many edits can be tried on a case in one process."""
        return False

    def advice(self, failures: Sequence[Outcome]) -> list[str]:
        """Return warnings about failing cases that seem to be written wrongly."""
        return []

    def own_fixes(self, worker: Worker, how: Conditions) -> Patch:
        """Return the safe fixes that the suite's own tool makes to the original."""
        return {}

    def unchecked_output(
        self, worker: Worker, patch: Patch, names: Sequence[str], how: Conditions
    ) -> dict[str, str]:
        """Return what the patch prints and writes, for the first of `names` that expects no output."""
        return {}
