"""What metafix asks of its worker. `messages.py` has the answers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from .messages import CallExpr, Conditions, Screening, ScreenLimits, ScriptRun, Signature, TestRun

Value = TypeVar("Value")
_TYPE = "\0"  # a key that no mapping of the user's has


@dataclass
class WorkerSetup:
    prefix: str  # stands before each of these paths, where the worker has a copy of the project
    files: dict[str, str]  # the editable ones, by name
    root: str
    folder: str
    tree: str
    areas: list[str]
    import_path: list[str]
    withheld: list[str]
    shown: list[str]  # with the sandbox off, the places outside the project that it would have shown


@dataclass
class WorkerJob(Generic[Value]):
    """Items to run in a fork. Each gets an `ItemResult` whose value is of the type `returns`."""

    runner: ClassVar[str]  # the module here whose `run` takes the job
    returns: ClassVar[type]
    items: Sequence[Any]
    how: Conditions

    @property
    def uses_pytest(self) -> bool:
        return False


@dataclass
class TargetModule:
    name: str
    path: str
    imports: Sequence[str]  # the modules that cases may name


@dataclass
class CallsJob(WorkerJob[Any]):
    runner, returns = "calls", object
    items: Sequence[CallExpr]
    imports: Sequence[str]


@dataclass
class SignatureJob(WorkerJob[Signature]):
    runner, returns = "calls", Signature
    items: Sequence[str]  # each a function or `Class.method`
    target: TargetModule


@dataclass
class ScriptInput:
    argv: Sequence[str]
    stdin: str
    files: dict[str, str | None]  # None takes the file beside the task
    outputs: list[str]  # the files to read back


@dataclass
class Program:
    path: str
    package: str | None = None  # for its relative imports
    module: str | None = None  # to run as `python -m` does, in place of the path
    in_place: bool = False  # the user's own command, which runs in the project's folder
    stdin: str | None = None  # a file


@dataclass
class ScriptJob(WorkerJob[ScriptRun]):
    runner, returns = "scripts", ScriptRun
    items: Sequence[ScriptInput]
    program: Program
    shows_files: bool = False  # also read back the start of each file that it writes


@dataclass
class WantedTest:
    name: str
    position: int | None = None  # among its function's tests, if its id may vary from run to run
    is_shuffled: bool = False  # another test may have its id, so only the position counts
    is_container: bool = False  # it stands for whatever pytest collects under that name


@dataclass
class PytestJob(WorkerJob[TestRun]):
    runner, returns = "pytests", TestRun
    items: Sequence[WantedTest]
    arguments: Sequence[str]  # with none, pytest runs at the top of the project
    narrow: bool = False  # collect only what the items need
    survey: bool = False
    left_out: Sequence[str] = ()  # tests and files, of a container

    @property
    def uses_pytest(self) -> bool:
        return True


@dataclass
class PlanHole:
    """A statement that edits replace. Only a function that takes its new code in place has a `function`."""

    source: str
    function: str = ""
    line: int = 0
    owner: str = ""  # its class
    header: str = ""


@dataclass
class ReplayPlan:
    """How to put edits of the same statements into the modules that are already imported."""

    path: str
    holes: list[PlanHole]
    statements: dict[str, list[str]]  # to run again, by file
    limits: ScreenLimits | None = None  # once they are known


@dataclass
class EditBatch:
    plan: int
    failing: list[int]  # positions among the job's cases
    passing: list[int]
    edits: list[tuple[list[str], str]]  # the text for each hole, and any imports that it needs


@dataclass
class GradedCall:
    source: str
    expectation: dict[str, Any]  # as `grading.py` reads it


@dataclass
class ScreenJob(WorkerJob[Screening]):
    runner, returns = "screen", Screening
    items: Sequence[EditBatch]
    plans: list[ReplayPlan]
    cases: list[GradedCall | WantedTest]
    seconds: float  # for a case on the unedited code
    most_work: int  # batches after that are not run
    hung: list[int] = field(default_factory=list)  # the cases that do not finish on the unedited code
    target: TargetModule | None = None  # of the calls
    pytest_arguments: Sequence[str] | None = None  # None if the task has no tests

    @property
    def uses_pytest(self) -> bool:
        return self.pytest_arguments is not None


def name_of(item: object) -> str:
    return item.name if isinstance(item, WantedTest) else ""


def write_request(request: object) -> bytes:
    """Return a line of JSON in which each dataclass names its type."""
    text = json.dumps(request, default=lambda part: {_TYPE: type(part).__name__, **vars(part)})
    return text.encode() + b"\n"


def read_request(line: bytes) -> Any:
    def revived(fields: dict[str, Any]) -> Any:
        return globals()[fields.pop(_TYPE)](**fields) if _TYPE in fields else fields

    return json.loads(line, object_hook=revived)
