"""What a run tells the world. The loop emits these as events; the store keeps them; reports show them."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict  # pydantic refuses the one in `typing` before Python 3.12

Status = Literal["passing", "repaired", "improved", "unrepaired", "verified", "rejected", "error"]
Stop = Literal[
    "solved",
    "rounds",
    "plateau",
    "budget",
    "exhausted",
    "contradiction",
    "declined",
    "doubt",
    "model_error",
    "interrupted",
    "invalid",
    "not_reproduced",
]
Guard = Literal["special_casing", "equality", "call_order", "introspection", "tampering", "signature"]
Author = Literal["model", "search", "tool"]
# What became of a version. The last four have no verdict.
Fate = Literal[
    "original",
    "best so far",
    "got further",
    "no better",
    "not known",
    "rolled back",
    "in doubt",
    "rejected",
    "repeated",
    "unusable",
    "contradiction",
    "saved",
]


@dataclass(frozen=True)
class Origin:
    """Who made a patch, by which search rules, and at what cost. `a | b` is that of a patch with both."""

    authors: tuple[Author, ...] = ()
    rules: tuple[str, ...] = ()
    cost: float = 0.0  # how unlikely the search thinks its edits are
    is_named: bool = False  # the history or an error gave every edit, so none was found by trial
    undoes: str = ""  # a change that may have been deliberate
    margin: float | None = None  # how much more the cheapest edit costs that fits as well and acts otherwise

    def __or__(self, other: "Origin") -> "Origin":
        return Origin(
            authors=tuple(sorted({*self.authors, *other.authors})),
            rules=self.rules + other.rules,
            cost=self.cost + other.cost,
            is_named={each.is_named for each in (self, other) if each.authors} == {True},
            undoes=self.undoes or other.undoes,
            margin=min((each.margin for each in (self, other) if each.margin is not None), default=None),
        )

    @property
    def is_trusted(self) -> bool:
        """Return whether a model or the project's own tool wrote all of the patch.

        This is the one trust policy. The search has not read the code, so a patch with any part by it is
        contained and checked as the search's.
        """
        return bool(self.authors) and "search" not in self.authors

    @property
    def has_model(self) -> bool:
        return "model" in self.authors


BY_MODEL = Origin(("model",))
BY_TOOL = Origin(("tool",))
BY_SEARCH = Origin(("search",))


class Limit(TypedDict):
    """A limit that stopped a run."""

    flag: str
    value: float
    scope: Literal["task", "batch", "search", "endpoint"]


class Blamed(TypedDict):
    """The change after which the targets fail."""

    commit: str  # empty for work that is not committed
    subject: str
    place: str  # `path:line`, if one hunk is to blame


@dataclass(frozen=True)
class SetAside:
    """A case that says nothing about the code, and so never drives a patch."""

    name: str
    cause: str
    remedy: str
    keeps_pytest_red: bool = False
    not_run: bool = False  # no view can judge it, so nothing is known of how it ends


# What a change did to a test. `docs/verify.md` explains each.
TestChange = Literal[
    "broken",
    "failing",
    "weakened",
    "changed",
    "skipped",
    "removed",
    "fixed",
    "failed before",
    "flaky",
    "added",
    "edited",
    "idle",
]


class ComparedTest(TypedDict):
    name: str
    kind: TestChange
    is_against: bool  # the change


class Place(TypedDict):
    path: str
    line: int  # in the original
    name: str  # of the definition there


@dataclass(frozen=True)
class Result:
    """How a task ended: the object that `--json` prints and `metafix.repair` returns."""

    run: str | None
    task: str
    status: Status
    stop: Stop
    score_before: float | None = None
    score_after: float | None = None
    holdout: dict[str, int] = field(default_factory=lambda: {"passed": 0, "total": 0})
    rounds: int = 0
    best_version: int = 0
    model_calls: int = 0
    tokens: int = 0
    cost_usd: float | None = None
    seconds: float = 0.0
    files: list[str] = field(default_factory=list)
    written: bool = False
    diff: str = ""
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    reason: str = ""  # the stop, in words
    exit_code: int = 1
    model: str | None = None
    cases: dict[str, int] = field(default_factory=lambda: {"passed": 0, "total": 0})
    failures: list[dict[str, str]] = field(default_factory=list)  # name, input, expected, actual
    tried: list[str] = field(default_factory=list)
    objections: list[str] = field(default_factory=list)  # to any version, by a guard, a gate or the review
    # Nearby inputs: how many were `tried`, `reached` the patch and `changed`; `examples` as cases in YAML.
    behaviour: dict[str, Any] | None = None
    rival: str | None = None  # an input on which another passing patch disagrees
    set_aside: list[dict[str, Any]] = field(default_factory=list)  # each has the fields of a SetAside
    uncovered: list[str] = field(default_factory=list)  # the places in the patch that no fixed case runs
    dropped: list[str] = field(default_factory=list)  # what minimising left out of the proposed patch
    suggestion: str = ""  # a diff that was not written because of its doubts; it follows `diff`
    suggestion_version: int | None = None
    doubts: list[dict[str, str]] = field(default_factory=list)  # kind, text
    questions: list[dict[str, Any]] = field(default_factory=list)  # call, answers
    answers: list[dict[str, str]] = field(default_factory=list)  # call, answer, by
    test_may_be_wrong: str | None = None  # why
    tests_written: list[str] = field(default_factory=list)
    cause: str | None = None  # the commit or uncommitted hunk after which the targets fail
    kind: Literal["cases", "tests", "command"] = "cases"
    failed: list[dict[str, str]] = field(default_factory=list)  # the first of the original's failures
    failed_count: int = 0
    # The next five are about `diff`, or about `suggestion` if there is no other patch.
    places: list[Place] = field(default_factory=list)  # what it changes; with no patch, the likeliest lines
    found_by: Literal["search", "learned", "model", "tool"] | None = None
    explanation: str = ""  # the model's own
    checks: dict[str, Any] = field(default_factory=dict)  # how many `mended`, `kept`, `other_tests`; `gates`
    output: dict[str, str] = field(default_factory=dict)  # what a script now gives: "stdout", and its files
    edits_tried: int = 0  # by the search
    nearest: str = ""  # what became of the model's last patch, if the task is not met
    repeat: str = ""  # the command, from the project's root
    limit: Limit | None = None  # if the stop is "budget"
    write_error: str = ""  # why the files could not be written
    blamed: Blamed | None = None  # `cause`, in parts
    refusals: list[dict[str, str]] = field(default_factory=list)  # `objections`, as kind and objection
    new_tests: list[str] = field(default_factory=list)  # that a model wrote from a bug report
    base: str = ""  # the commit with which `verify` compared the files
    compared: list[ComparedTest] = field(default_factory=list)
    support: str = ""  # why `diff` may be written
    measures: dict[str, float] = field(default_factory=dict)  # of how well the tests pin a search's edit
    refused: str = ""  # with no other patch, the diff of one that passes and that a check objects to
    refused_version: int | None = None
    rolled_back: bool = False  # `rollback` has since taken the patch off the disk

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Started:
    run: str
    task: str
    paths: list[str]  # what to give `run` for the same task, relative to the root
    cases: list[str]
    digests: dict[str, str]  # of the editable files
    time: float
    command: list[str] = field(default_factory=list)  # in place of `paths`, what to give `run` after `--`
    folder: str = "."  # in which the command runs
    stdin: str = ""  # the file that it reads
    issue: str = ""  # the text of the bug report
    new_tests: dict[str, str] = field(default_factory=dict)  # the model's test for it, by path
    # The store fills in the rest; see `store/trust.py`.
    root: str = ""  # where the project was
    store: str = ""  # where the store was
    root_inode: int = 0  # by which the project is known after a rename
    seal: str = ""  # shows that this very store recorded the run


@dataclass(frozen=True)
class Version:
    """Emitted again, with the same number, if more is learned about it."""

    number: int
    round: int
    parent: int | None
    strategy: str
    note: str  # its fate, and why, in words
    score: float | None = None  # None if there was nothing to judge
    scores: list[float] = field(default_factory=list)  # for each of `Started.cases`
    tally: dict[str, int] = field(default_factory=dict)  # `passed` and `total`, with a file's tests apart
    holdout: list[bool] = field(default_factory=list)
    failures: list[dict[str, str]] = field(default_factory=list)
    objections: list[tuple[str, str]] = field(default_factory=list)  # source and reason
    doubts: list[tuple[str, str]] = field(default_factory=list)  # kind and text
    is_best: bool = False  # when it was made
    fate: Fate = "original"
    origin: Origin = Origin()
    restores: int | None = None  # for a saved version, the one that the rollback put in its place
    merged_with: int | None = None
    prompt: str = ""
    reply: str = ""
    tokens: int = 0
    seconds: float = 0.0
    before: Mapping[str, bytes] = field(default_factory=dict)  # the files that differ from the original
    after: Mapping[str, bytes] = field(default_factory=dict)
    is_private: bool = False  # it changes a file that may not be sent, so its patch is not published


@dataclass(frozen=True)
class Revision:
    """A change to the guidance that `level` works under, made by the level above."""

    round: int
    level: int
    action: Literal["revised", "kept", "rolled back", "unchanged"]
    why: str
    rules: list[str]  # the guidance afterwards
    style: str
    failure: str = ""  # what the failing cases looked like at the time


@dataclass(frozen=True)
class Progress:
    """The result so far, which is what remains if the process is killed."""

    result: Result


@dataclass(frozen=True)
class Effort:
    tried: int = 0  # edits and patches
    calls: int = 0
    cost: float | None = 0.0


@dataclass(frozen=True)
class Activity:
    text: str
    effort: Callable[[], Effort] = field(default=Effort, compare=False)  # the run's, whenever it is asked


@dataclass(frozen=True)
class Notice:
    text: str
    is_warning: bool = False


@dataclass(frozen=True)
class ForTerminal:
    """The result with the values that are withheld elsewhere. It is never stored or reported."""

    result: Result


Event = Started | Version | Revision | Progress | Activity | Notice | ForTerminal | Result
Listener = Callable[[Event], None]


@dataclass(frozen=True)
class History:
    """One run, whole."""

    started: Started
    result: Result
    versions: list[Version]
    revisions: list[Revision]

    def version(self, number: int) -> Version | None:
        return next((version for version in self.versions if version.number == number), None)
