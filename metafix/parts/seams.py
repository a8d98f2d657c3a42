"""All that a part is given, and all that it can give back."""

from dataclasses import dataclass
from typing import Literal

# search_pass.py: def propose(problem: Problem) -> Iterable[Edit]

MOST_EDITS = 3000  # any further ones are not read


@dataclass(frozen=True)
class Suspect:
    """A line that a failing test ran. A constant that it read counts at its first line."""

    path: str
    line: int  # from 1
    score: float  # about 1 if only failing tests run it; 0.1 if most of those that do pass
    definition: str  # the function, `Class.method` or constant that holds it
    values: dict[str, str]  # the reprs of some local variables there


@dataclass(frozen=True)
class Failure:
    test: str  # its source, or the call
    expected: str
    actual: str  # such as "3", or "raised KeyError: 'a'"
    frames: list[tuple[str, int]]  # the traceback's paths and lines in the project, the innermost last


@dataclass(frozen=True)
class Problem:
    files: dict[str, str]  # the text of those that may be edited, by path; all of them parse
    suspects: list[Suspect]  # the likeliest first
    failures: list[Failure]


@dataclass(frozen=True)
class Edit:
    """`text` replaces the lines `first` to `last`, counted from 1. With `last = first - 1` it is inserted.

    It must lie in, or add to the end of, a definition that has a suspect; any other is passed over.
    """

    path: str
    first: int
    last: int
    text: str  # whole lines, with their indentation
    cost: float  # in bits of surprise, the cheapest tried first; the built-in rules' edits cost 1 to 12


# policy.py: def choose(turn: Turn) -> Choice


@dataclass(frozen=True)
class Parent:
    """A version that may be built on. Number 0 is the original."""

    number: int
    score: float  # the share of the tests that it passes
    is_lead: bool  # the model made it, it is better than its own parent, and it breaks nothing
    failed_refinements: int


@dataclass(frozen=True)
class Way:
    """A strategy: one way of asking the model."""

    name: str
    hides_code: bool
    candidates: int  # how many calls it asks for at once when it opens a run


@dataclass(frozen=True)
class Call:
    strategy: str
    # "objected to" by a guard, a gate or a doubt; unchanged code is "repeated".
    fate: Literal["best so far", "failed", "objected to", "repeated", "unusable"]


@dataclass(frozen=True)
class Turn:
    parents: list[Parent]  # oldest first
    ways: list[Way]  # by their record in earlier runs, the best first
    calls: list[Call]  # of this run, oldest first
    has_failed: bool  # the last round brought no progress
    is_small: bool  # the last prompt was short and told the whole story; only then are calls made at once
    seed: int


@dataclass(frozen=True)
class Choice:
    parent: int
    strategies: list[str]  # in order of preference; those that do not suit the task are passed over
    at_once: int = 1  # how many of them to ask in this round, from 1 to 4
    recalls: bool = True  # whether the prompts tell of earlier attempts


# improver.py: def prompt(dossier: Dossier) -> str


@dataclass(frozen=True)
class Record:
    """How the version in force did on one task."""

    task: str
    # "suggested" was held back in doubt; "unconfirmed" was written, and is not known to be right.
    outcome: Literal["repaired", "suggested", "missed", "unconfirmed", "wrong"]
    calls: int
    failures: list[str]
    asked: list[str]  # the last strategies that the model was asked with, and what came of each
    patch: str  # the lines that the run changed or suggested
    doubts: list[str]
    code: str  # if the fault was planted: the faulty definition
    fix: str  # and the lines that would mend it


@dataclass(frozen=True)
class Dossier:
    files: dict[str, str]  # those that may be rewritten, by name
    reference: str  # this file, and the built-in search rules
    records: list[Record]
    earlier: list[str]  # what became of the last proposals
    room: int  # how many characters the prompt may have
