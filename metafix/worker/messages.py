"""What metafix and its worker say to each other: first the results, then the jobs.

metafix validates every reply against these types.
"""

# ruff: noqa: UP045 - pydantic evaluates these annotations, and Python 3.9 defines them
from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Optional, TypeVar

Value = TypeVar("Value")
_TYPE = "\0"  # a key that no mapping of the user's has
STALE_MARKER = "passes, but is marked as a strictly expected failure"


# Lines, with their files. A trace that has any is only of the functions that hold them, which is quicker.
Focus = Sequence[tuple[str, int]]


@dataclass(frozen=True)
class Conditions:
    """How to run some items once."""

    seconds: float  # for one item
    busy_seconds: Optional[float] = None  # in place of that, for an item that computes instead of waiting
    looping_seconds: Optional[float] = None  # in place of that, once an item has proved endless
    start_seconds: float = 30  # to import or collect
    total_seconds: float = float("inf")  # items not reached by then are not run
    trace: bool = False
    is_brief: bool = False  # trace only the start of a long item
    focus: Focus = ()
    calls: int = 0  # how many to record for each traced item
    values: bool = False  # keep the long values that each traced item is given
    is_thorough: bool = False  # collect every test, however few are to run
    watch: bool = False  # note what the code needs, and which libraries it imports
    is_experiment: bool = False  # on edits or inputs that are made up, and so never trusted
    memory: Optional[int] = None
    days_ago: int = 0  # by which the clock is put back

    @property
    def longest(self) -> float:
        return max(self.seconds, self.busy_seconds or 0)


class Frame(NamedTuple):
    path: str
    line: int
    function: str


@dataclass(frozen=True)
class MissingName:
    """A name that editable code asked for in vain."""

    kind: Literal["module", "global", "variable", "attribute", "key", "keyword"]
    name: str
    choices: list[tuple[str, float]] = field(default_factory=list)  # those that exist, with their likeness
    owner: str = ""  # the module, of a global


@dataclass(frozen=True)
class RaisedError:
    classes: list[str]
    message: str
    module: str = ""  # that could not be found
    about: str = ""  # the editable file that lacks a name which was asked of it
    missing: Optional[MissingName] = None
    cause: str = ""  # the first error of its chain, as in "KeyError: 'a'"
    cause_frames: list[Frame] = field(default_factory=list)
    library: list[str] = field(default_factory=list)  # the signatures that the innermost editable line calls


@dataclass(frozen=True)
class RunFault:
    """An end with neither a value nor an error. After a `timeout`, or `unrun`, nothing is known."""

    kind: Literal["endless", "timeout", "unrun", "memory", "crash"]
    text: str


@dataclass(frozen=True)
class Need:
    """Something that the code asked for, and that a sandbox may have kept from it."""

    kind: Literal["variable", "write", "socket", "network", "port", "service", "process", "resource", "clock"]
    what: str
    path: str = ""  # where, from the root, if it was asked for on import
    line: int = 0


@dataclass(frozen=True)
class CallExpr:
    """A Python expression in the namespace of a module."""

    source: str
    module: str
    path: str
    objects: tuple[tuple[str, str], ...] = ()  # names in the source for what no literal can say, pickled
    case: str = ""  # in which it was seen
    file: Optional[tuple[str, str]] = None  # a path from the root, and the bytes to read there, as Latin-1


@dataclass
class Recorded:
    call: CallExpr
    is_entry: bool  # it was made by the case itself, not by other editable code
    value: Any = None
    error: str = ""  # the class, if it raised


@dataclass
class Trace:
    lines: dict[str, list[int]] = field(default_factory=dict)  # by editable file
    raised: list[tuple[str, int]] = field(default_factory=list)  # where an error began, even a caught one
    # Each function's file, first line, and variables when it was last left.
    variables: list[tuple[str, int, dict[str, str]]] = field(default_factory=list)
    test_variables: dict[str, str] = field(default_factory=dict)  # those on the test's line that failed
    calls: list[Recorded] = field(default_factory=list)
    steps: int = 0  # lines run
    opened: dict[str, bool] = field(default_factory=dict)  # files read, and whether by editable code
    loaded: list[str] = field(default_factory=list)  # files read before the case began, as on import
    code: list[str] = field(default_factory=list)  # own Python files that were loaded since the last trace
    values: dict[str, str] = field(default_factory=dict)  # long arguments and temporary files, by name


@dataclass
class ItemResult(Generic[Value]):
    value: Optional[Value] = None
    error: Optional[RaisedError] = None
    fault: Optional[RunFault] = None
    name: str = ""  # of the item, if it has one
    frames: list[Frame] = field(default_factory=list)  # in editable files, innermost last
    on_import: bool = False  # it never started, because the code could not be loaded
    output: str = ""
    seconds: float = 0.0
    needs: list[Need] = field(default_factory=list)
    trace: Optional[Trace] = None
    read: list[str] = field(default_factory=list)  # own files before an error; one on import has no trace

    @property
    def returned(self) -> bool:
        return not self.error and not self.fault


@dataclass
class JobReply(Generic[Value]):
    results: list[ItemResult[Value]]
    survey: Optional[Survey] = None
    needs: list[Need] = field(default_factory=list)  # of importing and collecting


@dataclass
class Signature:
    missing: str = ""  # the part of the name that does not exist
    choices: list[str] = field(default_factory=list)
    is_callable: bool = True
    needs_instance: bool = False
    constructor_needs: list[str] = field(default_factory=list)
    parameters: list[tuple[str, str, bool]] = field(default_factory=list)  # name, kind, whether it is text
    returns_text: bool = False


@dataclass
class RunnerCall:
    """A run of pytest or unittest that a command started."""

    words: list[str]  # the interpreter first
    folder: str
    variables: dict[str, str]  # that the command set for it


@dataclass
class ScriptRun:
    exit_code: int
    stdout: str
    files: dict[str, Optional[str]]
    stderr: str = ""
    failed_runner: Optional[RunnerCall] = None
    passed_runner: Optional[RunnerCall] = None  # the last


@dataclass
class TestRun:
    ending: Literal["passed", "failed", "skipped", "missing"]
    remark: str = ""  # why it was skipped; or the statement that failed
    compared: list[Any] = field(default_factory=list)  # the two sides of the failed equality, encoded
    line: int = 0  # of the statement that failed, if it is the test's own
    doctest: Optional[str] = None
    is_renamed: bool = False  # it was found by its position


@dataclass
class CollectedTest:
    position: int  # among the tests of its function
    source: str = ""
    parameters: dict[str, str] = field(default_factory=dict)
    texts: list[str] = field(default_factory=list)  # among its parameters and constants
    doctest: Optional[str] = None


@dataclass
class Survey:
    tests: dict[str, CollectedTest]
    protected: list[str]  # tests, conftest files and plugins
    imported: list[str]  # the editable files that collecting loaded
    installed_copy: Optional[tuple[str, str, str]]  # a name, what it imports, and what it should


@dataclass(frozen=True)
class ScreenLimits:
    """What the unedited code takes under one plan of screening."""

    install_steps: int
    steps: int  # of a slow case
    seconds: float
    install_work: int
    case_work: int  # of the first case, which most edits get no further than


@dataclass
class Screening:
    """For each candidate of a batch that fixes some case, its place and the cases that it fails."""

    helpful: list[tuple[int, list[int]]]
    limits: ScreenLimits
    work: int  # in steps
    tried: int  # how many of the batch, before the job's work ran out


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
    uses_pytest: ClassVar[bool] = False
    returns: ClassVar[type]
    items: Sequence[Any]
    how: Conditions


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
    is_external: bool = False  # the path names any program, to start as a process
    finds_runner: bool = False  # note any run of pytest or unittest that it starts
    outputs: Sequence[str] = ()  # arguments that name a file to write outside the project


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
    runner, returns, uses_pytest = "pytests", TestRun, True
    items: Sequence[WantedTest]
    arguments: Sequence[str]  # with none, pytest runs at the top of the project
    narrow: bool = False  # collect only what the items need
    survey: bool = False
    left_out: Sequence[str] = ()  # tests and files, of a container


@dataclass
class UnittestJob(PytestJob):
    """Its `arguments` are those of a Python that runs unittest: a script or -m MODULE, and what follows."""

    runner, uses_pytest = "unittests", False
    folder: str = "."  # from the root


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


@dataclass
class PytestScreenJob(ScreenJob):
    runner, uses_pytest = "pytest_screen", True
    arguments: Sequence[str] = ()


@dataclass
class UnittestScreenJob(ScreenJob):
    runner = "unittests"
    arguments: Sequence[str] = ()
    folder: str = "."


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


def function_of(name: str) -> str:
    """Return a test's name without its parameters."""
    file, mark, rest = name.partition("::")
    return file + mark + rest.partition("[")[0]


def is_inside(test: str, container: str) -> bool:
    """Return whether a test is in a class, a file, a folder, or "." for everything."""
    return container in (".", test) or test.startswith((f"{container}::", f"{container}/"))
