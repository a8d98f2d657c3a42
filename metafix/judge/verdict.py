"""What the judge reports."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from metafix.judge.differences import Comparison
from metafix.records import SetAside
from metafix.text import clip
from metafix.worker.messages import CallExpr, Frame, ItemResult, Need, RaisedError, Recorded, RunFault, Trace
from metafix.worker.values import render

LONGEST_VALUE = 600
LONGEST_BESIDE_DIFFERENCE = 160
SLOW_SECONDS = 1.0
NOTHING: Any = {"type": "", "text": ""}  # in place of an encoded value


@dataclass(frozen=True, slots=True)
class Outcome:
    name: str
    score: float
    # In words, for people and models. Code reads the fields below them.
    given: str = ""  # the call, command line, message or test
    expected: str = ""
    actual: str = ""
    call: CallExpr | None = None  # what the case consists of, if it is one call
    file: str = ""  # that holds it, if it is one of the project's tests or stands for several
    is_test: bool = False  # its name is a test's id, which may end in parameters
    inputs: tuple[str, ...] = ()  # a script's arguments, standard input and files; a test's own texts
    got: Any = field(default_factory=lambda: NOTHING)
    wanted: Any = field(default_factory=lambda: NOTHING)
    wanted_error: str = ""
    error: RaisedError | None = None
    fault: RunFault | None = None
    on_import: bool = False  # it never started, because the code could not be loaded
    skipped: bool = False
    test_line: int = 0  # at which a test failed
    statement: str = ""  # on that line
    parameters: str = ""  # of a test
    frames: tuple[Frame, ...] = ()
    output: str = ""
    seconds: float = 0.0
    needs: tuple[Need, ...] = ()
    trace: Trace | None = field(default=None, repr=False)
    read: tuple[str, ...] = ()  # if it was traced, the files that it had read when it raised
    comparison: Comparison | None = field(default=None, repr=False)  # that failed
    is_diagnostic: bool = False  # one error that a checker reports, at its frame if the file is editable
    # What it stands for: the tests in a file that the original could not load, or a checker's new errors.
    parts: tuple["Outcome", ...] = field(default=(), repr=False)

    @property
    def difference(self) -> str:
        """Return where the values differ, in a few lines; nothing if `expected` and `actual` say it all."""
        return self.comparison.difference if self.comparison else ""

    @property
    def distance(self) -> float | None:
        """Return 0 for a pass, up to 1 if nothing agrees, or None for a failure that compared no values."""
        return 0.0 if self.passed else self.comparison.distance if self.comparison else None

    @property
    def passed(self) -> bool:
        return self.score == 1

    @property
    def is_unknown(self) -> bool:
        """Whether it neither passed nor failed. Only endless computing fails by taking too long."""
        return self.fault is not None and self.fault.kind in ("timeout", "unrun")

    @property
    def failed(self) -> bool:
        """Whether it ran to a failure, and was not just skipped or out of time."""
        return not (self.passed or self.skipped or self.is_unknown)

    @property
    def hung(self) -> bool:
        return self.fault is not None and self.fault.kind in ("endless", "timeout")

    @property
    def is_slow(self) -> bool:
        """Whether it is too slow to be run more often than it must."""
        return self.seconds > SLOW_SECONDS and not self.hung and not self.parts

    @property
    def recorded(self) -> list[Recorded]:
        return self.trace.calls if self.trace else []


def outcome_of(
    name: str, result: ItemResult[Any], score: float, given: str, expected: str, actual: str, **more: Any
) -> Outcome:
    """Return a worker's result as an outcome. `actual` describes its value, and is ignored if it has none."""
    return Outcome(
        name=name,
        score=score,
        given=clip(given, LONGEST_VALUE),
        expected=clip(expected, LONGEST_VALUE),
        actual=abridged(actual if result.returned else mishap(result), more.get("comparison")),
        error=result.error,
        fault=result.fault,
        on_import=result.on_import,
        frames=tuple(result.frames),
        output=result.output,
        seconds=result.seconds,
        needs=tuple(result.needs),
        trace=result.trace,
        read=tuple(result.read),
        **more,
    )


def abridged(actual: str, comparison: Comparison | None) -> str:
    """Shorten a value. Beside a difference, more of a long one would mostly show what is right."""
    is_told = comparison and not comparison.is_evident
    return clip(actual, LONGEST_BESIDE_DIFFERENCE if is_told else LONGEST_VALUE)


def mishap(result: ItemResult[Any]) -> str:
    """Return why a result has no value."""
    error = result.error
    text = f"raised {error.classes[0]}: {error.message}".removesuffix(": ") if error else ""
    text = result.fault.text if result.fault else text
    return f"on import, {text}" if result.on_import else text


def told(result: ItemResult[Any]) -> str:
    return clip(mishap(result) or render(result.value, LONGEST_VALUE), LONGEST_VALUE)


@dataclass(frozen=True)
class Objection:
    """A reason, other than a failing case, why a candidate must not be written."""

    source: str  # a guard's name, "gate", "review", "confirmation" or "other tests"
    reason: str  # goes back to the proposer, so it never mentions a holdout case
    quoted: tuple[Outcome, ...] = field(default=(), compare=False)  # traced, to tell which files they read


@dataclass(frozen=True)
class Verdict:
    outcomes: tuple[Outcome, ...]
    # Whether each holdout case passed, and no more. Empty but for the original and the run's choice.
    holdout: tuple[bool, ...] = ()
    objections: tuple[Objection, ...] = ()
    is_sampled: bool = False  # most of the kept cases have not been run
    not_run: tuple[SetAside, ...] = ()  # tests that may reach the patch, and that no view could judge on it

    @cached_property
    def score(self) -> float:
        return sum(outcome.score for outcome in self.outcomes) / len(self.outcomes)

    @cached_property
    def passing(self) -> frozenset[str]:
        return frozenset(outcome.name for outcome in self.outcomes if outcome.passed)

    @property
    def failures(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed and not outcome.is_unknown]

    @property
    def in_parts(self) -> "Verdict":
        """Return the verdict with what each case stands for in its place."""
        return Verdict(tuple(part for outcome in self.outcomes for part in outcome.parts or [outcome]))

    @property
    def tally(self) -> dict[str, int]:
        parts = self.in_parts.outcomes
        if any(part.is_diagnostic for part in parts):  # that the command reports nothing else is no test
            parts = tuple(part for part in parts if part.is_diagnostic or not part.passed)
        return {"passed": sum(part.passed for part in parts), "total": len(parts)}

    @property
    def unknown(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.is_unknown]

    @property
    def progress(self) -> float:
        return round(self.score, 9)

    def reaches(self, threshold: float) -> bool:
        """Return whether the visible cases, which are all that may steer a run, score enough."""
        return self.score >= threshold - 1e-12 and not self.objections

    def meets(self, threshold: float) -> bool:
        return self.reaches(threshold) and all(self.holdout)

    def broken_since(self, earlier: "Verdict") -> list[str]:
        return [outcome.name for outcome in self.failures if outcome.name in earlier.passing]

    def breaks(self, earlier: "Verdict") -> bool:
        """Return whether anything that passed is no longer known to."""
        lost_unseen = any(was and not now for was, now in zip(earlier.holdout, self.holdout, strict=False))
        return lost_unseen or not earlier.passing <= self.passing
