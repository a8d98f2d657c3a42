"""What the judge reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from metafix.text import clip

LONGEST_VALUE = 600


class Frame(NamedTuple):
    path: str
    line: int
    function: str


@dataclass(frozen=True)
class Trace:
    lines: Mapping[str, frozenset[int]]  # by editable file
    variables: Mapping[tuple[str, int], Mapping[str, str]]  # by a function's file and first line
    raised: frozenset[tuple[str, int]]  # the lines where an error began, even one that was then caught


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    score: float
    given: str = ""  # the call, command line, message or test
    expected: str = ""
    actual: str = ""  # the value; or "raised ...", or how it failed to give one
    crashed: bool = False  # it raised, hung or died instead of giving a value
    hung: bool = False
    on_import: bool = False  # it never started, because the code could not be loaded
    skipped: bool = False  # only on the original: such a test does not count
    frames: tuple[Frame, ...] = ()
    output: str = ""
    seconds: float = 0.0
    blocked: str | None = None  # a resource that the sandbox may have refused
    trace: Trace | None = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return self.score == 1


def outcome_of(
    name: str, result: dict[str, Any], score: float, given: str, expected: str, actual: str
) -> Outcome:
    """From a worker's result. `actual` describes its value, and is ignored if there was none."""
    if "fault" in result:
        actual = result["fault"]
    elif "error" in result:
        actual = f"raised {result['error']['classes'][0]}: {result['error']['message']}".removesuffix(": ")
    trace = None
    if "lines" in result:
        lines = {path: frozenset(numbers) for path, numbers in result["lines"].items()}
        variables = {(path, line): values for path, line, values in result["locals"]}
        trace = Trace(lines, variables, frozenset((path, line) for path, line in result["raised"]))
    return Outcome(
        name=name,
        score=score,
        given=clip(given, LONGEST_VALUE),
        expected=clip(expected, LONGEST_VALUE),
        actual=clip(f"on import, {actual}" if result.get("loading") else actual, LONGEST_VALUE),
        crashed="fault" in result or "error" in result,
        hung=result.get("fault", "").startswith("did not finish"),
        on_import=bool(result.get("loading")),
        frames=tuple(Frame(*frame) for frame in result.get("frames", ())),
        output=result.get("output", ""),
        seconds=result.get("seconds", 0.0),
        blocked=result.get("blocked"),
        trace=trace,
    )


@dataclass(frozen=True)
class Objection:
    """A reason, other than a failing case, why a candidate must not be written."""

    source: str  # a guard's name, "gate", "review" or "confirmation"
    reason: str  # goes back to the proposer, so it never mentions a holdout case


@dataclass(frozen=True)
class Verdict:
    outcomes: tuple[Outcome, ...]
    # Whether each holdout case passed, and no more: what a verdict does not hold cannot reach a proposer.
    holdout: tuple[bool, ...] = ()
    objections: tuple[Objection, ...] = ()

    @cached_property
    def score(self) -> float:
        return sum(outcome.score for outcome in self.outcomes) / len(self.outcomes)

    @cached_property
    def passing(self) -> frozenset[str]:
        return frozenset(outcome.name for outcome in self.outcomes if outcome.passed)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @property
    def progress(self) -> tuple[float, int]:
        return round(self.score, 9), sum(self.holdout)

    def meets(self, threshold: float) -> bool:
        return self.score >= threshold - 1e-12 and all(self.holdout) and not self.objections

    def broken_since(self, earlier: "Verdict") -> list[str]:
        return [o.name for o in self.outcomes if not o.passed and o.name in earlier.passing]

    def breaks(self, earlier: "Verdict") -> bool:
        lost_unseen = any(was and not now for was, now in zip(earlier.holdout, self.holdout, strict=True))
        return lost_unseen or not earlier.passing <= self.passing
