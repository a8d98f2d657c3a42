"""What a worker reports. metafix validates every reply against these types."""

# ruff: noqa: UP045 - pydantic evaluates these annotations, and Python 3.9 defines them
from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, Optional, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Conditions:
    """How to run some items once."""

    seconds: float  # for one item
    busy_seconds: Optional[float] = None  # in place of that, for an item that computes instead of waiting
    looping_seconds: Optional[float] = None  # in place of that, once an item has proved endless
    start_seconds: float = 30  # to import or collect
    total_seconds: float = float("inf")  # items not reached by then are not run
    trace: bool = False
    calls: int = 0  # how many to record for each traced item
    values: bool = False  # keep the long values that each traced item is given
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


@dataclass(frozen=True)
class RunFault:
    """An end with neither a value nor an error. After a `timeout`, or `unrun`, nothing is known."""

    kind: Literal["endless", "timeout", "unrun", "memory", "crash"]
    text: str


@dataclass(frozen=True)
class Need:
    """Something that the code asked for, and that a sandbox may have kept from it."""

    kind: Literal["variable", "write", "socket", "network", "port", "service", "process", "resource"]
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
    returns_number: bool = False


@dataclass
class ScriptRun:
    exit_code: int
    stdout: str
    files: dict[str, Optional[str]]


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
    replay_steps: int  # of its recorded calls, or 0 if they are not replayed


@dataclass
class Screening:
    """For each candidate of a batch that fixes some case, its place and the cases that it fails."""

    helpful: list[tuple[int, list[int]]]
    limits: ScreenLimits
    work: int  # in steps


def function_of(name: str) -> str:
    file, mark, rest = name.partition("::")
    return file + mark + rest.partition("[")[0]


def is_inside(test: str, container: str) -> bool:
    """`container` names a class, a file, a folder, or with "." everything."""
    return container in (".", test) or test.startswith((f"{container}::", f"{container}/"))
